"""From each candidate's held-out predictions to its metrics, and from those to its rank."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from betahat.data.arrays import Floats
from betahat.data.blocks import LocalBlocks
from betahat.errors import OptionError
from betahat.estimation.results import Decision
from betahat.evaluation.metrics import ComparisonLoss, classification_metrics, regression_metrics
from betahat.likelihoods.families import Family, shared_family
from betahat.notices import Notice, about_predictions
from betahat.pipeline.scored import Scored
from betahat.selection.validation import ErrorCurve

Metric: TypeAlias = Literal[
    "mse",
    "rmse",
    "mae",
    "r_squared",
    "mean_deviance",
    "gini",
    "log_loss",
    "brier",
    "accuracy",
    "auc",
    "precision",
    "recall",
    "specificity",
    "f1",
    "average_precision",
]

_OF_REGRESSIONS = ("mse", "rmse", "mae", "r_squared", "mean_deviance", "gini")
_OF_CLASSES = ("log_loss", "brier", "accuracy", "auc")
_OF_A_POSITIVE_CLASS = ("precision", "recall", "specificity", "f1", "average_precision")
_ERRORS = ("mse", "rmse", "mae", "mean_deviance", "log_loss", "brier")  # the others should be high
_SUMS = ("actual", "expected")  # a fold's is no estimate of the whole's
_FURTHEST = float(np.finfo(float).max)  # a gap is always a number, and JSON has no infinity
_WHY_UNDEFINED = {
    "mean_deviance": "some held-out row is predicted outside the family's range",
    "gini": "the target is negative somewhere, or always 0",
    "precision": "no held-out row is predicted positive",
}


@dataclass(frozen=True)
class Standing:
    metrics: dict[str, float]  # pooled over the held-out rows
    std_errors: dict[str, float]  # across the folds
    rank: int
    gap: float  # to the best, in the metric that ranks
    gap_std_error: float  # of the folds' paired differences
    notices: Sequence[Notice]


@dataclass(frozen=True)
class Round:
    """One candidate on one fold."""

    scored: list[Scored]
    family: Family
    decision: Decision
    notices: Sequence[Notice]


@dataclass(frozen=True)
class Scorecard:
    """One candidate on all the folds."""

    pooled: dict[str, float]
    by_fold: dict[str, Floats]
    family: Family  # that scored it
    positive: int
    has_exposure: bool
    notices: Sequence[Notice]

    @classmethod
    def of(cls, rounds: Sequence[Round], first: "Scorecard | None") -> "Scorecard":
        """It is scored at the power or θ of the `first` candidate, if that has its family."""
        family = shared_family([fold.family for fold in rounds])  # each may have its own θ
        if first is not None and first.family.name == family.name:
            family = first.family
        decision, every = rounds[0].decision, [part for fold in rounds for part in fold.scored]
        pooled = _metrics(every, family, decision)
        each = [_metrics(fold.scored, family, decision) for fold in rounds]
        return cls(
            pooled=pooled,
            by_fold={name: np.array([own[name] for own in each]) for name in pooled},
            family=family,
            positive=decision.positive,
            has_exposure=every[0].exposure is not None,
            notices=about_predictions((n for r in rounds for n in r.notices), "In some folds"),
        )


def _metrics(scored: list[Scored], family: Family, decision: Decision) -> dict[str, float]:
    blocks = LocalBlocks(lambda: scored)
    if scored[0].predicted.ndim > 1:
        return classification_metrics(blocks, decision)[0]
    return regression_metrics(blocks, family)


def admit_metric(metric: Metric | None, n_classes: int) -> None:
    """What can be told before any fit."""
    usable: Sequence[str] = _OF_REGRESSIONS
    if n_classes:
        usable = _OF_CLASSES + _OF_A_POSITIVE_CLASS * (n_classes == 2)
    if metric is not None and metric not in usable:
        kind = f"classifiers of {n_classes:,} classes" if n_classes else "regressions"
        raise OptionError(
            f"`{metric}` does not apply to {kind}. Use one of {', '.join(usable)}.", "metric"
        )


def ranking_metric(cards: Sequence[Scorecard], metric: Metric | None, *, classifies: bool) -> str:
    def is_defined(name: str) -> bool:
        return any(np.isfinite(card.pooled[name]) for card in cards)

    if metric is None:
        loss = ComparisonLoss.shared([card.family for card in cards], classifies=classifies)
        return loss.name if classifies or is_defined(loss.name) else "mse"
    fault = None
    if metric == "mean_deviance" and len({card.family.name for card in cards}) > 1:
        fault = "they differ in family. Give them all one"
    elif metric == "gini" and len({card.has_exposure for card in cards}) > 1:
        fault = "only some predict a rate of the exposure. Give them all it, and a log link"
    elif metric in _OF_A_POSITIVE_CLASS and len({card.positive for card in cards}) > 1:
        fault = "they differ in `positive_class`. Give them all one"
    elif not is_defined(metric):
        fault = f"it is undefined for each, as {_why_undefined(metric)}. Check them"
    if fault:
        raise OptionError(
            f"`{metric}` cannot rank these candidates: {fault}, or choose another `metric`.",
            "metric",
        )
    return metric


def _why_undefined(metric: str) -> str:
    return _WHY_UNDEFINED.get(metric, "the target does not vary in the held-out rows")


def standings(cards: Sequence[Scorecard], ranked_by: str, weights: Floats) -> Iterator[Standing]:
    """`weights` are the folds'. A candidate whose metric is undefined comes last."""

    def std_error(by_fold: Floats) -> float:
        defined = np.isfinite(by_fold)  # a fold of one class has no AUC
        if defined.sum() < 2:
            return np.nan
        return float(ErrorCurve.of(by_fold[defined], weights[defined]).std_error)

    errors = np.array([card.pooled[ranked_by] for card in cards])
    errors = np.where(np.isfinite(errors), errors if ranked_by in _ERRORS else -errors, np.inf)
    best = cards[int(errors.argmin())]
    for card, error in zip(cards, errors, strict=True):
        notices, differences = card.notices, card.by_fold[ranked_by] - best.by_fold[ranked_by]
        if error == np.inf:
            message = (
                f"Its `{ranked_by}` is undefined, as {_why_undefined(ranked_by)}, so it ranks "
                "last. Mend the candidate, or choose another `metric`."
            )
            notices, differences = (*notices, Notice("undefined_metric", message)), differences[:0]
        yield Standing(
            metrics=card.pooled,
            std_errors={
                name: std_error(own) for name, own in card.by_fold.items() if name not in _SUMS
            },
            rank=1 + int(np.count_nonzero(errors < error)),
            gap=float(np.fmin(error - errors.min(), _FURTHEST)),
            gap_std_error=std_error(differences) if len(differences) else np.nan,
            notices=notices,
        )
