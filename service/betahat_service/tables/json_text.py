"""Decodes JSON, and says in users' words why some cannot be."""

import re
from typing import TypeVar

import msgspec

from betahat_service.errors import InvalidRequestError, MalformedBodyError

T = TypeVar("T")

_WORDS = {"str": "text", "bool": "true or false", "int": "a number", "float": "a number"}
_WORDS |= {"array": "an array", "object": "an object"}


def decode(
    decoder: msgspec.json.Decoder[T],
    text: bytes | msgspec.Raw,
    location: str,
    shape: str,
    first_index: int = 0,
) -> T:
    """`shape` says what was expected. A part of an array starts at `first_index` of the whole."""
    try:
        return decoder.decode(text)
    except msgspec.ValidationError as error:
        fault, _, path = str(error).partition(" - at `$")
        path = re.sub(r"^\[(\d+)]", lambda index: f"[{int(index[1]) + first_index}]", path[:-1])
        where = location + path.replace("[...]", "")[:60]
        if found := re.search(r"got `(\w+)`", fault):
            message = f"is {_WORDS.get(found[1], found[1])}. {shape}"
        else:
            message = "holds a number that is too large for 64-bit arithmetic. Change its units."
        raise InvalidRequestError(f"`{where}` {message}", [(where, message)]) from None
    except RecursionError:
        raise InvalidRequestError(f"`{location}` is nested too deeply. {shape}") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        reason = "it is not UTF-8" if isinstance(error, UnicodeDecodeError) else str(error)
        raise MalformedBodyError(
            f"The body is not JSON: {reason.removeprefix('JSON is malformed: ')[:200]}. Check its "
            "brackets, quotes and escapes, and write a missing value as null, not NaN."
        ) from None
