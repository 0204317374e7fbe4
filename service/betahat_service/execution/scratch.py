"""A folder for a process's unfinished files. What a killed process leaves, the next one removes."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def scratch_folder(root: Path) -> Iterator[Path]:
    """Its owner holds a lock on it, which the kernel lifts however the owner ends."""
    root.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        with _locked(root):  # or a folder could be swept between its making and its locking
            for folder in root.iterdir():
                with suppress(OSError), _locked(folder, fcntl.LOCK_NB):
                    shutil.rmtree(folder)
            own = TemporaryDirectory(dir=root)
            held.enter_context(_locked(Path(own.name)))
        yield Path(held.enter_context(own))


@contextmanager
def _locked(folder: Path, flags: int = 0) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
        yield
    finally:
        os.close(descriptor)
