"""How far long work has come, from 0 to 1. Loops nest: each divides its caller's share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_listener: ContextVar[Callable[[float], None]] = ContextVar("progress", default=lambda _: None)
_pass_shares: ContextVar[Iterator[tuple[float, float]]] = ContextVar("passes")


@contextmanager
def reporting_to(listener: Callable[[float], None]) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def stage(start: float, end: float, *, passes: int = 0) -> Iterator[None]:
    """Gives the enclosed work this part of the current share.

    `passes` is about how often it reads the table, where no inner stage says more.
    """
    report = _listener.get()
    token = _pass_shares.set((k / passes, (k + 1) / passes) for k in range(passes))
    try:
        with reporting_to(_within(report, start, end)):
            yield
    finally:
        _pass_shares.reset(token)
    report(end)


def next_pass() -> Callable[[float], None]:
    """For a slow table to say how much of itself has been read."""
    share = next(_pass_shares.get(iter(())), None)
    return (lambda _: None) if share is None else _within(_listener.get(), *share)


def _within(report: Callable[[float], None], start: float, end: float) -> Callable[[float], None]:
    return lambda done: report(start + done * (end - start))


def each(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Maps `work` over the items, giving each an equal share."""
    results = []
    for index, item in enumerate(items):
        with stage(index / len(items), (index + 1) / len(items)):
            results.append(work(item))
    return results
