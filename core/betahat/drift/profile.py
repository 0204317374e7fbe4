"""The training rows as counts in bins, taken in the pass that examines a fit."""

from collections.abc import Mapping

import numpy as np

from betahat.data.arrays import Bools, Floats, Ints
from betahat.data.batch import Batch
from betahat.data.draws import uniform
from betahat.data.summaries import stacked, summed, together
from betahat.design.design import Design
from betahat.drift.bins import bins_of, input_cuts, level_cuts, number_cuts, padded
from betahat.drift.counts import PREDICTED, PREDICTION_SUM, ROWS, Counts
from betahat.drift.meter import Contributions, Meter, scores_of
from betahat.encoding.encoder import Encoder
from betahat.encoding.inputs import Inputs
from betahat.estimation.results import Fit
from betahat.state import stored

# Binning a cell costs more than fitting it. Past these, rows at random give the bins' shares.
_BINNED_CELLS, _FEWEST_BINNED, _MOST_BINNED = 2_000_000, 20_000, 100_000


@stored("profile")
class Profile:
    cuts: Floats  # a row an input, then one for the predictions
    counts: Floats  # the vector of a `Counts`
    dropping: Ints  # the inputs for whose gaps the fit dropped rows

    @property
    def training(self) -> Counts:
        return Counts(self.counts, len(self.cuts) - 1)


def filled_inputs(inputs: Inputs, *, imputes: bool) -> Bools:
    """Those whose gaps, if they had any, stayed among the training rows."""
    return imputes & ~np.isnan(inputs.typical)


def input_meter(encoder: Encoder, *, imputes: bool) -> Meter:
    """It has no cuts yet for the predictions."""
    inputs = encoder.inputs
    dropping = np.flatnonzero((inputs.n_missing > 0) & ~filled_inputs(inputs, imputes=imputes))
    return Meter(encoder, padded([*input_cuts(encoder), np.empty(0)]), dropping, None)


def with_predictions(
    meter: Meter, counts: Counts, scores: Floats, weights: Floats, n_classes: int
) -> Profile:
    """Cuts these training predictions into bins, and sets those beside the inputs' counts."""
    if n_classes > 2:
        cuts = level_cuts(np.bincount(scores.astype(np.intp), weights, n_classes))
    else:
        order = scores.argsort()
        below = np.cumsum(weights[order])
        places = below.searchsorted(np.linspace(0, 1, 11) * below[-1])
        cuts = number_cuts(scores[order].take(places, mode="clip"))
    every = padded([*meter.cuts[:-1], cuts])
    whole, before = Counts.empty(every), counts.vector.size - counts.bins.size
    whole.vector[:before] = counts.vector[:before]
    whole.bins[:, : counts.bins.shape[1] - 1] = counts.bins[:, :-1]
    bins = bins_of(scores[None, :], every[-1:])[0]
    whole.bins[-1] = np.bincount(bins, weights, whole.bins.shape[1])
    return Profile(every, whole.vector, meter.dropping)


def take_out_fillings(meter: Meter, counts: Counts, n_filled: Mapping[int, float]) -> None:
    """Cells that were imputed were counted in the bin of the value that they got."""
    bins = meter.bins_of(meter.encoder.inputs.fillings[None, :])[:, 0]
    for position, count in n_filled.items():
        own = counts.bins[position]
        own[bins[position]] = max(own[bins[position]] - count, 0)


async def profile(design: Design, fit: Fit, *, imputes: bool) -> Profile:
    """Over batches, each with its predictions. A row counts by its frequency alone."""
    inputs, positive = design.encoder.inputs, fit.decision.positive
    assert inputs.gap_shares is not None
    meter = input_meter(design.encoder, imputes=imputes)
    contributions = Contributions.of(design.encoder, fit.predictor)
    gappy = np.flatnonzero(filled_inputs(inputs, imputes=imputes) & (inputs.gap_shares > 0))
    fillings = inputs.fillings[gappy]
    most = np.clip(_BINNED_CELLS // max(len(inputs.names), 1), _FEWEST_BINNED, _MOST_BINNED)
    size = design.size

    def drawn(batch: Batch) -> tuple[slice | Ints, Floats]:
        """Rows and their counts. A row's chance is by its frequency, and makes up for it."""
        if size.rows <= most:
            return slice(None), batch.frequencies
        expected = batch.frequencies * (most / size.observations)
        rows = np.flatnonzero(uniform(batch.rows, 0) < expected)
        return rows, np.maximum(expected[rows], 1)

    def sums(block: tuple[Batch, Floats]) -> tuple[Floats, Floats]:
        batch, predicted = block
        counts, weights, (rows, of_drawn) = meter.empty(), batch.frequencies, drawn(batch)
        meter.add_inputs(counts, batch.cells[rows], of_drawn)
        counts.vector[PREDICTION_SUM] = weights @ scores_of(predicted, positive)
        if contributions is not None:
            counts.contributions[:] = contributions.sums(batch.x, batch.cells, weights)
        as_filled = batch.cells[:, gappy] == fillings
        return counts.vector, np.array([weights @ as_filled, of_drawn @ as_filled[rows]])

    def scores(block: tuple[Batch, Floats]) -> tuple[Floats, Floats]:
        batch, predicted = block
        rows, of_drawn = drawn(batch)
        return scores_of(predicted[rows], positive), of_drawn

    (vector, (in_all, in_drawn)), predictions = await together(summed(sums), stacked(scores))
    counts, n = Counts(vector, len(inputs.names)), size.observations
    n_filled = n * inputs.gap_shares[gappy] * in_drawn / np.where(in_all > 0, in_all, 1)
    take_out_fillings(meter, counts, dict(zip(gappy.tolist(), n_filled, strict=True)))
    counts.vector[[ROWS, PREDICTED]] = n
    counts.missing[:] = n * inputs.gap_shares
    return with_predictions(meter, counts, *predictions, len(design.classes))
