"""Work for the executor's tests. A worker process imports it by name."""

import os
import time
from pathlib import Path

from betahat import progress
from betahat.errors import DataError


def hang(marker):
    """Leaves its process ID in the marker."""
    marker.symlink_to(str(os.getpid()))
    time.sleep(600)


def wait_for(path):
    while not path.exists():
        time.sleep(0.01)
    return "finished"


def hoard(n_bytes):
    hoarded = b"x" * n_bytes
    time.sleep(600)
    return hoarded


def steps(count):
    return progress.each(str, range(count))


def refuse():
    raise DataError("Mend it.", "X")


def fill_disk():
    Path("/dev/full").write_bytes(b"x")
