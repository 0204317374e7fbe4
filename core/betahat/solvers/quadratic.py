"""Minimises ½·βᵀGβ − cᵀβ + Σ l1·|β| + ½·Σ l2·β² exactly, by an active-set Newton method.

On a face A (the nonzero coefficients, with their signs s fixed) the objective is a quadratic, whose
minimum solves (G + diag(l2))_AA·β_A = c_A − l1·s. It is the optimum if no sign changes, and every
other coefficient has |Gβ − c| ≤ l1. Otherwise coefficients leave or join the face, in blocks. Every
step lowers the objective, and none joins until a face is solved, so no face is visited twice. This
is the feature-sign search of Lee, Battle, Raina and Ng (2007).
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from betahat.data.arrays import Bools, Floats, Ints, every
from betahat.data.limits import Limits
from betahat.likelihoods.penalties import Penalty
from betahat.solvers.cholesky import damped_factor, damping_of, solve_damped

_TOLERANCE = 2e-14
_WORTH_UPDATING = 48  # columns: a smaller factor is made anew more quickly


class Curvature(Protocol):
    """G, which need not exist whole."""

    @property
    def diagonal(self) -> Floats: ...

    def times(self, beta: Floats) -> Floats: ...

    def block(self, rows: Ints, columns: Ints) -> Floats: ...


@dataclass(frozen=True)
class GramCurvature:
    matrix: Floats

    @property
    def diagonal(self) -> Floats:
        return self.matrix.diagonal()

    def times(self, beta: Floats) -> Floats:
        return self.matrix @ beta

    def block(self, rows: Ints, columns: Ints) -> Floats:
        return self.matrix.take(rows, 0).take(columns, 1)


@dataclass(frozen=True)
class RowCurvature:
    """G = ZᵀZ for a design with more columns than rows."""

    transposed: Floats  # Zᵀ, so that a column of Z is contiguous
    limits: Limits

    @cached_property
    def diagonal(self) -> Floats:
        return np.asarray(np.einsum("ij,ij->i", self.transposed, self.transposed))

    def times(self, beta: Floats) -> Floats:
        return self.transposed @ (beta @ self.transposed)

    def block(self, rows: Ints, columns: Ints) -> Floats:
        require_room_for_active(len(columns), self.limits)
        return self.transposed[rows] @ self.transposed[columns].T

    def on(self, columns: Ints) -> "RowCurvature":
        return RowCurvature(self.transposed[columns], self.limits)


def require_room_for_active(count: int, limits: Limits) -> None:
    limits.require_memory(
        5 * count**2,
        f"A fit with {count:,} nonzero coefficients",
        "Raise `penalty` or `l1_ratio`, or use fewer features.",
    )


class ActiveSet:
    """Holds β, its gradient and its face's factor from one penalty to the next."""

    def __init__(self, curvature: Curvature, linear: Floats, start: Floats) -> None:
        self.beta = start.copy()
        self._curvature, self._linear = curvature, linear
        self.gradient = curvature.times(start) - linear  # of the part without a penalty
        self._factor = FaceFactor(curvature)
        self._lengths = np.sqrt(curvature.diagonal)
        self._least = _TOLERANCE * np.abs(linear).max(initial=0)

    def follow(self, penalties: Iterable[Penalty]) -> Iterator[bool]:
        """`minimise` at each penalty of a path in turn.

        As L1 weakens, so does the gradient, and most columns that seem to want in stay out. So
        those that are first tried are chosen by the gradient's trend, a homotopy predictor.
        """
        before, last_l1, last_fall = self.gradient, 0.0, 0.0
        for penalty in penalties:
            l1 = float(penalty.l1.sum())
            ratio = min((last_l1 - l1) / last_fall, 2) if last_fall > 0 else 0
            expected = self.gradient + ratio * (self.gradient - before)
            before, last_l1, last_fall = self.gradient, l1, last_l1 - l1
            yield self.minimise(penalty, np.abs(expected) > penalty.l1)

    def minimise(self, penalty: Penalty, likely: Bools | bool = True) -> bool:
        """Moves `beta` to the minimum. True if it meets the optimality conditions to rounding.

        Only `likely` columns may join in the first step.
        """
        beta, lengths, solved = self.beta, self._lengths, True
        is_free = penalty.l1 == 0
        for _ in range(200 + 10 * len(beta)):
            gradient = self.gradient + penalty.l2 * beta
            is_active = beta != 0
            face, signs = is_active | is_free, np.sign(np.where(is_active, beta, -gradient))
            signs[is_free] = 0
            slope = gradient + penalty.l1 * signs
            # |Gᵢⱼ| ≤ lengthsᵢ·lengthsⱼ bounds the rounding of Gβ.
            excess = np.where(face, np.abs(slope), np.abs(gradient) - penalty.l1)
            excess -= self._least + lengths * (_TOLERANCE * (lengths @ np.abs(beta)))
            if not (is_off := excess > 0).any():
                return bool(np.isfinite(gradient).all())
            if solved or not is_off[face].any():
                face[strongest(excess * (likely & ~face), int(np.count_nonzero(face)))] = True
            solved, likely = self._descend(face, slope, signs, penalty.l2), True
            self.gradient = self._curvature.times(beta) - self._linear
        return False

    def _descend(self, face: Bools, slope: Floats, signs: Floats, l2: Floats) -> bool:
        """One step on a face that keeps the nonzero `signs`. True if it solved the face."""
        factor = self._factor
        while True:
            factor.move_to(face, l2)
            on = factor.columns
            beta, step = self.beta[on], -factor.solve(slope[on])
            backwards = (beta == 0) & (step * signs[on] < 0)  # newcomers that should stay out
            if not backwards.any():
                break
            face[on[backwards]] = False

        crossing = ((beta + step) * signs[on] < 0).nonzero()[0]
        if not len(crossing):
            self.beta[on] += step
            return True

        def stopped_at_zero(length: float) -> Floats:
            moved = beta + length * step
            moved[crossing[to_zero <= length]] = 0
            return moved

        def change(moved: Floats) -> float:
            shift = np.zeros_like(slope)
            shift[on] = moved - beta
            return float(shift @ (slope + (self._curvature.times(shift) + l2 * shift) / 2))

        # Going to the first zero always descends. Going further often does better, and drops more.
        to_zero = -beta[crossing] / step[crossing]
        lengths = [*np.sort(to_zero)[:: len(to_zero) // 4 + 1], 1.0]
        self.beta[on] = min(map(stopped_at_zero, lengths), key=change)
        return False


def step_keeping_signs(
    matrix: Floats, gradient: Floats, beta: Floats, penalty: Penalty
) -> Floats | None:
    """The step to the minimum, if that has the zeros and signs that β has. It takes one solve."""
    signs, step = np.sign(beta), np.zeros(len(beta))
    is_on = (beta != 0) | (penalty.l1 == 0)
    on, slope = is_on.nonzero()[0], gradient + penalty.l2 * beta + penalty.l1 * signs
    step[on] = -solve_damped(matrix.take(on, 0).take(on, 1), slope[on], penalty.l2[on])
    stays_out = np.abs(gradient + matrix @ step) <= penalty.l1
    return (
        step if every(np.where(is_on, (beta + step) * signs * penalty.l1 >= 0, stays_out)) else None
    )


def strongest(excess: Floats, n_active: int) -> Ints:
    """The coefficients to let in: the worst violators, and no more than the face can absorb."""
    candidates, most = (excess > 0).nonzero()[0], 16 + n_active // 2
    if len(candidates) <= most:
        return candidates
    return candidates[np.argsort(-excess[candidates], kind="stable")[:most]]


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
        matrix = self.curvature.block(self.columns, self.columns)
        self._room = np.empty((size + size // 2 + _WORTH_UPDATING,) * 2)
        self._root = self._room[:size, :size]
        if size:
            self._root[:], _ = dtrtri(damped_factor(matrix, l2[self.columns])[0], overwrite_c=True)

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
        ridge = np.diag(l2 + damping_of(corner.diagonal() + l2))
        upper, failed = dpotrf(corner + ridge - cross @ cross.T)
        if failed:
            return False
        inverse, _ = dtrtri(upper)
        self.columns, self._root = columns, self._room[: len(columns), : width + len(new)]
        self._root[:size, width:] = root @ (cross.T @ -inverse)
        self._root[size:, :width], self._root[size:, width:] = 0, inverse
        return True
