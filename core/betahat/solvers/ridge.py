"""Ridge regression at any number of penalties, from one singular value decomposition.

If M = U·S·Vᵀ is the penalised design or its triangular factor, and t the target to match, then
β = V·diag(s/(s² + l2))·Uᵀt.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from betahat.arrays import Floats
from betahat.batch import Batch, Batches
from betahat.blocks import Blocks, gather, mapped
from betahat.moments import Moments, Spread
from betahat.penalties import Strength
from betahat.solvers.penalised import OnDesignColumns, Range, Solution, evenness, l2_range
from betahat.solvers.scaling import Scaling
from betahat.solvers.spectrum import spectrum
from betahat.solvers.triangle import factor


@dataclass(frozen=True)
class RidgeProblem(OnDesignColumns):
    spread: Spread
    scaling: Scaling
    constant: float
    directions: Floats  # z·directions has orthogonal columns, of mean square `values`²
    values: Floats
    projection: Floats
    intercept: bool

    @classmethod
    def of(
        cls, batches: Batches, *, wide: bool, intercept: bool, standardize: bool
    ) -> "RidgeProblem":
        spread = Spread.of(batches)
        scaling = Scaling.of(spread, intercept=intercept, standardize=standardize)
        constant = spread.mean[-1] * intercept
        if wide:
            matrix, target = weighted_rows(batches, scaling, constant, spread.weight)
            if intercept:  # what centring missed by rounding would pass for one more direction
                (roots,) = gather(batches, lambda batch: (np.sqrt(batch.weights / spread.weight),))
                matrix -= np.outer(roots, roots @ matrix)
        else:  # below the intercept's row, R is the factor of the centred columns
            upper = factor(batches, intercept)[int(intercept) :] / np.sqrt(spread.weight)
            matrix, target = upper[:, 1:-1] / scaling.scale, upper[:, -1]
        left, values, right = spectrum(matrix / scaling.rates)
        directions = right / scaling.rates[:, None]
        return cls(spread, scaling, constant, directions, values, target @ left, intercept)

    @classmethod
    def of_moments(cls, moments: Moments, intercept: bool) -> "RidgeProblem":
        """For columns that are on one scale already, and are penalised on it."""
        spread, products = moments.spread(), moments.products(centred=intercept) / moments.weight
        squares, directions = eigh(products[:-1, :-1], check_finite=False, driver="evd")
        real = squares > 1e-15 * squares.max(initial=0)
        values, directions, ones = np.sqrt(squares[real]), directions[:, real], np.ones(len(real))
        scaling = Scaling(spread.mean[:-1] * intercept, ones, ones)
        constant, projection = spread.mean[-1] * intercept, products[-1, :-1] @ directions / values
        return cls(spread, scaling, constant, directions, values, projection, intercept)

    def useful_range(self) -> Range:
        sizes = 1 / self.scaling.rates[np.isfinite(self.scaling.scale)] ** 2
        return l2_range(self.values**2, steps=100, floor=1e-9 * evenness(sizes))

    def solve(self, strengths: Sequence[Strength]) -> list[Solution]:
        l2 = np.array([[strength.l2] for strength in strengths])
        theta = (self.projection * self.values / (self.values**2 + l2)) @ self.directions.T
        return [Solution(row[None]) for row in self.scaling.restore(self.constant, theta)]

    def effective_df(self, solution: Solution, strength: Strength) -> float:
        return float(np.sum(self.values**2 / (self.values**2 + strength.l2)))

    def left_out(
        self, batches: Batches, strengths: Sequence[Strength]
    ) -> Blocks[tuple[Batch, Floats]]:
        """A left-out residual is the ordinary one over 1 − leverage."""
        inverses = 1 / (self.values[:, None] ** 2 + [strength.l2 for strength in strengths])
        coefficients = (self.projection * self.values)[:, None] * inverses

        def residuals(batch: Batch) -> tuple[Batch, Floats]:
            u = self.scaling.apply(batch.x) @ self.directions
            ordinary = (batch.y - batch.offset - self.constant)[:, None] - u @ coefficients
            shares = batch.weights[:, None] / self.spread.weight
            slack = 1 - shares * (self.intercept + np.square(u) @ inverses)
            return batch, ordinary / np.where(slack > 1e-12, slack, np.nan)

        return mapped(batches, residuals)


def weighted_rows(
    batches: Batches, scaling: Scaling, constant: float, weight: float
) -> tuple[Floats, Floats]:
    """Z and y in memory, scaled so that their products are weighted means."""

    def scaled(batch: Batch) -> tuple[Floats, Floats]:
        roots = np.sqrt(batch.weights / weight)
        z = scaling.apply(batch.x)
        z *= roots[:, None]
        return z, (batch.y - batch.offset - constant) * roots

    return gather(batches, scaled)
