"""Every failure becomes application/problem+json or, under /v2, that protocol's own error."""

from collections.abc import Callable, Coroutine, Mapping
from http import HTTPStatus
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException

from betahat_service.api.transport import JSON
from betahat_service.operations.failures import explain
from betahat_service.schemas.faults import invalid_request
from betahat_service.schemas.inference import InferenceError
from betahat_service.schemas.problems import Problem

PROBLEM_JSON = "application/problem+json"
PROTOCOL_PREFIX = "/v2"

_RETRY = {"Retry-After": "2"}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: _RETRY, 503: _RETRY}


class AnsweringRoute(APIRoute):
    """FastAPI would answer an unforeseen error outside the middleware, without its headers."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def answer(request: Request) -> Response:
            try:
                return await handle(request)
            except Exception as error:
                return failure(error, request.scope["path"])

        return answer


async def no_such_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    code = HTTPStatus(error.status_code).name.lower()
    detail = "No route takes this method and path. They are listed at /docs."
    problem = Problem.of(error.status_code, code, detail)
    return respond(problem, request.scope["path"], error.headers)


def failure(error: Exception, path: str) -> Response:
    if isinstance(error, RequestValidationError):
        error = invalid_request([{**fault, "loc": fault["loc"][1:]} for fault in error.errors()])
    return respond(explain(error), path)


def respond(problem: Problem, path: str, headers: Mapping[str, str] | None = None) -> Response:
    status, headers = problem.status, headers or _HEADERS.get(problem.status)
    if not f"{path}/".startswith(f"{PROTOCOL_PREFIX}/"):
        return Response(problem.model_dump_json(), status, headers, PROBLEM_JSON)
    error = InferenceError(error=problem.detail, code=problem.code)
    return Response(error.model_dump_json(), 400 if status == 422 else status, headers, JSON)
