"""Solves M·x = b, for the sparse Gram matrix of coded columns, plus any penalty on its diagonal.

The longest term's block is diagonal, so it is eliminated first. What that leaves of the others,
their Schur complement, is factored if it is small. Else it is solved by conjugate gradients, which
take far fewer steps there than alternating projections do on the rows (Gaure, 2013). Between the
two, gradients get a few steps first, which are enough where many rows link the levels.

M may be singular. Then b must be in its range, and x is one of the solutions.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.sparse import csr_array, diags_array, triu
from scipy.sparse.csgraph import minimum_spanning_tree, reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from betahat.data.arrays import Bools, Floats, Ints, Sparse
from betahat.data.block_root import BlockRoot
from betahat.data.codes import with_transpose
from betahat.errors import DataError
from betahat.solvers.cholesky import damped_factor, damping_of

MOST_FACTORED = 1_500
_BLAS_GAIN = 100  # a dense product does so many more multiplications in the time of a sparse one
_DENSEST = 2**24  # cells
_FEW_PAIRS = 4  # for each entry of the border: the Schur complement is then as sparse
_MOST_PAIRS = 5e7
_FEW_STEPS, _SOME_STEPS, _MOST_STEPS = 20, 60, 20_000

_TOLERANCE = 1e-13
_MOST_FILL, _MOST_PRODUCTS = 5e6, 1e9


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
        """None where factoring is cheaper. `sizes` are as for `_SchurGradients.solve`."""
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
    def _gradients(self) -> "_SchurGradients":
        whole = self.corner.diagonal()
        left = whole - self.means.power(2).T @ self.diagonal
        if self._pair_products < _FEW_PAIRS * self.means.nnz:  # as with few movers
            return _SchurGradients.of(self._sparse_schur.dot, whole, left)
        by_own = self.means.tocsr()  # so that only the short vectors are read out of order

        def implicitly(v: Floats) -> Floats:
            explained = by_own.T @ (self.diagonal[:, None] * (by_own @ v))
            return np.asarray(self.corner @ v - explained)

        return _SchurGradients.of(implicitly, whole, left)

    @cached_property
    def _preconditioned(self) -> "_SchurGradients":
        return self._gradients.by_factor(self._sparse_schur)


@dataclass(frozen=True)
class _SchurGradients:
    """Conjugate gradients for what one long factor leaves of the others' Gram matrix.

    For a second factor that matrix is a graph's Laplacian: firms are its nodes, and the workers who
    move between them its edges. If those are many, its diagonal is preconditioner enough. If they
    are few, or their weights differ much, a spanning tree of the heaviest edges is far better, and
    is factored without any fill (Vaidya's method; see Chen and Toledo, 2003). The slowest graphs
    are long and thin. Those have little fill as they are, so they are factored whole.
    """

    times: Callable[[Floats], Floats]
    whole: Floats  # the diagonal before the long factor was taken out
    inverse: Floats  # of the diagonal, as a column; 0 where that is only rounding
    precondition: Callable[[Floats], Floats]

    @classmethod
    def of(
        cls, times: Callable[[Floats], Floats], whole: Floats, left: Floats
    ) -> "_SchurGradients":
        inverse = np.where(left > 1e-12 * whole, 1 / left, 0)[:, None]
        return cls(times, whole, inverse, lambda residual: inverse * residual)

    def by_factor(self, schur: Sparse) -> "_SchurGradients":
        """For `schur` with some damping added, without which its factor would be singular."""
        is_used, damping = self.inverse > 0, diags_array(damping_of(self.whole))
        used = diags_array(is_used[:, 0].astype(np.float64))
        factored = used @ schur @ used if _is_thin(schur) else _spanning_tree(schur, is_used[:, 0])
        factor = splu(
            (factored + damping).tocsc(),
            permc_spec="MMD_AT_PLUS_A",
            diag_pivot_thresh=0,
            options={"SymmetricMode": True},
        )
        times = (schur + damping).dot
        return replace(self, times=times, precondition=lambda r: factor.solve(r) * is_used)

    def solve(self, right: Floats, sizes: Floats, most_steps: int) -> Floats | None:
        """None if it does not settle. `right` is a difference of sums that have these `sizes`."""
        # Each system is a row here: numpy is several times slower along a few columns.
        inverse, residual = self.inverse[:, 0], right.T.copy()
        solution, enough = np.zeros_like(residual), _TOLERANCE**2 * inverse @ (right**2 + sizes**2)
        direction = _by_rows(self.precondition, residual)
        size, is_open = np.vecdot(residual, direction), np.ones(len(residual), np.bool_)
        for _ in range(most_steps):
            is_open &= residual**2 @ inverse > enough
            if not is_open.any():
                return solution.T
            product = _by_rows(self.times, direction)
            curvature = np.vecdot(direction, product)
            is_open &= curvature > 1e-15 * (direction**2 @ self.whole)
            length = np.where(is_open, size / curvature, 0)[:, None]
            solution += length * direction
            residual -= length * product
            scaled, before = _by_rows(self.precondition, residual), size
            size = np.vecdot(residual, scaled)
            direction = scaled + np.where(is_open, size / before, 0)[:, None] * direction
        return None


def _is_thin(schur: Sparse) -> bool:
    """Whether an order keeps it near its diagonal. A factor has no fill outside that envelope."""
    places = np.argsort(reverse_cuthill_mckee(schur.tocsr(), symmetric_mode=True))
    edges, widths = schur.tocoo(), np.zeros(len(places))
    np.maximum.at(widths, edges.row, (places[edges.row] - places[edges.col]).astype(np.float64))
    return bool(widths.sum() < _MOST_FILL and widths @ widths < _MOST_PRODUCTS)


def _spanning_tree(schur: Sparse, is_used: Bools) -> Sparse:
    """Its Laplacian, plus what the diagonal has beyond the graph's."""
    edges = triu(schur, 1, format="coo")
    # A column that meets most others, such as a year or a number, is no node of that graph.
    is_node = is_used & (np.diff(schur.tocsr().indptr) < len(is_used) / 4)
    links = (edges.data < 0) & is_node[edges.row] & is_node[edges.col]
    graph = csr_array((edges.data[links], (edges.row[links], edges.col[links])), schur.shape)
    tree = with_transpose(minimum_spanning_tree(graph))
    beyond_edges = np.maximum(schur.diagonal() + graph.sum(axis=0) + graph.sum(axis=1), 0)
    return tree + diags_array(beyond_edges - tree.sum(axis=1))


def _by_rows(of_columns: Callable[[Floats], Floats], rows: Floats) -> Floats:
    return np.ascontiguousarray(of_columns(rows.T).T)
