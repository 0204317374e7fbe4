"""Where a dataset's file lies, and queries about datasets. The caller owns the transaction."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Row, delete, insert, select

from betahat.errors import quote
from betahat_service.errors import NotFoundError
from betahat_service.storage.blobs import Blobs
from betahat_service.storage.catalog import join_objects, now
from betahat_service.storage.schema import datasets

_ID = re.compile(r"d_[0-9a-f]{24}")


def dataset_key(dataset_id: str) -> str:
    """The ID may be a user's text, which must not become a path."""
    if not _ID.fullmatch(dataset_id):
        raise not_found(dataset_id)
    return f"datasets/{dataset_id}.parquet"


@contextmanager
def dataset_file(blobs: Blobs, dataset_id: str) -> Iterator[Path]:
    """Open the file within this block: until then, the dataset can be deleted."""
    try:
        yield blobs.path(dataset_key(dataset_id))
    except FileNotFoundError:
        raise not_found(dataset_id) from None


def not_found(dataset_id: str) -> NotFoundError:
    return NotFoundError(
        f"There is no dataset {quote(dataset_id)}. GET /v1/datasets lists those that exist."
    )


def add_dataset(
    connection: Connection, *, dataset_id: str, name: str | None, description: bytes, checksum: str
) -> bytes:
    added = insert(datasets).values(
        id=dataset_id, name=name, created_at=now(), description=description, checksum=checksum
    )
    return _document(connection.execute(added.returning(datasets)).one())


def find_dataset(connection: Connection, dataset_id: str) -> bytes:
    row = connection.execute(select(datasets).where(datasets.c.id == dataset_id)).first()
    if row is None:
        raise not_found(dataset_id)
    return _document(row)


def checksum_of(connection: Connection, dataset_id: str) -> str:
    query = select(datasets.c.checksum).where(datasets.c.id == dataset_id)
    if (checksum := connection.scalar(query)) is None:
        raise not_found(dataset_id)
    return str(checksum)


def list_datasets(
    connection: Connection, *, name: str | None, before: int | None, limit: int
) -> Iterator[tuple[int, bytes]]:
    """Newest first: each dataset's position and JSON."""
    query = select(datasets)
    if name is not None:
        query = query.where(datasets.c.name == name)
    if before is not None:
        query = query.where(datasets.c.position < before)
    with connection.execute(query.order_by(datasets.c.position.desc()).limit(limit)) as rows:
        for row in rows:
            yield row.position, _document(row)


def remove_dataset(connection: Connection, dataset_id: str) -> None:
    if not connection.execute(delete(datasets).where(datasets.c.id == dataset_id)).rowcount:
        raise not_found(dataset_id)


def _document(row: Row[Any]) -> bytes:
    identity = {"id": row.id, "name": row.name, "created_at": row.created_at}
    return join_objects(identity, row.description)
