"""Ridge, lasso and elastic net on many levels, from the sparse moments of their codes.

The columns are neither centred nor scaled, which would fill in their zeros (Friedman, Hastie and
Tibshirani, 2010). The intercept does the first, and each penalty is put in its column's units u. So
it minimises ½·βᵀGβ − cᵀβ + l1·Σ u·|β| + (l2/2)·Σ (u·β)², for G = XᵀWX/Σw and c = XᵀWy/Σw.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from betahat import progress
from betahat.data.arrays import Floats
from betahat.data.batch import Batch, Batches
from betahat.data.block_root import rotated
from betahat.data.blocks import Blocks
from betahat.data.moments import ColumnMoments, SparseMoments
from betahat.errors import LimitError
from betahat.likelihoods.penalties import Penalty, Strength
from betahat.solvers.penalised import (
    OnDesignColumns,
    Range,
    Solution,
    Standardisation,
    evenness,
    l1_range,
    l2_range,
    warm_starts_for,
)
from betahat.solvers.sparse_quadratic import SparseQuadratic

_LEFT_OUT_ROWS = 2**15


@dataclass(frozen=True)
class SparseProblem(OnDesignColumns):
    column_moments: ColumnMoments
    moments: SparseMoments
    scaling: Standardisation
    intercept: bool
    has_l1: bool
    wide: bool
    factors: Floats | None = None  # of a penalty without L1, by column of X

    @cached_property
    def _units(self) -> Floats:
        """The penalty falls on these times the coefficients. y's place at the end is not used."""
        scale = self.scaling.scale
        return np.pad(np.where(np.isfinite(scale), self.scaling.rates * scale, 0), 1)

    @cached_property
    def _quadratic(self) -> SparseQuadratic:
        usable = self._units > 0
        usable[0] = self.intercept
        gram = self.moments.gram / self.column_moments.weight
        return SparseQuadratic(gram, usable, self.moments.pattern.codes.longest_term(usable))

    @cached_property
    def _linear(self) -> Floats:
        return np.asarray(self._quadratic.gram[[-1]].toarray()[0])

    @property
    def largest_l1(self) -> float:
        used = self._units > 0
        return float((np.abs(self._linear[used]) / self._units[used]).max(initial=0))

    def useful_range(self) -> Range:
        if self.has_l1:
            return l1_range(self.largest_l1, wide=self.wide, steps=100)
        # No more columns are correlated at once than a row has terms.
        variances = 1 / self.scaling.rates[np.isfinite(self.scaling.scale)] ** 2
        if self.factors is not None:
            factors = self.factors[1:][np.isfinite(self.scaling.scale)]
            variances = variances[factors > 0] / factors[factors > 0]
        pattern = self.moments.pattern
        n_terms = len(pattern.places) + sum(len(part.book.columns) for part in pattern.codes.parts)
        curvatures = np.append(variances / 10, n_terms * variances.max(initial=0))
        return l2_range(curvatures, steps=100, floor=1e-9 * evenness(variances))

    def _penalty(self, strength: Strength) -> Penalty:
        factors = 1 if self.factors is None else np.append(self.factors, 0)
        return Penalty(strength.l1 * self._units, strength.l2 * factors * self._units**2)

    def solve(self, strengths: Sequence[Strength], *, rough: bool = False) -> list[Solution]:
        warm_starts, beta = warm_starts_for(strengths[0], self.largest_l1), 0 * self._linear

        def advance(strength: Strength) -> Solution:
            gradient = self._quadratic.gram @ beta - self._linear
            step, converged = self._quadratic.step(beta, gradient, self._penalty(strength))
            beta[:] += step
            coefficients = self.moments.unshifted(beta)[:-1]
            coefficients[0] += self.moments.shift[-1]
            return Solution(coefficients[None], converged)

        return progress.each(advance, [*warm_starts, *strengths])[len(warm_starts) :]

    def effective_df(self, solution: Solution, strength: Strength) -> float:
        active = np.append(solution.coefficients[0] != 0, False) | (not strength.l1)
        active[0], numbers = True, self.moments.pattern.places
        return (
            self._quadratic.effective_df(active, self._penalty(strength).l2, numbers)
            - self.intercept
        )

    def left_out(
        self, batches: Batches, strengths: Sequence[Strength]
    ) -> Blocks[tuple[Batch, Floats]]:
        """A left-out residual is the ordinary one over 1 − leverage."""
        if not self._quadratic.system(self._units).is_factored:
            raise LimitError(
                "With several long factors, leaving out each row costs too much. Give `folds`.",
                "model.tuning",
            )
        coefficients = [solution.coefficients[0] for solution in self.solve(strengths)]

        def residuals(batch: Batch) -> tuple[Batch, Floats]:
            left_out, shares = [], batch.weights / self.column_moments.weight
            for strength, beta in zip(strengths, coefficients, strict=True):
                system = self._quadratic.system(self._penalty(strength).l2)
                root = system.root(len(self._units), self.moments.pattern.places)
                root = replace(root, rest=self.moments.unshifted(root.rest)[:-1])
                slack = 1 - shares * rotated(batch.x, root).row_squares()
                ordinary = batch.y - batch.offset - batch.x.times(beta)
                left_out.append(ordinary / np.where(slack > 1e-12, slack, np.nan))
            return batch, np.column_stack(left_out)

        most_rows = _LEFT_OUT_ROWS + 2 * len(self._units)
        return batches.flat_map(lambda batch: map(residuals, batch.split(most_rows)))
