"""Storing, listing, downloading and deleting datasets."""

import asyncio
from functools import partial
from pathlib import Path
from typing import BinaryIO

from betahat_service.bodies import Body
from betahat_service.operations.pages import as_page
from betahat_service.schemas.datasets import UploadQuery
from betahat_service.service import Service
from betahat_service.storage import datasets
from betahat_service.storage.catalog import new_id
from betahat_service.storage.datasets import dataset_file, dataset_key
from betahat_service.tasks.datasets import convert, write_csv


async def upload(service: Service, body: Body, query: UploadQuery) -> tuple[str, bytes]:
    """Gives the new dataset's ID and JSON."""
    async with service.executor.admit() as folder:
        received, stored = folder / "upload", folder / "table.parquet"
        await body.save(received)
        work = partial(convert, received, stored, query, service.settings.max_upload_size)
        description = await body.while_connected(service.executor.run(work))
        return await asyncio.to_thread(_store, service, query.name, description, stored)


def _store(service: Service, name: str | None, description: bytes, file: Path) -> tuple[str, bytes]:
    dataset_id = new_id("d")
    with service.blobs.adding(dataset_key(dataset_id), file), service.database.writing() as writing:
        return dataset_id, datasets.add_dataset(
            writing, dataset_id=dataset_id, name=name, description=description
        )


def get(service: Service, dataset_id: str) -> bytes:
    with service.database.reading() as connection:
        return datasets.find_dataset(connection, dataset_id)


def page(service: Service, *, name: str | None, cursor: int | None, limit: int) -> bytes:
    with service.database.reading() as connection:
        found = datasets.list_datasets(connection, name=name, before=cursor, limit=limit + 1)
        return as_page(found, limit)


def as_parquet(service: Service, dataset_id: str) -> BinaryIO:
    with dataset_file(service.blobs, dataset_id) as path:
        return path.open("rb")


async def as_csv(service: Service, dataset_id: str) -> BinaryIO:
    """An open file, whose name is already gone."""
    async with service.executor.admit() as folder:
        download = folder / "table.csv"
        await service.executor.run(partial(write_csv, service.blobs, dataset_id, download))
        return download.open("rb")


def delete(service: Service, dataset_id: str) -> None:
    with service.database.writing() as connection:
        datasets.remove_dataset(connection, dataset_id)
    service.blobs.delete(dataset_key(dataset_id))
