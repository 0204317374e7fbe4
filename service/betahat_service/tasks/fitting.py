"""From a fit request's file to an artifact, and the reply that goes with it."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from betahat import progress
from betahat.limits import Limits
from betahat.model import train
from betahat.table import Table
from betahat_service.schemas.fits import FitRequest, RolesRequest
from betahat_service.storage.artifacts import write_artifact
from betahat_service.storage.files import checksum
from betahat_service.tasks.describing import coefficients_json, description_json
from betahat_service.tasks.requests import JsonRequest
from betahat_service.tasks.workspace import Workspace

R = TypeVar("R", bound=RolesRequest)


@dataclass(frozen=True)
class Trained:
    name: str | None
    type: str
    checksum: str
    description: bytes
    coefficients: bytes


def fit(body: Path, artifact: Path, workspace: Workspace, limits: Limits) -> Trained:
    with workspace.on_cluster() as spread:
        request, table = read_training(body, FitRequest, spread, limits)
        spec = request.model.root
        with progress.stage(0.2 if request.dataset_id is None else 0, 0.99):
            model = train(
                spec.estimator(),
                table,
                request.roles(),
                limits,
                keep_sample=request.keep_sample,
                conformal=request.conformal,
            )
    write_artifact(model, artifact)
    description = description_json(model, request)
    return Trained(
        request.name, spec.type, checksum(artifact), description, coefficients_json(model)
    )


def read_training(
    body: Path, schema: type[R], workspace: Workspace, limits: Limits
) -> tuple[R, Table]:
    """The body's bytes are freed on return, before the fit needs the memory."""
    request = JsonRequest(body, schema, limits)
    options = request.options
    if request.has_y and options.formula is None and options.target is None:
        options = options.model_copy(update={"target": "y"})
    return options, request.table(workspace)
