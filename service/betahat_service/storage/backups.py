"""Copying a data folder and verifying one, both while its server runs."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import Connection

from betahat_service.storage.blobs import Blobs, checksum, sync
from betahat_service.storage.database import Database, UnusableFolderError
from betahat_service.storage.folder import CATALOG, checksums


@dataclass(frozen=True)
class Findings:
    n_files: int
    faults: list[str]  # a sentence each


@contextmanager
def existing_database(root: Path) -> Iterator[Database]:
    """Neither makes nor upgrades anything."""
    if not (root / CATALOG).is_file():
        raise UnusableFolderError(f"it has no {CATALOG}")
    with closing(Database(root / CATALOG)) as database:
        database.require_current()
        yield database


def check(database: Database, blobs: Blobs) -> Findings:
    with database.reading() as connection:
        faults, expected = _catalog_faults(connection), checksums(connection)
    by_key = {key: _file_fault(blobs, key, digest) for key, digest in expected.items()}
    with database.reading() as connection:
        kept = checksums(connection)  # what has been deleted meanwhile is not missing
    faults += [fault for key, fault in by_key.items() if fault and key in kept]
    return Findings(len(expected), faults)


def back_up(database: Database, blobs: Blobs, scratch: Path, target: Path) -> Findings:
    """Copies the folder as it was at one moment. A damaged file is copied as it is, and reported.

    `scratch` is an empty folder on the data's file system, and `target` is one anywhere.
    """
    links, copies, unfinished = Blobs(scratch), Blobs(target), target / "unfinished"
    with database.reading() as snapshot:
        # A file is deleted only after its row, so while no row can go, each has its file. A hard
        # link then keeps the file for as long as the copying takes.
        with database.writing():
            snapshot.exec_driver_sql("BEGIN")
            expected = checksums(snapshot)
            for key in expected:
                links.path(key).parent.mkdir(exist_ok=True)
                with suppress(FileNotFoundError):
                    os.link(blobs.path(key), links.path(key))
        _copy_catalog(snapshot, catalog := target / f"{CATALOG}.unfinished")

    for key in expected:
        if links.path(key).exists():
            shutil.copyfile(links.path(key), unfinished)
            copies.put(key, unfinished)
    copies.put(CATALOG, catalog)  # last: no server starts on files without their catalog
    sync(target.resolve().parent)
    with existing_database(target) as copied:
        return check(copied, copies)


def _copy_catalog(snapshot: Connection, target: Path) -> None:
    source = snapshot.connection.driver_connection
    assert isinstance(source, sqlite3.Connection)
    with closing(sqlite3.connect(target)) as copy:
        source.backup(copy)


def _catalog_faults(connection: Connection) -> list[str]:
    found = connection.exec_driver_sql("PRAGMA integrity_check").scalars().all()
    return [f"{CATALOG} is damaged: {fault}" for fault in found if fault != "ok"]


def _file_fault(blobs: Blobs, key: str, expected: str) -> str | None:
    try:
        is_intact = checksum(blobs.path(key)) == expected
    except FileNotFoundError:
        return f"{key} is missing"
    except OSError as error:
        return f"{key} cannot be read: {error.strerror}"
    return None if is_intact else f"{key} does not match its checksum"
