"""Puts coefficients of different units on one scale, so that some can be called the largest."""

import numpy as np

from betahat.arrays import Floats, Ints
from betahat.design.variables import Factor
from betahat.model import Model


def column_steps(model: Model) -> Floats:
    """An ordinary change in each design column: 1 for a level, else a standard deviation."""
    encoder = model.encoder
    steps = model.record.deviations.copy()
    for term, span in zip(encoder.terms, encoder.spans, strict=True):
        if all(isinstance(encoder.parts[index].variable, Factor) for index in term.parts):
            steps[span] = 1
    return steps


def largest(sizes: Floats, count: int) -> Ints:
    """Their flat positions, largest first. NaN comes last."""
    return np.argsort(-np.abs(sizes), axis=None, kind="stable")[:count]
