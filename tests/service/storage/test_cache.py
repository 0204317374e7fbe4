"""The cache of loaded models is bounded in bytes."""

import asyncio
from contextlib import closing

import pytest

from betahat_service.storage.artifacts import Artifact, write_artifact
from betahat_service.storage.blobs import FolderBlobs
from betahat_service.storage.cache import SizedCache
from betahat_service.storage.catalog import Entry
from betahat_service.storage.database import Database
from betahat_service.storage.files import LocalFile, checksum
from betahat_service.storage.registry import Registry, artifact_key
from tests.fitting import fit


def kept(cache):
    return "".join(key for key in "abcd" if cache.get(key))


def test_the_least_recently_used_leave_until_the_rest_fits():
    cache = SizedCache(10)
    for key in "abc":
        cache.put(key, key, 3)
    cache.get("a")
    cache.put("d", "d", 7)
    assert kept(cache) == "ad"


def test_a_value_too_large_evicts_nothing():
    cache = SizedCache(10)
    cache.put("a", "a", 10)
    cache.put("b", "b", 11)
    assert kept(cache) == "a"


def test_replacing_and_discarding_give_the_room_back():
    cache = SizedCache(10)
    for key in "aab":
        cache.put(key, key, 5)
    cache.discard("b")
    cache.put("c", "c", 5)
    assert kept(cache) == "ac"


@pytest.mark.parametrize(("room", "stays"), [(1.5, False), (2, True)])
def test_the_registry_loads_once_and_keeps_what_fits(tmp_path, room, stays):
    blobs, file = FolderBlobs(tmp_path), tmp_path / "new"
    model = fit({"type": "ols"}, {"x": [0, 0, 1, 1], "y": [0, 2, 2, 4]})
    entries = []
    for model_id in ("m_1", "m_2"):
        write_artifact(model, file)
        entries.append(Entry(model_id, None, None, "", checksum(file)))
        size = Artifact(model_id, LocalFile(file), checksum(file)).load().n_bytes
        blobs.put(artifact_key(model_id), file)

    async def use(registry):
        first, same = await asyncio.gather(registry.load(entries[0]), registry.load(entries[0]))
        assert first is same
        await registry.load(entries[1])
        assert (await registry.load(entries[0]) is first) == stays

    with closing(Database(tmp_path / "catalog.sqlite")) as database:
        asyncio.run(use(Registry(database, blobs, int(room * size))))
