"""Closer looks at a stored model."""

from functools import partial
from typing import Annotated, Literal

from fastapi import Query, Request, Response
from fastapi.responses import PlainTextResponse

from betahat_service.api.openapi import make_router
from betahat_service.api.parameters import Ref, TunedRef
from betahat_service.api.transport import reply, reply_text, service_of
from betahat_service.operations.inspection import inspect, inspect_apart
from betahat_service.schemas.exports import DialectName
from betahat_service.schemas.inspection import Covariance, Diagnostics
from betahat_service.schemas.paths import PenaltyPath
from betahat_service.tasks import inspecting

router = make_router("inspection", "/v1/models/{ref}")


@router.get("/summary", response_class=PlainTextResponse)
async def get_summary(request: Request, ref: Ref) -> Response:
    """Gives the model as plain text, in the layout of R's `summary()`."""
    return reply_text(await inspect(service_of(request), ref, inspecting.summary))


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


@router.get("/export", response_class=PlainTextResponse)
async def export_model(
    request: Request,
    ref: Ref,
    format: Annotated[Literal["sql"] | None, Query(description="Default: `sql`.")] = None,
    dialect: Annotated[DialectName | None, Query(description="Default: `postgresql`.")] = None,
    table: Annotated[
        str | None,
        Query(
            max_length=1000,
            pattern=r"^[^.\x00]+(\.[^.\x00]+){0,2}$",
            description="Unquoted, after any schema and a dot. Default: `data`.",
        ),
    ] = None,
    prefix: Annotated[
        str | None,
        Query(
            max_length=100,
            pattern=r"^[^\x00-\x1f]*$",
            description="Goes before the names of the new columns.",
        ),
    ] = None,
) -> Response:
    """Gives one SELECT of a table's columns, then `prediction` and any `probability_<class>`."""
    view = partial(
        inspecting.sql, dialect=dialect or "postgresql", table=table or "data", prefix=prefix or ""
    )
    return reply_text(await inspect_apart(service_of(request), ref, view))
