"""A folder for a process's unfinished files. What a killed process leaves, the next one removes."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from betahat_service.locks import locked


@contextmanager
def scratch_folder(root: Path, prefix: str = "") -> Iterator[Path]:
    """Whatever else in `root` starts with the prefix must be such a folder too."""
    root.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        with locked(root):  # or a folder could be swept between its making and its locking
            for folder in root.glob(f"{prefix}*/"):
                with suppress(OSError), locked(folder, wait=False):
                    shutil.rmtree(folder)
            own = TemporaryDirectory(prefix=prefix, dir=root)
            held.enter_context(locked(Path(own.name)))
        yield Path(held.enter_context(own))
