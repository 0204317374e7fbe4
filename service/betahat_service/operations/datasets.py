"""Storing, listing, downloading and deleting datasets."""

import asyncio
from functools import partial
from typing import BinaryIO

from betahat_service.bodies import Body
from betahat_service.operations.mandates import Created, Mandate, WaitingClient
from betahat_service.operations.pages import as_page
from betahat_service.schemas.datasets import UploadQuery
from betahat_service.service import Service
from betahat_service.storage import datasets
from betahat_service.storage.catalog import new_id
from betahat_service.storage.datasets import dataset_file, dataset_key
from betahat_service.tasks.datasets import Written, convert, write_csv


async def upload(service: Service, body: Body, query: UploadQuery) -> Created:
    service.blobs.require_room()
    async with service.executor.admit() as folder:
        received, table = folder / "upload", folder / "table.parquet"
        await body.save(received)
        client = WaitingClient(service.executor, body)
        work = partial(convert, received, table, query, service.settings.max_upload_size)
        return await asyncio.to_thread(store, service, await client.run(work), client)


def store(service: Service, written: Written, mandate: Mandate) -> Created:
    dataset_id = new_id("d")
    with (
        service.blobs.adding(dataset_key(dataset_id), written.file),
        service.database.writing() as connection,
    ):
        document = datasets.add_dataset(
            connection,
            dataset_id=dataset_id,
            name=written.name,
            description=written.description,
            checksum=written.checksum,
        )
        created = Created(dataset_id, document)
        mandate.record(connection, created)
    return created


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
