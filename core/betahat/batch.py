"""The block of rows that every solver reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, TypeAlias

import numpy as np

from betahat.arrays import Bools, Floats, Ints, beside, product, take_rows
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

    def take(self, rows: slice | Bools | Ints) -> "Batch":
        return Batch(
            self.rows[rows],
            take_rows(self.x, rows),
            self.y[rows],
            self.weights[rows],
            self.copies[rows],
            self.offset[rows],
            {column: codes[rows] for column, codes in self.groups.items()},
            take_rows(self.cells, rows),
        )

    @staticmethod
    def join(batches: "Sequence[Batch]") -> "Batch":
        def joined(field: str) -> Any:
            return np.concatenate([getattr(batch, field) for batch in batches])

        groups = {
            key: np.concatenate([b.groups[key] for b in batches]) for key in batches[0].groups
        }
        arrays = {
            field.name: joined(field.name) for field in fields(Batch) if field.name != "groups"
        }
        return Batch(**arrays, groups=groups)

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
    values = product(x, coefficients[1:])
    values += coefficients[0]
    return values


def with_ones(x: Floats) -> Floats:
    return beside(x, first=[1])
