"""Immutable files under keys such as `models/m_….joblib`, written so that they survive a crash."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class Blobs:
    def __init__(self, root: Path) -> None:
        self._root = root

    def put(self, key: str, source: Path) -> None:
        """Moves a finished file, on the same file system, into place."""
        path = self.path(key)
        if not path.parent.exists():
            path.parent.mkdir(exist_ok=True)
            _sync(self._root)
        _sync(source)
        source.replace(path)
        _sync(path.parent)

    @contextmanager
    def adding(self, key: str, source: Path) -> Iterator[None]:
        """Commit the file's row within this block: a crash then leaves no row without its file."""
        try:
            self.put(key, source)
            yield
        except BaseException:
            self.delete(key)
            raise

    def path(self, key: str) -> Path:
        return self._root / key

    def delete(self, key: str) -> None:
        self.path(key).unlink(missing_ok=True)


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
