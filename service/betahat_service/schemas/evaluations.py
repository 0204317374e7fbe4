"""How well a stored model predicts a labelled table."""

from typing import Annotated, Any

from pydantic import Field

from betahat.encoding.screening import Policy
from betahat_service.schemas.base import DateFormat, Level, Names, Probability, Reply
from betahat_service.schemas.models import ModelWarning
from betahat_service.schemas.predictions import FlagCount
from betahat_service.schemas.tables import TableRequest

MOST_ALONG = 20


class RowsRequest(TableRequest):
    """A table over whose rows something is averaged."""

    on_unusable: Policy | None = None
    """`null` leaves such rows out. Default: gaps as in the fit, and an unseen level is an error."""
    subset: str | None = None
    """A test, such as `year >= 2020`. Rows that do not pass it are as if never sent."""
    date_format: DateFormat | None = None
    """For the dates that the model does not read. Default: found."""


class EvaluateRequest(RowsRequest):
    """Exactly one table, with the model's `inputs` and its target."""

    threshold: Probability | None = None
    """The probability from which the positive class is predicted. Default: the model's own."""
    by: str | None = None
    """Adds `groups`: the metrics for each value of this column, which may have up to 1,000."""
    along: Annotated[Names, Field(max_length=MOST_ALONG)] | None = None
    """Adds `along`: actual against expected in up to 20 bands of each of these columns."""
    bins: Annotated[int, Field(ge=1, le=1_000)] | None = None
    """Adds `bins`: actual against expected in so many bins of the prediction."""
    thresholds: Annotated[list[Probability], Field(max_length=1_001, fail_fast=True)] | None = None
    """Adds `thresholds`: what each would find, for a model of two classes."""
    baseline: Annotated[str, Field(min_length=1, max_length=300)] | None = None
    """Adds `baseline`: another model on the same rows. An ID, a name, `name@3` or `name@alias`."""
    cluster: str | None = None
    """A column of groups whose rows are not independent, for the difference from the baseline."""
    level: Level = 0.95
    """Of the interval of the difference from the baseline."""
    original_scale: bool = False
    """Undoes a logarithm on the left side, also the baseline's, as predict does."""
    record: bool = False
    """Keeps the evaluation with the model, where `/evaluations` lists it."""


class Metrics(Reply):
    """Those that apply. One that is undefined is null."""

    mse: float | None = None
    rmse: float | None = None
    mae: float | None = None
    r_squared: float | None = None
    mean_deviance: float | None = None
    accuracy: float | None = None
    log_loss: float | None = None
    auc: float | None = None
    brier: float | None = None
    actual: float | None = None
    """The weighted sum of the target. Of two classes: the weight of the positive one."""
    expected: float | None = None
    """The weighted sum of the predictions, or of the positive class's probabilities."""
    gini: float | None = None
    """How well the predicted rate orders a target that is never negative. 0 is by chance."""
    precision: float | None = None
    """Of the rows that are predicted positive, the share that are."""
    recall: float | None = None
    """Of the positive rows, the share that are predicted so."""
    specificity: float | None = None
    """Of the other rows, the share that are predicted so."""
    f1: float | None = None
    average_precision: float | None = None
    calibration_intercept: float | None = None
    """Of a logistic fit of the class on the predicted log odds. Ideally 0."""
    calibration_slope: float | None = None
    """Of the same fit. Ideally 1; under 1, the probabilities are too extreme."""


class EvaluatedGroup(Reply):
    level: Any
    """The column's value. Null for the rows that have none."""
    n_rows: int
    metrics: Metrics


class _Totals(Reply):
    n_rows: int
    weight: float | None
    """The sum of the weights, each times any exposure. `actual` over this is a rate."""
    actual: float | None
    expected: float | None


class EvaluatedBin(_Totals):
    low: float | None
    """The least prediction in it, for a unit of any exposure."""
    high: float | None


class EvaluatedBand(_Totals):
    """The band of the rows with no value has neither a `level` nor a `low`."""

    level: Any
    """Of a column of text. `(other)` holds all but the commonest."""
    low: Any
    """Of a column of numbers or dates: the least value in the band."""
    high: Any


class EvaluatedColumn(Reply):
    column: str
    bands: list[EvaluatedBand]


class EvaluatedThreshold(Reply):
    threshold: float
    precision: float | None
    recall: float | None
    specificity: float | None
    f1: float | None


class BaselineComparison(Reply):
    """On the rows that both models can score, with this model's weights and exposure."""

    model_id: str
    n_rows: int
    metrics: Metrics
    """The baseline's."""
    metric: str
    """The loss: `log_loss`, `mean_deviance` at the baseline's power or theta, or `mse`."""
    model_loss: float | None
    baseline_loss: float | None
    difference: float | None
    """This model's mean loss less the baseline's, so below 0 this model is the better."""
    std_error: float | None
    """Of the mean of the rows' differences, which without `cluster` count as independent."""
    p_value: float | None
    """Of a paired t test. With `original_scale`, it and the interval also pool relative errors."""
    conf_low: float | None
    conf_high: float | None


class Evaluation(Reply):
    model_id: str
    n_rows: int
    n_dropped: int
    metrics: Metrics
    classes: list[Any] | None = None
    positive_class: Any = None
    """Of two classes, the one that `actual`, `precision` and the like are about."""
    confusion: list[list[float]] | None = None
    """A row for each true class, and a column for each predicted one, in the order of `classes`."""
    flags: list[FlagCount] | None = None
    """How many rows a prediction would have flagged, also among those that were left out."""
    weights: str | None = None
    """The column by which the rows were weighted: the fit's, if the table has it."""
    exposure: str | None = None
    """The column, or the expression, of which `gini`, `bins` and `along` take rates."""
    groups: list[EvaluatedGroup] | None = None
    along: list[EvaluatedColumn] | None = None
    bins: list[EvaluatedBin] | None = None
    """From the lowest predictions up, equal in weight or exposure. Ties stay together."""
    thresholds: list[EvaluatedThreshold] | None = None
    baseline: BaselineComparison | None = None
    warnings: list[ModelWarning] | None = None
    """`totals_row`, `undefined_metric`, or `covariance_ignored`."""


class RecordedEvaluation(Evaluation):
    created_at: str
    """In UTC, as RFC 3339 writes it."""
    dataset_ids: list[str]
    """Empty for a table that came with the request."""
    request: dict[str, Any]
    """Its options as they were sent, such as `subset` and `threshold`."""


class EvaluationPage(Reply):
    items: list[RecordedEvaluation]
    next_cursor: str | None
    """Send it as `cursor` for the next page. Null on the last."""
