"""Minimises ½·βᵀGβ − cᵀβ + Σ l1·|β| + ½·Σ l2·β² exactly, by an active-set Newton method.

On a face (the nonzero coefficients, with their signs fixed) the objective is a quadratic, and one
Cholesky solve finds its minimum. Coefficients join and leave the face in blocks. Every step
lowers the objective, and none joins until a face is solved, so no face is visited twice.
"""

from dataclasses import dataclass

import numpy as np

from betahat.arrays import Bools, Floats, Ints
from betahat.solvers.cholesky import FaceFactor
from betahat.solvers.curvature import Curvature

_TOLERANCE = 2e-14


@dataclass(frozen=True)
class Penalty:
    """A strength for each coefficient."""

    l1: Floats
    l2: Floats

    def __call__(self, beta: Floats) -> float:
        return float(self.l1 @ np.abs(beta) + (self.l2 * beta) @ beta / 2)

    def on(self, columns: Ints) -> "Penalty":
        return Penalty(self.l1[columns], self.l2[columns])


class ActiveSet:
    """Holds β, its gradient and its face's factor from one penalty to the next."""

    def __init__(self, curvature: Curvature, linear: Floats, start: Floats) -> None:
        self.beta = start.copy()
        self._curvature, self._linear = curvature, linear
        self._gradient = curvature.times(start) - linear  # of the part without a penalty
        self._factor = FaceFactor(curvature)
        self._lengths = np.sqrt(curvature.diagonal)

    def minimise(self, penalty: Penalty) -> bool:
        """Moves `beta` to the minimum. True if it meets the optimality conditions to rounding."""
        beta, lengths, solved = self.beta, self._lengths, True
        least = np.abs(self._linear).max(initial=0)
        for _ in range(200 + 10 * len(beta)):
            gradient = self._gradient + penalty.l2 * beta
            face = (beta != 0) | (penalty.l1 == 0)
            signs = np.sign(np.where(beta != 0, beta, -gradient)) * (penalty.l1 > 0)
            slope = gradient + penalty.l1 * signs
            # |Gᵢⱼ| ≤ lengthsᵢ·lengthsⱼ bounds the rounding of Gβ.
            excess = np.where(face, np.abs(slope), np.abs(gradient) - penalty.l1)
            excess -= _TOLERANCE * (least + lengths * (lengths @ np.abs(beta)))
            if not (excess > 0).any():
                return bool(np.isfinite(gradient).all())
            if solved or not (excess[face] > 0).any():
                face[strongest(np.where(face, 0, excess), int(face.sum()))] = True
            solved = self._descend(face, slope, signs, penalty.l2)
            self._gradient = self._curvature.times(beta) - self._linear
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

        crossing = np.flatnonzero((beta + step) * signs[on] < 0)
        if not len(crossing):
            self.beta[on] += step
            return True

        def stopped_at_zero(length: float) -> Floats:
            moved = beta + length * step
            moved[crossing[reach <= length]] = 0
            return moved

        def change(moved: Floats) -> float:
            return float(slope[on] @ (moved - beta)) + factor.form(moved - beta) / 2

        # Going to the first zero always descends. Going further often does better, and drops more.
        reach = -beta[crossing] / step[crossing]
        lengths = [*np.sort(reach)[:: len(reach) // 4 + 1], 1.0]
        self.beta[on] = min(map(stopped_at_zero, lengths), key=change)
        return False


def strongest(excess: Floats, n_active: int) -> Ints:
    """The coefficients to let in: the worst violators, and no more than the face can absorb."""
    candidates = np.flatnonzero(excess > 0)
    return candidates[np.argsort(-excess[candidates], kind="stable")[: 16 + n_active // 2]]
