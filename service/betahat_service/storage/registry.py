"""Finds stored models quickly, for the event loop. Only a miss goes to a thread."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from time import monotonic

from betahat.errors import quote
from betahat.model import Model
from betahat_service.errors import DamagedError, NotFoundError
from betahat_service.storage import catalog
from betahat_service.storage.artifacts import Artifact
from betahat_service.storage.blobs import Blobs
from betahat_service.storage.cache import SizedCache
from betahat_service.storage.catalog import Entry
from betahat_service.storage.database import Database

_TRUSTED_SECONDS = 0.5  # how long another worker's delete or new version can go unnoticed
_MOST_REFS = 10_000


def artifact_key(model_id: str) -> str:
    return f"models/{model_id}.joblib"


def not_found(ref: str) -> NotFoundError:
    return NotFoundError(f"There is no model {quote(ref)}. GET /v1/models lists those that exist.")


class Registry:
    def __init__(self, database: Database, blobs: Blobs, cache_bytes: int) -> None:
        self._database, self._blobs = database, blobs
        self._models: SizedCache[Model] = SizedCache(cache_bytes)
        self._refs: SizedCache[tuple[Entry, float]] = SizedCache(_MOST_REFS)
        # One at a time, so that a burst asks the catalog once, and loads a model once.
        self._finding, self._loading = asyncio.Lock(), asyncio.Lock()

    async def find(self, ref: str) -> Entry:
        if (entry := self._trusted(ref)) is not None:
            return entry
        async with self._finding:
            if (entry := self._trusted(ref)) is not None:
                return entry
            # A change during the query must still clear its answer, so hold the old cache.
            refs, expiry = self._refs, monotonic() + _TRUSTED_SECONDS
            entry = await asyncio.to_thread(self._query, ref)
            refs.put(ref, (entry, expiry), 1)
            return entry

    async def load(self, entry: Entry) -> Model:
        if (model := self._models.get(entry.id)) is not None:
            return model
        async with self._loading:
            if (model := self._models.get(entry.id)) is not None:
                return model
            async with self.reading(entry) as artifact:
                loaded = await asyncio.to_thread(artifact.load)
            self._models.put(entry.id, loaded.model, loaded.n_bytes)
            return loaded.model

    @asynccontextmanager
    async def reading(self, entry: Entry) -> AsyncIterator[Artifact]:
        """If the artifact cannot be read, tells a model that was just deleted from a lost file."""
        try:
            yield Artifact(entry.id, self._blobs.path(artifact_key(entry.id)), entry.checksum)
        except DamagedError:
            await asyncio.to_thread(self._query, entry.id)
            raise

    def changed(self, model_id: str) -> None:
        """Makes this worker see at once that it has added or deleted a model."""
        self._refs = SizedCache(_MOST_REFS)
        self._models.discard(model_id)

    def _trusted(self, ref: str) -> Entry | None:
        known = self._refs.get(ref)
        return known[0] if known is not None and monotonic() < known[1] else None

    def _query(self, ref: str) -> Entry:
        with self._database.reading() as connection:
            entry = catalog.find_model(connection, ref)
        if entry is None:
            raise not_found(ref)
        return entry
