"""Closer looks at a stored model."""

from fastapi import Request, Response
from fastapi.responses import PlainTextResponse

from betahat_service.api.openapi import make_router
from betahat_service.api.parameters import Ref, TunedRef
from betahat_service.api.transport import reply, service_of
from betahat_service.operations.inspection import inspect
from betahat_service.schemas.inspection import Covariance, Diagnostics
from betahat_service.schemas.paths import PenaltyPath
from betahat_service.tasks import inspecting

router = make_router("inspection", "/v1/models/{ref}")


@router.get("/summary", response_class=PlainTextResponse)
async def get_summary(request: Request, ref: Ref) -> Response:
    """Gives the model as plain text, in the layout of R's `summary()`."""
    response = reply(await inspect(service_of(request), ref, inspecting.summary), "text/plain")
    response.headers["X-Content-Type-Options"] = "nosniff"  # it holds users' text
    return response


@router.get("/covariance", response_model=Covariance)
async def get_covariance(request: Request, ref: Ref) -> Response:
    """Gives the covariance of an unpenalised model's coefficients."""
    return reply(await inspect(service_of(request), ref, inspecting.covariance))


@router.get("/diagnostics", response_model=Diagnostics)
async def get_diagnostics(request: Request, ref: Ref) -> Response:
    """Gives the checks of an unpenalised model's assumptions."""
    return reply(await inspect(service_of(request), ref, inspecting.diagnostics))


@router.get("/path", response_model=PenaltyPath)
async def get_path(request: Request, ref: TunedRef) -> Response:
    """Gives a tuned model's coefficients and held-out error at each penalty that was tried."""
    return reply(await inspect(service_of(request), ref, inspecting.path))
