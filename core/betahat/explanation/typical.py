"""A row that is like the training rows, in the model's coding."""

import numpy as np

from betahat.arrays import Floats
from betahat.design.encoder import Encoder


def typical_row(encoder: Encoder) -> Floats:
    """Each input's commonest level, or its median. If that is of no use, a decile near it."""
    inputs = encoder.inputs
    row = inputs.deciles[:, 5].copy()
    for name, levels in inputs.levels.items():
        row[inputs.positions[name]] = levels.counts.argmax()
    for position, factor in encoder.factors_by_input.items():
        row[position] = factor.values[factor.ranks == factor.commonest][0]
    for decile in (4, 6, 3, 7, 2, 8, 0):
        for position in _unusable(encoder, row):
            row[position] = inputs.deciles[position, decile]
    return row


def _unusable(encoder: Encoder, row: Floats) -> list[int]:
    """The numeric inputs of undefined terms, and of bands that held no training row."""
    encoded = encoder.encode(row[None])
    undefined = encoder.inputs_of(np.flatnonzero(~np.isfinite(encoded.x)))
    positions = [encoder.inputs.positions[name] for name in undefined]
    positions += [at for part in encoded.unseen for at in encoder.parts[part].reads]
    return [at for at in positions if not encoder.inputs.categorical[at]]
