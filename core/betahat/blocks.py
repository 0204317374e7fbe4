"""The map-reduce protocol through which encoders and solvers read rows.

Whoever reads through it never learns where the blocks live, so an array in memory, a file
larger than memory and a cluster can share each algorithm.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import chain
from typing import Any, Protocol, TypeVar, cast

import numpy as np

from betahat.errors import DataError

B = TypeVar("B")
B_co = TypeVar("B_co", covariant=True)
S = TypeVar("S")
Parts = TypeVar("Parts", bound=tuple[Any, ...])


class Blocks(Protocol[B_co]):
    """Blocks of rows that can be read any number of times.

    The functions that it is given may run in other processes, so they must change nothing there.
    """

    @property
    def come_from_memory(self) -> bool:
        """Whether these, or the blocks that they are made from, are cached."""

    def flat_map(self, transform: Callable[[B_co], Iterable[S]]) -> "Blocks[S]":
        """Replaces each block with any number of others, lazily."""

    def reduce(self, summarise: Callable[[B_co], S], merge: Callable[[S, S], S]) -> S:
        """One pass. `merge` is associative, and gets the earlier rows' summary first."""

    def cached(self) -> "Blocks[B_co]":
        """The same blocks, computed once and held in memory."""


@dataclass(slots=True)  # not frozen, which would slow every small prediction
class LocalBlocks(Blocks[B_co]):
    """Blocks that this process reads one after another."""

    read: Callable[[], Iterable[B_co]]
    come_from_memory: bool = False

    def flat_map(self, transform: Callable[[B_co], Iterable[S]]) -> Blocks[S]:
        return LocalBlocks(
            lambda: chain.from_iterable(map(transform, self.read())), self.come_from_memory
        )

    def reduce(self, summarise: Callable[[B_co], S], merge: Callable[[S, S], S]) -> S:
        return merged(map(summarise, self.read()), merge)

    def cached(self) -> Blocks[B_co]:
        blocks = list(self.read())
        return LocalBlocks(lambda: blocks, come_from_memory=True)


def merged(summaries: Iterator[S], merge: Callable[[S, S], S]) -> S:
    for first in summaries:
        return reduce(merge, summaries, first)
    raise DataError("The table has no usable rows. Send at least one.")


def mapped(blocks: Blocks[B], transform: Callable[[B], S]) -> Blocks[S]:
    return blocks.flat_map(lambda block: (transform(block),))


def total(blocks: Blocks[B], summarise: Callable[[B], Parts]) -> Parts:
    """Sums a tuple of numbers or arrays over the blocks, part by part."""

    def add(left: Parts, right: Parts) -> Parts:
        return cast(Parts, tuple(a + b for a, b in zip(left, right, strict=True)))

    return blocks.reduce(summarise, add)


def collect(blocks: Blocks[B], summarise: Callable[[B], S]) -> list[S]:
    return blocks.reduce(lambda block: [summarise(block)], list.__iadd__)


def gather(blocks: Blocks[B], select: Callable[[B], Parts]) -> Parts:
    """Stacks a tuple of arrays over the blocks. Its memory grows with what is selected."""
    parts = zip(*collect(blocks, select), strict=True)
    return cast(Parts, tuple(np.concatenate(part) if len(part) > 1 else part[0] for part in parts))


def top(blocks: Blocks[B], score: Callable[[B], Parts], count: int) -> Parts:
    """The `count` rows that score highest, best first; of equals, the earlier.

    `score` gives a tuple of arrays with a row each: the scores, then whatever is to be kept.
    """

    def best(parts: tuple[Any, ...]) -> Parts:
        losses = -parts[0]
        worst = np.partition(losses, count - 1)[count - 1] if len(losses) > count else np.inf
        rivals = np.flatnonzero(~(losses > worst))
        chosen = rivals[np.argsort(losses[rivals], kind="stable")[:count]]
        return cast(Parts, tuple(part[chosen] for part in parts))

    def merge(left: Parts, right: Parts) -> Parts:
        return best(tuple(np.concatenate(pair) for pair in zip(left, right, strict=True)))

    return blocks.reduce(lambda block: best(score(block)), merge)


def spans(length: int, step: int) -> Iterator[slice]:
    return (slice(start, start + step) for start in range(0, length, step))


@lru_cache
def block_rows(width: int) -> int:
    """Rows enough to keep BLAS busy, in a block of about 8 MB; never over 128 MB."""
    width = max(width, 1)
    return max(1, min(max(2**20 // width, 1024), 2**15, 2**24 // width))
