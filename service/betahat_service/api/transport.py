"""Between Starlette's requests and responses, and what the operations take and give."""

import os
from collections.abc import Iterator
from typing import BinaryIO

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse
from starlette.types import Scope

from betahat_service.bodies import Body
from betahat_service.operations.mandates import Created
from betahat_service.service import Service

JSON = "application/json"
_CHUNK_BYTES = 2**20


def service_of(request: Request) -> Service:
    service: Service = request.scope["state"]["service"]
    return service


def header(scope: Scope, name: bytes) -> bytes:
    """Empty if it is absent. Starlette's `Headers` would cost a prediction several times this."""
    for key, value in scope["headers"]:
        if key == name:
            return bytes(value)
    return b""


def body_of(request: Request, limit: int, over_limit: str) -> Body:
    """Whatever its content type says, so that curl's default works."""
    return Body(
        request.receive,
        length=int(header(request.scope, b"content-length") or 0),
        encoding=header(request.scope, b"content-encoding").decode("latin-1").lower(),
        limit=limit,
        over_limit=over_limit,
    )


def json_body(request: Request) -> Body:
    limit = service_of(request).settings.max_body_size
    return body_of(request, limit, "(BETAHAT_MAX_BODY_SIZE). Upload the table as a dataset.")


def reply(content: bytes | BinaryIO, media_type: str = JSON) -> Response:
    if isinstance(content, bytes):
        return Response(content, media_type=media_type)
    length = {"Content-Length": str(content.seek(0, os.SEEK_END))}
    content.seek(0)
    return StreamingResponse(_chunks(content), headers=length, media_type=media_type)


def reply_text(content: bytes | BinaryIO, media_type: str = "text/plain") -> Response:
    response = reply(content, media_type)
    response.headers["X-Content-Type-Options"] = "nosniff"  # it holds users' text
    return response


def reply_created(request: Request, collection: APIRouter, created: Created) -> Response:
    """With the status that the route declares."""
    headers = {"Location": f"{request.scope['root_path']}{collection.prefix}/{created.id}"}
    if created.is_replay:
        headers["Idempotency-Replayed"] = "true"
    return Response(created.document, request.scope["route"].status_code, headers, JSON)


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk
