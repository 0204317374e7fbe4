"""Ridge regression at any number of penalties, from one singular value decomposition.

If M = U·S·Vᵀ is the penalised design or its triangular factor, and t the target to match, then
β = V·diag(s/(s² + l2))·Uᵀt.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from betahat.arrays import Floats
from betahat.batch import Batch, Batches
from betahat.blocks import gather
from betahat.penalties import Strength
from betahat.solvers.moments import Spread
from betahat.solvers.penalised import Solution
from betahat.solvers.scaling import Scaling
from betahat.solvers.spectrum import spectrum
from betahat.solvers.triangle import factor


@dataclass(frozen=True)
class RidgeProblem:
    spread: Spread
    scaling: Scaling
    constant: float
    directions: Floats  # z·directions has orthogonal columns, of mean square `values`²
    values: Floats
    projection: Floats

    @classmethod
    def of(
        cls, batches: Batches, *, wide: bool, intercept: bool, standardize: bool
    ) -> "RidgeProblem":
        spread = Spread.of(batches)
        scaling = Scaling.of(spread, intercept=intercept, standardize=standardize)
        constant = spread.mean[-1] * intercept
        if wide:
            matrix, target = weighted_rows(batches, scaling, constant, spread.weight)
        else:  # below the intercept's row, R is the factor of the centred columns
            upper = factor(batches, intercept)[int(intercept) :] / np.sqrt(spread.weight)
            matrix, target = upper[:, 1:-1] / scaling.scale, upper[:, -1]
        left, values, right = spectrum(matrix / scaling.rates)
        return cls(spread, scaling, constant, right / scaling.rates[:, None], values, target @ left)

    def solve(self, strengths: Sequence[Strength]) -> list[Solution]:
        l2 = np.array([[strength.l2] for strength in strengths])
        theta = (self.projection * self.values / (self.values**2 + l2)) @ self.directions.T
        return [Solution(row[None]) for row in self.scaling.restore(self.constant, theta)]

    def effective_df(self, solution: Solution, strength: Strength) -> float:
        return float(np.sum(self.values**2 / (self.values**2 + strength.l2)))


def weighted_rows(
    batches: Batches, scaling: Scaling, constant: float, weight: float
) -> tuple[Floats, Floats]:
    """Z and y in memory, scaled so that their products are weighted means."""

    def scaled(batch: Batch) -> tuple[Floats, Floats]:
        roots = np.sqrt(batch.weights / weight)
        return scaling.apply(batch.x) * roots[:, None], (batch.y - batch.offset - constant) * roots

    return gather(batches, scaled)
