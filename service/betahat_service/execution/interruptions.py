"""Work that is wanted only until something else happens."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")


async def unless(interruption: Awaitable[object], work: Awaitable[T], error: Exception) -> T:
    """If the interruption comes first, cancels the work, lets it unwind, and raises the error."""
    working, interrupting = asyncio.ensure_future(work), asyncio.ensure_future(interruption)
    try:
        await asyncio.wait([working, interrupting], return_when=asyncio.FIRST_COMPLETED)
    finally:
        interrupting.cancel()
        if working.cancel():
            await asyncio.wait([working])
    if working.cancelled():
        raise error
    return working.result()


async def pause(seconds: float, until: asyncio.Event) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(until.wait(), seconds)
