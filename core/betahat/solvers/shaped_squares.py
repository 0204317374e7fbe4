"""Least squares under a shaped penalty, from the moments, the rows or the codes.

It minimises ½·θᵀGθ − cᵀθ + l1·Σ v·r·|θ| + (l2/2)·Σ v·(r·θ)² within the region, for G and c as in
`elastic_net`, and the rates r of its `Coordinates`. The v are glmnet's penalty factors (Friedman,
Hastie and Tibshirani, 2010). A path begins at the fit of the free terms, whose v is 0.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import diags_array

from betahat import progress
from betahat.data.arrays import Floats
from betahat.data.batch import Batches
from betahat.data.limits import Limits
from betahat.data.moments import ColumnMoments, Moments, SparseMoments
from betahat.likelihoods.penalties import Penalty, Strength
from betahat.solvers.constrained import SparseCurvature, minimise_within
from betahat.solvers.coordinates import Coordinates
from betahat.solvers.elastic_net import follow
from betahat.solvers.penalised import OnDesignColumns, Range, Solution, l1_range, warm_starts_for
from betahat.solvers.quadratic import Curvature, GramCurvature, RowCurvature
from betahat.solvers.ridge import weighted_rows


@dataclass(frozen=True)
class ShapedSquares(OnDesignColumns):
    """½·θᵀGθ − cᵀθ, for the target less its mean if there is an intercept."""

    coordinates: Coordinates
    curvature: Curvature | SparseCurvature
    linear: Floats
    has_l1: bool
    wide: bool

    @classmethod
    def tall(cls, at: Coordinates, moments: Moments, has_l1: bool) -> "ShapedSquares":
        scale = np.append(at.scaling.scale, 1)
        products = moments.products(centred=at.intercept) / moments.weight / scale / scale[:, None]
        whole = block_diag([1.0], products)
        return cls(at, GramCurvature(whole[:-1, :-1]), whole[-1, :-1], has_l1, wide=False)

    @classmethod
    def by_rows(
        cls, at: Coordinates, batches: Batches, limits: Limits, has_l1: bool
    ) -> "ShapedSquares":
        columns = at.column_moments
        z, y = weighted_rows(batches, at.scaling, columns.mean[-1] * at.intercept, columns.weight)
        transposed = block_diag([1.0], z.T)  # a row of its own keeps the intercept at 0
        return cls(at, RowCurvature(transposed, limits), np.append(0, y @ z), has_l1, wide=True)

    @classmethod
    def by_codes(
        cls, at: Coordinates, moments: SparseMoments, has_l1: bool, wide: bool
    ) -> "ShapedSquares":
        scales = diags_array(np.append(at.intercept, 1 / np.append(at.scaling.scale, 1)))
        whole = (scales @ moments.gram @ scales / at.column_moments.weight).tocsr()
        curvature = SparseCurvature(whole[:-1, :-1], at.longest_term)
        return cls(at, curvature, whole[[-1]].toarray()[0, :-1], has_l1, wide)

    @property
    def column_moments(self) -> ColumnMoments:
        return self.coordinates.column_moments

    @cached_property
    def _strongest(self) -> tuple[Floats, float]:
        """The fit of the free terms, and the weakest L1 penalty that is sure to give it."""
        at = self.coordinates
        theta, _ = minimise_within(self.curvature, self.linear, at.origin, at.infinite_penalty)
        return theta, at.largest_l1(self.curvature.times(theta) - self.linear)

    def useful_range(self) -> Range:
        if self.has_l1:
            return l1_range(self._strongest[1], wide=self.wide, steps=100)
        return self.coordinates.l2_range(self.curvature.diagonal, steps=100, floor=1e-9)

    def solve(self, strengths: Sequence[Strength], *, rough: bool = False) -> list[Solution]:
        at, warm_starts = self.coordinates, warm_starts_for(strengths[0], self._strongest[1])
        penalties = [at.penalty(strength) for strength in (*warm_starts, *strengths)]
        path = self._follow(penalties)

        def advance(_: Penalty) -> Solution:
            theta, converged = next(path)
            coefficients = at.restore(theta)
            coefficients[0, 0] += self.column_moments.mean[-1] * at.intercept
            return Solution(coefficients, converged)

        return progress.each(advance, penalties)[len(warm_starts) :]

    def _follow(self, penalties: Sequence[Penalty]) -> Iterator[tuple[Floats, bool]]:
        """Factors alone leave a plain lasso, whose solver keeps its factor along the path."""
        region, theta = self.coordinates.region, self._strongest[0]
        is_free = not region.chains and region.on(np.arange(1, len(theta))).is_whole
        if is_free and penalties[-1].l1.any() and not isinstance(self.curvature, SparseCurvature):
            yield from follow(
                self.curvature, self.linear, [replace(p, region=None) for p in penalties]
            )
            return
        for penalty in penalties:
            theta, converged = minimise_within(self.curvature, self.linear, theta, penalty)
            yield theta, converged

    def effective_df(self, solution: Solution, strength: Strength) -> float:
        at = self.coordinates
        df = at.effective_df(self.curvature, solution.coefficients[0] * at.units, strength)
        return max(df - at.intercept, 0)
