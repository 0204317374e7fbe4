"""What terms are products of: a number, a basis of several, or a factor. All are frozen."""

from typing import TypeAlias

import numpy as np

from betahat.arrays import Floats, Ints
from betahat.design.expressions import Expression
from betahat.state import stored


@stored("powers")
class Powers:
    """x, x², … A plain number is its first power."""

    operand: Expression
    width: int = 1

    def __call__(self, cells: Floats) -> Floats:
        x = self.operand(cells)[:, None]
        return x if self.width == 1 else x ** np.arange(1.0, self.width + 1)


@stored("polynomials")
class Polynomials:
    """Polynomials that are orthonormal on the training rows, as R's `poly`.

    q₀ = 1/norms[0], and norms[k+1]·qₖ₊₁ = (x − centres[k])·qₖ − norms[k]·qₖ₋₁.
    """

    operand: Expression
    centres: Floats
    norms: Floats

    @property
    def width(self) -> int:
        return len(self.centres)

    def __call__(self, cells: Floats) -> Floats:
        return self.with_constant(self.operand(cells))[:, 1:]

    def with_constant(self, x: Floats) -> Floats:
        q = np.zeros((self.width + 2, len(x)))
        q[1] = 1 / self.norms[0]
        for k, centre in enumerate(self.centres):
            q[k + 2] = ((x - centre) * q[k + 1] - self.norms[k] * q[k]) / self.norms[k + 1]
        return q[1:].T


@stored("spline")
class Spline:
    """A spline basis as one polynomial a piece, which is far quicker than de Boor's recursion.

    Piece 0 lies left of the first knot and piece i starts at knot i − 1. Each is a polynomial
    in the distance from that knot.
    """

    operand: Expression
    knots: Floats
    coefficients: Floats  # by power (highest first), piece and column

    @property
    def width(self) -> int:
        return int(self.coefficients.shape[2])

    def __call__(self, cells: Floats) -> Floats:
        x = self.operand(cells)
        piece = self.knots.searchsorted(x, "right")
        distance = (x - self.knots.take(piece - 1, mode="clip"))[:, None]
        value: Floats = self.coefficients[0].take(piece, 0)
        for coefficient in self.coefficients[1:]:
            value *= distance
            value += coefficient.take(piece, 0)
        return value


@stored("factor")
class Factor:
    operand: Expression
    values: Floats  # what the operand gave in training, sorted
    ranks: Ints  # each value's place among the levels, of which the first is the base
    levels: tuple[str, ...]
    commonest: int

    def __call__(self, cells: Floats) -> Ints:
        """Each row's level, or −1 for a value that training did not see."""
        value = self.operand(cells)
        nearest = self.values[:-1].searchsorted(value)
        return np.where(self.values[nearest] == value, self.ranks[nearest], -1)


Basis: TypeAlias = Powers | Polynomials | Spline
Variable: TypeAlias = Basis | Factor
