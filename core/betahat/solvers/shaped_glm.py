"""Any loss under a shaped penalty, by Newton's method within its region.

It minimises f(θ) + l1·Σ v·r·|θ| + (l2/2)·Σ v·(r·θ)², for penalty factors v and the rates r of its
`Coordinates`. Each step is a proximal Newton step (Lee, Sun and Saunders, 2014), which
`constrained` finds. A path begins at the fit of the free terms, whose v is 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from betahat import progress
from betahat.data.arrays import Floats
from betahat.data.batch import Batch, Batches, Size
from betahat.data.blocks import mapped
from betahat.data.limits import Limits
from betahat.data.moments import ColumnMoments
from betahat.data.summaries import run
from betahat.errors import OptionError
from betahat.likelihoods.losses import Loss
from betahat.likelihoods.penalties import Penalty, Strength
from betahat.solvers import newton
from betahat.solvers.constrained import SparseCurvature
from betahat.solvers.coordinates import Coordinates
from betahat.solvers.hessians import Hessians, SparseHessians
from betahat.solvers.newton import Optimum
from betahat.solvers.objective import Objective, Point, TargetSums
from betahat.solvers.penalised import OnDesignColumns, Range, Solution, l1_range, warm_starts_for
from betahat.solvers.penalised_glm import (
    empty_fit,
    intercept_information,
    is_at_edge,
    sparse_information,
)
from betahat.solvers.quadratic import GramCurvature


@dataclass(frozen=True)
class ShapedGlm(OnDesignColumns):
    coordinates: Coordinates
    objective: Objective
    empty: Point  # the fit without features, which the bounds need not allow
    has_l1: bool
    at_edge: bool  # whether the intercept alone runs off to an exact fit

    @classmethod
    def of(
        cls, at: Coordinates, batches: Batches, size: Size, loss: Loss, limits: Limits, has_l1: bool
    ) -> "ShapedGlm":
        def scaled(batch: Batch) -> Batch:
            return replace(batch, x=at.scaling.apply(batch.x))

        width = len(at.scaling.scale)
        floats = size.rows * (width if at.pattern is None else len(at.pattern.places))
        kept = limits.keep_beside(mapped(batches, scaled), floats)
        targets = run(kept, TargetSums.summary(loss))
        objective = Objective(kept, size, targets, loss, limits, intercept=at.intercept)
        return cls(at, objective, empty_fit(objective, width), has_l1, is_at_edge(objective))

    @property
    def column_moments(self) -> ColumnMoments:
        return self.coordinates.column_moments

    def _minimise(self, theta: Floats, penalty: Penalty, rough: bool) -> Optimum:
        at, objective = self.coordinates, self.objective
        hessians = Hessians(objective, theta.size, has_l1=self.has_l1)
        if at.pattern is not None:
            hessians = SparseHessians(objective, at.longest_term)
        start = objective.at(penalty.allowed(theta), hessians.ahead)
        if start.loss == np.inf:
            start = self._allowed_start(penalty, hessians)
        if self.at_edge:
            return Optimum(start, 0, converged=False)
        return newton.minimise(hessians, start, penalty, newton.ROUGH if rough else newton.TIGHT)

    def _allowed_start(self, penalty: Penalty, hessians: Hessians) -> Point:
        guesses = [penalty.allowed(guess) for guess in self.objective.guesses()]
        try:
            return self.objective.best_of(guesses, hessians.ahead)
        except OptionError:
            if not self.coordinates.origin.any():
                raise
            raise OptionError(
                "Within these bounds, no coefficients were found that keep every mean in the "
                "family's range. They are on the link's scale: check their size, or widen them.",
                "model.bounds",
            ) from None

    @cached_property
    def _strongest(self) -> Point:
        """The fit of the free terms."""
        optimum = self._minimise(self.empty.theta, self.coordinates.infinite_penalty, rough=False)
        return self.objective.at(optimum.point.theta)

    @property
    def _largest_l1(self) -> float:
        return self.coordinates.largest_l1(self._strongest.gradient.ravel())

    def useful_range(self) -> Range:
        if self.at_edge:
            return Range(0, 0, 1)
        at, objective = self.coordinates, self.objective
        if self.has_l1:
            wide = len(at.scaling.scale) > objective.size.rows
            return l1_range(self._largest_l1, wide=wide, steps=50)
        # Each column's curvature in the empty model is about the intercept's, times its variance.
        information = intercept_information(objective, self._strongest.theta)
        columns = self.column_moments
        sizes = np.hypot(columns.deviation, columns.mean * (not at.intercept))[:-1]
        variances = np.append(0, sizes / at.scaling.scale) ** 2
        return at.l2_range(np.outer(information, variances).ravel(), 50, floor=1e-6)

    def solve(self, strengths: Sequence[Strength], *, rough: bool = False) -> list[Solution]:
        at, theta, warm_starts = self.coordinates, self.empty.theta, []
        if strengths[0].l1:
            theta = self._strongest.theta
            warm_starts = warm_starts_for(strengths[0], self._largest_l1)
        path = [*warm_starts, *strengths]

        def advance(place: int) -> Solution:
            nonlocal theta
            strength = path[place]
            optimum = self._minimise(theta, at.penalty(strength), rough or place < len(warm_starts))
            theta = optimum.point.theta
            coefficients = at.restore(theta.ravel())
            if len(theta) > 1:
                coefficients = at.restore(_levelled(theta, at.penalty(strength)).ravel())
                coefficients[:, 0] -= coefficients[:, 0].mean()
            return Solution(coefficients, optimum.converged, optimum)

        return progress.each(advance, range(len(path)))[len(warm_starts) :]

    def effective_df(self, solution: Solution, strength: Strength) -> float:
        assert solution.optimum is not None
        at, objective, theta = self.coordinates, self.objective, solution.optimum.point.theta
        n_intercepts = at.intercept * max(len(theta) - 1, 1)
        if at.pattern is not None:
            sparse = SparseCurvature(sparse_information(objective, theta), at.longest_term)
            return max(at.effective_df(sparse, theta[0], strength) - n_intercepts, 0)
        is_used = theta.any(axis=0) | (at.penalty(strength).l1 == 0)[: theta.shape[1]]
        is_used |= at.region.chained[: theta.shape[1]]
        entries = np.flatnonzero(np.tile(is_used, len(theta)))
        used = replace(
            at, rates=at.rates[entries], factors=at.factors[entries], region=at.region.on(entries)
        )
        hessian = objective.hessian(theta, np.flatnonzero(is_used), expected=True)
        df = used.effective_df(GramCurvature(hessian), theta.ravel()[entries], strength)
        return max(df - n_intercepts, 0)


def _levelled(theta: Floats, penalty: Penalty) -> Floats:
    """A shift of a column's coefficient in every class changes no probability.

    Under L1 alone a median class is put at 0, and without a penalty their mean.
    """
    l1, l2 = penalty.l1.reshape(theta.shape)[0], penalty.l2.reshape(theta.shape)[0]
    medians = np.quantile(theta, 0.5, axis=0, method="lower")
    return np.asarray(theta - np.where(l1 > 0, medians, theta.mean(axis=0)) * (l2 == 0))
