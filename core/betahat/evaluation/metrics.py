"""Weighted measures of how well predictions match a target, for each group of the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from betahat.data.arrays import Floats
from betahat.data.blocks import Blocks
from betahat.data.summaries import known, run, summed, together
from betahat.estimation.results import Decision
from betahat.evaluation.calibration import calibration
from betahat.evaluation.ranking import ByClass, ByRate, areas
from betahat.likelihoods.families import Family, Gaussian
from betahat.pipeline.scored import Scored, confusion_of, decide

_SMALLEST_PROBABILITY = np.finfo(float).eps  # as scikit-learn clips it

ByGroup: TypeAlias = dict[str, Floats]  # NaN where a metric is undefined


@dataclass(frozen=True)
class ComparisonLoss:
    """The one loss by which several models are compared."""

    name: Literal["log_loss", "mean_deviance", "mse"]  # of its mean, among the metrics
    family: Family

    @classmethod
    def shared(cls, families: Sequence[Family], *, classifies: bool) -> "ComparisonLoss":
        """Deviances at different powers or θ are on different scales, so the first sets it."""
        if classifies:
            return cls("log_loss", families[0])
        if {family.name for family in families} == {families[0].name} != {Gaussian.name}:
            return cls("mean_deviance", families[0])
        return cls("mse", Gaussian())

    def __call__(self, block: Scored) -> Floats:
        """Of each row."""
        if self.name == "log_loss":
            return _log_losses(block)
        return _deviances(self.family, block)


def _deviances(family: Family, block: Scored) -> Floats:
    """NaN for a mean that the family does not allow, where the formula may even give a gain."""
    mu, support = block.predicted, family.support
    is_allowed = (mu >= support.low) & (mu <= support.high)
    return np.where(is_allowed, family.deviance(block.y, mu, 1 - mu), np.nan)


def _log_losses(block: Scored) -> Floats:
    return np.asarray(-np.log(np.maximum(block.own_probability, _SMALLEST_PROBABILITY)))


def of_group(metrics: ByGroup, group: int = 0) -> dict[str, float]:
    return {name: float(values[group]) for name, values in metrics.items()}


@dataclass(frozen=True)
class RegressionMetrics:
    family: Family

    async def __call__(self, n_groups: int = 1, slices: int = 1) -> ByGroup:
        family = self.family

        def sums(block: Scored) -> tuple[Floats]:
            y, mu = block.y, block.predicted
            errors = [(y - mu) ** 2, np.abs(y - mu), _deviances(family, block)]
            return (block.sums([np.ones(len(y)), y, mu, y < 0, *errors], n_groups),)

        (totals,) = await summed(sums)
        weight, actual, expected, negative = totals[:4]
        mean, (mse, mae, deviance) = actual / weight, totals[4:] / weight

        def squares(block: Scored) -> tuple[Floats]:
            deviations = block.y - mean[0 if block.groups is None else block.groups]
            return (block.sums([deviations**2], n_groups)[0],)

        ((scatter,), (area, _)) = await together(
            summed(squares),
            known((mean, mean)) if negative.all() else areas(ByRate(), n_groups, slices),
        )
        variance = scatter / weight
        return {
            "mse": mse,
            "rmse": np.sqrt(mse),
            "mae": mae,
            "r_squared": np.where(variance > (1e-14 * mean) ** 2, 1 - mse / variance, np.nan),
            "mean_deviance": deviance,
            "actual": actual,
            "expected": expected,
            # The area is from the highest rates down, so Lorenz's is 1 less it.
            "gini": np.where(negative > 0, np.nan, 2 * area - 1),
        }


class Decisions(NamedTuple):
    """The weight of the rows of two classes, by what was predicted and whether that was right."""

    true_positives: Floats
    false_positives: Floats
    false_negatives: Floats
    true_negatives: Floats

    def rates(self) -> ByGroup:
        found, alarms, missed, cleared = self
        return {
            "precision": found / (found + alarms),
            "recall": found / (found + missed),
            "specificity": cleared / (cleared + alarms),
            "f1": 2 * found / (2 * found + alarms + missed),
        }


async def at_thresholds(thresholds: Floats, positive: int) -> Decisions:
    rising, places = np.unique(thresholds, return_inverse=True)

    def sums(block: Scored) -> tuple[Floats, Floats]:
        """Of each class, by how many thresholds the probability reaches."""
        is_hit, probability = block.outcomes(positive)
        reached, count = rising.searchsorted(probability, "right"), len(rising) + 1
        hits, others = (
            np.bincount(reached, block.weights * w, count) for w in (is_hit, 1 - is_hit)
        )
        return hits.astype(np.float64), others.astype(np.float64)

    by_class = np.array(await summed(sums))
    reaching = by_class[:, ::-1].cumsum(axis=1)[:, ::-1][:, 1 + places]
    return Decisions(*reaching, *by_class.cumsum(axis=1)[:, places])


async def confusion(decision: Decision) -> Floats:
    return (await summed(lambda block: (confusion_of(block, decision),)))[0]


@dataclass(frozen=True)
class ClassificationMetrics:
    decision: Decision

    async def __call__(self, n_groups: int = 1, slices: int = 1) -> ByGroup:
        """With over two classes, the AUC is the mean of each that occurs against the rest."""
        totals, by_class = await summed(lambda block: self._sums(block, n_groups))
        accuracy, log_loss, brier = totals[1:] / totals[0]
        metrics = {"accuracy": accuracy, "log_loss": log_loss, "brier": brier}
        if len(by_class) == 2:
            return metrics | await self._of_two_classes(n_groups, slices)
        area, occurs = np.zeros(n_groups), by_class > 0
        for position in np.flatnonzero(occurs.any(axis=1)).tolist():
            own, _ = await areas(ByClass(position), n_groups, slices)
            area += np.where(occurs[position], own, 0)
        return metrics | {"auc": area / occurs.sum(axis=0)}

    def _sums(self, block: Scored, n_groups: int) -> tuple[Floats, Floats]:
        y, k = block.y.astype(np.intp), block.predicted.shape[1]
        # Of two classes, only one's squared error counts.
        squares = np.square(block.predicted - np.eye(k)[y]).sum(axis=1) / (2 if k == 2 else 1)
        is_right = decide(block.predicted, self.decision) == y
        cells = y * n_groups + (0 if block.groups is None else block.groups)
        by_class = np.bincount(cells, block.weights, k * n_groups).astype(np.float64)
        totals = block.sums([np.ones(len(y)), is_right, _log_losses(block), squares], n_groups)
        return totals, by_class.reshape(k, n_groups)

    async def _of_two_classes(self, n_groups: int, slices: int) -> ByGroup:
        decision, positive = self.decision, self.decision.positive

        def sums(block: Scored) -> tuple[Floats]:
            is_hit, is_called = block.y == positive, decide(block.predicted, decision) == positive
            cells = [is_hit & is_called, ~is_hit & is_called, is_hit & ~is_called]
            return (
                block.sums([*block.outcomes(positive), *cells, ~is_hit & ~is_called], n_groups),
            )

        (totals,), (auc, average_precision), (intercept, slope) = await together(
            summed(sums),
            areas(ByClass(positive), n_groups, slices),
            calibration(positive, n_groups),
        )
        return {
            "auc": auc,
            "actual": totals[0],
            "expected": totals[1],
            **Decisions(*totals[2:]).rates(),
            "average_precision": average_precision,
            "calibration_intercept": intercept,
            "calibration_slope": slope,
        }


@np.errstate(all="ignore")
def regression_metrics(scored: Blocks[Scored], family: Family) -> dict[str, float]:
    return of_group(run(scored, RegressionMetrics(family)()))


@np.errstate(all="ignore")
def classification_metrics(
    scored: Blocks[Scored], decision: Decision
) -> tuple[dict[str, float], Floats]:
    """With the confusion matrix."""
    metrics, matrix = run(scored, together(ClassificationMetrics(decision)(), confusion(decision)))
    return of_group(metrics), matrix
