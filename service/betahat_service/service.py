"""The parts of one running server worker, and the order in which they open and close."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass

from threadpoolctl import threadpool_limits

from betahat_service.execution.executor import Executor
from betahat_service.execution.worker import Bounds
from betahat_service.settings import Settings
from betahat_service.storage.blobs import Blobs
from betahat_service.storage.database import Database
from betahat_service.storage.registry import Registry

_TASK_MODULES = [
    f"betahat_service.tasks.{name}" for name in ("analysing", "fitting", "inspecting", "scoring")
]


@dataclass(frozen=True)
class Service:
    settings: Settings
    database: Database
    blobs: Blobs
    registry: Registry
    executor: Executor


def open_database(settings: Settings) -> Database:
    """Creates the data folder, or brings it up to date."""
    settings.data_dir.mkdir(parents=True, exist_ok=True)
    database = Database(settings.data_dir / "catalog.sqlite")
    database.migrate()
    return database


@asynccontextmanager
async def running(settings: Settings) -> AsyncIterator[Service]:
    threadpool_limits(1)  # small predictions gain nothing from threads
    root = settings.data_dir.resolve()
    with closing(open_database(settings)) as database:
        blobs = Blobs(root)
        executor = Executor(
            root / "scratch",
            processes=settings.fit_processes,
            queue_size=settings.queue_size,
            bounds=Bounds(settings.time_limit, settings.process_memory, settings.threads_per_fit),
            preload=_TASK_MODULES,
        )
        try:
            registry = Registry(database, blobs, settings.cache_size)
            yield Service(settings, database, blobs, registry, executor)
        finally:
            await executor.close()
