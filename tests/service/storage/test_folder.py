"""Opening a data folder of another release or with a lost catalog, and sweeping it."""

import sqlite3
from contextlib import closing

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import create_engine

from betahat_service.settings import Settings
from betahat_service.storage.backups import check
from betahat_service.storage.blobs import FolderBlobs
from betahat_service.storage.database import UnusableStorageError
from betahat_service.storage.datasets import add_dataset, dataset_key
from betahat_service.storage.inventory import sweep
from betahat_service.storage.jobs import request_key
from betahat_service.storage.opening import CATALOG, open_storage
from betahat_service.storage.registry import artifact_key

A, B, C = ("abc"[k] * 24 for k in range(3))


def opened(root):
    return open_storage(Settings(data_dir=root))


def store(root, key):
    (root / "new").write_text(key)
    FolderBlobs(root).put(key, root / "new")


def test_the_sweep_takes_leftovers_and_nothing_else(tmp_path):
    blobs, new = FolderBlobs(tmp_path), tmp_path / "being added"
    leftovers = {artifact_key(f"m_{A}"), dataset_key(f"d_{A}"), request_key(f"j_{A}")}
    kept = {dataset_key(f"d_{B}"), "models/notes.txt", f"copies/m_{A}.joblib"}
    with opened(tmp_path) as (database, _):
        for key in leftovers | kept:
            store(tmp_path, key)
        with database.writing() as connection:
            add_dataset(connection, dataset_id=f"d_{B}", name=None, description=b"{}", checksum="")
        new.touch()
        with blobs.adding(artifact_key(f"m_{C}"), new):
            assert set(sweep(database, blobs)) == leftovers
        assert set(blobs.keys(".*")) == {*kept, artifact_key(f"m_{C}")}


@pytest.mark.parametrize("is_emptied", [False, True])
def test_files_without_their_catalog_are_not_given_a_new_one(tmp_path, is_emptied):
    store(tmp_path, artifact_key(f"m_{A}"))
    if is_emptied:
        (tmp_path / CATALOG).touch()
    with pytest.raises(UnusableStorageError, match="missing or empty"), opened(tmp_path):
        pass


def test_a_later_releases_catalog_is_refused(tmp_path):
    with opened(tmp_path):
        pass
    with closing(sqlite3.connect(tmp_path / CATALOG)) as catalog, catalog:
        catalog.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(UnusableStorageError, match="a later release"), opened(tmp_path):
        pass


def test_migrating_gives_earlier_datasets_their_checksums(tmp_path):
    config, engine = Config(), create_engine(f"sqlite:///{tmp_path / CATALOG}")
    config.set_main_option("script_location", "betahat_service.storage:migrations")
    with engine.begin() as config.attributes["connection"]:
        command.upgrade(config, "0002")
        for name in (A, B):
            row = f"INSERT INTO datasets (id, created_at, description) VALUES ('d_{name}', '', '')"
            config.attributes["connection"].exec_driver_sql(row)
    engine.dispose()
    store(tmp_path, dataset_key(f"d_{A}"))
    with opened(tmp_path) as (database, _):
        findings = check(database, FolderBlobs(tmp_path))
    assert (findings.n_files, findings.faults) == (2, [f"datasets/d_{B}.parquet is missing"])
