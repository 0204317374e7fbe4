"""Rows that are like the training rows, in the model's coding."""

import numpy as np

from betahat.arrays import Floats
from betahat.design.encoder import Encoder
from betahat.model import Model

_CELLS = 5 * 10**6


def typical_row(encoder: Encoder) -> Floats:
    """Each input's median, or its commonest level."""
    inputs = encoder.inputs
    row = inputs.deciles[:, 5].copy()
    for name, levels in inputs.levels.items():
        row[inputs.positions[name]] = levels.counts.argmax()
    for position, factor in encoder.factors_by_input.items():
        row[position] = factor.values[factor.ranks == factor.commonest][0]
    return row


def like_training(model: Model) -> Floats:
    """The kept sample or, where that is too small, rows drawn from each input's own profile."""
    inputs, sample = model.encoder.inputs, model.record.sample
    count = int(np.clip(_CELLS // (len(inputs.names) + model.encoder.width + 1), 50, 1000))
    if sample is not None and len(sample.rows) >= min(count, model.n_rows, 100):
        return sample.cells[:: -(-len(sample.rows) // count)]

    rng, shares = np.random.default_rng(0), (np.arange(count) + 0.5) / count
    by_decile = np.array([np.interp(10 * shares, np.arange(11), unit) for unit in np.eye(11)])
    cells = by_decile.T @ inputs.deciles.T
    for position, factor in model.encoder.factors_by_input.items():
        cells[:, position] = np.resize(factor.values, count)
    for name, levels in inputs.levels.items():
        ends = np.cumsum(levels.counts) / levels.counts.sum()
        cells[:, inputs.positions[name]] = ends.searchsorted(shares)
    return rng.permuted(cells, axis=0)
