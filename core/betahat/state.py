"""Fitted objects as plain data and back: JSON values, with the numeric arrays set apart.

A class marked `@stored("tag")` is written under its tag and its field names, so both belong to
the stored format. Its module and its Python name do not.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from types import NoneType
from typing import Any, TypeVar, dataclass_transform

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")

_classes: dict[str, type] = {}
_layouts: dict[type, tuple[str, list[str]]] = {}  # a class's tag and the names of its fields
_PLAIN = frozenset([str, int, bool, NoneType])


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def stored(tag: str) -> Callable[[type[T]], type[T]]:
    """Makes a frozen dataclass that can be part of a stored model. Its sequences are tuples."""

    def register(cls: type[T]) -> type[T]:
        if _classes.setdefault(tag, cls) is not cls:
            raise ValueError(f"two classes are stored as {tag!r}")
        made: Any = dataclass(frozen=True, eq=False)(cls)
        _layouts[cls] = tag, [member.name for member in fields(made)]
        return cls

    return register


def to_state(root: object) -> tuple[Any, list[NDArray[Any]]]:
    arrays: list[NDArray[Any]] = []
    numbers: dict[int, int] = {}  # by identity, so that a shared array is stored once

    def encode(value: Any) -> Any:
        if type(value) in _PLAIN:
            return value
        if layout := _layouts.get(type(value)):
            tag, names = layout
            return {tag: {name: encode(getattr(value, name)) for name in names}}
        if isinstance(value, tuple):
            return [encode(item) for item in value]
        if isinstance(value, np.generic):
            return encode(value.item())
        if isinstance(value, float):  # JSON has no NaN or infinity
            return value if value - value == 0 else {"float": str(value)}
        if isinstance(value, np.ndarray):
            if numbers.setdefault(id(value), len(arrays)) == len(arrays):
                arrays.append(value)
            return {"array": numbers[id(value)]}
        if isinstance(value, dict):
            return {"dict": {key: encode(item) for key, item in value.items()}}
        raise TypeError(f"a {type(value).__name__} cannot be stored")

    return encode(root), arrays


def from_state(state: Any, arrays: list[NDArray[Any]]) -> Any:
    if isinstance(state, list):
        return tuple([from_state(item, arrays) for item in state])
    if not isinstance(state, dict):
        return state
    [(tag, content)] = state.items()
    if tag == "float":
        return float(content)
    if tag == "array":
        return arrays[content]
    members = {key: from_state(item, arrays) for key, item in content.items()}
    return members if tag == "dict" else _classes[tag](**members)
