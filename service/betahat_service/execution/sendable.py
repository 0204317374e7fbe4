"""Errors that go from one process to another."""

from typing import TypeVar

E = TypeVar("E", bound=BaseException)


def sendable(error: E) -> E:
    """Its cause becomes a note. Pickle would drop it or, once Dask is imported, choke on it."""
    if error.__cause__:
        error.add_note(str(error.__cause__).partition("\n\n")[0])
    error.__cause__ = error.__context__ = None
    return error.with_traceback(None)
