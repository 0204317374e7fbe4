"""What a model's new rows are compared with: its profile, or what an early model kept instead."""

from collections.abc import Iterator
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from betahat.data.arrays import Floats, Ints
from betahat.drift.bins import bins_of, cycles, numeric_factors, padded
from betahat.drift.comparison import Reference
from betahat.drift.counts import ROWS, Counts
from betahat.drift.meter import Contributions, Meter, scores_of
from betahat.drift.profile import Profile, input_meter, take_out_fillings, with_predictions
from betahat.estimation.predictors import Explains, shares
from betahat.estimation.results import Fit
from betahat.pipeline.model import Model
from betahat.pipeline.record import KeptRows

_DECILES_ROWS = 10_000  # the most that deciles were taken from
_ROWS_A_PARAMETER = 5

_known: WeakKeyDictionary[Model, tuple[Meter, Reference]] = WeakKeyDictionary()


def meter_of(model: Model) -> Meter:
    return _of(model)[0]


def reference_of(model: Model) -> Reference:
    return _of(model)[1]


@np.errstate(all="ignore")
def _of(model: Model) -> tuple[Meter, Reference]:
    if known := _known.get(model):
        return known
    record, inputs = model.record, model.encoder.inputs
    contributions = Contributions.of(model.encoder, model.fit.predictor)
    profile = record.profile or _early_profile(model, contributions)
    meter = Meter(model.encoder, profile.cuts, profile.dropping, contributions)
    is_additive = np.zeros(len(inputs.names), np.bool_)
    reference = Reference(
        names=inputs.names,
        training=profile.training,
        source="profile" if record.profile else "sample" if record.sample else "deciles",
        is_ordered=np.append(~inputs.categorical, len(model.classes) <= 2),
        is_additive=contributions.is_additive if contributions else is_additive,
        rare=_rare_shares(model, profile),
        trends=tuple(name for name, own in inputs.dates.items() if own.has_trend),
        fits_closely=_n_parameters(model.fit) > model.n_observations / _ROWS_A_PARAMETER,
    )
    _known[model] = meter, reference
    return meter, reference


def _n_parameters(fit: Fit) -> float:
    """Where the fit does not say, it is no more than the products that a prediction takes."""
    if "effective_df" in fit.statistics:
        return fit.statistics["effective_df"]
    return max(
        int(np.count_nonzero(own.coefficients)) if isinstance(own, Explains) else own.cost
        for _, own in shares(fit.predictor)
    )


def _rare_shares(model: Model, profile: Profile) -> Floats:
    """New rows of the same kind have unseen levels about as often as training rows had a level
    to themselves (Good and Turing). Levels of two rows add to the variance of that count, so two
    of its deviations are allowed for too.
    """
    rare = np.zeros(profile.training.bins[:-1].shape)
    for position, values, counts in _level_counts(model):
        n_pairs = max(int(np.count_nonzero(counts == 2)), 2)
        rows = (counts == 1) + (counts == 2) * 2 * np.sqrt(2 / n_pairs)
        if len(found := np.flatnonzero(rows)):
            bins = bins_of(values[None, found], profile.cuts[[position]])[0]
            rare[position] = np.bincount(bins, rows[found], len(rare.T)) / model.n_observations
    return rare


def _level_counts(model: Model) -> Iterator[tuple[int, Floats, Ints]]:
    """For each input that has levels: its position, their cells, and their training rows."""
    encoder = model.encoder
    for name, levels in encoder.inputs.levels.items():
        yield encoder.inputs.positions[name], np.arange(float(len(levels.counts))), levels.counts
    for position, factor in numeric_factors(encoder).items():
        for tally in model.record.tallies:
            own = [encoder.parts[at].variable is factor for at in tally.parts]
            if any(own):
                counts = tally.n_rows.sum(axis=tuple(np.flatnonzero(np.logical_not(own))))
                yield position, factor.values, counts[factor.ranks]
                break


def _early_profile(model: Model, contributions: Contributions | None) -> Profile:
    """Counts that servers have stored rest on these cuts, so they must stay as they are."""
    meter, inputs = input_meter(model.encoder, imputes=model.imputes), model.encoder.inputs
    has_frequencies = model.n_observations != model.n_rows
    if model.record.sample is None:
        profile = _of_deciles(model, meter)
    else:
        profile = _of_sample(
            model, replace(meter, contributions=contributions), model.record.sample
        )
    counts = profile.training
    for name, levels in inputs.levels.items():
        at = inputs.positions[name]
        if not has_frequencies:  # these count rows, and all of them
            bins = bins_of(np.arange(float(len(levels.counts)))[None, :], profile.cuts[[at]])[0]
            counts.bins[at] = np.bincount(bins, levels.counts, counts.bins.shape[1])
    counts.vector[ROWS], counts.missing[:] = model.n_rows + model.n_dropped, inputs.n_missing
    return profile


def _of_sample(model: Model, meter: Meter, sample: KeptRows) -> Profile:
    inputs, cells, weights = model.encoder.inputs, sample.cells, np.ones(len(sample.rows))
    if model.n_observations != model.n_rows:
        weights = sample.weights
        if len(weights) < model.n_rows:  # a sample of rows, which is worth only so many
            weights = weights * weights.sum() / (weights @ weights)
    scores, counts = scores_of(sample.fitted, model.fit.decision.positive), meter.empty()
    meter.add_inputs(counts, cells, weights)
    meter.add_predictions(counts, scores, cells, weights, None)
    if model.imputes:
        as_filled = weights @ (cells == inputs.fillings)
        expected = weights.sum() * inputs.n_missing / model.n_rows
        is_level = inputs.categorical.copy()  # whose filling is also a value that rows have
        is_level[list(numeric_factors(model.encoder))] = True
        n_filled = np.where(is_level, np.minimum(as_filled, expected), as_filled)
        gappy = np.flatnonzero(inputs.n_missing).tolist()
        take_out_fillings(meter, counts, {at: n_filled[at] for at in gappy})
    return with_predictions(meter, counts, scores, weights, len(model.classes))


def _of_deciles(model: Model, meter: Meter) -> Profile:
    """A tenth of the rows lies between two deciles. Beside a tie, nobody knows how many do."""
    inputs, cyclic = model.encoder.inputs, cycles(model.encoder)
    cuts, tenths = list(meter.cuts), {}
    for at, deciles in enumerate(inputs.deciles):
        if not inputs.categorical[at] and at not in cyclic:
            rises = np.diff(deciles) > 0
            untied = 1 + np.flatnonzero(rises[:-1] & rises[1:])
            cuts[at], tenths[at] = deciles[untied], np.diff([0, *untied, 10])
    table = padded(cuts)
    counts = Counts.empty(table)
    for at, own in tenths.items():
        if len(own) > 1 and model.n_observations == model.n_rows:
            counts.bins[at, : len(own)] = own / 10 * min(model.n_rows, _DECILES_ROWS)
    return Profile(table, counts.vector, meter.dropping)
