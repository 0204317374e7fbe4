"""Exact quantiles of more values than memory holds, usually in one pass.

As in Floyd and Rivest's selection (1975), a sample shows about where each quantile lies. A pass
keeps the values in those windows, and only counts the others. If a quantile turns out to lie
elsewhere, or the windows held so many values that they had to be rounded, another pass looks at
just the cells that are still in question.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from betahat.data.arrays import Floats, count_reached, tally_by
from betahat.data.limits import Limits
from betahat.data.summaries import Summary

Values: TypeAlias = tuple[Floats, Floats]  # finite numbers, and the frequency of each
_Keys: TypeAlias = NDArray[np.uint64]  # the floats' bits, changed to sort as the floats do

_SIGN, _LAST = np.uint64(1 << 63), np.uint64(2**64 - 1)
_MOST_KEPT, _BYTES_A_VALUE = 2**21, 500  # sorting takes about 80, and several may run at once
_WINDOW_ERRORS = 4.5  # to each side: a window then misses once in 150,000 times


async def quantiles(
    values_of: Callable[[Any], Values],
    probabilities: Floats,
    limits: Limits,
    sample: Values | None = None,
) -> Floats:
    """R's default ones (type 7), or NaN if there are no values. The `sample` only saves passes."""
    windows, ranks = _windows(sample, probabilities), None
    while True:
        # With room for 16 cells a window, each pass settles at least four more bits.
        most = max(min(limits.memory_bytes // _BYTES_A_VALUE, _MOST_KEPT), 32 * len(windows))
        cells = await _Cells.summary(values_of, windows, most)
        starts, frequencies = cells.tally()
        if not len(starts):
            return np.full(len(probabilities), np.nan)
        below = np.cumsum(frequencies)
        if ranks is None:
            last = max(below[-1] - 1, 0)
            lower, fraction = np.divmod(last * probabilities, 1)
            # A touch more, so that rounding in a sum of frequencies never decides.
            ranks = np.concatenate([lower, np.minimum(lower + 1, last)]) * (1 + 1e-12) + 1e-12
        chosen = np.minimum(below.searchsorted(ranks, "right"), len(starts) - 1)
        if not cells.rounded_bits and (windows.searchsorted(starts[chosen], "right") % 2).all():
            low, high = np.split(_floats(starts[chosen]), 2)
            return np.asarray(low + fraction * (high - low))
        chosen = np.unique(chosen)
        windows = np.column_stack([starts[chosen], np.append(starts[1:], _LAST)[chosen]]).ravel()


def _windows(sample: Values | None, probabilities: Floats) -> _Keys:
    """Their starts and ends in turn, ascending. A window holds its start, but not its end."""
    if sample is None or not len(sample[0]):
        return np.array([0, _LAST], np.uint64)
    order = np.argsort(sample[0])
    keys, shares = _keys(sample[0][order]), sample[1][order] / sample[1].sum()
    p, variance = np.sort(probabilities), shares @ shares  # 1/n, if the frequencies are equal
    half_width = _WINDOW_ERRORS * np.sqrt(p * (1 - p) * variance) + 2 * _WINDOW_ERRORS * variance
    below = np.cumsum(shares)
    starts = np.append(np.uint64(0), keys)[below.searchsorted(p - half_width, "right")]
    ends = np.append(keys + np.uint64(1), _LAST)[below.searchsorted(p + half_width)]
    ends = np.maximum.accumulate(ends)
    is_apart = starts[1:] > ends[:-1]
    return np.column_stack(
        [starts[np.append(True, is_apart)], ends[np.append(is_apart, True)]]
    ).ravel()


@dataclass
class _Cells:
    """Each value in a window is a cell of its own, and each gap between windows is one."""

    windows: _Keys
    most: int  # beyond which the values are rounded, so that neighbours share a cell
    parts: list[tuple[_Keys, Floats]]  # where cells start, and their frequencies
    rounded_bits: int = 0

    @classmethod
    def summary(
        cls, values_of: Callable[[Any], Values], windows: _Keys, most: int
    ) -> "Summary[Any, _Cells]":
        def of_block(block: Any) -> _Cells:
            values, frequencies = values_of(block)
            keys = _keys(values)
            places = count_reached(windows, keys)
            inside, by_place = (places & 1).astype(np.bool_), np.bincount(places, frequencies)
            gaps = 2 * np.flatnonzero(by_place[::2])
            gap_starts = np.append(np.uint64(0), windows)[gaps]
            kept = keys[inside], frequencies[inside]
            return cls(windows, most, [kept, (gap_starts, by_place[gaps].astype(np.float64))])

        return Summary(of_block, cls._merge)

    def _merge(self, other: "_Cells") -> "_Cells":
        self.parts += other.parts
        self.rounded_bits = max(self.rounded_bits, other.rounded_bits)
        if sum(len(starts) for starts, _ in self.parts) > self.most:
            self.parts = [self.tally()]
            while len(self.parts[0][0]) > self.most // 2:
                self.rounded_bits += 4
                self.parts = [self.tally()]
        return self

    def tally(self) -> tuple[_Keys, Floats]:
        starts, frequencies = map(np.concatenate, zip(*self.parts, strict=True))
        if self.rounded_bits:  # down, but not out of the window
            edges = np.append(np.uint64(0), self.windows)[
                self.windows.searchsorted(starts, "right")
            ]
            starts = np.maximum(starts >> self.rounded_bits << self.rounded_bits, edges)
        distinct, sums = tally_by(starts, frequencies[:, None])
        return distinct, sums[:, 0]


def _keys(values: Floats) -> _Keys:
    """A negative number has all its bits flipped, and any other only its sign."""
    bits = (values + 0.0).view(np.int64)  # adding zero turns −0 into 0
    return np.asarray(bits.view(np.uint64) ^ ((bits >> 63).view(np.uint64) | _SIGN))


def _floats(keys: _Keys) -> Floats:
    return np.where(keys & _SIGN, keys ^ _SIGN, ~keys).view(np.float64)
