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
from betahat_service.storage.blobs import Blobs, checksum
from betahat_service.tasks.describing import coefficients_json, description_json
from betahat_service.tasks.requests import JsonRequest

R = TypeVar("R", bound=RolesRequest)


@dataclass(frozen=True)
class Trained:
    name: str | None
    type: str
    checksum: str
    description: bytes
    coefficients: bytes


def fit(body: Path, artifact: Path, blobs: Blobs, limits: Limits) -> Trained:
    with progress.stage(0, 0.2):
        request, table = read_training(body, FitRequest, blobs, limits)
    spec = request.model.root
    with progress.stage(0.2, 0.95):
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


def read_training(body: Path, schema: type[R], blobs: Blobs, limits: Limits) -> tuple[R, Table]:
    """The body's bytes are freed on return, before the fit needs the memory."""
    request = JsonRequest(body, schema, limits)
    options = request.options
    if request.has_y and options.formula is None and options.target is None:
        options = options.model_copy(update={"target": "y"})
    return options, request.table(blobs)
