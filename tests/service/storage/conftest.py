"""A test that takes one of these runs on SQLite with files, and on PostgreSQL with S3."""

import pytest

from betahat_service.settings import Settings
from betahat_service.storage.opening import open_storage


@pytest.fixture(params=["embedded", pytest.param("shared", marks=pytest.mark.system)])
def settings(request, tmp_path):
    if request.param == "embedded":
        return Settings(data_dir=tmp_path)
    postgres, s3 = map(request.getfixturevalue, ["postgres", "s3"])
    return Settings(
        data_dir=tmp_path, database_url=postgres.new_database(), storage_url=s3.new_prefix()
    )


@pytest.fixture
def storage(settings):
    with open_storage(settings) as opened:
        yield opened


@pytest.fixture
def database(storage):
    return storage[0]


@pytest.fixture
def blobs(storage):
    return storage[1]


@pytest.fixture
def connection(database):
    with database.writing() as opened:
        yield opened
