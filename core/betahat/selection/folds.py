"""Which fold each row is in. It follows from the seed and the row's number, or from a column."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from betahat.arrays import Floats, Ints
from betahat.batch import Batch, Batches
from betahat.blocks import Blocks, gather, total
from betahat.design.design import Design
from betahat.draws import FOLDS, uniform
from betahat.errors import DataError, quote

MOST_FOLDS = 1_000
_PREDICTED_ROWS = 1_024  # at a time, because a kernel makes each row long
_DEALT_ROWS = 10_000  # of each class; beyond so many, chance keeps the folds even


@dataclass(frozen=True)
class Folds:
    count: int
    of: Callable[[Batch], Ints]

    def held_out(self, design: Design, fold: int) -> Batches:
        return design.batches.flat_map(lambda batch: batch.where(self.of(batch) == fold))

    def predict(
        self, design: Design, by_fold: Sequence[Callable[[Batch], Floats]]
    ) -> Blocks[tuple[Batch, Floats]]:
        """Each row by the function of its own fold."""

        def of_batch(batch: Batch) -> Iterator[tuple[Batch, Floats]]:
            folds = self.of(batch)
            for fold in np.unique(folds):
                for part in batch.take(folds == fold).split(_PREDICTED_ROWS):
                    yield part, by_fold[fold](part)

        return design.batches.flat_map(of_batch)

    def training(self, design: Design, fold: int) -> Design:
        return design.on(design.batches.flat_map(lambda b: b.where(self.of(b) != fold)))


def make_folds(design: Design, count: int, column: str | None, seed: int) -> Folds:
    """By the `column` if there is one. Else at random: stratified, and never more than the rows."""
    require_rows_to_hold_out(design)
    return _at_random(design, count, seed) if column is None else _by_column(design, column)


def require_rows_to_hold_out(design: Design) -> None:
    if design.size.rows < 3:
        raise DataError(
            f"Holding rows out needs at least 3 of them, and there are {design.size.rows}. Send "
            "more, or give a `penalty` so that nothing is tuned."
        )


def _by_column(design: Design, column: str) -> Folds:
    size = len(design.groups[column])
    (counts,) = total(design.batches, lambda b: (np.bincount(b.groups[column], minlength=size),))
    numbers, count = np.cumsum(counts > 0) - 1, int(np.count_nonzero(counts))
    if not 2 <= count <= MOST_FOLDS:
        raise DataError(
            f"Column {quote(column)} makes {count:,} folds of the rows used, and must make from 2 "
            f"to {MOST_FOLDS:,}.",
            "fold_column",
        )
    return Folds(count, lambda batch: numbers[batch.groups[column]])


def _at_random(design: Design, count: int, seed: int) -> Folds:
    """Shuffles the rows, and deals them out class by class like cards."""
    count, n_strata = min(count, design.size.rows), max(len(design.classes), 1)

    def strata(batch: Batch) -> Ints:
        return (batch.y * (n_strata > 1)).astype(np.int64)

    def to_deal(batch: Batch) -> tuple[Ints, Ints, Floats]:
        draws = uniform(batch.rows, FOLDS, seed)
        dealt = draws * sizes[strata(batch)] < _DEALT_ROWS
        return batch.rows[dealt], strata(batch)[dealt], draws[dealt]

    (sizes,) = total(design.batches, lambda b: (np.bincount(strata(b), minlength=n_strata),))
    rows, classes, draws = gather(design.batches, to_deal)
    hands = np.argsort(np.lexsort([draws, classes])) % count

    def of(batch: Batch) -> Ints:
        at = np.minimum(rows.searchsorted(batch.rows), len(rows) - 1)
        if (dealt := rows[at] == batch.rows).all():
            return hands[at]
        by_chance = (uniform(batch.rows, FOLDS, seed, 1) * count).astype(np.int64)
        return np.where(dealt, hands[at], by_chance)

    return Folds(count, of)
