"""Bootstrap resamples as frequency weights, so that no row is copied and blocks stay apart.

Each observation is drawn a Poisson(1) number of times, which is the usual bootstrap but for its
total being n only on average.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import count

import numpy as np
from scipy.special import pdtr, pdtrik

from betahat.arrays import Floats
from betahat.batch import Batch
from betahat.blocks import total
from betahat.design.design import Design
from betahat.draws import uniform

_POISSON_1 = pdtr(np.arange(20), 1.0)
_FEWEST_ROWS = 3


def resample(design: Design, *seeds: int) -> tuple[Design, Callable[[Batch], Floats]]:
    """The resampled design, and how often it holds each of the original rows."""
    fewest = min(_FEWEST_ROWS, design.size.rows)
    draws = next(
        draws
        for attempt in count()
        if _n_drawn(design, draws := _draws((*seeds, attempt))) >= fewest
    )

    def reweigh(batch: Batch) -> list[Batch]:
        copies = draws(batch)
        weights = batch.weights / batch.copies * copies
        return replace(batch, weights=weights, copies=copies).where(copies > 0)

    return design.on(design.batches.flat_map(reweigh)), draws


def _n_drawn(design: Design, draws: Callable[[Batch], Floats]) -> int:
    return total(design.batches, lambda batch: (int(np.count_nonzero(draws(batch))),))[0]


def _draws(seeds: tuple[int, ...]) -> Callable[[Batch], Floats]:
    def draws(batch: Batch) -> Floats:
        chance = uniform(batch.rows, *seeds)
        counts = _POISSON_1.searchsorted(chance).astype(np.float64)
        several = batch.copies > 1
        counts[several] = np.ceil(pdtrik(chance[several], batch.copies[several]))
        return counts * np.minimum(batch.copies, 1)  # a part of an observation stays a part

    return draws
