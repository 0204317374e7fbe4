"""The catalog's migrations and transactions."""

from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import insert, select

from betahat_service.errors import DiskFullError
from betahat_service.storage.database import Database
from betahat_service.storage.schema import metadata, names


@pytest.fixture
def database(tmp_path):
    with closing(Database(tmp_path / "catalog.sqlite")) as opened:
        opened.migrate()
        yield opened


def add_name(connection, name):
    connection.execute(insert(names).values(name=name, last_version=1))


def stored_names(database):
    with database.reading() as connection:
        return connection.scalars(select(names.c.name)).all()


def test_the_migrations_make_the_schema(database):
    with database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_migrating_again_keeps_the_rows(database):
    with database.writing() as connection:
        add_name(connection, "kept")
    database.migrate()
    assert stored_names(database) == ["kept"]


def test_commits_are_synchronous(database):
    with database.reading() as connection:
        assert connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"
        assert connection.exec_driver_sql("PRAGMA synchronous").scalar() == 2  # FULL


def test_a_full_catalog_is_a_507_and_undoes_its_transaction(database):
    def overfill():
        with database.writing() as connection:
            connection.exec_driver_sql("PRAGMA max_page_count = 1")  # so, no more than it has
            add_name(connection, "small")
            add_name(connection, "large" * 10_000)

    with pytest.raises(DiskFullError):
        overfill()
    assert stored_names(database) == []
