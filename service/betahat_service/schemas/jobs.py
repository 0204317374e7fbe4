"""Long work in the background."""

from typing import Annotated, Any, Literal

from pydantic import Field

from betahat_service.schemas.analyses import BiasVarianceRequest, CompareRequest
from betahat_service.schemas.base import Reply, Request
from betahat_service.schemas.datasets import DatasetName
from betahat_service.schemas.fits import FitRequest
from betahat_service.schemas.predictions import PredictOptions
from betahat_service.schemas.problems import Problem

Kind = Literal["fit", "compare", "bias_variance", "score"]


class ScoreRequest(PredictOptions):
    """Makes a new dataset: the input's columns, `prediction`, and `probability_<class>`."""

    model: str
    """An ID, a name, `name@3` or `name@alias`, as it stands when the job starts to run."""
    dataset_id: str
    name: DatasetName | None = None
    """A label for the new dataset."""
    prefix: Annotated[str, Field(max_length=100, pattern=r"^[^\x00-\x1f]*$")] = ""
    """Goes before the names of the new columns."""


class JobRequest(Request):
    """Exactly one of these."""

    fit: FitRequest | None = None
    """Ends with `model_id`."""
    compare: CompareRequest | None = None
    """Ends with a `Comparison` as its `result`."""
    bias_variance: BiasVarianceRequest | None = None
    """Ends with a `BiasVariance` as its `result`."""
    score: ScoreRequest | None = None
    """Ends with `dataset_id`, the `model_id` that was used, and counts of flags as its `result`."""


class FlagCount(Reply):
    column: str
    code: str
    n_rows: int


class ScoreResult(Reply):
    n_rows: int
    n_unusable: int
    """The rows whose prediction is null."""
    flags: list[FlagCount]


class Job(Reply):
    id: str
    kind: str
    """`fit`, `compare`, `bias_variance` or `score`."""
    state: str
    """`queued` or `running`, and in the end `succeeded`, `failed` or `cancelled`."""
    progress: float
    """From 0 to 1. It starts again if the job does."""
    crashes: int
    """How often the process that ran it has died."""
    created_at: str
    """In UTC, as RFC 3339 writes it. So are the next two."""
    started_at: str | None
    finished_at: str | None
    model_id: str | None
    dataset_id: str | None
    result: dict[str, Any] | None
    error: Problem | None
    """Why it failed, as the same request would have been answered without a job."""


class JobPage(Reply):
    items: list[Job]
    next_cursor: str | None
    """Send it as `cursor` for the next page. Null on the last."""
