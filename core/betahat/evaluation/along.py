"""Actual against expected, in the bands of a column."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from betahat.data.arrays import Floats, Ints
from betahat.data.summaries import least, summed, together
from betahat.data.table import Frame, Label
from betahat.evaluation.groups import Bands, Groups
from betahat.evaluation.ranking import Amounts
from betahat.pipeline.scored import Scored


class BandTotals(NamedTuple):
    level: Label | None  # of text. With no `low` either, the band holds the gaps
    low: Label | None
    high: Label | None
    amounts: Amounts


@dataclass(frozen=True)
class Along:
    column: str
    bands: list[BandTotals]


def places_in(bands: Groups | Bands, frame: Frame) -> Floats:
    """What `along` needs of each row, as one number."""
    return bands.values(frame) if isinstance(bands, Bands) else bands(frame).astype(np.float64)


async def along(bands: Groups | Bands, positive: int) -> Along:
    """Over blocks of scored rows, each with its `places_in` the bands."""
    count = bands.count

    def codes(places: Floats) -> Ints:
        return bands.band_of(places) if isinstance(bands, Bands) else places.astype(np.int64)

    def sums(block: tuple[Scored, Floats]) -> tuple[Floats]:
        scored, own = block[0], codes(block[1])
        values = [None, scored.sizes, *(scored.weights * x for x in scored.outcomes(positive))]
        return (np.array([np.bincount(own, column, count) for column in values]),)

    def extremes(block: tuple[Scored, Floats]) -> Floats:
        lows, own = np.full((2, count), np.inf), codes(block[1])
        np.fmin.at(lows[0], own, block[1])
        np.fmin.at(lows[1], own, -block[1])
        return lows

    (totals,), (lows, negated_highs) = await together(summed(sums), least(extremes))

    def band(at: int) -> BandTotals:
        amounts = Amounts(*totals[:, at])
        if isinstance(bands, Groups):
            return BandTotals(bands.labels[at], None, None, amounts)
        if at == count - 1:
            return BandTotals(None, None, None, amounts)
        low, high = bands.spelled(float(lows[at])), bands.spelled(-float(negated_highs[at]))
        return BandTotals(None, low, high, amounts)

    return Along(bands.column, [band(at) for at in np.flatnonzero(totals[0]).tolist()])
