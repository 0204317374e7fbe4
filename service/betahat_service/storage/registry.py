"""Finds stored models quickly, for the event loop. Only a miss goes to a thread."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from time import monotonic
from typing import TypeVar

from betahat.errors import quote
from betahat.model import Model
from betahat_service.errors import DamagedError, DeletedError, NotFoundError
from betahat_service.storage import catalog
from betahat_service.storage.artifacts import Artifact
from betahat_service.storage.blobs import Blobs
from betahat_service.storage.cache import SizedCache
from betahat_service.storage.catalog import Entry
from betahat_service.storage.database import Database

T = TypeVar("T")

_TRUSTED_SECONDS = 0.5  # how long another worker's delete, new version or alias can go unnoticed
_MOST_REFS = 10_000


def artifact_key(model_id: str) -> str:
    return f"models/{model_id}.joblib"


def not_found(ref: str) -> NotFoundError:
    hint = "/v1/models lists those that exist"
    if "@" in ref:
        hint = "/v1/names/{name} lists a name's versions and aliases"
    return NotFoundError(f"There is no model {quote(ref)}. GET {hint}.")


def deleted(entry: Entry) -> DeletedError:
    return DeletedError(f"The model {entry.id} has been deleted.")


class Registry:
    def __init__(self, database: Database, blobs: Blobs, cache_bytes: int) -> None:
        self._database, self._blobs = database, blobs
        self._models: SizedCache[Model] = SizedCache(cache_bytes)
        self._refs: SizedCache[tuple[Entry, float]] = SizedCache(_MOST_REFS)
        # One at a time, so that a burst asks the catalog once, and loads a model once.
        self._finding, self._loading = asyncio.Lock(), asyncio.Lock()

    @property
    def cached_bytes(self) -> int:
        return self._models.size

    async def find(self, ref: str) -> Entry:
        if (entry := self._trusted(ref)) is not None:
            return entry
        async with self._finding:
            if (entry := self._trusted(ref)) is not None:
                return entry
            # A change during the query must still clear its answer, so hold the old cache.
            refs, expiry = self._refs, monotonic() + _TRUSTED_SECONDS
            if (entry := await asyncio.to_thread(self._query, ref)) is None:
                raise not_found(ref)
            refs.put(ref, (entry, expiry), 1)
            return entry

    async def using(self, ref: str, use: Callable[[Entry], Awaitable[T]]) -> T:
        """Follows a name or an alias that moves on, and whose old model goes, in mid-request."""
        while True:
            entry = await self.find(ref)
            try:
                return await use(entry)
            except DeletedError:
                self.changed(entry.id)

    async def forget_deleted(self) -> None:
        """Frees the models that other workers have deleted."""

        def query(cached: list[str]) -> set[str]:
            with self._database.reading() as connection:
                return catalog.deleted_among(connection, cached)

        if cached := list(self._models):
            for model_id in await asyncio.to_thread(query, cached):
                self._models.discard(model_id)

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
            if await asyncio.to_thread(self._query, entry.id) is None:
                raise deleted(entry) from None
            raise

    def changed(self, deleted_id: str = "") -> None:
        """Makes this worker see its own change to the catalog at once."""
        self._refs = SizedCache(_MOST_REFS)
        self._models.discard(deleted_id)

    def _trusted(self, ref: str) -> Entry | None:
        known = self._refs.get(ref)
        return known[0] if known is not None and monotonic() < known[1] else None

    def _query(self, ref: str) -> Entry | None:
        with self._database.reading() as connection:
            return catalog.find_model(connection, ref)
