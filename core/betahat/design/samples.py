"""What transforms learn from a column, exactly, in passes that hold only one block at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat.arrays import Floats
from betahat.blocks import Blocks, total

_SIGN = np.uint64(1 << 63)
_DIGIT_BITS = 16


@dataclass(frozen=True)
class Sample:
    """Finite values, each standing for as many copies as its frequency weight says."""

    blocks: Blocks[tuple[Floats, Floats]]

    def size(self) -> float:
        return self.sum(np.ones_like)

    def sum(self, of: Callable[[Floats], Floats]) -> float:
        return float(total(self.blocks, lambda block: (of(block[0]) @ block[1],))[0])

    def range(self) -> tuple[float, float]:
        return self.blocks.reduce(
            lambda block: (block[0].min(initial=np.inf), block[0].max(initial=-np.inf)),
            lambda a, b: (min(a[0], b[0]), max(a[1], b[1])),
        )

    def within(self, low: float, high: float) -> "Sample":
        def inside(block: tuple[Floats, Floats]) -> list[tuple[Floats, Floats]]:
            keep = (block[0] >= low) & (block[0] <= high)
            return [(block[0][keep], block[1][keep])]

        return Sample(self.blocks.flat_map(inside))

    def distinct(self, most: int) -> tuple[Floats, Floats]:
        """The smallest `most` distinct values, and the copies of each."""

        def tally(values: Floats, copies: Floats) -> tuple[Floats, Floats]:
            distinct, counts = _tally(values, copies)
            return distinct[:most], counts[:most]

        return self.blocks.reduce(
            lambda block: tally(*block),
            lambda a, b: tally(np.append(a[0], b[0]), np.append(a[1], b[1])),
        )

    def quantiles(self, probabilities: Floats) -> Floats:
        """R's default quantiles (type 7)."""
        last = max(self.size() - 1, 0)
        below, fraction = np.divmod(last * probabilities, 1)
        ranks = np.concatenate([below, np.minimum(below + 1, last)])
        low, high = np.split(self._order_statistics(ranks), 2)
        between: Floats = low + fraction * (high - low)
        return between

    def _order_statistics(self, ranks: Floats) -> Floats:
        """Radix selection: each pass settles 16 more bits of every value that is sought."""
        found = np.zeros(len(ranks), np.uint64)
        for shift in range(64 - _DIGIT_BITS, -1, -_DIGIT_BITS):
            prefixes, copies = self._refinements(found, shift)
            before = np.append(0, np.cumsum(copies))
            first = np.searchsorted(prefixes >> _DIGIT_BITS, found, "left")
            last = np.searchsorted(prefixes >> _DIGIT_BITS, found, "right") - 1
            chosen = np.clip(np.searchsorted(before, before[first] + ranks, "right") - 1, 0, last)
            found, ranks = prefixes[chosen], ranks - (before[chosen] - before[first])
        return np.where(found & _SIGN, found ^ _SIGN, ~found).view(np.float64)

    def _refinements(self, found: NDArray[np.uint64], shift: int) -> tuple[NDArray[Any], Floats]:
        def tally(block: tuple[Floats, Floats]) -> tuple[NDArray[Any], Floats]:
            bits = (block[0] + 0.0).view(np.uint64)  # adding zero turns −0 into 0
            prefixes = np.where(bits & _SIGN, ~bits, bits | _SIGN) >> shift  # ordered as the floats
            wanted = np.isin(prefixes >> _DIGIT_BITS, found)
            return _tally(prefixes[wanted], block[1][wanted])

        return self.blocks.reduce(
            tally, lambda a, b: _tally(np.append(a[0], b[0]), np.append(a[1], b[1]))
        )


def _tally(keys: NDArray[Any], copies: Floats) -> tuple[NDArray[Any], Floats]:
    distinct, which = np.unique(keys, return_inverse=True)
    return distinct, np.bincount(which, copies).astype(np.float64)
