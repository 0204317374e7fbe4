"""Fits and predictions by the core alone, on a dict of columns."""

import numpy as np

from betahat.data.limits import Limits
from betahat.data.summaries import gather
from betahat.design.roles import Roles
from betahat.pipeline.predict import PredictOptions, predict
from betahat.pipeline.train import train
from tests.array_table import ArrayTable
from tests.estimators import estimator

LIMITS = Limits()
UNCHECKED = {"diagnostics": False, "keep_sample": False}  # for a fit that only gives its numbers


def table(columns, block_rows=None):
    return ArrayTable(columns, block_rows)


def roles(formula=None, **fields):
    """Without a formula, the target is `y`."""
    return Roles(formula, **({} if formula else {"target": "y"}) | fields)


def named(x, **others):
    """A matrix as the columns x1, x2, …, and any others after them."""
    return {f"x{k + 1}": column for k, column in enumerate(np.asarray(x).T)} | others


def fit(spec, columns, *, block_rows=None, limits=LIMITS, **fields):
    """`spec` and `fields` are as in a fit request."""
    options = {
        name: fields.pop(name)
        for name in ("keep_sample", "conformal", "diagnostics")
        if name in fields
    }
    return train(estimator(spec), table(columns, block_rows), roles(**fields), limits, **options)


def predictions(model, columns, **options):
    """A number a row, or a row of probabilities."""
    blocks = predict(model, table(columns), PredictOptions(**options))
    return gather(blocks, lambda block: (block.values,))[0]


def estimates(model):
    """The coefficients, without an intercept that was not fitted; a row a class if several."""
    coefficients = model.fit.coefficients
    values = coefficients.estimates[:, not coefficients.intercept :]
    return values if coefficients.classes else values[0]


def warning_codes(model):
    return [notice.code for notice in model.notices]
