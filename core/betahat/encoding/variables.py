"""What terms are products of: a number, a basis of several, or a factor. All are frozen."""

from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy.sparse import csr_array

from betahat.data.arrays import Floats, Ints, count_reached
from betahat.encoding.expressions import Expression
from betahat.state import stored

_MANY_ROWS = 1_000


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


@stored("smooth")
class Smooth(Spline):
    """Its first column is a straight line. The squares of the others' coefficients sum to ∫f″²."""

    argument: str  # as the formula has it

    def __call__(self, cells: Floats) -> Floats:
        """Of many rows, by one sparse product: each has four powers, in its piece's columns."""
        if (n := len(cells)) < _MANY_ROWS:
            return super().__call__(cells)
        piece, distance = placed(self.knots, self.operand(cells))
        powers, columns = np.empty((n, 4)), np.empty((n, 4), np.int32)
        square = distance * distance
        for at, power in enumerate((square * distance, square, distance, np.ones(1))):
            powers[:, at], columns[:, at] = power, piece + at * (len(self.knots) + 1)
        starts = np.arange(0, 4 * n + 1, 4, dtype=np.int32)
        table = np.concatenate(self.coefficients)
        return np.asarray(
            csr_array((powers.ravel(), columns.ravel(), starts), (n, len(table))) @ table
        )


def placed(knots: Floats, x: Floats) -> tuple[Ints, Floats]:
    """Each value's piece, and its distance from that one's knot."""
    piece = count_reached(knots, x)
    return piece, x - np.append(knots[0], knots).take(piece)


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
        if self.counts_from_zero:  # as a categorical column's codes do, so no search is needed
            nearest = np.fmin(np.fmax(value, 0), len(self.values) - 1).astype(np.int64)
            return np.where(nearest == value, self.ranks[nearest], -1)
        nearest = self.values[:-1].searchsorted(value)
        return np.where(self.values[nearest] == value, self.ranks[nearest], -1)

    @cached_property
    def counts_from_zero(self) -> bool:
        return np.array_equal(self.values, np.arange(len(self.values)))


@stored("random_factor")
class RandomFactor(Factor):
    """After its levels' columns comes one for all unseen levels.

    No training row is in that one, so its effect stays as the prior has it: 0, with the variance of
    the levels. A prediction for a new level, and its interval, thus need no rule of their own.
    """

    def __call__(self, cells: Floats) -> Ints:
        levels = super().__call__(cells)
        return np.where(levels < 0, len(self.levels), levels)


@stored("cross")
class Cross:
    """A number for each cell of several factors, the last varying fastest; −1 if one is unseen."""

    factors: tuple[Factor, ...]

    @property
    def operands(self) -> tuple[Expression, ...]:
        return tuple(factor.operand for factor in self.factors)

    def __call__(self, cells: Floats) -> Floats:
        number, is_unseen = np.zeros(len(cells)), np.zeros(len(cells), np.bool_)
        for factor in self.factors:
            levels = factor(cells)
            number, is_unseen = number * len(factor.levels) + levels, is_unseen | (levels < 0)
        return np.where(is_unseen, -1, number)

    def levels_of(self, numbers: Floats) -> tuple[Ints, ...]:
        """Each factor's level in these cells."""
        sizes = [len(factor.levels) for factor in self.factors]
        return np.unravel_index(numbers.astype(np.int64), sizes)


Basis: TypeAlias = Powers | Polynomials | Spline
Variable: TypeAlias = Basis | Factor
