"""The catalog's database: its connections, transactions and migrations."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, exc

from betahat_service.storage import dialects

T = TypeVar("T")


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

    @property
    def is_embedded(self) -> bool:
        return self._path is not None

    def reading(self) -> Connection:
        try:
            return self._engine.connect()
        except exc.TimeoutError:  # every connection of the pool is in use
            raise dialects.busy() from None

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with self.reading() as connection, connection.begin():
            dialects.take_write_lock(connection)
            yield connection

    async def write(self, change: Callable[[Connection], T]) -> T:
        """One transaction, on a thread."""

        def commit() -> T:
            with self.writing() as connection:
                return change(connection)

        return await asyncio.to_thread(commit)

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
        raise UnusableStorageError(
            "a later release of betahat wrote it. Use that release, or restore an earlier backup"
        )
    return revision == newest
