"""The block of rows that every solver reads."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from betahat.arrays import Bools, Floats, Ints
from betahat.blocks import Blocks, spans, total


@dataclass(frozen=True, slots=True)
class Batch:
    rows: Ints  # each row's number in the table
    x: Floats  # the design columns, without the intercept's
    y: Floats  # a number, or a class's position
    weights: Floats  # positive; they include the copies
    copies: Floats  # how many observations each row stands for
    offset: Floats
    groups: Mapping[str, Ints]  # by column: each row's cluster or fold
    cells: Floats  # the inputs that `x` was made from

    def take(self, rows: slice | Bools) -> "Batch":
        return Batch(
            self.rows[rows],
            self.x[rows],
            self.y[rows],
            self.weights[rows],
            self.copies[rows],
            self.offset[rows],
            {column: codes[rows] for column, codes in self.groups.items()},
            self.cells[rows],
        )

    def split(self, most_rows: int) -> "list[Batch]":
        return [self.take(rows) for rows in spans(len(self.y), most_rows)]

    def where(self, keep: Bools) -> "list[Batch]":
        """The rows to keep, as no batch if there are none."""
        return [self] if keep.all() else [self.take(keep)] if keep.any() else []


Batches: TypeAlias = Blocks[Batch]


@dataclass(frozen=True)
class Size:
    rows: int
    observations: float  # the rows, each counted by its frequency weight
    weight: float

    @classmethod
    def of(cls, batches: Batches) -> "Size":
        return cls(*total(batches, lambda b: (len(b.y), b.copies.sum(), b.weights.sum())))


def affine(x: Floats, coefficients: Floats) -> Floats:
    """[1, x] times a vector or a matrix. Coefficients always keep row 0 for the intercept."""
    product: Floats = x @ coefficients[1:]
    product += coefficients[0]
    return product


def with_ones(x: Floats) -> Floats:
    return np.column_stack([np.ones(len(x)), x])
