"""Solves M·x = b, for the sparse Gram matrix of coded columns, plus any penalty on its diagonal.

The longest term's block is diagonal, so it is eliminated first. What that leaves of the others,
their Schur complement, is factored if it is small. Else it is solved by conjugate gradients, which
take far fewer steps there than alternating projections do on the rows (Gaure, 2013). Between the
two, gradients get a few steps first, which are enough where many rows link the levels.

M may be singular. Then b must be in its range, and x is one of the solutions.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.sparse import diags_array

from betahat.data.arrays import Bools, Floats, Ints, Sparse
from betahat.data.block_root import BlockRoot
from betahat.errors import DataError
from betahat.solvers.cholesky import damped_factor, damping_of
from betahat.solvers.schur_gradients import SchurGradients

MOST_FACTORED = 1_500
_BLAS_GAIN = 100  # a dense product does so many more multiplications in the time of a sparse one
_DENSEST = 2**24  # cells
_FEW_PAIRS = 4  # for each entry of the border: the Schur complement is then as sparse
_MOST_PAIRS = 5e7
_FEW_STEPS, _SOME_STEPS, _MOST_STEPS = 20, 60, 20_000


@dataclass(frozen=True)
class SparseSystem:
    """On some of the columns. A solution is 0 in the others."""

    own: Ints
    rest: Ints
    diagonal: Floats
    means: Sparse  # own × rest, by columns: the border, over the diagonal
    corner: Sparse

    @classmethod
    def of(cls, matrix: Sparse, among: Bools, term: Ints, ridge: Floats) -> "SparseSystem":
        """No two columns of the `term` share a row."""
        diagonal = matrix.diagonal() + ridge
        is_rest = among & (diagonal > 0)
        own = term[is_rest[term]]
        is_rest[own] = False
        rest = np.flatnonzero(is_rest)
        rows = matrix[rest]
        border = rows[:, own]
        border.data /= diagonal[own][border.indices]
        corner = rows[:, rest] + diags_array(ridge[rest])
        return cls(own, rest, diagonal[own], border.T, corner.tocsr())

    @property
    def is_factored(self) -> bool:
        return len(self.rest) <= MOST_FACTORED

    def solve(self, right: Floats) -> Floats:
        columns = right.reshape(len(right), -1)
        solution, first = np.zeros_like(columns), columns[self.own]
        second = columns[self.rest] - self.means.T @ first
        if (settled := self._by_gradients(second, np.abs(columns[self.rest]))) is not None:
            second = settled
        elif len(second):
            upper, damping = self._factor
            second = cho_solve((upper, False), second, check_finite=False)
            second += cho_solve((upper, False), damping[:, None] * second, check_finite=False)
        solution[self.own] = first / self.diagonal[:, None] - self.means @ second
        solution[self.rest] = second
        return solution.reshape(right.shape)

    @cached_property
    def _pair_products(self) -> float:
        """What it takes to form the Schur complement, sparsely."""
        return float(np.sum(np.bincount(self.means.indices).astype(np.float64) ** 2))

    @cached_property
    def schur(self) -> Floats:
        cells = len(self.own) * len(self.rest)
        if cells > _DENSEST or cells * len(self.rest) > _BLAS_GAIN * self._pair_products:
            return np.asarray(self._sparse_schur.toarray())
        rooted = self.means.toarray() * np.sqrt(self.diagonal)[:, None]
        return np.asarray(self.corner.toarray() - rooted.T @ rooted)

    @cached_property
    def _factor(self) -> tuple[Floats, Floats]:
        return damped_factor(self.schur, 0, damping_of(self.corner.diagonal()))

    def root(self, width: int, numbers: Ints) -> BlockRoot:
        """Of M⁻¹, if the system `is_factored`."""
        is_number = np.isin(self.rest, numbers)
        order = np.argsort(is_number, kind="stable")
        damping = damping_of(self.corner.diagonal()[order])
        upper, _ = damped_factor(self.schur[np.ix_(order, order)], 0, damping)
        rest = np.zeros((width, len(order)))
        rest[self.rest[order]] = solve_triangular(upper, np.eye(len(order)), check_finite=False)
        rest[self.own] = -(self.means @ rest[self.rest])
        return BlockRoot(self.own, 1 / np.sqrt(self.diagonal), rest, int(is_number.sum()))

    def _by_gradients(self, right: Floats, sizes: Floats) -> Floats | None:
        """None where factoring is cheaper. `sizes` are as for `SchurGradients.solve`."""
        if self.is_factored and len(self.own) * len(self.rest) <= _DENSEST:
            return None
        if self.is_factored:
            return self._gradients.solve(right, sizes, _FEW_STEPS)
        has_room = self._pair_products < _MOST_PAIRS
        solution = self._gradients.solve(right, sizes, _SOME_STEPS if has_room else _MOST_STEPS)
        if solution is None and has_room:
            solution = self._by_preconditioner(right, sizes)
        if solution is None:
            raise DataError(
                "The factors' levels are linked by so few rows that their effects did not settle. "
                "Leave out one of the long factors, or merge its rare levels."
            )
        return solution

    def _by_preconditioner(self, right: Floats, sizes: Floats) -> Floats | None:
        """A second solution takes out what the damping did to the first."""
        if (first := self._preconditioned.solve(right, sizes, _MOST_STEPS)) is None:
            return None
        lost = damping_of(self.corner.diagonal())[:, None] * first
        second = self._preconditioned.solve(lost, sizes + np.abs(right), _MOST_STEPS)
        return None if second is None else first + second

    @cached_property
    def _sparse_schur(self) -> Sparse:
        return self.corner - self.means.T @ diags_array(self.diagonal) @ self.means

    @cached_property
    def _gradients(self) -> SchurGradients:
        whole = self.corner.diagonal()
        left = whole - self.means.power(2).T @ self.diagonal
        if self._pair_products < _FEW_PAIRS * self.means.nnz:  # as with few movers
            return SchurGradients.of(self._sparse_schur.dot, whole, left)
        by_own = self.means.tocsr()  # so that only the short vectors are read out of order

        def implicitly(v: Floats) -> Floats:
            explained = by_own.T @ (self.diagonal[:, None] * (by_own @ v))
            return np.asarray(self.corner @ v - explained)

        return SchurGradients.of(implicitly, whole, left)

    @cached_property
    def _preconditioned(self) -> SchurGradients:
        return self._gradients.by_factor(self._sparse_schur)
