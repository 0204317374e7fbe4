"""The catalog's database: its connections, transactions and migrations."""

import asyncio
import sqlite3
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial
from pathlib import Path
from typing import TypeVar

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import URL, Connection, ExceptionContext, create_engine, event

from betahat_service.errors import CatalogBusyError, DiskFullError

T = TypeVar("T")

_BUSY_SECONDS = 30
_WRITERS = 24


class UnusableFolderError(Exception):
    """Its text follows "cannot use this as the data folder:"."""


class Database:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._writers = ThreadPoolExecutor(_WRITERS, "writer")
        url = URL.create("sqlite", database=str(path))
        # The threads bound the connections, so none of them need wait for one.
        self._engine = create_engine(url, connect_args={"timeout": _BUSY_SECONDS}, max_overflow=-1)
        event.listen(self._engine, "connect", _configure)
        event.listen(self._engine, "handle_error", _translate)

    def reading(self) -> Connection:
        return self._engine.connect()

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """Takes the write lock at once: SQLite does not wait for one that is asked for midway."""
        with self._engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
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
        config = _migrations()
        with self.writing() as connection:
            if not _is_current(connection):
                config.attributes.update(connection=connection, root=self._path.parent)
                command.upgrade(config, "head")

    def require_current(self) -> None:
        with self.reading() as connection:
            if not _is_current(connection):
                raise UnusableFolderError(
                    "an earlier release of betahat wrote it. Use that release, or let "
                    "`betahat serve` upgrade the folder"
                )

    def close(self) -> None:
        self._writers.shutdown()
        self._engine.dispose()


def _migrations() -> Config:
    config = Config()
    config.set_main_option("script_location", "betahat_service.storage:migrations")
    return config


def _is_current(connection: Connection) -> bool:
    scripts = ScriptDirectory.from_config(_migrations()).walk_revisions()
    newest, *earlier = (script.revision for script in scripts)
    revision = MigrationContext.configure(connection).get_current_revision()
    if revision not in (newest, *earlier, None):
        raise UnusableFolderError(
            "a later release of betahat wrote it. Use that release, or restore an earlier backup"
        )
    return revision == newest


def _configure(connection: sqlite3.Connection, _record: object) -> None:
    connection.isolation_level = None  # transactions are ours to begin
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA foreign_keys = ON")


def _translate(context: ExceptionContext) -> None:
    match getattr(context.original_exception, "sqlite_errorcode", None):
        case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR_SHMSIZE:
            raise DiskFullError
        case sqlite3.SQLITE_BUSY:
            raise CatalogBusyError(
                f"The catalog stayed locked for {_BUSY_SECONDS} seconds, and nothing was stored. "
                "Try again. If it recurs, find the program that holds catalog.sqlite open."
            )
