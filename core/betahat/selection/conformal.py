"""Prediction intervals from out-of-fold residuals, which assume nothing of their distribution."""

from math import ceil

import numpy as np

from betahat.arrays import Floats
from betahat.batch import Batch
from betahat.blocks import Blocks, mapped
from betahat.design.design import Design
from betahat.design.samples import Sample
from betahat.errors import DataError, UnavailableError
from betahat.families import Family
from betahat.state import stored

_KEPT_SCORES = 1_000


@stored("conformal")
class Conformal:
    """A score is a residual's size, in units of the spread that the family and the weight give."""

    family: Family
    size: float
    ranks: Floats  # from 1; on a large table, only some
    scores: Floats

    @classmethod
    def of(
        cls, design: Design, family: Family, held_out: Blocks[tuple[Batch, Floats]]
    ) -> "Conformal":
        def scores(block: tuple[Batch, Floats]) -> tuple[Floats, Floats]:
            batch, mu = block
            sizes = np.abs(batch.y - mu) / _spread(family, mu, batch.weights / batch.copies)
            if not (finite := np.isfinite(sizes)).all():
                raise DataError(
                    f"Without row {batch.rows[finite.argmin()]} in the fit, its prediction is out "
                    "of range. Check the row, or leave out `conformal`."
                )
            return sizes, batch.copies.copy()  # a view would keep the whole block

        sample = Sample(design.limits.keep(mapped(held_out, scores), 2 * design.size.rows))
        size = max(np.floor(design.size.observations), 1)
        evenly = np.linspace(1, size, _KEPT_SCORES)
        ranks = np.unique(np.round([*evenly, *(size + 1 - np.geomspace(1, size, 100))]))
        last = max(design.size.observations - 1, 1)
        return cls(family, size, ranks, sample.quantiles((ranks - 1) / last))

    def interval(self, mu: Floats, weights: Floats, level: float) -> tuple[Floats, Floats]:
        """A new row's score is as likely to fall in any of the n + 1 gaps between the kept ones."""
        rank = ceil((self.size + 1) * level - 1e-9)
        if rank > self.size:
            raise UnavailableError(
                f"With {self.size:.0f} rows, a conformal interval reaches a `level` of "
                f"{np.floor(1000 * self.size / (self.size + 1)) / 1000:g} at most. Lower it, or "
                "fit on more rows.",
                "level",
            )
        reach = self.scores[self.ranks.searchsorted(rank)] * _spread(self.family, mu, weights)
        support = self.family.support
        return np.maximum(mu - reach, support.low), np.minimum(mu + reach, support.high)


def _spread(family: Family, mu: Floats, weights: Floats) -> Floats:
    mu = family.support.inside(mu)
    return np.sqrt(family.variance(mu, 1 - mu) / weights)
