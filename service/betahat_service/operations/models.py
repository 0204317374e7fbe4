"""Storing, listing and deleting models."""

import asyncio
from functools import partial
from pathlib import Path

from betahat.errors import quote, quote_some
from betahat_service.bodies import Body
from betahat_service.errors import AliasedError, InvalidRequestError
from betahat_service.operations.pages import as_page
from betahat_service.service import Service
from betahat_service.storage import catalog
from betahat_service.storage.aliases import aliases_of
from betahat_service.storage.catalog import Entry, with_identity
from betahat_service.storage.registry import artifact_key, not_found
from betahat_service.tasks import fitting
from betahat_service.tasks.describing import with_coefficients


async def fit(service: Service, body: Body) -> tuple[Entry, bytes]:
    async with service.executor.admit() as folder:
        request, artifact = folder / "request.json", folder / "model.joblib"
        await body.save(request)
        work = partial(fitting.fit, request, artifact, service.blobs, service.settings.limits)
        trained = await body.while_connected(service.executor.run(work))
        entry = await asyncio.to_thread(_store, service, trained, artifact)
    service.registry.changed()
    return entry, with_coefficients(with_identity(entry, trained.description), trained.coefficients)


def _store(service: Service, trained: fitting.Trained, artifact: Path) -> Entry:
    model_id = catalog.new_id("m")
    with (
        service.blobs.adding(artifact_key(model_id), artifact),
        service.database.writing() as writing,
    ):
        return catalog.add_model(
            writing,
            model_id=model_id,
            name=trained.name,
            model_type=trained.type,
            checksum=trained.checksum,
            description=trained.description,
        )


def page(
    service: Service, *, name: str | None, model_type: str | None, cursor: int | None, limit: int
) -> bytes:
    with service.database.reading() as connection:
        found = catalog.list_models(
            connection, name=name, model_type=model_type, before=cursor, limit=limit + 1
        )
        return as_page(((at, with_identity(entry, text)) for at, entry, text in found), limit)


async def delete(service: Service, ref: str) -> None:
    def remove() -> Entry:
        with service.database.writing() as connection:
            if (entry := catalog.find_model(connection, ref)) is None:
                raise not_found(ref)
            if ref != entry.id and not ref.partition("@")[2].isdigit():
                raise InvalidRequestError(
                    f"Deleting {quote(ref)} again could delete another version. Name the one that "
                    f"you mean, as in {entry.name}@{entry.version}, or give its ID."
                )
            if pointing := aliases_of(connection, entry.id):
                raise AliasedError(
                    f"{entry.name}@{entry.version} is in use as {quote_some(pointing)}. Move or "
                    f"delete each alias first, at /v1/names/{entry.name}/aliases/{pointing[0]}."
                )
            catalog.remove_model(connection, entry.id)
        service.blobs.delete(artifact_key(entry.id))
        return entry

    service.registry.changed((await asyncio.to_thread(remove)).id)
