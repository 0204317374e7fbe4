"""Predicting and evaluating: at once where that is quick, else in a worker process."""

from contextlib import suppress
from functools import partial
from typing import BinaryIO

from betahat_service.bodies import Body
from betahat_service.service import Service
from betahat_service.tasks.requests import NeedsWorkerError
from betahat_service.tasks.scoring import Scoring

# Either is a few milliseconds of the event loop.
_INLINE_BYTES = 2**19
_INLINE_EFFORT = 60_000


async def score(service: Service, ref: str, body: Body, kind: type[Scoring]) -> bytes | BinaryIO:
    """A large reply comes as an open file, whose name is already gone."""
    registry, limits = service.registry, service.settings.limits
    small = await body.read_if_under(_INLINE_BYTES)
    entry = await registry.find(ref)
    if small is not None:
        with suppress(NeedsWorkerError):
            scoring = kind(await registry.load(entry), entry.id, small, limits)
            if scoring.effort <= _INLINE_EFFORT:
                return scoring.answer()
            del scoring  # while it waits, a request holds only files

    async with service.executor.admit() as folder, registry.reading(entry) as artifact:
        request, reply = folder / "request.json", folder / "reply.json"
        await body.save(request)
        work = partial(kind.from_files, artifact, request, reply, limits, service.blobs)
        await body.while_connected(service.executor.run(work))
        return reply.open("rb")
