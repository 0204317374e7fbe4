"""Checking a job's request before it is queued, and the work that only jobs do."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from betahat.design.screening import FLAG_CODES
from betahat.errors import quote_some
from betahat.limits import Limits
from betahat_service.errors import DamagedError, InvalidRequestError
from betahat_service.schemas.analyses import BiasVarianceRequest, CompareRequest
from betahat_service.schemas.fits import FitRequest, RolesRequest
from betahat_service.schemas.jobs import FlagCount, Kind, ScoreRequest, ScoreResult
from betahat_service.storage.artifacts import Artifact
from betahat_service.storage.files import File, checksum
from betahat_service.tables.json_text import JsonText
from betahat_service.tasks.datasets import Written
from betahat_service.tasks.requests import NULL, JsonRequest, members_of, read_options, require_room
from betahat_service.tasks.workspace import Workspace

_WITH_TABLES: dict[str, type[RolesRequest]] = {
    "fit": FitRequest,
    "compare": CompareRequest,
    "bias_variance": BiasVarianceRequest,
}


@dataclass(frozen=True)
class Checked:
    """What the catalog needs to know of a request."""

    kind: str
    checksum: str
    dataset_id: str | None
    model_ref: str | None


def check(body: Path, request: Path, limits: Limits) -> Checked:
    """Writes the request that the body wraps. Its cells are left for the job to read."""
    kind = _unwrap(body, request, limits)
    try:
        if kind == "score":
            score = read_options(request, ScoreRequest)
            return Checked(kind, checksum(request), score.dataset_id, score.model)
        wrapped = JsonRequest(request, _WITH_TABLES[kind], limits)
    except InvalidRequestError as error:
        faults = [(f"{kind}.{where}".removesuffix("."), what) for where, what in error.faults]
        raise InvalidRequestError(f"In `{kind}`: {error.message}", faults) from None
    wrapped.require_one_table()
    return Checked(kind, checksum(request), wrapped.options.dataset_id, None)


def _unwrap(body: Path, request: Path, limits: Limits) -> str:
    text = JsonText(body)
    require_room(text, limits)
    given = {name: raw for name, raw in members_of(text).items() if raw != NULL}
    if len(given) != 1 or not given.keys() <= set(get_args(Kind)):
        raise InvalidRequestError(
            f"The request has {quote_some(given) if given else 'no fields'}. A job takes exactly "
            'one of `fit`, `compare`, `bias_variance` and `score`, as in {"fit": {"model": …}}.'
        )
    [(kind, wrapped)] = given.items()
    if memoryview(wrapped)[0] != ord("{"):
        raise InvalidRequestError(f"`{kind}` must be an object.", [(kind, "must be an object.")])
    request.write_bytes(wrapped)
    return kind


def fetch_request(stored: File, expected: str, target: Path) -> None:
    with suppress(FileNotFoundError):
        if checksum(stored.copy_to(target)) == expected:
            return
    raise DamagedError("The job's stored request is missing or damaged. Submit it again.")


def score(
    request: ScoreRequest, artifact: Artifact, target: Path, workspace: Workspace
) -> tuple[Written, bytes]:
    """Gives the new dataset, and the job's result."""
    from betahat_service.tables.scored_table import ScoredTable

    model = artifact.load().model
    scored = ScoredTable(model, request.wishes(), request.prefix)
    scored.write(workspace.open_table(request.dataset_id), target)
    summary = scored.survey.summary()
    flags = [
        FlagCount(column=model.encoder.inputs.names[position], code=FLAG_CODES[code], n_rows=count)
        for (position, code), count in sorted(scored.flags.items())
    ]
    result = ScoreResult(n_rows=summary.n_rows, n_unusable=scored.n_unusable, flags=flags)
    return Written.of(target, request.name, summary), result.model_dump_json().encode()
