"""What one pass over a table's raw columns finds: their gaps, and what the rows used hold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from betahat.data.arrays import Bools, Floats, Ints
from betahat.data.batch import Size
from betahat.data.draws import uniform
from betahat.data.table import Frame
from betahat.encoding.levels import Tally
from betahat.errors import DataError, quote

_SAMPLE_ROWS = 10_000
_SAMPLE_CELLS = 10**7
_NO_ROW = np.iinfo(np.int64).max


@dataclass(frozen=True, slots=True)
class Weighted:
    frame: Frame
    weights: Floats
    frequencies: Floats  # how many observations each row stands for

    def take(self, rows: slice | Bools) -> "Weighted":
        return Weighted(self.frame.take(rows), self.weights[rows], self.frequencies[rows])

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
    def of(cls, frame: Frame) -> "Gaps":
        width = frame.cells.shape[1]
        counts, first = np.zeros(width, np.int64), np.full(width, _NO_ROW)
        if np.isnan(np.ones(len(frame.rows)) @ frame.cells).any():  # quicker than a mask
            missing = np.isnan(frame.cells)
            counts = missing.sum(axis=0)
            first = np.where(counts, frame.rows[missing.argmax(axis=0)], first)
        return cls(len(frame.rows), counts, first, frozenset(frame.labels))

    def merge(self, other: "Gaps") -> "Gaps":
        return Gaps(
            self.n_rows + other.n_rows,
            self.n_missing + other.n_missing,
            np.minimum(self.first_missing, other.first_missing),
            self.text | other.text,
        )


@dataclass(frozen=True)
class ColumnStatistics:
    """The range and sum of each numeric column, a tally of each categorical one, and a sample."""

    size: Size
    lowest: Floats
    highest: Floats
    sums: Floats
    present: Floats  # the observations that have a value
    tallies: dict[int, Tally]
    candidates: Sequence[Weighted]  # for the sample, which shrinks in share as more rows come

    @classmethod
    def of(cls, block: Weighted, most_levels: Mapping[int, float]) -> "ColumnStatistics":
        """The keys of `most_levels` are the positions of the categorical columns."""
        cells, frequencies = block.frame.cells, block.frequencies
        sums, present = frequencies @ cells, np.full(cells.shape[1], frequencies.sum())
        if np.isnan(sums).any():
            sums, present = frequencies @ np.nan_to_num(cells), frequencies @ ~np.isnan(cells)
        tallies = {
            at: Tally.of(block.frame, at, frequencies, most) for at, most in most_levels.items()
        }
        lowest, highest = np.fmin.reduce(cells), np.fmax.reduce(cells)
        size, drawn = Size.of(block.weights, frequencies), _drawn([block], len(cells))
        return cls(size, lowest, highest, sums, present, tallies, drawn)

    def merge(self, other: "ColumnStatistics") -> "ColumnStatistics":
        size, tallies = self.size.merge(other.size), dict(self.tallies)
        for at, tally in other.tallies.items():
            tallies[at] = tallies[at].merge(tally) if at in tallies else tally
        candidates = [*self.candidates, *_drawn(other.candidates, size.rows)]
        if sum(len(block.weights) for block in candidates) > 2 * _sample_rows(len(self.sums)):
            candidates = _drawn(candidates, size.rows)
        return ColumnStatistics(
            size,
            np.fmin(self.lowest, other.lowest),
            np.fmax(self.highest, other.highest),
            self.sums + other.sums,
            self.present + other.present,
            tallies,
            candidates,
        )

    def sample(self) -> list[Weighted]:
        """About 10,000 rows at random, or all of them."""
        return _drawn(self.candidates, self.size.rows)

    def deciles(self, ordered: Floats) -> Floats:
        """Eleven values a column, from its sorted sample. The ends are exact."""
        counts = (~np.isnan(ordered)).sum(axis=1, keepdims=True)
        below, fraction = np.divmod(np.maximum(counts - 1, 0) * np.arange(11) / 10, 1)
        low = np.take_along_axis(ordered, below.astype(np.intp), 1)
        high = np.take_along_axis(ordered, (below + (fraction > 0)).astype(np.intp), 1)
        deciles: Floats = np.clip((1 - fraction) * low + fraction * high, low, high)
        deciles = np.fmax(deciles, self.lowest[:, None])  # where the sample had only gaps
        deciles[:, 0], deciles[:, -1] = self.lowest, self.highest
        return deciles


def _sample_rows(width: int) -> int:
    return min(_SAMPLE_ROWS, max(_SAMPLE_CELLS // width, 100))


def _drawn(blocks: Sequence[Weighted], n_rows: int) -> list[Weighted]:
    """Their rows that a sample of a table of `n_rows` would have."""
    return [
        part
        for block in blocks
        for part in block.where(
            uniform(block.frame.rows, 0) < _sample_rows(block.frame.cells.shape[1]) / n_rows
        )
    ]
