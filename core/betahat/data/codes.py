"""Columns of levels, held as a few codes a row, so that their cost does not grow with their number.

A code stands for a level, or for a cell of several small factors. Its `Codebook` says which columns
are not zero in a row of that code. A product with such columns is a lookup by code, a transposed
product is a sum by code, and a Gram matrix is a table of sums by pairs of codes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from betahat.data.arrays import Bools, Floats, Ints, Sparse

NO_COLUMN = -1
_CELLS_A_ROW = 4  # a table of pairs with more cells than this for each row is kept sparse


@dataclass(frozen=True, eq=False)
class Codebook:
    columns: Ints  # by term and code: the one column of that term which is not zero, if any

    @property
    def size(self) -> int:
        return int(self.columns.shape[1])

    @cached_property
    def used(self) -> Ints:
        """Its columns. Each stands in one term."""
        return np.flatnonzero(np.bincount(self.columns[self.columns != NO_COLUMN]))

    @cached_property
    def incidence(self) -> Sparse:
        """By `used` column and code: 1 or 0."""
        terms, codes = np.nonzero(self.columns != NO_COLUMN)
        places = self.used.searchsorted(self.columns[terms, codes])
        return csr_array((np.ones(len(codes)), (places, codes)), (len(self.used), self.size))

    def sums(self, coefficients: Floats, codes: Ints | slice = slice(None)) -> Floats:
        """For each code, the sum of the coefficients of its columns."""
        columns = self.columns[:, codes]
        values = coefficients.take(columns, axis=0)
        values[columns == NO_COLUMN] = 0
        return np.asarray(values[0] if len(values) == 1 else values.sum(axis=0))


class Coded(NamedTuple):
    """A codebook's columns in some rows."""

    book: Codebook
    codes: Ints
    values: Floats | None = None  # where a level multiplies a number; else they are 1

    def scaled(self, by_row: Floats) -> Floats:
        return by_row if self.values is None else (by_row.T * self.values).T

    def times(self, coefficients: Floats) -> Floats:
        if len(self.codes) < self.book.size:
            return self.scaled(self.book.sums(coefficients, self.codes))
        return self.scaled(self.book.sums(coefficients).take(self.codes, axis=0))

    def sums(self, by_row: Floats) -> Floats:
        """For each of the columns that it uses."""
        scaled, size = self.scaled(by_row), self.book.size
        if scaled.ndim == 1:
            return np.asarray(self.book.incidence @ np.bincount(self.codes, scaled, size))
        by_code = np.empty((size, scaled.shape[1]))
        for place, column in enumerate(scaled.T):
            by_code[:, place] = np.bincount(self.codes, column, size)
        return np.asarray(self.book.incidence @ by_code)


class Entries(NamedTuple):
    """Of a sparse matrix. Those in one place add up."""

    values: Floats
    rows: Ints
    columns: Ints

    @staticmethod
    def matrix(parts: "Sequence[Entries]", shape: tuple[int, int]) -> Sparse:
        values, rows, columns = map(np.concatenate, zip(*parts, strict=True))
        return csr_array((values, (rows, columns)), shape)


