"""One page of a list."""

from collections.abc import Iterable

import msgspec

_PAGE_BYTES = 8 * 10**6  # a page of very wide items ends early


def as_page(found: Iterable[tuple[int, bytes]], limit: int) -> bytes:
    """`found` holds positions with their JSON: one more than `limit`, if there is a next page."""
    items: list[msgspec.Raw] = []
    size, last, next_cursor = 0, 0, None
    for position, item in found:
        if len(items) == limit or size > _PAGE_BYTES:
            next_cursor = str(last)
            break
        items.append(msgspec.Raw(item))
        size, last = size + len(item), position
    return msgspec.json.encode({"items": items, "next_cursor": next_cursor})
