"""Times betahat's fits beside its peers', all on one core, and checks that the answers agree.

    .venv/bin/python -m benchmarks.solvers [WORD ...]

Needs the environments that `make bench` installs. Words choose works by their titles. Exits with
1 if a target is missed.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import timeit

import numpy as np
from scipy.linalg.blas import dsyrk
from threadpoolctl import threadpool_limits

from benchmarks.scores import Score, conclude
from benchmarks.works import WORKS, Work

_PEERS = Path(".venv/peers")
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
_TOLERANCES = 10.0 ** -np.arange(1, 17)
_TURNS = 7
_SECONDS_EACH = 20  # after which an entrant takes no more turns


def _command(entrant: str) -> list[str | Path]:
    if entrant == "r":
        return [_PEERS / "r/bin/Rscript", "--vanilla", "benchmarks/entrants/with_r.R"]
    python = sys.executable
    if entrant not in ("betahat", "a_request"):
        python = _PEERS / ("adelie" if entrant == "adelie" else "python") / "bin/python"
    return [python, "-m", f"benchmarks.entrants.with_{entrant}"]


@dataclass
class Entrant:
    process: subprocess.Popen[str]
    folder: Path
    tolerance: float = 0
    times: list[float] = field(default_factory=list)

    def run(self) -> np.ndarray:
        print(self.tolerance, file=self.process.stdin, flush=True)
        self.times.append(float(self.process.stdout.readline()))
        return np.fromfile(self.folder / "answer")

    def settle(self, error_of: Callable[[np.ndarray], float], bound: float) -> None:
        """On the loosest tolerance at which it agrees."""
        for tolerance in _TOLERANCES:
            self.tolerance, self.times = tolerance, []
            if (error := error_of(self.run())) <= bound:
                return
        raise AssertionError(f"{self.process.args} stays {error:.1e} from betahat's answer.")


def contest(work: Work, folder: Path) -> dict[str, float]:
    """Each entrant's best time. They take turns, because a shared machine's speed drifts."""
    table = work.table()
    for name, values in vars(table).items():
        values.T.tofile(folder / name)
    with ExitStack() as running:

        def start(entrant: str, suffix: str = "") -> Entrant:
            process = subprocess.Popen(
                [*_command(entrant), work.kind + suffix, folder],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                env=os.environ | _ONE_THREAD,
            )
            return Entrant(running.enter_context(process), folder)

        entrants = {"betahat": start("betahat")}
        error_of = partial(work.error, table, entrants["betahat"].run())
        others = work.peers | ({"request": ("a_request", "")} if work.request_target else {})
        for name, how in others.items():
            entrants[name] = start(*how)
            entrants[name].settle(error_of, work.bound)
        products = []
        for _ in range(_TURNS):
            for entrant in entrants.values():
                if sum(entrant.times) < _SECONDS_EACH:
                    entrant.run()
            products.append(
                timeit(lambda: dsyrk(1, table.x, trans=1), number=1) if work is WORKS[0] else np.nan
            )
    times = {name: min(entrant.times) for name, entrant in entrants.items()}
    details = (f"{name} {times[name]:.3g} s ({e.tolerance:.0e})" for name, e in entrants.items())
    print(f"{work.title}: {', '.join(details)}", file=sys.stderr)
    return times | {"dsyrk": min(products)}


def scores(work: Work, times: dict[str, float]) -> list[Score]:
    title = f"{work.title}, {work.rows:,} × {work.features:,}"
    fastest = min(work.peers, key=times.__getitem__)
    found = [Score("Solvers", title, times["betahat"], fastest, times[fastest], work.target)]
    if not np.isnan(times["dsyrk"]):
        found.append(
            Score("Solvers", title, times["betahat"], "one `dsyrk`", times["dsyrk"], 1 / 1.5)
        )
    if work.request_target:
        peer, target = work.request_target
        found.append(Score("Fit requests", title, times["request"], peer, times[peer], target))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    words = parser.parse_args().words
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])  # which every entrant inherits
    found = []
    for work in WORKS:
        if any(word in work.title for word in words):
            with TemporaryDirectory() as folder, threadpool_limits(1):
                found += scores(work, contest(work, Path(folder)))
    conclude("solvers", found)


if __name__ == "__main__":
    main()
