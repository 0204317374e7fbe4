"""The ASGI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache, partial
from importlib.metadata import metadata

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from betahat_service.api import (
    analyses,
    datasets,
    health,
    inspection,
    models,
    names,
    openapi,
    predictions,
)
from betahat_service.api.problems import handle_problems
from betahat_service.api.shortcut import Shortcut
from betahat_service.service import Service, running
from betahat_service.settings import Settings

# Tried in order, so the busiest is first.
_RESOURCES = (predictions, models, inspection, names, datasets, analyses, health)


def create_app() -> FastAPI:
    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[dict[str, Service]]:
        async with running(Settings()) as service:
            yield {"service": service}

    package = metadata("betahat")
    app = FastAPIOffline(
        title="betahat",
        version=package["Version"],
        description=package["Summary"],
        lifespan=lifespan,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # costly even when unused
        swagger_ui_parameters={"validatorUrl": None},  # it would call another host
        routes=[route for module in _RESOURCES for route in module.router.routes],
    )
    handle_problems(app)
    app.add_middleware(Shortcut, predictions.router)  # the first added is the innermost
    app.openapi = cache(partial(openapi.document, app))  # type: ignore[method-assign]
    return app
