"""The fields that carry a table. The cells are read apart from pydantic, which describes them."""

from collections import Counter
from typing import Any

from pydantic import field_validator

from betahat.errors import quote
from betahat_service.schemas.base import Names, Request


class TableRequest(Request):
    records: list[dict[str, Any]] | None = None
    """The table as an object a row. An absent key is a missing value."""
    columns: dict[str, list[Any]] | None = None
    """The table as an array a column: of numbers, of strings or of booleans, or null."""
    X: list[list[Any]] | None = None
    """The table as rows of numbers or null."""
    y: list[Any] | None = None
    """With `X`: the target, a value a row."""
    dataset_id: str | None = None
    """The table as a stored dataset."""
    feature_names: Names | None = None
    """The names of the columns of `X`. Else x1, x2, … in a fit, and later the model's inputs."""

    @field_validator("feature_names")
    @classmethod
    def _are_distinct(cls, names: list[str]) -> list[str]:
        for name, count in Counter(names).most_common(1):
            if count > 1:
                raise ValueError(f"has {quote(name)} twice. Give each column its own name")
        return names
