"""Opening a data folder of an earlier release, or with a lost catalog."""

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import create_engine

from betahat_service.settings import Settings
from betahat_service.storage.backups import check
from betahat_service.storage.blobs import FolderBlobs
from betahat_service.storage.database import UnusableStorageError
from betahat_service.storage.datasets import dataset_key
from betahat_service.storage.opening import CATALOG, open_storage
from betahat_service.storage.registry import artifact_key

A, B = "a" * 24, "b" * 24


def opened(root):
    return open_storage(Settings(data_dir=root))


def store(root, key):
    (root / "new").write_text(key)
    FolderBlobs(root).put(key, root / "new")


@pytest.mark.parametrize("is_emptied", [False, True])
def test_files_without_their_catalog_are_not_given_a_new_one(tmp_path, is_emptied):
    store(tmp_path, artifact_key(f"m_{A}"))
    if is_emptied:
        (tmp_path / CATALOG).touch()
    with pytest.raises(UnusableStorageError, match="missing or empty"), opened(tmp_path):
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
