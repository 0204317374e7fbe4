"""What a stored model says: average effects, and tests of hypotheses."""

from typing import Annotated, Any

from pydantic import Field

from betahat.explanation.responses import Scale
from betahat_service.schemas.base import Label, Level, Names, Reply, Request
from betahat_service.schemas.evaluations import RowsRequest
from betahat_service.schemas.models import ModelWarning
from betahat_service.schemas.predictions import FlagCount

Pair = Annotated[list[Label], Field(min_length=2, max_length=2)]


class EffectsRequest(RowsRequest):
    """Exactly one table, with the model's `inputs`."""

    inputs: Annotated[Names, Field(min_length=1)] | None = None
    """Whose effects to give, beside those in `between`. Without either, all."""
    between: dict[str, Pair] | None = None
    """By input, two values. Its effect is then that of going from the first to the second."""
    by: str | None = None
    """A column of up to 1,000 values. Each effect is then averaged within each."""
    scale: Scale = "response"
    """That of the prediction, or with `link` that of the linear predictor."""
    original_scale: bool = False
    """Undoes a logarithm on the left side, as predict does."""
    level: Level | None = None
    """Of the intervals. Default: the model's own, or 0.95."""


class _Estimate(Reply):
    estimate: float | None
    std_error: float | None
    statistic: float | None
    """t where the model's coefficients have it, else z."""
    p_value: float | None
    conf_low: float | None
    conf_high: float | None


class Effect(_Estimate):
    input: str
    contrast: str | None
    """Null for a slope. Else the level that is set against the base, or `60 - 40` for `between`."""
    base: str | None
    """The level or value from which a contrast starts."""
    term: str | None
    """Whose levels those are, if it is made from the input, as by `cut`."""
    group: Any
    """The value of `by`."""
    class_label: Any
    """With over two classes, the one whose probability moves."""
    n_rows: int
    flags: list[str]
    """`not_estimable` or `undefined` (no estimate), `separated` or `no_interval` (no error),
    `offset` (no test), `steps` (the slope leaves out a term's jumps), `binary` (a slope of a column
    of 0 and 1), or `extrapolation`."""


class LeftOutInput(Reply):
    input: str
    reason: str
    """Also says how to get its effect."""


class AverageEffects(Reply):
    model_id: str
    n_rows: int
    n_dropped: int
    positive_class: Any
    """Of two classes, the one whose probability moves."""
    effects: list[Effect]
    left_out: list[LeftOutInput]
    weights: str | None
    """The column by which the rows were weighted: the fit's, if the table has it."""
    flags: list[FlagCount]
    """How many rows have a gap, an unseen level or a value outside the training range."""
    unchecked: list[str]
    """The flags that an effect may deserve, but the model was stored too early to give."""
    warnings: list[ModelWarning]
    """About the table, such as that a dataset's last row looks like totals."""


class Hypothesis(Request):
    """That a weighted sum of coefficients has a value."""

    terms: Annotated[dict[str, float], Field(min_length=1)]
    """Each coefficient's multiplier, by its `term`. With over two classes, by `class:term`."""
    value: float = 0
    """What the sum would be."""


class HypothesesRequest(Request):
    hypotheses: list[Hypothesis] = Field(min_length=1, max_length=1_000, fail_fast=True)
    """They are tested one by one and together, so none may follow from the others."""
    level: Level | None = None
    """Of the intervals. Default: the model's own."""


class HypothesisTest(_Estimate):
    """The `estimate` and the interval are of the sum. The test is of its being `value`."""

    term: str
    """The sum, written out."""
    value: float
    exp_estimate: float | None = None
    """Under a log or logit link: the rate or odds ratio."""
    exp_conf_low: float | None = None
    exp_conf_high: float | None = None
    flags: list[str]
    """`not_estimable` (no estimate), or `separated` or `no_interval` (no error)."""


class JointTest(Reply):
    df: int
    statistic: float | None
    """Wald's: F where the coefficients have t, else χ²."""
    p_value: float | None
    reason: str | None
    """Why those two are null, if they are."""


class HypothesisTests(Reply):
    model_id: str
    results: list[HypothesisTest]
    joint: JointTest
    unchecked: list[str]
    """The flags that a result may deserve, but the model was stored too early to give."""
