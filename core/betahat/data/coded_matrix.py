"""A design matrix whose factors are codes, and whose other columns are plain numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from betahat.data.arrays import (
    Bools,
    Floats,
    Ints,
    Sparse,
    product,
    scaled,
    symmetric_product,
    take_rows,
)
from betahat.data.codes import NO_COLUMN, Codes, Entries, with_transpose
from betahat.data.matrix import DenseMatrix, DesignMatrix

_ROUNDING = 1e-13  # what centring may leave of the sum of squares of a constant column


class Standard(NamedTuple):
    """The coded columns' centres and scales, over X. Taking them off would fill in the zeros, so
    they are applied to coefficients and to sums."""

    centre: Floats
    scale: Floats


@dataclass(slots=True)
class CodedMatrix:
    codes: Codes  # over X, with the column of ones among them
    numbers: Floats
    places: Ints  # the numbers' columns in X, in order
    standard: Standard | None = None

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def width(self) -> int:
        return self.codes.width - 1

    @property
    def row_floats(self) -> int:
        return len(self.places) + 2 * len(self.codes.parts)

    def times(self, coefficients: Floats) -> Floats:
        of_codes = coefficients
        if self.standard is not None:
            of_codes = (coefficients.T / self.standard.scale).T
            of_codes[0] -= self.standard.centre @ of_codes
        result = self.codes.times(of_codes)
        if len(self.places):
            result += product(self.numbers, coefficients[self.places])
        return result

    def transposed_times(self, values: Floats) -> Floats:
        sums = self._standardised(self.codes.transposed_times(values))
        sums[self.places] = self.numbers.T @ values
        return sums

    def _standardised(self, sums: Floats) -> Floats:
        if self.standard is None:
            return sums
        return np.asarray(
            ((sums - np.multiply.outer(self.standard.centre, sums[0])).T / self.standard.scale).T
        )

    def gram(self, weights: Floats) -> Floats:
        raw = self.sparse_gram(weights).toarray()
        if self.standard is None:
            return np.asarray(raw)
        whole = self._standardised(self._standardised(raw).T)
        varies = whole.diagonal() * self.standard.scale**2 > _ROUNDING * raw.diagonal()
        return whole if varies.all() else whole * varies * varies[:, None]

    def sparse_gram(self, weights: Floats) -> Sparse:
        """Without the coded columns' `standard`."""
        return with_transpose(self._half_gram(weights))

    def _half_gram(self, weights: Floats) -> Sparse:
        weighted = scaled(self.numbers, weights)
        across = self.codes.transposed_times(weighted)
        across[self.places] = symmetric_product(self.numbers, weighted) / 2
        return self.codes.half_gram(weights) + self._border(across)

    def scaled_half_gram(self, weights: Floats) -> Sparse:
        """As `Codes.half_gram`, with the coded columns' scales. They must not have been centred."""
        half = self._half_gram(weights)
        if self.standard is not None:
            assert not self.standard.centre.any()
            scale = self.standard.scale
            half.data /= scale[half.indices] * scale.repeat(np.diff(half.indptr))
        return half

    def sparse_products(self, other: "CodedMatrix", weights: Floats) -> Sparse:
        """Xᵀ·diag(weights)·X′ and its transpose, added, for as many rows of the same columns."""
        mine, theirs = scaled(self.numbers, weights), scaled(other.numbers, weights)
        across = self.codes.transposed_times(theirs) + other.codes.transposed_times(mine)
        across[self.places] = mine.T @ other.numbers
        return with_transpose(self.codes.products(other.codes, weights) + self._border(across))

    def _border(self, across: Floats) -> Sparse:
        """A square matrix, which has these for the numbers' columns."""
        size, count = across.shape
        columns, starts = np.tile(self.places, size), count * np.arange(size + 1)
        return csr_array((across.ravel(), columns, starts), (size, size))

    def column_squares(self, weights: Floats) -> Floats:
        squares = self.codes.column_squares(weights)
        if self.standard is not None:
            (centre, scale), sums = self.standard, self.codes.transposed_times(weights)
            scatter = squares - centre * (2 * sums - centre * sums[0])
            squares = np.where(scatter > _ROUNDING * squares, scatter, 0) / scale**2
        squares[self.places] = np.einsum("ij,ij,i->j", self.numbers, self.numbers, weights)
        return squares

    def in_basis(self, basis: Floats) -> DenseMatrix:
        return DenseMatrix(self.times(basis), has_ones=False)

    def standardised(self, centre: Floats, scale: Floats | None = None) -> "CodedMatrix":
        centre = np.append(0, centre)
        scale = np.ones(len(centre)) if scale is None else np.append(1, scale)
        numbers = (self.numbers - centre[self.places]) / scale[self.places]
        centre[self.places], scale[self.places] = 0, 1
        if (before := self.standard) is not None:
            centre, scale = before.centre + centre * before.scale, scale * before.scale
        return CodedMatrix(self.codes, numbers, self.places, Standard(centre, scale))

    def take(self, rows: slice | Bools | Ints) -> "CodedMatrix":
        return replace(self, codes=self.codes.take(rows), numbers=take_rows(self.numbers, rows))

    def take_columns(self, columns: slice | Ints) -> "CodedMatrix":
        chosen = np.append(0, np.arange(1, self.codes.width)[columns])
        places = np.full(self.codes.width, NO_COLUMN)
        places[chosen] = np.arange(len(chosen))
        stay = np.flatnonzero(places[self.places] != NO_COLUMN)
        stay = stay[np.argsort(places[self.places[stay]])]
        return CodedMatrix(
            self.codes.moved(places, len(chosen)),
            self.numbers[:, stay],
            places[self.places[stay]],
            self.standard and Standard(self.standard.centre[chosen], self.standard.scale[chosen]),
        )

    def numeric(self, columns: Ints) -> Floats:
        return self.numbers[:, self.places.searchsorted(columns + 1)]

    def above(self, others: Sequence[DesignMatrix]) -> "CodedMatrix":
        rest = [coded(other) for other in others]
        return replace(
            self,
            codes=self.codes.above([other.codes for other in rest]),
            numbers=np.concatenate([self.numbers, *(other.numbers for other in rest)]),
        )

    def undefined(self) -> Ints | None:
        parts = [(self.places[at], self.numbers[:, at]) for at in range(len(self.places))]
        parts += [(p.book.used[0], p.values) for p in self.codes.parts if p.values is not None]
        first = None
        for column, values in sorted(parts, key=lambda part: -part[0]):
            if not (finite := np.isfinite(values)).all():
                first = np.where(finite, 0 if first is None else first, column)
        return first

    def zeroed(self, rows: Bools) -> "CodedMatrix":
        parts = (
            part if part.values is None else part._replace(values=np.where(rows, 0, part.values))
            for part in self.codes.parts
        )
        numbers = np.where(rows[:, None], 0, self.numbers)
        return replace(self, codes=replace(self.codes, parts=tuple(parts)), numbers=numbers)

    def sparse(self) -> Sparse:
        assert self.standard is None
        rows, columns = np.indices(self.numbers.shape).reshape(2, -1)
        numbers = Entries(self.numbers.ravel(), rows, self.places[columns])
        return Entries.matrix([*self.codes.entries(), numbers], (len(self), self.codes.width))

    def dense(self, *, with_ones: bool = False) -> Floats:
        whole = np.zeros((len(self), self.codes.width))
        for values, rows, columns in self.codes.entries():
            whole[rows, columns] = values
        if self.standard is not None:
            whole = (whole - self.standard.centre) / self.standard.scale
        whole[:, self.places] = self.numbers
        return whole if with_ones else whole[:, 1:]


def coded(x: DesignMatrix) -> CodedMatrix:
    """For the solvers that are chosen because the design keeps its codes."""
    assert isinstance(x, CodedMatrix)
    return x
