"""Folds and bootstrap resamples. They follow from a seed and the rows' numbers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from heapq import heapreplace
from itertools import count

import numpy as np
from scipy.special import pdtr, pdtrik

from betahat.data.arrays import Bools, Floats, Ints
from betahat.data.batch import Batch, Batches
from betahat.data.blocks import Blocks
from betahat.data.draws import FOLDS, uniform
from betahat.data.summaries import Summary, stacked, summed, total
from betahat.design.design import Design
from betahat.design.roles import Blocking
from betahat.errors import DataError, quote

DEFAULT_FOLDS, MOST_FOLDS = 10, 1_000
_PREDICTED_ROWS = 1_024  # at a time, because a kernel makes each row long
_DEALT_ROWS = 10_000  # of each class; beyond so many, chance keeps the folds even
_POISSON_1 = pdtr(np.arange(20), 1.0)
_FEWEST_ROWS = 3

_COPIES_OF_TIMES = 6


@dataclass(frozen=True)
class Folds:
    count: int
    of: Callable[[Batch], Ints]
    is_forward: bool = False  # each is predicted from those before it, of which the first is −1

    def trains(self, folds: Ints, fold: int) -> Bools:
        """Which rows, by their `folds`, the fit that predicts this one may see."""
        return np.asarray(folds < fold if self.is_forward else folds != fold)

    def held_out(self, design: Design, fold: int) -> Batches:
        return design.batches.flat_map(lambda batch: batch.where(self.of(batch) == fold))

    def predict(
        self, design: Design, by_fold: Sequence[Callable[[Batch], Floats]]
    ) -> Blocks[tuple[Batch, Floats]]:
        """Each row by the function of its own fold."""

        def of_batch(batch: Batch) -> Iterator[tuple[Batch, Floats]]:
            folds = self.of(batch)
            for fold in np.unique(folds[folds >= 0]):
                for part in batch.take(folds == fold).split(_PREDICTED_ROWS):
                    yield part, by_fold[fold](part)

        return design.batches.flat_map(of_batch)

    def training(self, design: Design, fold: int) -> Design:
        return design.on(design.batches.flat_map(lambda b: b.where(self.trains(self.of(b), fold))))


@dataclass(frozen=True)
class FoldRule:
    """By the `column` or the `blocking`. Else at random: stratified, and never more than the rows.

    The rows of a small class, and so all those of a small table, are shuffled and dealt out like
    cards. That takes a pass. The rest of a large one go by chance.
    """

    count: int
    column: str | None
    seed: int
    blocking: Blocking | None = None
    insists: bool = True  # or else too few groups or times give random folds

    async def folds(self, design: Design) -> Folds:
        require_rows_to_hold_out(design)
        if self.column is not None:
            return await _by_column(design, self.column)
        if self.blocking is None:
            return await self._at_random(design)
        column, is_time = self.blocking
        count, of = await (
            _by_time(design, column, self.count)
            if is_time
            else _by_group(design, column, self.count, self.seed)
        )
        if count >= 2:
            return Folds(count, of, is_time)
        if self.insists:
            raise too_few_for(self.blocking, count, 2)
        return await self._at_random(design)

    def before_the_deal(self, batch: Batch, n_rows: int) -> Ints:
        """For a regression: numbers in the order of the rows' folds, or −1 where they must wait."""
        if self.column is not None:
            return batch.groups[self.column]
        waits = uniform(batch.rows, FOLDS, self.seed) * n_rows < _DEALT_ROWS
        return np.where(waits, -1, self._by_chance(batch, min(self.count, n_rows)))

    def _by_chance(self, batch: Batch, count: int) -> Ints:
        return (uniform(batch.rows, FOLDS, self.seed, 1) * count).astype(np.int64)

    async def _at_random(self, design: Design) -> Folds:
        count, n_strata = min(self.count, design.size.rows), max(len(design.classes), 1)

        def strata(batch: Batch) -> Ints:
            return (batch.y * (n_strata > 1)).astype(np.int64)

        def to_deal(batch: Batch) -> tuple[Ints, Ints, Floats]:
            draws = uniform(batch.rows, FOLDS, self.seed)
            dealt = draws * sizes[strata(batch)] < _DEALT_ROWS
            return batch.rows[dealt], strata(batch)[dealt], draws[dealt]

        sizes = np.array([design.size.rows])
        if n_strata > 1:
            (sizes,) = await summed(lambda b: (np.bincount(strata(b), minlength=n_strata),))
        rows, classes, draws = await stacked(to_deal)
        hands = np.argsort(np.lexsort([draws, classes])) % count

        def of(batch: Batch) -> Ints:
            at = np.minimum(rows.searchsorted(batch.rows), len(rows) - 1)
            if (dealt := rows[at] == batch.rows).all():
                return hands[at]
            return np.where(dealt, hands[at], self._by_chance(batch, count))

        return Folds(count, of)


def make_folds(design: Design, count: int, column: str | None, seed: int) -> Folds:
    """Without a `column`, they respect the design's groups or times, if it has enough."""
    return design.ask(FoldRule(count, column, seed, design.blocking, insists=False).folds(design))


