"""Every failure becomes application/problem+json."""

import errno
import sqlite3
from collections.abc import Mapping, Sequence
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from sqlalchemy.exc import OperationalError
from starlette.exceptions import HTTPException

from betahat.errors import InputError
from betahat_service.errors import ServiceError
from betahat_service.schemas.faults import invalid_request
from betahat_service.schemas.problems import Fault, Problem

PROBLEM_JSON = "application/problem+json"
_RETRY_SECONDS = {429: "2", 503: "2"}
_TITLES = {status.value: status.phrase for status in HTTPStatus}


def handle_problems(app: FastAPI) -> None:
    for kind in (InputError, ServiceError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _expected)
    app.add_exception_handler(OSError, _full_disk)
    app.add_exception_handler(OperationalError, _full_disk)
    app.add_exception_handler(Exception, _unexpected)  # the server logs it too


def problem(
    status: int,
    code: str,
    detail: str,
    faults: Sequence[tuple[str, str]] = (),
    headers: Mapping[str, str] | None = None,
) -> Response:
    content = Problem(
        title=_TITLES.get(status, "Error"),
        status=status,
        detail=detail,
        code=code,
        errors=[Fault(location=location, message=message) for location, message in faults],
    )
    if status in _RETRY_SECONDS:
        headers = {"Retry-After": _RETRY_SECONDS[status]}
    return Response(content.model_dump_json(), status, headers, PROBLEM_JSON)


async def _expected(_request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        error = invalid_request([{**fault, "loc": fault["loc"][1:]} for fault in error.errors()])
    if isinstance(error, InputError):
        faults = [(error.location, error.message)] if error.location else []
        return problem(422, error.code, error.message, faults)
    if isinstance(error, ServiceError):
        return problem(error.status, error.code, error.message, error.faults)
    assert isinstance(error, HTTPException)
    code = _TITLES[error.status_code].lower().replace(" ", "_")
    detail = "No route takes this method and path. They are listed at /docs."
    return problem(error.status_code, code, detail, headers=error.headers)


async def _full_disk(_request: Request, error: Exception) -> Response:
    match getattr(error, "orig", error):
        case (
            OSError(errno=errno.ENOSPC | errno.EDQUOT)
            | sqlite3.Error(sqlite_errorcode=sqlite3.SQLITE_FULL)
        ):
            detail = "The server's disk is full, and nothing was stored. Free some space."
            return problem(507, "disk_full", detail)
    raise error


async def _unexpected(_request: Request, _error: Exception) -> Response:
    return problem(500, "internal_error", "The server failed. Its log has the cause.")
