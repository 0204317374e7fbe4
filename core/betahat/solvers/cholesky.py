"""Cholesky solves of positive semidefinite systems. Along a null direction, an answer is huge.

A touch of the diagonal makes the factor exist on duplicate columns, and one round of refinement
takes its bias out again.
"""

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs, dtpqrt, dtrtrs

from betahat.arrays import Bools, Floats, Ints
from betahat.solvers.curvature import Curvature

_DAMPING = 1e-13
_WORTH_UPDATING = 48  # columns: a smaller factor is made anew more quickly


def solve_damped(matrix: Floats, right: Floats) -> Floats:
    return _solve(*_factor(matrix), right)


def _damping(diagonal: Floats) -> Floats:
    return _DAMPING * (np.abs(diagonal) + 1e-200)


def _factor(matrix: Floats) -> tuple[Floats, Floats]:
    damping = _damping(matrix.diagonal())
    while True:
        upper, failed = dpotrf(matrix + np.diag(damping), overwrite_a=True)
        if not failed or not np.isfinite(damping).all():  # the latter ends a matrix of NaN
            return upper, damping
        damping *= 100


def _solve(upper: Floats, damping: Floats, right: Floats) -> Floats:
    solution, _ = dpotrs(upper, right)
    refined: Floats = solution + dpotrs(upper, damping * solution)[0]
    return refined


class FaceFactor:
    """U with UᵀU = G + diag(l2) on some columns, updated in O(k²) a column as they change."""

    def __init__(self, curvature: Curvature) -> None:
        self.curvature = curvature
        self.columns: Ints = np.empty(0, np.int64)  # in U's own order
        self._l2 = self._damping = np.empty(0)
        self._upper = np.empty((0, 0))

    def move_to(self, wanted: Bools, l2: Floats) -> None:
        """`wanted` and `l2` are over all the columns."""
        if len(self.columns) >= _WORTH_UPDATING and np.array_equal(l2, self._l2):
            joining = wanted.copy()
            joining[self.columns] = False
            self._keep(wanted[self.columns])
            if len(self.columns) and self._append(np.flatnonzero(joining)):
                return
        self.columns, self._l2 = np.flatnonzero(wanted), l2
        matrix = self.curvature.block(self.columns, self.columns) + np.diag(l2[self.columns])
        self._upper, self._damping = _factor(matrix)

    def solve(self, right: Floats) -> Floats:
        return _solve(self._upper, self._damping, right) if len(right) else right

    def form(self, step: Floats) -> float:
        """stepᵀ·(G + diag(l2))·step"""
        return float(np.sum(np.square(self._upper @ step)) - self._damping @ np.square(step))

    def _keep(self, kept: Bools) -> None:
        """The rows that lose their diagonal are folded into the others by a QR update."""
        if kept.all():
            return
        self.columns, self._damping = self.columns[kept], self._damping[kept]
        if kept.any():
            narrow = self._upper[:, kept]
            self._upper, *_ = dtpqrt(0, min(len(self.columns), 16), narrow[kept], narrow[~kept])

    def _append(self, new: Ints) -> bool:
        """[U, S; 0, T], with UᵀS the new columns' cross block. False if rounding leaves no T."""
        if not len(new):
            return True
        size, columns = len(self.columns), np.append(self.columns, new)
        rows = self.curvature.block(new, columns)
        damping = _damping(self.curvature.diagonal[new] + self._l2[new])
        cross, _ = dtrtrs(self._upper, rows[:, :size].T, trans=1)
        corner, failed = dpotrf(rows[:, size:] + np.diag(self._l2[new] + damping) - cross.T @ cross)
        if failed:
            return False
        upper = np.zeros((len(columns),) * 2, order="F")
        upper[:size, :size], upper[:size, size:], upper[size:, size:] = self._upper, cross, corner
        self.columns, self._upper, self._damping = columns, upper, np.append(self._damping, damping)
        return True
