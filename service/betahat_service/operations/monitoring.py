"""What probes and scrapes ask of a server."""

from typing import get_args

from sqlalchemy.exc import SQLAlchemyError

from betahat_service.errors import NotReadyError
from betahat_service.service import Service
from betahat_service.storage import schema
from betahat_service.storage.catalog import count_rows, description_of
from betahat_service.storage.jobs import State, count_jobs
from betahat_service.telemetry import metrics


def require_ready(service: Service) -> None:
    try:
        with service.database.reading() as connection:
            description_of(connection, "")
    except SQLAlchemyError:
        raise NotReadyError("The catalog cannot be read. Check the data folder.") from None


def scrape(service: Service) -> bytes:
    with service.database.reading() as connection:
        holdings = metrics.Holdings(
            models=count_rows(connection, schema.models),
            datasets=count_rows(connection, schema.datasets),
            jobs={state: count_jobs(connection, state) for state in get_args(State)},
            free_bytes=service.blobs.free_bytes(),
        )
    return metrics.exposition(holdings)
