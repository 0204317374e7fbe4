"""Where a model cuts each input, and its predictions, into bins. Levels are cut by their codes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat.data.arrays import Bools, Floats, Ints
from betahat.data.blocks import spans
from betahat.encoding.encoder import Encoder
from betahat.encoding.expressions import Cell, Filled, functions_applied
from betahat.encoding.variables import Factor

MOST_LEVELS = 32  # that each have a bin
_RUNS = 16  # of a longer factor's levels
_CACHED_CELLS = 2**14
# The shortest first, since a few days' rows can be expected to cover only those.
_CYCLES = {"hour": (0, 23), "wday": (1, 7), "mday": (1, 31), "month": (1, 12), "yday": (1, 366)}


def number_cuts(deciles: Floats) -> Floats:
    """A bin for each tenth, for each value that fills one, and for each side beyond the range.

    A cut stands a hair off its value, so that a difference in the last bits moves no row.
    """
    low, first, *_, last, high = deciles
    hair = 1e-7 * (last - first) + 1e-12 * np.abs(deciles) + 1e-15 * (high - low) + 1e-300
    is_tied = np.diff(deciles) <= hair[1:]
    above = (deciles + hair)[1:][np.append(~is_tied[1:], True)]
    below = (deciles - hair)[:-1][is_tied & np.append(True, ~is_tied[:-1])]
    return np.unique(np.concatenate([[low - hair[0]], below, above]))


def level_cuts(counts: Ints | Floats) -> Floats:
    """A long factor is cut into runs of about equal size, and its common levels stand alone."""
    if len(counts) <= MOST_LEVELS:
        return np.arange(0.5, len(counts) - 1)
    shares = counts / counts.sum()
    ends = np.cumsum(shares).searchsorted(np.arange(1, _RUNS) / _RUNS)
    common = np.flatnonzero(shares > 1 / _RUNS)
    return np.unique(np.concatenate([ends + 0.5, common - 0.5, common + 0.5]))


def input_cuts(encoder: Encoder) -> list[Floats]:
    inputs, factors, cyclic = encoder.inputs, numeric_factors(encoder), cycles(encoder)

    def of(position: int, name: str) -> Floats:
        if name in inputs.levels:
            return level_cuts(inputs.levels[name].counts)
        if position in cyclic:
            first, last = _CYCLES[cyclic[position]]
            return np.arange(first, last, 1 if last < MOST_LEVELS else 30.5) + 0.25
        if position in factors and len(values := factors[position].values) <= MOST_LEVELS:
            return np.asarray(values[:-1] / 2 + values[1:] / 2)
        return number_cuts(inputs.deciles[position])

    return [of(position, name) for position, name in enumerate(inputs.names)]


def numeric_factors(encoder: Encoder) -> dict[int, Factor]:
    """By position, the numbers whose values are levels, and so can be unseen."""
    return {
        own.operand.position: own
        for own in (part.variable for part in encoder.parts)
        if isinstance(own, Factor)
        and isinstance(own.operand, Cell | Filled)
        and not encoder.inputs.categorical[own.operand.position]
    }


def cycles(encoder: Encoder) -> dict[int, str]:
    """By position, for the dates of which only parts that come round again are used: that part."""
    inputs = encoder.inputs
    periodic = {inputs.positions[name] for name, own in inputs.dates.items() if not own.has_trend}
    used = {
        (at, function)
        for at in periodic
        for own in encoder.parts
        for function in functions_applied(own.variable.operand, at)
    }
    return {at: part for part in reversed(_CYCLES) for at in periodic if (at, part) in used}


def padded(cuts: Sequence[Floats]) -> Floats:
    """A row each. No value passes the infinite cuts that fill a short one."""
    table = np.full((len(cuts), max(1, *map(len, cuts))), np.inf)
    for row, own in zip(table, cuts, strict=True):
        row[: len(own)] = own
    return table


def bins_of(columns: Floats, cuts: Floats) -> Ints:
    """Each cell's bin. Both have a row an input."""
    return _reduced(columns, cuts, lambda passed: passed.view(np.uint8).sum(1, dtype=np.uint8))


def bin_counts(columns: Floats, cuts: Floats) -> Ints:
    """How many cells each bin has, from how many pass each cut, in half the time of `bins_of`."""
    beyond = _reduced(columns, cuts, lambda passed: np.bitwise_count(np.packbits(passed, 2)).sum(2))
    counts = np.zeros((len(cuts), cuts.shape[1] + 1), np.int64)
    counts[:, 0], counts[:, 1:] = columns.shape[1], beyond
    counts[:, :-1] -= beyond
    return counts


@np.errstate()  # which restores the size of numpy's buffer
def _reduced(columns: Floats, cuts: Floats, reduce: Callable[[Bools], NDArray[Any]]) -> Ints:
    """By input, cut and row: whether the cell is beyond the cut. That beats searching so few."""
    np.setbufsize(256)  # numpy copies rows that are shorter than its buffer, at twice the cost
    parts = spans(max(len(columns), 1), max(_CACHED_CELLS // max(columns.shape[1], 1), 1))
    found = [reduce(columns[span, None, :] > cuts[span, :, None]) for span in parts]
    return np.concatenate(found, dtype=np.int64, casting="unsafe")
