"""Two looks at a table's raw columns: what is missing, then what the rows used hold."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from operator import add

import numpy as np

from betahat.arrays import Bools, Floats, Ints, take_rows
from betahat.batch import Size
from betahat.blocks import Blocks, gather
from betahat.design.levels import Tally
from betahat.draws import uniform
from betahat.errors import DataError, quote
from betahat.table import Frame

_DECILE_ROWS = 10_000
_DECILE_CELLS = 10**7
_NO_ROW = np.iinfo(np.int64).max


@dataclass(frozen=True, slots=True)
class Weighted:
    frame: Frame
    weights: Floats
    copies: Floats  # how many observations each row stands for

    def take(self, rows: slice | Bools) -> "Weighted":
        return Weighted(self.frame.take(rows), self.weights[rows], self.copies[rows])

    def where(self, keep: Bools) -> "list[Weighted]":
        """The rows to keep, as no block if there are none."""
        return [self] if keep.all() else [self.take(keep)] if keep.any() else []


def read_weights(frame: Frame, column: str) -> Floats:
    """The frame's last column, checked as weights."""
    weights = frame.cells[:, -1]
    if frame.cells.shape[1] - 1 in frame.labels and not np.isnan(weights).all():
        raise DataError(f"The weights in column {quote(column)} must be numbers.", "weights")
    wrong = (weights != 0) & ((weights < 1e-100) | (weights > 1e100))
    if wrong.any():
        at = wrong.argmax()
        raise DataError(
            f"Row {frame.rows[at]} has the weight {weights[at]:g} in column {quote(column)}. "
            "A weight must be 0, or a positive number from 1e-100 to 1e100.",
            "weights",
        )
    return weights


@dataclass(frozen=True)
class Gaps:
    """The missing cells of each column, and which columns hold text."""

    n_rows: int
    n_missing: Ints
    first_missing: Ints
    text: frozenset[int]

    @classmethod
    def of(cls, blocks: Blocks[Weighted]) -> "Gaps":
        return blocks.reduce(cls._of_block, cls._merge)

    @classmethod
    def _of_block(cls, block: Weighted) -> "Gaps":
        frame = block.frame
        missing = np.isnan(frame.cells)
        counts = np.zeros(missing.shape[1], np.int64)
        first = np.full(missing.shape[1], _NO_ROW)
        if missing.any():
            counts = missing.sum(axis=0)
            first = np.where(counts, frame.rows[missing.argmax(axis=0)], first)
        return cls(len(frame.rows), counts, first, frozenset(frame.labels))

    def _merge(self, other: "Gaps") -> "Gaps":
        return Gaps(
            self.n_rows + other.n_rows,
            self.n_missing + other.n_missing,
            np.minimum(self.first_missing, other.first_missing),
            self.text | other.text,
        )


@dataclass(frozen=True)
class Census:
    """The range and sum of each numeric column, and a tally of each categorical one."""

    size: Size
    lowest: Floats
    highest: Floats
    sums: Floats
    copies: Floats  # of the cells that are present
    tallies: dict[int, Tally]

    @classmethod
    def of(cls, blocks: Blocks[Weighted], most_levels: Mapping[int, float]) -> "Census":
        """The keys of `most_levels` are the positions of the categorical columns."""

        def of_block(block: Weighted) -> Census:
            cells, copies = block.frame.cells, block.copies
            sums, present = copies @ cells, np.full(cells.shape[1], copies.sum())
            if np.isnan(sums).any():
                sums, present = copies @ np.nan_to_num(cells), copies @ ~np.isnan(cells)
            tallies = {
                at: Tally.of(block.frame, at, copies, most) for at, most in most_levels.items()
            }
            lowest, highest = np.fmin.reduce(cells), np.fmax.reduce(cells)
            size = Size(len(cells), copies.sum(), block.weights.sum())
            return cls(size, lowest, highest, sums, present, tallies)

        return blocks.reduce(of_block, cls._merge)

    def _merge(self, other: "Census") -> "Census":
        return Census(
            Size(*map(add, astuple(self.size), astuple(other.size))),
            np.fmin(self.lowest, other.lowest),
            np.fmax(self.highest, other.highest),
            self.sums + other.sums,
            self.copies + other.copies,
            {at: tally.merge(other.tallies[at]) for at, tally in self.tallies.items()},
        )

    def deciles(self, blocks: Blocks[Weighted]) -> Floats:
        """Eleven values a column. On a large table the inner nine come from a sample."""
        width = len(self.lowest)
        share = min(_DECILE_ROWS, max(_DECILE_CELLS // width, 100)) / self.size.rows
        (sample,) = gather(
            blocks, lambda b: (take_rows(b.frame.cells, uniform(b.frame.rows, 0) < share),)
        )
        sample = np.sort(sample.T)  # NaN comes last
        counts = (~np.isnan(sample)).sum(axis=1, keepdims=True)
        below, fraction = np.divmod(np.maximum(counts - 1, 0) * np.arange(11) / 10, 1)
        low = np.take_along_axis(sample, below.astype(np.intp), 1)
        high = np.take_along_axis(sample, (below + (fraction > 0)).astype(np.intp), 1)
        deciles: Floats = np.clip((1 - fraction) * low + fraction * high, low, high)
        deciles = np.fmax(deciles, self.lowest[:, None])  # where the sample had only gaps
        deciles[:, 0], deciles[:, -1] = self.lowest, self.highest
        return deciles
