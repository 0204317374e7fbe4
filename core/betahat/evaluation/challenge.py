"""A new model against the one in use, which sets the rows, their weights and the loss."""

from typing import NamedTuple

import numpy as np

from betahat.data.limits import Limits
from betahat.data.table import Table, loosely
from betahat.errors import OptionError, quote
from betahat.evaluation.baseline import UnscoredError
from betahat.evaluation.evaluate import EvaluateOptions, evaluate
from betahat.evaluation.metrics import ComparisonLoss
from betahat.pipeline.model import Model


class Challenge(NamedTuple):
    metric: str
    loss: float
    current_loss: float
    std_error: float  # of their difference
    n_rows: int  # that both can score
    n_unscored: int  # that only the current model can
    obstacle: str | None = None  # to the new model's scoring any


def challenge(current: Model, new: Model, table: Table, limits: Limits) -> Challenge:
    if loosely(current.target.label) != loosely(new.target.label):
        raise OptionError(
            f"The new version predicts {quote(new.target.label)} and the current one "
            f"{quote(current.target.label)}, so their losses do not compare. Evaluate them, and "
            "move the alias without `require`.",
            "require",
        )
    options = EvaluateOptions("null", baseline=new, baseline_sets_the_loss=False)
    try:
        found = evaluate(current, table, options, limits)
    except UnscoredError as error:
        n_rows = evaluate(current, table, EvaluateOptions("null"), limits).n_rows
        families = [current.fit.family, new.fit.family]
        metric = ComparisonLoss.shared(families, classifies=bool(current.classes)).name
        return Challenge(metric, np.nan, np.nan, np.nan, 0, n_rows, error.cause)
    except OptionError as error:
        if error.location != "baseline":
            raise
        raise OptionError(
            f"With the new version as the current one's baseline: {error.message}", "require"
        ) from None
    assert found.baseline is not None
    n_rows, (current_loss, loss), columns, _ = found.baseline.difference
    figures = float(loss), float(current_loss), float(columns.std_error[0])
    return Challenge(found.baseline.metric, *figures, n_rows, found.n_rows - n_rows)
