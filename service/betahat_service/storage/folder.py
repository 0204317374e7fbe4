"""The data folder as a whole: opening it, and which files its catalog vouches for."""

from pathlib import Path

from sqlalchemy import Connection, select

from betahat_service.storage import schema
from betahat_service.storage.blobs import Blobs
from betahat_service.storage.database import Database, UnusableFolderError
from betahat_service.storage.datasets import dataset_key
from betahat_service.storage.jobs import request_key
from betahat_service.storage.registry import artifact_key

CATALOG = "catalog.sqlite"

_KEYS = r"models/m_{0}\.joblib|datasets/d_{0}\.parquet|jobs/j_{0}\.json".format("[0-9a-f]{24}")


def open_database(root: Path) -> Database:
    """Creates the data folder, or brings it up to date."""
    root.mkdir(parents=True, exist_ok=True)
    catalog = root / CATALOG
    if not (catalog.exists() and catalog.stat().st_size) and any(Blobs(root).keys(_KEYS)):
        raise UnusableFolderError(  # with a new catalog, the sweep would take them all
            f"it has stored files, but {CATALOG} is missing or empty. Restore that from a backup, "
            "or start with an empty folder"
        )
    database = Database(catalog)
    database.migrate()
    return database


def checksums(connection: Connection) -> dict[str, str]:
    """By key, of every file that must exist."""
    models, datasets, jobs = schema.models.c, schema.datasets.c, schema.jobs.c
    queries = {
        artifact_key: select(models.id, models.checksum),
        dataset_key: select(datasets.id, datasets.checksum),
        request_key: select(jobs.id, jobs.checksum).where(jobs.due_at.is_not(None)),
    }
    return {
        key_of(owner): checksum
        for key_of, query in queries.items()
        for owner, checksum in connection.execute(query)
    }


def sweep(database: Database, blobs: Blobs) -> list[str]:
    """Deletes the files that a crash left without a row, and gives their keys."""
    # In this order: a file that nobody is adding has had its row committed, or never will.
    settled = [key for key in blobs.keys(_KEYS) if blobs.is_settled(key)]
    with database.reading() as connection:
        wanted = checksums(connection)
    return [key for key in settled if key not in wanted and blobs.delete(key)]
