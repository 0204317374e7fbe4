"""Cholesky solves of positive semidefinite systems. Along a null direction, an answer is huge.

A touch of the diagonal makes the factor exist on duplicate columns. Refinement takes its bias out
again: one round here, or the next step of an active-set method. With A + D = UᵀU for that
damping D, x₀ = (A + D)⁻¹b leaves the residual D·x₀ (Golub and Van Loan, Matrix Computations, 3.5).
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, cholesky
from scipy.linalg.blas import dtrsv
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtri

from betahat.data.arrays import Floats
from betahat.data.block_root import BlockRoot, Bordered

_DAMPING = 1e-13


def solve_damped(matrix: Floats, right: Floats, ridge: Floats | float = 0) -> Floats:
    """(matrix + diag(ridge))⁻¹·right"""
    upper, damping = damped_factor(matrix, ridge)
    solution, _ = dpotrs(upper, right)
    refined: Floats = solution + dpotrs(upper, damping * solution)[0]
    return refined


def solve_bordered(matrix: Bordered, right: Floats) -> Floats:
    """Eliminates the diagonal first, which leaves a system the size of the corner."""
    diagonal = np.maximum(matrix.own.diagonal(), np.finfo(float).tiny)[:, None]
    means, (first, second) = matrix.border / diagonal, np.split(right, [len(diagonal)])
    if len(second):
        schur = matrix.corner - matrix.border.T @ means
        upper, damping = damped_factor(schur, 0, damping_of(matrix.corner.diagonal()))
        second = dpotrs(upper, second - means.T @ first)[0]
        second += dpotrs(upper, damping[:, None] * second)[0]
    return np.vstack([first / diagonal - means @ second, second])


def damped_solver(matrix: Floats, ridge: Floats) -> Callable[[Floats], Floats]:
    """The same for many right sides, and without the refinement."""
    upper, _ = damped_factor(matrix, ridge)
    return lambda right: dtrsv(upper, dtrsv(upper, right, trans=1), overwrite_x=True)


def damping_of(diagonal: Floats) -> Floats:
    return _DAMPING * (np.abs(diagonal) + 1e-200)


def damped_factor(
    matrix: Floats, ridge: Floats | float, damping: Floats | None = None
) -> tuple[Floats, Floats]:
    """U, and the damping that it took. A Schur complement needs that of the whole's diagonal."""
    diagonal = matrix.diagonal() + ridge
    damping = damping_of(diagonal) if damping is None else damping
    while True:
        damped = matrix.copy()
        damped.ravel()[:: len(damped) + 1] = diagonal + damping
        upper, failed = dpotrf(damped.T, overwrite_a=True)  # its transpose is in LAPACK's order
        if not failed or not np.isfinite(damping).all():  # the latter ends a matrix of NaN
            return upper, damping
        damping *= 100


class Inverse(NamedTuple):
    """Of a matrix whose first block, if it has one, is diagonal. That is eliminated first."""

    root: BlockRoot  # root·rootᵀ is the inverse; its dense part is upper triangular in the corner
    log_determinant: float  # of the matrix itself

    @classmethod
    def of(cls, matrix: Bordered, ridge: Floats) -> "Inverse":
        """With the `ridge` on its diagonal. Raises `LinAlgError` if it is singular even so."""
        found = cls._by(partial(cholesky, check_finite=False), matrix, ridge)
        if not np.isfinite(found.log_determinant):
            raise LinAlgError
        return found

    @classmethod
    def damped(cls, matrix: Bordered) -> "Inverse":
        """Never raises. Nothing refines a determinant, so the damping starts lower."""

        def upper(schur: Floats) -> Floats:
            factor, _ = damped_factor(schur, 0, damping_of(schur.diagonal()) / 100)
            return factor if np.isfinite(factor).all() else np.full_like(factor, np.nan)

        return cls._by(upper, matrix, np.zeros(sum(matrix.border.shape)))

    @classmethod
    def _by(cls, factor: Callable[[Floats], Floats], matrix: Bordered, ridge: Floats) -> "Inverse":
        count = len(matrix.border)
        diagonal = matrix.own.diagonal() + ridge[:count]
        scales = 1 / np.sqrt(diagonal)
        border = matrix.border * scales[:, None]
        schur = matrix.corner + np.diag(ridge[count:]) - border.T @ border
        upper = factor(schur) if len(schur) else schur
        inverse = dtrtri(upper)[0] if len(schur) else schur
        rest = np.vstack([border @ inverse * -scales[:, None], inverse])
        size = np.log(diagonal).sum() + 2 * np.log(upper.diagonal()).sum()
        return cls(BlockRoot(np.arange(count), scales, rest), float(size))
