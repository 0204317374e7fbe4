"""A name, its versions, and the aliases that point at them."""

from pydantic import Field

from betahat_service.schemas.base import Reply, Request


class AliasRequest(Request):
    version: int = Field(ge=1, lt=10**9)
    """The version that the alias is to point at."""


class Alias(Reply):
    name: str
    alias: str
    version: int
    model_id: str
    previous_version: int | None
    """Where it pointed before, which is the way back. Null for a new alias."""


class NameVersions(Reply):
    name: str
    versions: list[int]
    """Those that exist, oldest first."""
    aliases: dict[str, int]
    """The version that each points at."""
