"""The catalog's database: its connections, transactions and migrations."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import copy_context
from functools import partial
from pathlib import Path
from threading import Lock
from time import monotonic
from typing import TypeVar

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, exc

from betahat_service.errors import CatalogDownError
from betahat_service.storage import dialects

T = TypeVar("T")

_WRITERS = 24
_PROBE_SECONDS = 0.25  # enough for a server that is back to answer


class UnusableStorageError(Exception):
    """Its text follows "cannot use this:"."""


class Database:
    def __init__(self, place: Path | str) -> None:
        """A SQLite file, or a PostgreSQL URL."""
        self._path = place if isinstance(place, Path) else None
        self._engine = (
            dialects.sqlite_engine(place)
            if isinstance(place, Path)
            else dialects.postgres_engine(place)
        )
        self._outage: BaseException | None = None  # why the last try to connect failed
        self._probing = Lock()
        self._writers = ThreadPoolExecutor(_WRITERS, "writer")

    @property
    def is_embedded(self) -> bool:
        return self._path is not None

    def reading(self) -> Connection:
        deadline = monotonic() + dialects.BUSY_SECONDS
        while monotonic() < deadline:
            with suppress(exc.TimeoutError):  # every connection of the pool is in use
                return self._connect() if self._outage is None else self._probe()
        raise dialects.busy()

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with self.reading() as connection, connection.begin():
            dialects.take_write_lock(connection)
            yield connection

    async def write(self, change: Callable[[Connection], T]) -> T:
        """One transaction, off the event loop."""

        def commit() -> T:
            with self.writing() as connection:
                return change(connection)

        return await self.on_writer(commit)

    async def on_writer(self, function: Callable[..., T], *arguments: object) -> T:
        """Writers wait for each other on threads of their own, so that no reader waits for them."""
        call = partial(copy_context().run, function, *arguments)
        return await asyncio.get_running_loop().run_in_executor(self._writers, call)

    def migrate(self) -> None:
        """Under the write lock, so of servers that start together only the first does anything."""
        config = _migrations()
        with self.writing() as connection:
            if not _is_current(connection):
                config.attributes.update(
                    connection=connection, root=self._path and self._path.parent
                )
                command.upgrade(config, "head")

    def require_current(self) -> None:
        with self.reading() as connection:
            if not _is_current(connection):
                raise UnusableStorageError(
                    "an earlier release of betahat wrote it. Use that release, or let "
                    "`betahat serve` upgrade it"
                )

    def close(self) -> None:
        self._writers.shutdown()
        self._engine.dispose()

    def _connect(self) -> Connection:
        try:
            connection = self._engine.connect()
        except CatalogDownError as error:
            self._outage = error.__cause__ or error
            raise
        self._outage = None
        return connection

    def _probe(self) -> Connection:
        """One at a time, or a silent server would soon hold every thread, and predictions too."""
        if not self._probing.acquire(timeout=_PROBE_SECONDS):
            raise dialects.down() from self._outage
        try:
            return self._connect()
        finally:
            self._probing.release()


def _migrations() -> Config:
    config = Config()
    config.set_main_option("script_location", "betahat_service.storage:migrations")
    return config


def _is_current(connection: Connection) -> bool:
    scripts = ScriptDirectory.from_config(_migrations()).walk_revisions()
    newest, *earlier = (script.revision for script in scripts)
    revision = MigrationContext.configure(connection).get_current_revision()
    if revision not in (newest, *earlier, None):
        raise UnusableStorageError(
            "a later release of betahat wrote it. Use that release, or restore an earlier backup"
        )
    return revision == newest
