"""A model that leaves the server."""

from typing import Literal, TypeAlias

DialectName: TypeAlias = Literal["postgresql", "duckdb", "sqlite"]
