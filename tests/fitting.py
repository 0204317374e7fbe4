"""Fits and predictions in process, on a dict of columns, by the code that the service runs."""

from dataclasses import dataclass

import msgspec
import numpy as np

from betahat.blocks import gather
from betahat.limits import Limits
from betahat.model import train
from betahat.prediction import Wishes, predict
from betahat_service.schemas.fits import FitRequest
from betahat_service.tables.json_tables import from_columns

LIMITS = Limits()


@dataclass(frozen=True)
class InBlocks:
    """A table that is read `rows` rows at a time."""

    table: object
    rows: int

    def __getattr__(self, name):
        return getattr(self.table, name)

    def read(self, names):
        return self.table.read(names).flat_map(lambda frame: frame.split(self.rows))


def table(columns, block_rows=None):
    """From lists or arrays, in which None and NaN are missing."""
    text = msgspec.json.encode(columns, enc_hook=lambda array: array.tolist())
    whole = from_columns(msgspec.Raw(text), LIMITS)
    return InBlocks(whole, block_rows) if block_rows else whole


def named(x, **others):
    """A matrix as the columns x1, x2, …, and any others after them."""
    return {f"x{k + 1}": column for k, column in enumerate(np.asarray(x).T)} | others


def fit(spec, columns, *, block_rows=None, limits=LIMITS, **fields):
    """`fields` are those of a fit request. The target is `y` unless they say otherwise."""
    default = {} if "formula" in fields else {"target": "y"}
    request = FitRequest.model_validate({"model": spec} | default | fields)
    estimator, rows = request.model.root.estimator(), table(columns, block_rows)
    options = {"keep_sample": request.keep_sample, "conformal": request.conformal}
    return train(estimator, rows, request.roles(), limits, **options)


def predictions(model, columns, **wishes):
    """A number a row, or a row of probabilities."""
    return gather(predict(model, table(columns), Wishes(**wishes)), lambda p: (p.values,))[0]


def estimates(model):
    """The coefficients, without an intercept that was not fitted; a row a class if several."""
    coefficients = model.fit.coefficients
    values = coefficients.estimates[:, not coefficients.intercept :]
    return values if coefficients.classes else values[0]


def warning_codes(model):
    return [notice.code for notice in model.notices]
