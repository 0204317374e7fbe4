"""Cholesky solves of positive semidefinite systems. Along a null direction, an answer is huge.

A touch of the diagonal makes the factor exist on duplicate columns. Refinement takes its bias out
again: one round here, or the next step of whoever uses a `FaceFactor`.
"""

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtri

from betahat.arrays import Bools, Floats, Ints
from betahat.solvers.curvature import Curvature

_DAMPING = 1e-13
_WORTH_UPDATING = 48  # columns: a smaller factor is made anew more quickly


def solve_damped(matrix: Floats, right: Floats) -> Floats:
    upper, damping = _factor(matrix)
    solution, _ = dpotrs(upper, right)
    refined: Floats = solution + dpotrs(upper, damping * solution)[0]
    return refined


def _damping(diagonal: Floats) -> Floats:
    return _DAMPING * (np.abs(diagonal) + 1e-200)


def _factor(matrix: Floats) -> tuple[Floats, Floats]:
    damping = _damping(matrix.diagonal())
    while True:
        upper, failed = dpotrf(matrix + np.diag(damping), overwrite_a=True)
        if not failed or not np.isfinite(damping).all():  # the latter ends a matrix of NaN
            return upper, damping
        damping *= 100


class FaceFactor:
    """W with W·Wᵀ = (G + diag(l2))⁻¹ on some columns, updated in O(k²) a column as they change.

    It begins as the inverse of a Cholesky factor, but need not stay triangular or square. Unlike
    that factor, it is used only in products, which work on the corner of an array with room to
    grow. When the room is used up, it is made anew.
    """

    def __init__(self, curvature: Curvature) -> None:
        self.curvature = curvature
        self.columns: Ints = np.empty(0, np.int64)  # in the order of W's rows
        self._l2 = self._room = self._root = np.empty((0, 0))

    def move_to(self, wanted: Bools, l2: Floats) -> None:
        """`wanted` and `l2` are over all the columns."""
        if len(self.columns) >= _WORTH_UPDATING and (l2 == self._l2).all():
            joining = wanted.copy()
            joining[self.columns] = False
            self._keep(wanted[self.columns])
            if self._append(joining.nonzero()[0]):
                return
        self.columns, self._l2 = np.flatnonzero(wanted), l2
        size = len(self.columns)
        matrix = self.curvature.block(self.columns, self.columns) + np.diag(l2[self.columns])
        self._room = np.empty((size + size // 2 + _WORTH_UPDATING,) * 2)
        self._root = self._room[:size, :size]
        if size:
            self._root[:], _ = dtrtri(_factor(matrix)[0], overwrite_c=True)

    def solve(self, right: Floats) -> Floats:
        return self._root @ (right @ self._root)

    def _keep(self, kept: Bools) -> None:
        """W₁·(I − Q·Qᵀ), where Q spans the rows that leave, is a root for the others."""
        if kept.all():
            return
        basis, _ = np.linalg.qr(self._root[~kept].T)
        size = np.count_nonzero(kept)
        holes, last = (~kept[:size]).nonzero()[0], size + kept[size:].nonzero()[0]
        self._root[holes], self.columns[holes] = self._root[last], self.columns[last]
        self._root, self.columns = self._root[:size], self.columns[:size]
        self._root -= np.dot(self._root @ basis, basis.T)

    def _append(self, new: Ints) -> bool:
        """[W, −W·S·V; 0, V], for S = WᵀG₁₂ and V·Vᵀ = (G₂₂ − SᵀS)⁻¹. False if that cannot be."""
        if not len(new):
            return True
        (size, width), root = self._root.shape, self._root
        if width + len(new) > len(self._room):
            return False
        columns = np.concatenate([self.columns, new])
        rows, l2 = self.curvature.block(new, columns), self._l2[new]
        cross, corner = rows[:, :size] @ root, rows[:, size:]
        ridge = np.diag(l2 + _damping(corner.diagonal() + l2))
        upper, failed = dpotrf(corner + ridge - cross @ cross.T)
        if failed:
            return False
        inverse, _ = dtrtri(upper)
        self.columns, self._root = columns, self._room[: len(columns), : width + len(new)]
        self._root[:size, width:] = root @ (cross.T @ -inverse)
        self._root[size:, :width], self._root[size:, width:] = 0, inverse
        return True
