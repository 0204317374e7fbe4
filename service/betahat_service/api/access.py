"""Who may call what. A route that is not listed here needs a full key."""

import hashlib
import hmac
import re
from base64 import b64decode
from collections.abc import Iterable, Sequence
from contextlib import suppress
from enum import IntEnum

from fastapi.routing import APIRoute
from pydantic import SecretStr
from starlette.types import ASGIApp, Receive, Scope, Send

from betahat_service.api import health, inference, pages, predictions
from betahat_service.api.problems import failure
from betahat_service.api.transport import header
from betahat_service.errors import ForbiddenError, UnauthorizedError


class Role(IntEnum):
    ANYONE = 0
    PREDICT = 1
    FULL = 2


_DOCS = re.compile(r"/docs/[\w.-]+|/openapi\.json")
_ENDPOINTS: dict[object, Role] = {
    predictions.predict: Role.PREDICT,
    inference.infer: Role.PREDICT,
    inference.infer_version: Role.PREDICT,
    inference.server_metadata: Role.PREDICT,
    inference.model_metadata: Role.PREDICT,
    inference.version_metadata: Role.PREDICT,
    inference.model_ready: Role.PREDICT,
    inference.version_ready: Role.PREDICT,
    health.metrics: Role.PREDICT,
    pages.docs: Role.ANYONE,
    health.health: Role.ANYONE,
    health.ready: Role.ANYONE,
    inference.server_live: Role.ANYONE,
    inference.server_ready: Role.ANYONE,
}
# A browser can ask its user only for a password. It then sends that unasked, so no other route
# takes one.
_PAGES = (pages.home, pages.get_report)


class RequireKeys:
    def __init__(
        self,
        app: ASGIApp,
        routes: Sequence[APIRoute],
        full_keys: Iterable[SecretStr],
        predict_keys: Iterable[SecretStr],
    ) -> None:
        self._app, self._routes = app, routes
        self._keys = [
            (_digest(key.get_secret_value().encode()), role)
            for keys, role in ((full_keys, Role.FULL), (predict_keys, Role.PREDICT))
            for key in keys
        ]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or self._needed(scope) <= (role := self._role(scope)):
            await self._app(scope, receive, send)
            return
        refusal = failure(_refusal(role), scope["path"])
        if role is Role.ANYONE and _is_page(scope):
            refusal.headers["WWW-Authenticate"] = 'Basic realm="betahat", charset="UTF-8"'
        await refusal(scope, receive, send)

    def _role(self, scope: Scope) -> Role:
        offered = _digest(_offered_key(scope))
        # Digests are of one length, and all are compared, so the time tells nothing of any key.
        roles = [role for known, role in self._keys if hmac.compare_digest(known, offered)]
        return max(roles, default=Role.ANYONE)

    def _needed(self, scope: Scope) -> Role:
        method, path = scope["method"], scope["path"]
        for route in self._routes:  # in the router's own order
            if method in (route.methods or ()) and route.path_regex.match(path):
                scope["route"] = route
                return _ENDPOINTS.get(route.endpoint, Role.FULL)
        return Role.ANYONE if _DOCS.fullmatch(path) else Role.FULL


def _is_page(scope: Scope) -> bool:
    return "route" in scope and scope["route"].endpoint in _PAGES


def _offered_key(scope: Scope) -> bytes:
    scheme, _, credentials = header(scope, b"authorization").partition(b" ")
    if scheme.lower() == b"basic" and _is_page(scope):
        with suppress(ValueError):
            return b64decode(credentials).partition(b":")[2]
    return credentials.strip() if scheme.lower() == b"bearer" else b""


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()


def _refusal(role: Role) -> Exception:
    if role is Role.PREDICT:
        return ForbiddenError("This key may only predict. Use one from BETAHAT_API_KEYS.")
    return UnauthorizedError(
        "The request has no key that this server knows. Send one as `Authorization: Bearer KEY`."
    )
