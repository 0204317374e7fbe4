"""Serves the busiest routes ahead of FastAPI's router, which costs as much as a prediction."""

from collections.abc import Sequence

from fastapi import Request
from fastapi.routing import APIRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from betahat_service.api.problems import failure


class Shortcut:
    """For endpoints that take only `request` and path parameters, and return a `Response`.

    It must be the innermost middleware, so that these routes skip no other.
    """

    def __init__(self, app: ASGIApp, routes: Sequence[APIRoute]) -> None:
        self._app, self._routes = app, routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        for route in self._routes:
            if scope.get("method") in (route.methods or ()) and (
                match := route.path_regex.match(scope["path"])
            ):
                scope["route"] = route
                try:
                    response = await route.endpoint(Request(scope, receive), **match.groupdict())
                except Exception as error:
                    response = failure(error, scope["path"])
                await response(scope, receive, send)
                return
        await self._app(scope, receive, send)