@dataclass(frozen=True, slots=True)
class Codes:
    """Some rows of a matrix, which is zero outside the codebooks' columns."""

    parts: tuple[Coded, ...]  # one at least, and no two share a column
    width: int

    def __len__(self) -> int:
        return len(self.parts[0].codes)

    def times(self, coefficients: Floats) -> Floats:
        result = self.parts[0].times(coefficients)
        for part in self.parts[1:]:
            result += part.times(coefficients)
        return result

    def transposed_times(self, by_row: Floats) -> Floats:
        sums = np.zeros((self.width, *by_row.shape[1:]))
        for part in self.parts:
            sums[part.book.used] = part.sums(by_row)
        return sums

    def column_squares(self, weights: Floats) -> Floats:
        squares = np.zeros(self.width)
        for part in self.parts:
            squares[part.book.used] = part.sums(part.scaled(weights))
        return squares

    def half_gram(self, weights: Floats) -> Sparse:
        """With its transpose added, it is the Gram matrix. It has half the entries to sort."""
        entries = [own for part in self.parts for own in _own_products(part, weights)]
        entries += [_products(a, b, weights) for a, b in combinations(self.parts, 2)]
        return Entries.matrix(entries, (self.width, self.width))

    def products(self, other: "Codes", weights: Floats) -> Sparse:
        """selfᵀ·diag(weights)·other, for as many rows."""
        entries = [_products(a, b, weights) for a, b in product(self.parts, other.parts)]
        return Entries.matrix(entries, (self.width, other.width))

    def longest_term(self, among: Bools) -> Ints:
        """The most of these columns that one term has, the column of ones aside."""
        terms = (own[(own > 0) & among[own]] for part in self.parts for own in part.book.columns)
        used = (np.flatnonzero(np.bincount(columns)) for columns in terms)
        return max(used, key=len)

    def entries(self) -> Iterator[Entries]:
        for part in self.parts:
            for of_term in part.book.columns:
                columns = of_term[part.codes]
                rows = np.flatnonzero(columns != NO_COLUMN)
                values = np.ones(len(rows)) if part.values is None else part.values[rows]
                yield Entries(values, rows, columns[rows])

    def take(self, rows: slice | Bools | Ints) -> "Codes":
        if isinstance(rows, np.ndarray) and rows.dtype == bool:
            rows = np.flatnonzero(rows)
        parts = (
            Coded(book, codes[rows], None if values is None else values[rows])
            for book, codes, values in self.parts
        )
        return Codes(tuple(parts), self.width)

    def moved(self, places: Ints, width: int) -> "Codes":
        """With column j at places[j], or gone if that is `NO_COLUMN`."""
        lookup = np.append(places, NO_COLUMN)
        parts = []
        for part in self.parts:
            columns = lookup[part.book.columns]
            if len(columns := columns[(columns != NO_COLUMN).any(axis=1)]):
                parts.append(part._replace(book=Codebook(columns)))
        return Codes(tuple(parts), width)

    def above(self, others: "Sequence[Codes]") -> "Codes":
        def joined(pieces: Sequence[Coded]) -> Coded:
            values = [piece.values for piece in pieces if piece.values is not None]
            codes = np.concatenate([piece.codes for piece in pieces])
            return Coded(pieces[0].book, codes, np.concatenate(values) if values else None)

        by_part = zip(self.parts, *(other.parts for other in others), strict=True)
        return Codes(tuple(map(joined, by_part)), self.width)


def with_transpose(half: Sparse) -> Sparse:
    return half + half.T


def _own_products(part: Coded, weights: Floats) -> Iterator[Entries]:
    """Of each pair of its terms once, and half of each term's with itself."""
    by_code = np.bincount(part.codes, part.scaled(part.scaled(weights)), part.book.size)
    terms = part.book.columns
    for first, rows in enumerate(terms):
        later, codes = np.nonzero((rows != NO_COLUMN) & (terms[first:] != NO_COLUMN))
        values = np.where(later, 1.0, 0.5) * by_code[codes].astype(np.float64, copy=False)
        yield Entries(values, rows[codes], terms[first + later, codes])


def _products(a: Coded, b: Coded, weights: Floats) -> Entries:
    amounts, shape = a.scaled(b.scaled(weights)), (a.book.size, b.book.size)
    if shape[0] * shape[1] > _CELLS_A_ROW * len(amounts):
        table = csr_array((amounts, (a.codes, b.codes)), shape)
        listed = (a.book.incidence @ table @ b.book.incidence.T).tocoo()
        return Entries(listed.data, a.book.used[listed.row], b.book.used[listed.col])
    pairs = a.codes * shape[1]
    pairs += b.codes
    sums = np.bincount(pairs, amounts, shape[0] * shape[1]).reshape(shape)
    by_columns = (b.book.incidence @ (a.book.incidence @ sums).T).T
    rows, columns = np.nonzero(by_columns)
    return Entries(by_columns[rows, columns], a.book.used[rows], b.book.used[columns])
