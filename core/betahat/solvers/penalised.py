"""What the solvers of penalised linear models have in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.linalg import eigvalsh

from betahat.arrays import Floats
from betahat.penalties import Strength
from betahat.solvers.moments import Spread
from betahat.solvers.newton import Point


@dataclass(frozen=True)
class Solution:
    coefficients: Floats  # a row an output, in the original units, intercept first
    converged: bool = True
    iterations: int | None = None
    point: Point | None = None  # where a Newton solver ended, in its own coordinates


class Problem(Protocol):
    """A model's rows, prepared so that any number of penalties can be solved."""

    @property
    def spread(self) -> Spread: ...

    def solve(self, strengths: Sequence[Strength]) -> list[Solution]:
        """From the strongest penalty down, each starting from the one before."""

    def effective_df(self, solution: Solution, strength: Strength) -> float:
        """The trace of the hat matrix, not counting the intercept."""


def approach(strength: Strength, largest_l1: float) -> list[Strength]:
    """Stepping stones from the empty model to a weak L1 penalty, which is hard to solve cold."""
    if not 0 < strength.l1 < largest_l1:
        return []
    count = min(int(np.log(largest_l1 / strength.l1) / np.log(3)), 10)
    return [Strength(largest_l1 / 3**k, strength.l2) for k in range(1, count + 1)]


def shrunken_df(hessian: Floats, l2: Floats) -> float:
    """tr(H·(H + diag(l2))⁺), which for l2 = 0 is the rank of H."""
    if not len(l2):
        return 0.0
    lengths = np.sqrt(hessian.diagonal() + l2 + np.finfo(float).tiny)
    unit = hessian / np.outer(lengths, lengths)
    if not l2.any():
        return float(np.count_nonzero(eigvalsh(unit, check_finite=False) > 1e-11))
    total = unit + np.diag(l2 / lengths**2 + 1e-11)
    return float(np.trace(np.linalg.solve(total, unit)))
