"""A process that does one work as often as it is asked, in any environment that has numpy.

Its arguments are the work's kind and a folder of raw doubles. For each tolerance on standard
input it does the work, writes the answer to that folder, and prints the seconds.
"""

import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

Run = Callable[[float], Any]


class Data(NamedTuple):
    x: np.ndarray  # by columns
    y: np.ndarray
    penalties: np.ndarray
    folds: np.ndarray
    folder: Path


def enter(*kinds: Callable[[Data], Run]) -> None:
    """Each kind lays out the data as its library likes them, which is not timed."""
    warnings.simplefilter("ignore")
    kind, folder = sys.argv[1], Path(sys.argv[2])
    x, y, penalties, folds = (np.fromfile(folder / name) for name in Data._fields[:4])
    data = Data(x.reshape(-1, len(y)).T, y, penalties, folds.astype(int), folder)
    run = next(prepare for prepare in kinds if prepare.__name__ == kind)(data)
    for line in sys.stdin:
        start = perf_counter()
        answer = run(float(line))
        seconds = perf_counter() - start
        np.asarray(answer, float).tofile(folder / "answer")
        print(seconds, flush=True)
