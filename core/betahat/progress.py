"""How far long work has come, from 0 to 1. Loops nest: each divides its caller's share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_listener: ContextVar[Callable[[float], None]] = ContextVar("progress", default=lambda _: None)


@contextmanager
def reporting_to(listener: Callable[[float], None]) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def stage(start: float, end: float) -> Iterator[None]:
    """Gives the enclosed work this part of the current share."""
    report = _listener.get()
    with reporting_to(lambda done: report(start + done * (end - start))):
        yield
    report(end)


def each(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Maps `work` over the items, giving each an equal share."""
    results = []
    for index, item in enumerate(items):
        with stage(index / len(items), (index + 1) / len(items)):
            results.append(work(item))
    return results
