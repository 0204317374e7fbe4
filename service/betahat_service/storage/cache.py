"""A least-recently-used cache that is bounded by the total size of its values."""

from collections import OrderedDict
from collections.abc import Iterator
from typing import Generic, TypeVar

V = TypeVar("V")


class SizedCache(Generic[V]):
    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self.size = 0
        self._items: OrderedDict[str, tuple[V, int]] = OrderedDict()

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def get(self, key: str) -> V | None:
        if key not in self._items:
            return None
        self._items.move_to_end(key)
        return self._items[key][0]

    def put(self, key: str, value: V, size: int) -> None:
        """A value that would not fit alone is not kept, and evicts nothing."""
        self.discard(key)
        if size <= self._capacity:
            self._items[key] = value, size
            self.size += size
        while self.size > self._capacity:
            self.discard(next(iter(self._items)))

    def discard(self, key: str) -> None:
        if key in self._items:
            self.size -= self._items.pop(key)[1]
