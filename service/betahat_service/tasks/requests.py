"""A JSON request, as options that pydantic validates and a table that goes straight to arrays."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Raw
from pydantic import BaseModel, ValidationError

from betahat.errors import LimitError, OptionError
from betahat.limits import Limits
from betahat.table import Table
from betahat_service.schemas.faults import invalid_request
from betahat_service.schemas.tables import TableRequest
from betahat_service.tables.json_tables import TOO_LARGE, from_columns, from_matrix, from_records
from betahat_service.tables.json_text import JsonText, decode
from betahat_service.tasks.workspace import Workspace

R = TypeVar("R", bound=TableRequest)
Options = TypeVar("Options", bound=BaseModel)

NULL = Raw(b"null")

_MEMBERS = msgspec.json.Decoder(dict[str, Raw])
_VALUE: msgspec.json.Decoder[Any] = msgspec.json.Decoder()
_BULK = ("records", "columns", "X", "y")
_MOST_OPTION_BYTES = 4 * 10**6
_FLOATS_PER_VALUE = 4  # what decoding takes at its peak
_FLOATS_PER_OBJECT = 10


class NeedsWorkerError(Exception):
    """The request names a dataset, and was given no workspace: the event loop reads no files."""


def require_room(text: JsonText, limits: Limits) -> int:
    """Gives the most values that the text can hold."""
    most_values = text.count(b",") + 1
    floats = _FLOATS_PER_VALUE * most_values + _FLOATS_PER_OBJECT * text.count(b"{")
    limits.require_memory(floats, "Reading this body", TOO_LARGE)
    return most_values


def members_of(text: JsonText) -> dict[str, Raw]:
    return decode(_MEMBERS, text.content, "body", "Send a JSON object.")


def validated(members: Mapping[str, Raw], schema: type[Options]) -> Options:
    if len(members) > 1000 or sum(map(len, members.values())) > _MOST_OPTION_BYTES:
        raise LimitError(
            f"The fields beside the table are too many, or over {_MOST_OPTION_BYTES / 1e6:g} "
            "MB. A table goes in `records`, `columns` or `X`."
        )
    options = {key: decode(_VALUE, raw, key[:60], "Flatten it.") for key, raw in members.items()}
    try:
        return schema.model_validate(options)
    except ValidationError as error:
        raise invalid_request(error.errors(include_url=False)) from None


def read_options(body: bytes | Path, schema: type[Options]) -> Options:
    """Of a request that has no table."""
    return validated(members_of(JsonText(body)), schema)


class JsonRequest(Generic[R]):
    def __init__(self, body: bytes | Path, schema: type[R], limits: Limits) -> None:
        self._limits = limits
        self._text = text = JsonText(body)
        self._most_values = require_room(text, limits)
        members = members_of(text)
        self._bulk = {key: raw for key in _BULK if (raw := members.pop(key, NULL)) != NULL}
        self.options = validated(members, schema)

    @property
    def is_matrix(self) -> bool:
        return "X" in self._bulk

    @property
    def has_y(self) -> bool:
        return "y" in self._bulk

    def require_one_table(self) -> None:
        shapes = [key for key in self._bulk if key != "y"]
        if self.options.dataset_id is not None:
            shapes.append("dataset_id")
        if len(shapes) != 1:
            given = (
                f"has {' and '.join(f'`{key}`' for key in shapes)}" if shapes else "has no table"
            )
            raise OptionError(
                f"The request {given}. Send one of `records`, `columns`, `X` and `dataset_id`."
            )
        if not self.is_matrix and (self.has_y or self.options.feature_names is not None):
            field = "y" if self.has_y else "feature_names"
            raise OptionError(f"`{field}` goes with `X`, not with `{shapes[0]}`. Remove it.", field)

    def table(
        self,
        workspace: Workspace | None,
        default_names: Sequence[str] | None = None,
        target: str = "y",
    ) -> Table:
        """`default_names` and `target` name the columns of `X` and `y`."""
        self.require_one_table()
        bulk, names = self._bulk, self.options.feature_names
        if self.is_matrix:
            x_names = default_names if names is None else names
            return from_matrix(
                bulk["X"],
                bulk.get("y"),
                x_names,
                target,
                most_cells=self._most_values,
                limits=self._limits,
                after_part=self._text.release,
            )
        if (dataset_id := self.options.dataset_id) is not None:
            if workspace is None:
                raise NeedsWorkerError
            return workspace.open_table(dataset_id)
        if "records" in bulk:
            return from_records(bulk["records"], self._limits)
        return from_columns(bulk["columns"], self._limits)
