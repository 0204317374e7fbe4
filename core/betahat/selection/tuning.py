"""Chooses the penalty and the other options by held-out error, and keeps what was tried."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Generic

import numpy as np

from betahat import progress
from betahat.data.arrays import Floats
from betahat.design.design import Design
from betahat.design.roles import Blocking
from betahat.errors import DataError, quote, roughly
from betahat.likelihoods.losses import Loss
from betahat.likelihoods.penalties import Tuning
from betahat.notices import Notice
from betahat.selection.resampling import DEFAULT_FOLDS, FoldRule, require_rows_to_hold_out
from betahat.selection.validation import ErrorCurve, KFold, LeaveOneOut, P, Setting, Validation
from betahat.solvers.penalised import Problem
from betahat.state import stored

_STILL_FALLING = 0.99  # of the error at ten times the penalty


@stored("trial")
class Trial:
    """The best penalty at one setting of the other options."""

    l1_ratio: float
    gamma: float | None
    penalty: float
    cv_error: float


@stored("path")
class Path:
    """At the setting that won."""

    penalties: Floats  # descending
    coefficients: Floats | None  # by penalty, class and term, intercept first; None for a kernel
    cv_error: Floats
    cv_std_error: Floats
    best: int
    one_se: int  # the strongest penalty within a standard error of the best
    trials: tuple[Trial, ...]


@dataclass(frozen=True)
class Search(Generic[P]):
    """The validation curve of one setting."""

    setting: Setting[P]
    values: Floats
    curve: ErrorCurve

    @property
    def best(self) -> int:
        """Of errors that differ only by rounding, the strongest penalty's."""
        return int(np.argmax(self.curve.error <= self.curve.error.min() * (1 + 1e-12)))

    @property
    def one_se(self) -> int:
        bound = self.curve.error[self.best] + self.curve.std_error[self.best]
        return int(np.argmax(self.curve.error <= bound))

    @property
    def trial(self) -> Trial:
        error = self.curve.error[self.best]
        return Trial(self.setting.l1_ratio, self.setting.gamma, self.values[self.best], error)


@dataclass(frozen=True)
class Tuned(Generic[P]):
    winner: Search[P]
    problem: P  # the winner's, on all the rows
    trials: tuple[Trial, ...]
    validation: Validation
    notices: tuple[Notice, ...]


def tune(design: Design, settings: Sequence[Setting[P]], loss: Loss, tuning: Tuning) -> Tuned[P]:
    require_rows_to_hold_out(design)
    validation: Validation = LeaveOneOut(design)
    own = Blocking.of(tuning.group_column, tuning.time_column)
    rule = FoldRule(
        tuning.folds or DEFAULT_FOLDS,
        tuning.fold_column,
        tuning.seed,
        own or design.blocking,
        insists=own is not None,
    )
    if tuning.folds or rule.column is not None or rule.blocking:
        by_moments = any(setting.build_from_moments for setting in settings)
        with progress.stage(0, 0.5 * by_moments, passes=1):
            validation = KFold.of(design, rule, loss, by_moments=by_moments)
    latest: list[P] = []  # only one at a time, since a kernel's is large

    def search(setting: Setting[P]) -> Search[P]:
        latest.clear()
        latest.append(problem := validation.build(setting))
        values = np.unique(setting.penalisation.values)[::-1]
        values = values if len(values) else _automatic_grid(setting, problem)
        return Search(setting, values, validation.curve(setting, problem, values))

    searches = progress.each(search, settings)
    winner = min(searches, key=lambda found: found.trial.cv_error)
    if not np.isfinite(winner.trial.cv_error):
        raise DataError(
            "At every penalty, some held-out row is predicted out of range. Give a `penalty`, or "
            "use the family's default link."
        )
    if winner is not searches[-1]:
        latest.clear()
        latest.append(validation.build(winner.setting))
    trials = tuple(found.trial for found in searches)
    is_degenerate = winner.curve.is_degenerate
    notices = _degenerate_fold(design, rule) if is_degenerate else _at_edge(winner, trials)
    return Tuned(winner, latest[0], trials, validation, tuple(notices))


def _automatic_grid(setting: Setting[P], problem: Problem) -> Floats:
    """Its ends come from the data, so it moves with their units."""
    strongest, weakest, steps = problem.useful_range()
    if not strongest > 0:  # the features explain nothing, at any penalty
        return np.ones(1)
    [unit] = setting.strengths(problem, [1.0])
    ratio = setting.l1_ratio
    if not ratio:
        return np.geomspace(strongest, weakest, steps) / unit.l2
    # As in glmnet, a nearly pure L2 penalty does not start at the far point where all is zero.
    return np.geomspace(strongest / max(ratio, 1e-3), weakest, steps) * ratio / unit.l1


def _degenerate_fold(design: Design, rule: FoldRule) -> Iterator[Notice]:
    """Its errors swamp the others', so where the best penalty then falls says nothing."""
    target, column, side = design.target, rule.column, "Outside"
    which = "" if column is None else f" of {quote(column)}"
    remedy = "Send more rows in which it differs" if column is None else "Use random `tuning.folds`"
    if column is None and rule.blocking:
        column, side = rule.blocking.column, "Before" if rule.blocking.is_time else side
        which, remedy = f" by {quote(column)}", "Use fewer `tuning.folds`"
    yield Notice(
        "degenerate_fold",
        f"{side} one fold{which}, {quote(target.label)} is the same in every row. The fit that "
        "is tested on that fold can learn nothing, so the tuned penalty and the held-out errors "
        f"are not to be trusted. {remedy}, or give a `penalty`.",
        (*target.inputs.names, *([] if column is None else [column])),
    )


def _at_edge(winner: Search[P], trials: Sequence[Trial]) -> Iterator[Notice]:
    values, error, best = winner.values, winner.curve.error, winner.best
    given, is_kernel = bool(winner.setting.penalisation.values), winner.setting.is_kernel
    if len(values) > 1 and best == 0:
        shapes = "another `gamma` or `kernel`" if is_kernel else "a spline or a kernel"
        remedy = f"The features predict next to nothing. Look for others, or try {shapes}."
        yield Notice(
            "penalty_at_edge",
            f"The strongest penalty tried, {roughly(values[0])}, was the best. "
            + ("Add larger `penalties`." if given else remedy),
        )
    # The automatic grid ends where the penalty has next to no effect, so there it is no news.
    elif best == len(values) - 1 > 0 and (
        given or error[best] < _STILL_FALLING * error[np.argmax(values <= 10 * values[best])]
    ):
        otherwise = "look for repeated rows" if is_kernel else "fit without a penalty"
        yield Notice(
            "penalty_at_edge",
            f"The weakest penalty tried, {roughly(values[best])}, was the best, so a weaker one "
            f"may be better still. Give smaller `penalties`, or {otherwise}.",
        )
    gammas = sorted({trial.gamma for trial in trials if trial.gamma is not None})
    if len(gammas) > 2 and (gamma := winner.setting.gamma) in (gammas[0], gammas[-1]):
        yield Notice(
            "penalty_at_edge",
            f"The best gamma, {roughly(gamma)}, is at an end of those tried. Extend `gammas` "
            "past it.",
        )
