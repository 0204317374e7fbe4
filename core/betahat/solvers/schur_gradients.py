"""Conjugate gradients for what one long factor leaves of the others' Gram matrix.

For a second factor that matrix is a graph's Laplacian: firms are its nodes, and the workers who
move between them its edges. If those are many, its diagonal is preconditioner enough. If they are
few, or their weights differ much, a spanning tree of the heaviest edges is far better, and is
factored without any fill (Vaidya's method; see Chen and Toledo, 2003). The slowest graphs are long
and thin. Those have little fill as they are, so they are factored whole.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array, diags_array, triu
from scipy.sparse.csgraph import minimum_spanning_tree, reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from betahat.data.arrays import Bools, Floats, Sparse
from betahat.data.codes import with_transpose
from betahat.solvers.cholesky import damping_of

_TOLERANCE = 1e-13
_MOST_FILL, _MOST_PRODUCTS = 5e6, 1e9


@dataclass(frozen=True)
class SchurGradients:
    times: Callable[[Floats], Floats]
    whole: Floats  # the diagonal before the long factor was taken out
    inverse: Floats  # of the diagonal, as a column; 0 where that is only rounding
    precondition: Callable[[Floats], Floats]

    @classmethod
    def of(cls, times: Callable[[Floats], Floats], whole: Floats, left: Floats) -> "SchurGradients":
        inverse = np.where(left > 1e-12 * whole, 1 / left, 0)[:, None]
        return cls(times, whole, inverse, lambda residual: inverse * residual)

    def by_factor(self, schur: Sparse) -> "SchurGradients":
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
