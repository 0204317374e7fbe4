"""Minimises ½·βᵀGβ − cᵀβ + Σ l1·|β| + ½·Σ l2·β² exactly, by an active-set Newton method.

On a face (the nonzero coefficients, with their signs fixed) the objective is a quadratic, and one
Cholesky solve finds its minimum. Coefficients join and leave the face in blocks. Every step
lowers the objective, and none joins until a face is solved, so no face is visited twice.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from betahat.arrays import Floats, Ints, row_norms
from betahat.limits import Limits

_TOLERANCE = 2e-14


class Curvature(Protocol):
    """The matrix G, which need not exist whole."""

    @property
    def diagonal(self) -> Floats: ...

    def times(self, beta: Floats) -> Floats: ...

    def block(self, columns: Ints) -> Floats: ...


@dataclass(frozen=True)
class GramCurvature:
    matrix: Floats

    @property
    def diagonal(self) -> Floats:
        return self.matrix.diagonal()

    def times(self, beta: Floats) -> Floats:
        return self.matrix @ beta

    def block(self, columns: Ints) -> Floats:
        return self.matrix[columns][:, columns]


@dataclass(frozen=True)
class RowCurvature:
    """G = ZᵀZ for a design with more columns than rows."""

    transposed: Floats  # Zᵀ, so that a column of Z is contiguous
    limits: Limits

    @cached_property
    def diagonal(self) -> Floats:
        return row_norms(self.transposed) ** 2

    def times(self, beta: Floats) -> Floats:
        active = np.flatnonzero(beta)
        return self.transposed @ (beta[active] @ self.transposed[active])

    def block(self, columns: Ints) -> Floats:
        require_room_for_active(len(columns), self.limits)
        chosen = self.transposed[columns]
        return chosen @ chosen.T


def require_room_for_active(count: int, limits: Limits) -> None:
    limits.require_memory(
        5 * count**2,
        f"A fit with {count:,} nonzero coefficients",
        "Raise `penalty` or `l1_ratio`, or use fewer features.",
    )


@dataclass(frozen=True)
class Penalty:
    """A strength for each coefficient."""

    l1: Floats
    l2: Floats

    def __call__(self, beta: Floats) -> float:
        return float(self.l1 @ np.abs(beta) + (self.l2 * beta) @ beta / 2)

    def on(self, columns: Ints) -> "Penalty":
        return Penalty(self.l1[columns], self.l2[columns])


def solve_damped(matrix: Floats, right: Floats) -> Floats:
    """Solves a positive semidefinite system. Along a null direction, the answer is merely huge.

    A touch of the diagonal makes Cholesky succeed on duplicate columns, and one round of
    refinement takes its bias out again.
    """
    damping = 1e-13 * (np.abs(matrix.diagonal()) + 1e-200)
    while True:
        damped = matrix.copy(order="F")
        damped[np.diag_indices_from(damped)] += damping
        factor, failed = dpotrf(damped, overwrite_a=True, clean=False)
        if not failed or not np.isfinite(damping).all():  # the latter ends a matrix of NaN
            break
        damping *= 100
    solution, _ = dpotrs(factor, right)
    refined: Floats = solution + dpotrs(factor, damping * solution)[0]
    return refined


def minimise(
    curvature: Curvature, linear: Floats, penalty: Penalty, start: Floats
) -> tuple[Floats, bool]:
    """The minimum, and whether it meets the optimality conditions to rounding."""
    beta, solved = start.copy(), True
    lengths = np.sqrt(curvature.diagonal)  # |Gᵢⱼ| ≤ lengthsᵢ·lengthsⱼ bounds the rounding of Gβ
    for _ in range(200 + 10 * len(beta)):
        gradient = curvature.times(beta) - linear + penalty.l2 * beta
        free = (beta != 0) | (penalty.l1 == 0)
        signs = np.where(beta != 0, np.sign(beta), -np.sign(gradient))
        slope = gradient + penalty.l1 * signs
        violation = np.where(free, np.abs(slope), np.abs(gradient) - penalty.l1)
        tolerance = _TOLERANCE * (
            np.abs(linear).max(initial=0) + lengths * (lengths @ np.abs(beta))
        )
        if not (violation > tolerance).any():
            return beta, bool(np.isfinite(gradient).all())

        face = np.flatnonzero(free)
        if solved or not (violation > tolerance)[face].any():
            face = np.append(face, strongest(np.where(free, 0, violation - tolerance), len(face)))
        hessian = curvature.block(face)
        hessian[np.diag_indices_from(hessian)] += penalty.l2[face]
        bound = np.where(penalty.l1[face] > 0, signs[face], 0)
        beta[face], solved = _descend(hessian, slope[face], beta[face], bound)
    return beta, False


def strongest(violation: Floats, n_active: int) -> Ints:
    """The coefficients to let in: the worst violators, and no more than the face can absorb."""
    candidates = np.flatnonzero(violation > 0)
    return candidates[np.argsort(-violation[candidates], kind="stable")[: 16 + n_active // 2]]


def _descend(hessian: Floats, slope: Floats, beta: Floats, signs: Floats) -> tuple[Floats, bool]:
    """One step on a face that keeps the nonzero `signs`, and whether it solved the face."""
    step = -solve_damped(hessian, slope)
    moving = np.ones(len(beta), np.bool_)
    while (backwards := (beta == 0) & (step * signs < 0)).any():  # newcomers that should stay out
        moving &= ~backwards
        step = np.zeros_like(step)
        if moving.any():
            step[moving] = -solve_damped(hessian[moving][:, moving], slope[moving])

    crossing = np.flatnonzero((beta + step) * signs < 0)
    if not len(crossing):
        return beta + step, True

    def stopped_at_zero(length: float) -> Floats:
        moved = beta + length * step
        moved[crossing[reach <= length]] = 0
        return moved

    def change(moved: Floats) -> float:
        return float((moved - beta) @ (slope + hessian @ (moved - beta) / 2))

    # Going to the first zero always descends. Going further often does better, and drops more.
    reach = -beta[crossing] / step[crossing]
    lengths = [1.0, *np.unique(np.quantile(reach, [0, 0.25, 0.5, 0.75], method="lower"))]
    return min(map(stopped_at_zero, lengths), key=change), False
