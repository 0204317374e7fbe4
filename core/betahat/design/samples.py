"""What transforms learn from a column, exactly, in passes that hold only one block at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat.arrays import Floats, tally_by
from betahat.blocks import Blocks, total

_SIGN = np.uint64(1 << 63)
_FIRST_BITS = 18  # the sign, the exponent, and a 64th of each power of two
_TALLIED, _TALLIED_A_QUANTILE = 2**13, 2**7  # each block's tally is merged with one this long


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
            distinct, counts = tally_by(values, copies[:, None])
            return distinct[:most], counts[:most, 0]

        return self.blocks.reduce(
            lambda block: tally(*block),
            lambda a, b: tally(np.append(a[0], b[0]), np.append(a[1], b[1])),
        )

    def quantiles(self, probabilities: Floats) -> Floats:
        """R's default quantiles (type 7).

        By radix selection: each pass settles as many more bits of every value that is sought as a
        bounded tally allows, which is all the rest once few rows are left in question.
        """
        found, unsettled = np.zeros(2 * len(probabilities), np.uint64), 64
        bits, ranks = _FIRST_BITS, None
        most = max(_TALLIED, _TALLIED_A_QUANTILE * len(probabilities))
        while unsettled:
            unsettled -= bits
            prefixes, counts = self._refinements(np.unique(found), bits, unsettled)
            before = np.append(0, np.cumsum(counts[:, 0]))
            if ranks is None:
                last = max(before[-1] - 1, 0)
                below, fraction = np.divmod(last * probabilities, 1)
                ranks = np.concatenate([below, np.minimum(below + 1, last)])
            start = np.searchsorted(prefixes >> bits, found, "left")
            end = np.searchsorted(prefixes >> bits, found, "right") - 1
            chosen = np.clip(np.searchsorted(before, before[start] + ranks, "right") - 1, 0, end)
            found, ranks = prefixes[chosen], ranks - (before[chosen] - before[start])
            buckets = np.unique(chosen)
            is_few = counts[buckets, 1].sum() <= most
            affordable = (most // len(buckets)).bit_length() - 1
            bits = unsettled if is_few else min(affordable, unsettled)
        low, high = np.split(np.where(found & _SIGN, found ^ _SIGN, ~found).view(np.float64), 2)
        between: Floats = low + fraction * (high - low)
        return between

    def _refinements(
        self, found: NDArray[np.uint64], bits: int, shift: int
    ) -> tuple[NDArray[Any], Floats]:
        """The prefixes that are `bits` longer than those found, with their copies and rows."""

        def tally(block: tuple[Floats, Floats]) -> tuple[NDArray[Any], Floats]:
            raw = (block[0] + 0.0).view(np.uint64)  # adding zero turns −0 into 0
            prefixes = np.where(raw & _SIGN, ~raw, raw | _SIGN) >> shift  # ordered as the floats
            wanted = np.isin(prefixes >> bits, found)
            copies = block[1][wanted]
            return tally_by(prefixes[wanted], np.column_stack([copies, np.ones(len(copies))]))

        return self.blocks.reduce(
            tally, lambda a, b: tally_by(np.append(a[0], b[0]), np.vstack([a[1], b[1]]))
        )
