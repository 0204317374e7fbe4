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
_EXPECTED = (
    RequestValidationError,
    InputError,
    ServiceError,
    HTTPException,
    OSError,
    OperationalError,
)
_RETRY_SECONDS = {429: "2", 503: "2"}
_TITLES = {status.value: status.phrase for status in HTTPStatus}


def handle_problems(app: FastAPI) -> None:
    async def expected(_request: Request, error: Exception) -> Response:
        return as_problem(error)

    async def unexpected(_request: Request, _error: Exception) -> Response:
        return problem(500, "internal_error", "The server failed. Its log has the cause.")

    for kind in _EXPECTED:
        app.add_exception_handler(kind, expected)
    app.add_exception_handler(Exception, unexpected)  # the server logs it too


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


def as_problem(error: Exception) -> Response:
    """Raises the error again if it is the server's own fault."""
    match error:
        case RequestValidationError():
            faults = [{**fault, "loc": fault["loc"][1:]} for fault in error.errors()]
            return as_problem(invalid_request(faults))
        case InputError(code=code, message=message, location=location):
            return problem(422, code, message, [(location, message)] if location else [])
        case ServiceError():
            return problem(error.status, error.code, error.message, error.faults)
        case HTTPException(status_code=status):
            detail = "No route takes this method and path. They are listed at /docs."
            code = _TITLES[status].lower().replace(" ", "_")
            return problem(status, code, detail, headers=error.headers)
        case (
            OSError(errno=errno.ENOSPC | errno.EDQUOT | errno.EFBIG)
            | OperationalError(orig=sqlite3.Error(sqlite_errorcode=sqlite3.SQLITE_FULL))
        ):
            detail = "The server's disk is full, and nothing was stored. Free some space."
            return problem(507, "disk_full", detail)
    raise error
