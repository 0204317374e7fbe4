"""The folder through which the server's workers add up their metrics."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import gettempdir

from betahat_service.execution.scratch import scratch_folder

VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
_MEMORY = "/dev/shm"


@contextmanager
def sharing_metrics() -> Iterator[None]:
    """Enter this before prometheus_client is imported, which is when it reads the variable.

    The files are mapped, and a write to a mapped file on a full disk kills. So they lie in memory.
    """
    root = _MEMORY if os.access(_MEMORY, os.W_OK) else gettempdir()
    with scratch_folder(Path(root), prefix="betahat-metrics-") as folder:
        os.environ[VARIABLE] = str(folder)
        yield
