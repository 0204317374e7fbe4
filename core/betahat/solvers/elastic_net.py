"""Least squares with an L1 penalty, and any L2 beside it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from betahat import progress
from betahat.arrays import Floats
from betahat.batch import Batches
from betahat.limits import Limits
from betahat.moments import Moments, Spread
from betahat.penalties import Strength
from betahat.solvers.curvature import Curvature, GramCurvature, RowCurvature
from betahat.solvers.penalised import (
    OnDesignColumns,
    Range,
    Solution,
    approach,
    l1_range,
    shrunken_df,
)
from betahat.solvers.quadratic import ActiveSet
from betahat.solvers.ridge import weighted_rows
from betahat.solvers.scaling import Scaling
from betahat.solvers.working_sets import follow_wide


@dataclass(frozen=True)
class ElasticNetProblem(OnDesignColumns):
    spread: Spread
    scaling: Scaling
    constant: float
    curvature: Curvature  # ZᵀWZ / Σw
    linear: Floats  # ZᵀWy / Σw

    @classmethod
    def tall(cls, moments: Moments, *, intercept: bool, standardize: bool) -> "ElasticNetProblem":
        spread = moments.spread()
        scaling = Scaling.of(spread, intercept=intercept, standardize=standardize)
        products = moments.products(centred=intercept)[:-1] / spread.weight / scaling.scale[:, None]
        curvature = GramCurvature(products[:, :-1] / scaling.scale)
        return cls(spread, scaling, spread.mean[-1] * intercept, curvature, products[:, -1])

    @classmethod
    def wide(
        cls, batches: Batches, limits: Limits, *, intercept: bool, standardize: bool
    ) -> "ElasticNetProblem":
        spread = Spread.of(batches)
        scaling = Scaling.of(spread, intercept=intercept, standardize=standardize)
        constant = spread.mean[-1] * intercept
        z, y = weighted_rows(batches, scaling, constant, spread.weight)
        return cls(
            spread, scaling, constant, RowCurvature(np.ascontiguousarray(z.T), limits), y @ z
        )

    @property
    def largest_l1(self) -> float:
        """The weakest L1 penalty at which every coefficient is zero."""
        return float((np.abs(self.linear) / self.scaling.rates).max(initial=0))

    def useful_range(self) -> Range:
        return l1_range(self.largest_l1, wide=isinstance(self.curvature, RowCurvature), steps=100)

    def solve(self, strengths: Sequence[Strength]) -> list[Solution]:
        stones = approach(strengths[0], self.largest_l1)
        penalties = [self.scaling.penalty(strength) for strength in (*stones, *strengths)]
        if isinstance(self.curvature, RowCurvature):
            path = follow_wide(self.curvature, self.linear, penalties)
        else:
            solver = ActiveSet(self.curvature, self.linear, np.zeros(len(self.linear)))
            path = ((solver.beta.copy(), converged) for converged in solver.follow(penalties))
        betas, converged = zip(
            *progress.each(lambda _: next(path), penalties)[len(stones) :], strict=True
        )
        restored = self.scaling.restore(self.constant, np.array(betas))
        return list(map(Solution, restored[:, None], converged))

    def effective_df(self, solution: Solution, strength: Strength) -> float:
        active = np.flatnonzero(solution.coefficients[0, 1:])
        return shrunken_df(
            self.curvature.block(active, active), self.scaling.penalty(strength).l2[active]
        )
