"""Between Starlette's requests and responses, and what the operations take and give."""

import os
from collections.abc import Iterator
from typing import BinaryIO

from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from betahat_service.bodies import Body
from betahat_service.service import Service

JSON = "application/json"
_CHUNK_BYTES = 2**20
_PATIENCE_SECONDS = 60


def service_of(request: Request) -> Service:
    service: Service = request.scope["state"]["service"]
    return service


def body_of(request: Request, limit: int, over_limit: str) -> Body:
    """Whatever its content type says, so that curl's default works."""
    headers = dict(request.scope["headers"])
    return Body(
        request.receive,
        length=int(headers.get(b"content-length", 0)),
        encoding=headers.get(b"content-encoding", b"").decode("latin-1").lower(),
        limit=limit,
        over_limit=over_limit,
        patience=min(service_of(request).settings.time_limit, _PATIENCE_SECONDS),
    )


def json_body(request: Request) -> Body:
    limit = service_of(request).settings.max_body_size
    return body_of(request, limit, "(BETAHAT_MAX_BODY_SIZE). Upload the table as a dataset.")


def reply(content: bytes | BinaryIO, media_type: str = JSON) -> Response:
    if isinstance(content, bytes):
        return Response(content, media_type=media_type)
    length = {"Content-Length": str(os.fstat(content.fileno()).st_size)}
    return StreamingResponse(_chunks(content), headers=length, media_type=media_type)


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk
