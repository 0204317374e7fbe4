"""Storing, listing, downloading and deleting datasets."""

import asyncio
from functools import partial
from typing import BinaryIO

from betahat_service.bodies import Body
from betahat_service.errors import damaged_dataset
from betahat_service.operations.mandates import Created, Mandate, WaitingClient
from betahat_service.operations.pages import as_page
from betahat_service.schemas.datasets import UploadQuery
from betahat_service.service import Service
from betahat_service.storage import datasets
from betahat_service.storage.blobs import checksum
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
        return await service.database.on_writer(store, service, await client.run(work), client)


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


async def as_parquet(service: Service, dataset_id: str) -> BinaryIO:
    def verified() -> BinaryIO:
        with service.database.reading() as connection:
            expected = datasets.checksum_of(connection, dataset_id)
        with dataset_file(service.blobs, dataset_id) as path:
            if checksum(path) != expected:
                raise damaged_dataset(dataset_id)
            return path.open("rb")

    return await asyncio.to_thread(verified)


async def as_csv(service: Service, dataset_id: str) -> BinaryIO:
    """An open file, whose name is already gone."""
    async with service.executor.admit() as folder:
        download = folder / "table.csv"
        await service.executor.run(partial(write_csv, service.blobs, dataset_id, download))
        return download.open("rb")


async def delete(service: Service, dataset_id: str) -> None:
    await service.database.write(partial(datasets.remove_dataset, dataset_id=dataset_id))
    await asyncio.to_thread(service.blobs.delete, dataset_key(dataset_id))
