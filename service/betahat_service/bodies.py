"""A request's body on its way in: decompressed, counted, and kept out of memory if it is large."""

import asyncio
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, MutableMapping
from pathlib import Path
from typing import Any, TypeVar

from betahat.errors import quote
from betahat_service.errors import (
    HungUpError,
    MalformedBodyError,
    TooLargeError,
    UnknownEncodingError,
)

T = TypeVar("T")
Receive = Callable[[], Awaitable[MutableMapping[str, Any]]]  # as ASGI defines it

_PIECE_BYTES = 2**18
_GZIP = 16 + zlib.MAX_WBITS


class Body:
    def __init__(
        self, receive: Receive, *, length: int, encoding: str, limit: int, over_limit: str
    ) -> None:
        """`length` is as declared, or 0. `over_limit` names the setting and the remedy."""
        self._receive = receive
        self._length, self._limit, self._over_limit = length, limit, over_limit
        if encoding not in ("", "identity", "gzip"):
            raise UnknownEncodingError(
                f"Content-Encoding {quote(encoding)} is not supported. Send gzip, or none."
            )
        self._inflater = zlib.decompressobj(_GZIP) if encoding == "gzip" else None
        self._count(length)
        self._pieces = self._stream()
        self._head: list[bytes] = []

    async def read_if_under(self, most_bytes: int) -> bytes | None:
        """The whole body if it is small. If not, `save` can still get all of it."""
        if self._length > most_bytes:
            return None
        size = 0
        async for piece in self._pieces:
            self._head.append(piece)
            if (size := size + len(piece)) > most_bytes:
                return None
        return b"".join(self._head)

    async def save(self, path: Path) -> None:
        with path.open("wb") as file:
            await asyncio.to_thread(file.writelines, self._head)
            self._head.clear()
            async for piece in self._pieces:
                await asyncio.to_thread(file.write, piece)

    async def while_connected(self, work: Awaitable[T]) -> T:
        """Awaits the work, and cancels it if the client, whose body has been read, hangs up."""
        working, hanging_up = asyncio.ensure_future(work), asyncio.ensure_future(self._receive())
        try:
            await asyncio.wait([working, hanging_up], return_when=asyncio.FIRST_COMPLETED)
        finally:
            hanging_up.cancel()
            if working.cancel():
                await asyncio.wait([working])
        if working.cancelled():
            raise HungUpError("The client hung up, so its work was cancelled.")
        return working.result()

    async def _stream(self) -> AsyncIterator[bytes]:
        sent = size = 0
        more = True
        while more:
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise HungUpError("The client hung up before the end of its request.")
            chunk, more = message.get("body", b""), message.get("more_body", False)
            self._count(sent := sent + len(chunk))
            for piece in self._inflate(chunk):
                self._count(size := size + len(piece))
                yield piece
        if self._inflater is not None and not self._inflater.eof:
            raise MalformedBodyError("The gzip stream is cut off. Send all of it.")

    def _inflate(self, chunk: bytes) -> Iterator[bytes]:
        """In bounded pieces, because a small chunk can hold gigabytes."""
        if self._inflater is None:
            yield chunk
            return
        piece = b""
        while chunk or (len(piece) == _PIECE_BYTES and not self._inflater.eof):
            if self._inflater.eof:  # a gzip file may be several, one after another
                self._inflater = zlib.decompressobj(_GZIP)
            try:
                piece = self._inflater.decompress(chunk, _PIECE_BYTES)
            except zlib.error:
                raise MalformedBodyError(
                    "The body is not valid gzip. Compress it, or drop Content-Encoding."
                ) from None
            chunk = self._inflater.unused_data or self._inflater.unconsumed_tail
            yield piece

    def _count(self, size: int) -> None:
        if size > self._limit:
            raise TooLargeError(
                f"The body is over the limit of {self._limit / 1e6:,g} MB {self._over_limit}"
            )
