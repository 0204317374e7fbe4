"""Immutable files under keys such as `models/m_….joblib`, written so that they survive a crash."""

import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from betahat_service.errors import CatalogDownError, DiskFullError, StorageDownError
from betahat_service.locks import locked
from betahat_service.storage.files import File, LocalFile, sync

_RESERVE_BYTES = 64 * 10**6


class Blobs(ABC):
    def __init__(self, root: Path, reserve: int | None = None) -> None:
        """Files are made under `root`, wherever they end up.

        `reserve` is the bytes kept free there, so that deletes and large predictions still work.
        """
        self._root, self._reserve = root, reserve
        self._undeleted: set[str] = set()

    @abstractmethod
    def file(self, key: str) -> File: ...

    @abstractmethod
    def put(self, key: str, source: Path) -> None:
        """Takes a finished file from under `root`, which may then be gone from there."""

    @abstractmethod
    def delete(self, key: str) -> None: ...

    @abstractmethod
    def keys(self, pattern: str, *, only_settled: bool = False) -> Iterator[str]:
        """A file is settled once nobody can still be about to commit its row."""

    @contextmanager
    def adding(self, key: str, source: Path) -> Iterator[None]:
        """Commit the file's row within this block: a crash then leaves no row without its file."""
        self.require_room()
        with locked(source):
            try:
                self.put(key, source)
                yield
            except (CatalogDownError, StorageDownError):
                raise  # a commit whose answer was lost may have held. If not, the sweep will do
            except BaseException:
                self.discard(key)
                raise

    def discard(self, key: str) -> None:
        """For a file that has no row, and which an outage may keep for now."""
        try:
            self.delete(key)
        except StorageDownError:
            self._undeleted.add(key)

    def finish_discards(self) -> None:
        """The sweep would get them too, but up to a day later."""
        with suppress(StorageDownError):
            for key in self._undeleted.copy():
                self.delete(key)
                self._undeleted.discard(key)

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


class FolderBlobs(Blobs):
    def path(self, key: str) -> Path:
        return self._root / key

    def file(self, key: str) -> File:
        return LocalFile(self.path(key))

    def put(self, key: str, source: Path) -> None:
        path = self.path(key)
        if not path.parent.exists():
            path.parent.mkdir(exist_ok=True)
            sync(self._root)
        sync(source)
        source.replace(path)
        sync(path.parent)

    def delete(self, key: str) -> None:
        self.path(key).unlink(missing_ok=True)

    def keys(self, pattern: str, *, only_settled: bool = False) -> Iterator[str]:
        for path in self._root.glob("*/*"):
            key = f"{path.parent.name}/{path.name}"
            if re.fullmatch(pattern, key) and (not only_settled or _is_free(path)):
                yield key


def _is_free(path: Path) -> bool:
    """Of the lock that `adding` holds."""
    with suppress(BlockingIOError, FileNotFoundError), locked(path, wait=False):
        return True
    return False
