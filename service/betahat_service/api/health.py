"""Probes for whatever runs the server."""

from fastapi import Request, Response
from sqlalchemy.exc import SQLAlchemyError

from betahat_service.api.openapi import make_router
from betahat_service.api.problems import problem
from betahat_service.api.transport import service_of
from betahat_service.schemas.base import Reply
from betahat_service.storage import catalog

router = make_router("health")


class Health(Reply):
    status: str


@router.get("/health")
async def health() -> Health:
    """Answers as long as the server is alive."""
    return Health(status="ok")


@router.get("/ready", response_model=Health)
def ready(request: Request) -> Health | Response:
    """Answers 200 when the catalog can be read, else 503."""
    try:
        with service_of(request).database.reading() as connection:
            catalog.description_of(connection, "")
    except SQLAlchemyError:
        return problem(503, "not_ready", "The catalog cannot be read. Check the data folder.")
    return Health(status="ok")
