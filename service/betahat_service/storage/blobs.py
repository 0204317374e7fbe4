"""Immutable files under keys such as `models/m_….joblib`, written so that they survive a crash."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from betahat_service.errors import DiskFullError
from betahat_service.locks import locked

_RESERVE_BYTES = 64 * 10**6


class Blobs:
    def __init__(self, root: Path, reserve: int | None = None) -> None:
        """`reserve` is the bytes kept free, so that deletes and large predictions still work."""
        self._root, self._reserve = root, reserve

    def put(self, key: str, source: Path) -> None:
        """Moves a finished file, on the same file system, into place."""
        path = self.path(key)
        if not path.parent.exists():
            path.parent.mkdir(exist_ok=True)
            sync(self._root)
        sync(source)
        source.replace(path)
        sync(path.parent)

    @contextmanager
    def adding(self, key: str, source: Path) -> Iterator[None]:
        """Commit the file's row within this block: a crash then leaves no row without its file."""
        self.require_room()
        with locked(source):
            try:
                self.put(key, source)
                yield
            except BaseException:
                self.delete(key)
                raise

    def is_settled(self, key: str) -> bool:
        """Whether the file exists, and nobody is adding it."""
        with suppress(BlockingIOError, FileNotFoundError), locked(self.path(key), wait=False):
            return True
        return False

    def keys(self, pattern: str) -> Iterator[str]:
        found = (f"{path.parent.name}/{path.name}" for path in self._root.glob("*/*"))
        return filter(re.compile(pattern).fullmatch, found)

    def free_bytes(self) -> int:
        return shutil.disk_usage(self._root).free

    def require_room(self) -> None:
        total, _, free = shutil.disk_usage(self._root)
        reserve = min(_RESERVE_BYTES, total // 20) if self._reserve is None else self._reserve
        if free < reserve:
            raise DiskFullError(
                f"The server's disk is down to its last {reserve / 1e6:,.1f} MB "
                "(BETAHAT_DISK_RESERVE), and nothing was stored. Delete models or datasets, or "
                "free some space."
            )

    def path(self, key: str) -> Path:
        return self._root / key

    def delete(self, key: str) -> bool:
        """Whether there was such a file."""
        with suppress(FileNotFoundError):
            self.path(key).unlink()
            return True
        return False


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
