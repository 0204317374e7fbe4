"""Probes and metrics, for whatever runs the server."""

from fastapi import Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from betahat_service.api.openapi import make_router
from betahat_service.api.transport import service_of
from betahat_service.operations import monitoring
from betahat_service.schemas.base import Reply

router = make_router("health")


class Health(Reply):
    status: str


@router.get("/health")
async def health() -> Health:
    """Answers as long as the server is alive."""
    return Health(status="ok")


@router.get("/ready")
def ready(request: Request) -> Health:
    """Answers 200 when the catalog can be read, else 503."""
    monitoring.require_ready(service_of(request))
    return Health(status="ok")


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(request: Request) -> Response:
    """Gives Prometheus the metrics of all workers together."""
    return Response(monitoring.scrape(service_of(request)), media_type=CONTENT_TYPE_PLAIN_0_0_4)