def too_few_for(blocking: Blocking, count: int, wanted: int) -> DataError:
    """The column makes only `count` folds."""
    found, needed = count + blocking.is_time, wanted + blocking.is_time
    return DataError(
        f"Column {quote(blocking.column)} has {found:,} distinct value{'s' * (found > 1)} in the "
        f"rows used, and {wanted:,} folds by it need {needed:,}. "
        + ("Lower `folds`." if count >= 2 else f"Send more, or leave out `{blocking.field}`."),
        blocking.field,
    )


def require_rows_to_hold_out(design: Design) -> None:
    if design.size.rows < _FEWEST_ROWS:
        raise DataError(
            f"Holding rows out needs at least {_FEWEST_ROWS} of them, and there are "
            f"{design.size.rows}. Send more, or give a `penalty` so that nothing is tuned."
        )


async def _by_column(design: Design, column: str) -> Folds:
    size = len(design.groups[column])
    (counts,) = await summed(lambda b: (np.bincount(b.groups[column], minlength=size),))
    numbers, count = np.cumsum(counts > 0) - 1, int(np.count_nonzero(counts))
    if not 2 <= count <= MOST_FOLDS:
        raise DataError(
            f"Column {quote(column)} makes {count:,} folds of the rows used, and must make from 2 "
            f"to {MOST_FOLDS:,}.",
            "fold_column",
        )
    return Folds(count, lambda batch: numbers[batch.groups[column]])


def resample(design: Design, *seeds: int) -> tuple[Design, Callable[[Batch], Floats]]:
    """The resampled design, and how often it holds each of the original rows.

    Each observation is drawn a Poisson(1) number of times, as a frequency weight, so no row is
    copied and blocks stay apart. That is the usual bootstrap, but its total is n only on average.
    """
    fewest = min(_FEWEST_ROWS, design.size.rows)
    draws = next(
        draws
        for attempt in count()
        if _n_drawn(design, draws := _draws((*seeds, attempt))) >= fewest
    )

    def reweigh(batch: Batch) -> list[Batch]:
        frequencies = draws(batch)
        weights = batch.weights / batch.frequencies * frequencies
        return replace(batch, weights=weights, frequencies=frequencies).where(frequencies > 0)

    return design.on(design.batches.flat_map(reweigh)), draws


def _n_drawn(design: Design, draws: Callable[[Batch], Floats]) -> int:
    return total(design.batches, lambda batch: (int(np.count_nonzero(draws(batch))),))[0]


def _draws(seeds: tuple[int, ...]) -> Callable[[Batch], Floats]:
    def draws(batch: Batch) -> Floats:
        chance = uniform(batch.rows, *seeds)
        counts = _POISSON_1.searchsorted(chance).astype(np.float64)
        several = batch.frequencies > 1
        counts[several] = np.ceil(pdtrik(chance[several], batch.frequencies[several]))
        return counts * np.minimum(batch.frequencies, 1)  # a part of an observation stays a part

    return draws


async def _by_group(
    design: Design, column: str, most: int, seed: int
) -> tuple[int, Callable[[Batch], Ints]]:
    """How many folds there are, and each row's.

    The groups are shuffled, and each goes to the fold that has the fewest rows so far. Those with
    like classes come in a row, which spreads a rare class over the folds.
    """
    size, has_classes = len(design.groups[column]), bool(design.classes)

    def sums(batch: Batch) -> tuple[Ints, Floats]:
        codes = batch.groups[column]
        classes = np.bincount(codes, batch.y * has_classes, size).astype(np.float64)
        return np.bincount(codes, minlength=size), classes

    n_rows, class_sums = await summed(sums)
    groups = np.flatnonzero(n_rows)
    strata = np.ceil(class_sums[groups] / n_rows[groups])
    groups = groups[np.lexsort([uniform(groups, FOLDS, seed), strata])]
    count, folds = min(most, len(groups)), np.zeros(size, np.int64)
    loads = [(0, fold) for fold in range(count)]
    for group, own in zip(groups.tolist(), n_rows[groups].tolist(), strict=True):
        load, fold = loads[0]
        folds[group] = fold
        heapreplace(loads, (load + own, fold))
    return count, lambda batch: folds[batch.groups[column]]


async def _by_time(design: Design, column: str, most: int) -> tuple[int, Callable[[Batch], Ints]]:
    """Runs of equally many distinct times. The first takes the remainder, and is fold −1."""
    limits = design.limits

    def merge(a: list[Floats], b: list[Floats]) -> list[Floats]:
        """The parts wait until they outnumber what is sorted already."""
        parts = a + b
        if sum(map(len, parts)) > 2 * len(parts[0]):
            parts = [np.unique(np.concatenate(parts))]
            limits.require_memory(
                _COPIES_OF_TIMES * len(parts[0]),
                f"Telling apart over {len(parts[0]):,} times in {quote(column)}",
                "Use coarser ones, such as days.",
            )
        return parts

    parts = await Summary(lambda batch: [np.unique(batch.times[column])], merge)
    times = np.unique(np.concatenate(parts))
    count = min(most, len(times) - 1)
    starts = times[len(times) - len(times) // (count + 1) * np.arange(count, 0, -1)]
    return count, lambda batch: starts.searchsorted(batch.times[column], "right") - 1
