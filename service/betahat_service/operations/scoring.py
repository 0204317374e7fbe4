"""Predicting and evaluating: at once where that is quick, else in a worker process."""

import asyncio
from functools import partial
from typing import BinaryIO

from betahat.errors import LimitError
from betahat.limits import Limits
from betahat.model import Model
from betahat_service.bodies import Body
from betahat_service.service import Service
from betahat_service.tasks.requests import NeedsWorkerError
from betahat_service.tasks.scoring import Scoring

# Each is a few milliseconds of the event loop.
_INLINE_BYTES = 2**19
_INLINE_EFFORT = 60_000
_INLINE_LIMITS = Limits(memory_bytes=2 * 10**6)  # a small body of sparse records is a large table


async def score(service: Service, ref: str, body: Body, kind: type[Scoring]) -> bytes | BinaryIO:
    """A large reply comes as an open file, whose name is already gone."""
    registry, limits = service.registry, service.settings.limits
    small = await body.read_if_under(_INLINE_BYTES)
    entry = await registry.find(ref)
    if small is not None:
        answer = await _inline(kind, await registry.load(entry), entry.id, small)
        if answer is not None:
            return answer

    async with service.executor.admit() as folder, registry.reading(entry) as artifact:
        request, reply = folder / "request.json", folder / "reply.json"
        await body.save(request)
        work = partial(kind.from_files, artifact, request, reply, limits, service.blobs)
        await body.while_connected(service.executor.run(work))
        return reply.open("rb")


async def _inline(kind: type[Scoring], model: Model, model_id: str, body: bytes) -> bytes | None:
    """None if the request turns out to need a worker.

    Yielding between the steps makes concurrent requests take each step together, while its code
    is in the processor's cache. That saves a quarter of their time.
    """
    await asyncio.sleep(0)
    try:
        scoring = kind(model, model_id, body, _INLINE_LIMITS)
    except (NeedsWorkerError, LimitError):
        return None
    if scoring.effort > _INLINE_EFFORT:
        return None
    await asyncio.sleep(0)
    answer = scoring.answer()
    await asyncio.sleep(0)
    return answer
