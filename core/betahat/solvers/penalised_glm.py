"""Any loss with L1 and L2 penalties, by proximal Newton steps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from betahat import progress
from betahat.arrays import Bools, Floats
from betahat.batch import Batches, Size, with_ones
from betahat.blocks import gather, mapped, total
from betahat.limits import Limits
from betahat.losses import GlmLoss, Loss
from betahat.moments import Spread
from betahat.penalties import Strength
from betahat.solvers import newton
from betahat.solvers.hessians import Hessians
from betahat.solvers.newton import Optimum
from betahat.solvers.objective import Objective, Point
from betahat.solvers.penalised import (
    OnDesignColumns,
    Range,
    Solution,
    approach,
    evenness,
    l1_range,
    l2_range,
    shrunken_df,
)
from betahat.solvers.quadratic import Penalty
from betahat.solvers.scaling import Scaling
from betahat.solvers.spectrum import spectrum


@dataclass(frozen=True)
class GlmProblem(OnDesignColumns):
    """The objective's columns are the constant (0 without an intercept), then z or z·rotation."""

    spread: Spread
    scaling: Scaling
    rotation: Floats | None
    rates: Floats
    objective: Objective
    empty: Point  # the fit without features
    sparse: bool  # whether its penalties have an L1 part
    wide: bool
    at_edge: bool  # whether the intercept alone, which no penalty holds, runs off to an exact fit
    grid_steps: int = 50

    @classmethod
    def of(
        cls,
        batches: Batches,
        size: Size,
        loss: Loss,
        limits: Limits,
        *,
        intercept: bool,
        standardize: bool,
        sparse: bool,
    ) -> "GlmProblem":
        spread = Spread.of(batches)
        scaling = Scaling.of(spread, intercept=intercept, standardize=standardize)
        rotation, rates = None, scaling.rates
        wide = len(rates) > size.rows
        if wide and not sparse:
            # An L2 penalty is the same in any orthogonal basis, and keeps β in the rows' span.
            _, values, right = spectrum(gather(batches, lambda b: (scaling.apply(b.x) / rates,))[0])
            sizes = values / np.sqrt(size.rows)
            rotation, rates = right / rates[:, None] / sizes, 1 / sizes

        def columns(x: Floats) -> Floats:
            z = with_ones(scaling.apply(x) if rotation is None else scaling.apply(x) @ rotation)
            z[:, 0] = intercept
            return z

        scaled = mapped(batches, lambda batch: replace(batch, x=columns(batch.x)))
        objective = Objective(
            limits.keep_beside(scaled, size.rows * len(rates)), size.rows, size.weight, loss, limits
        )
        theta = np.zeros((loss.outputs, 1 + len(rates)))
        theta[:, :1] = newton.fit_constant(objective, intercept).theta
        empty, at_edge = objective.at(theta), intercept and _is_at_edge(batches, loss)
        return cls(spread, scaling, rotation, rates, objective, empty, sparse, wide, at_edge)

    @property
    def largest_l1(self) -> float:
        """The weakest L1 penalty at which every coefficient is zero."""
        return float((np.abs(self.empty.gradient[:, 1:]) / self.rates).max(initial=0))

    def useful_range(self) -> Range:
        if self.at_edge:
            return Range(0, 0, 1)
        if self.sparse:
            return l1_range(self.largest_l1, wide=self.wide, steps=self.grid_steps)
        # Each column's curvature in the empty model is about the intercept's, times its variance.
        ones = mapped(self.objective.batches, lambda b: replace(b, x=np.ones((len(b.y), 1))))
        information = replace(self.objective, batches=ones).hessian(
            self.empty.theta[:, :1], expected=True
        )
        variances = 1 / self.rates**2
        curvatures = information.diagonal().mean() * np.append(variances / 10, variances.sum())
        return l2_range(curvatures, self.grid_steps, floor=1e-6 * max(evenness(variances), 1e-2))

    def solve(self, strengths: Sequence[Strength]) -> list[Solution]:
        point, hessians = self.empty, Hessians(self.objective, self.empty.theta.size)

        def advance(strength: Strength) -> Solution:
            nonlocal point
            if self.at_edge:
                optimum = Optimum(point, 0, converged=False)
            else:
                optimum = newton.minimise(hessians, point, self._penalty(strength))
            point = optimum.point
            constant, theta = point.theta[:, 0], point.theta[:, 1:]
            theta = theta if self.rotation is None else theta @ self.rotation.T
            if len(theta) > 1 and strength.l1 and not strength.l2:
                # L1 is least where a median class is at 0. An even count has a range of medians.
                theta = theta - np.quantile(theta, 0.5, axis=0, method="lower")
            restored = self.scaling.restore(constant, theta)
            if len(restored) > 1:  # a shift of every class's intercept changes nothing
                restored[:, 0] -= restored[:, 0].mean()
            return Solution(restored, optimum.converged, optimum)

        stones = approach(strengths[0], self.largest_l1)
        return progress.each(advance, [*stones, *strengths])[len(stones) :]

    def effective_df(self, solution: Solution, strength: Strength) -> float:
        assert solution.optimum is not None
        theta = solution.optimum.point.theta
        columns = np.flatnonzero(np.append(True, theta[:, 1:].any(axis=0)))
        hessian = self.objective.hessian(theta, columns, expected=True)
        l2 = self._penalty(strength).l2.reshape(theta.shape)[:, columns].ravel()
        constant = np.tile(columns == 0, len(theta))

        def df(among: Bools) -> float:
            return shrunken_df(hessian[among][:, among], l2[among])

        return df((theta[:, columns] != 0).ravel() | constant) - df(constant)

    def _penalty(self, strength: Strength) -> Penalty:
        rates = np.tile(np.append(0, self.rates), self.objective.loss.outputs)
        return Penalty(strength.l1 * rates, strength.l2 * rates**2)


def _is_at_edge(batches: Batches, loss: Loss) -> bool:
    """Whether every target is at one end of the means' range, as counts that are all 0 are."""
    if not isinstance(loss, GlmLoss):
        return False
    low, high = loss.mean_range
    above, below = total(batches, lambda b: (int((b.y > low).sum()), int((b.y < high).sum())))
    return not (above and below)
