"""Serves least squares by betahat and by the usual service, in turns.

    .venv/bin/python -m benchmarks.serving [--megabytes 100] [--repeats 3]

Needs Linux and wrk. Exits with 1 if a target is missed.
"""

import argparse
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from timeit import repeat

import msgspec
import numpy as np

from benchmarks import load
from tests.server import Server

_FEATURES = 20
_BYTES_PER_NUMBER = 19.6  # a standard normal at full precision, and its comma
_SAMPLE_SECONDS = 0.005
_SETTLING_SECONDS = 4  # for whatever a server starts in the background


class UsualServer(Server):
    """With uvloop and httptools, and without an access log, as betahat runs."""

    def __init__(self, data_dir: Path) -> None:
        super().__init__(data_dir)
        data_dir.mkdir()
        self.environment["MODELS_FOLDER"] = str(data_dir)

    @property
    def command(self) -> list[str]:
        uvicorn = [sys.executable, "-m", "uvicorn", "benchmarks.usual_service:app"]
        return [*uvicorn, "--port", str(self.port), "--no-access-log"]


@dataclass(frozen=True)
class Bodies:
    small_fit: bytes
    large_fit: bytes
    one_row: bytes


@dataclass(frozen=True)
class Figures:
    start_seconds: float
    idle_bytes: int
    predictions_a_second: float
    fit_seconds: float
    peak_bytes: int
    p99_seconds: float
    answers: list[float]  # the large fit's coefficients, then the small fit's prediction


def make_bodies(megabytes: float) -> Bodies:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(int(megabytes * 1e6 / _BYTES_PER_NUMBER / (_FEATURES + 1)), _FEATURES))
    y = 3 + x @ rng.normal(size=_FEATURES) + rng.normal(size=len(x))
    small, large = (
        msgspec.json.encode({"model": {"type": "ols"}, "X": x[:n].tolist(), "y": y[:n].tolist()})
        for n in (1000, len(x))
    )
    return Bodies(small, large, msgspec.json.encode({"X": x[:1].tolist()}))


def both_servers(folder: Path) -> list[Server]:
    folder.mkdir()
    return [Server(folder / "betahat"), UsualServer(folder / "usual")]


def predict_path(server: Server, bodies: Bodies) -> str:
    return f"/v1/models/{load.post(server, '/v1/models', bodies.small_fit)['id']}/predict"


def prediction_rates(servers: list[Server], bodies: Bodies) -> list[float]:
    with ExitStack() as running:
        sides = [
            (server, predict_path(server, bodies), bodies.one_row)
            for server in map(running.enter_context, servers)
        ]
        time.sleep(_SETTLING_SECONDS)
        return load.rates_in_turns(*sides)


def measure(server: Server, rate: float, bodies: Bodies, repeats: int) -> Figures:
    launched = time.perf_counter()
    with server:
        start_seconds = time.perf_counter() - launched
        predict = partial(load.post, server, predict_path(server, bodies), bodies.one_row)
        fit = partial(load.post, server, "/v1/models", bodies.large_fit)
        time.sleep(_SETTLING_SECONDS)
        memory = partial(load.memory, server)
        idle_bytes = memory()
        # Each figure has its own fits, so that taking one does not disturb another.
        peaks = [load.peak_during(fit, memory, _SAMPLE_SECONDS)[1] for _ in range(repeats)]
        fit_seconds = repeat(fit, number=1, repeat=repeats)
        latencies = [each for _ in range(repeats) for each in load.latencies_during(fit, predict)]
        answers = [row["estimate"] for row in fit()["coefficients"]] + predict()["predictions"]
    return Figures(
        start_seconds,
        idle_bytes,
        rate,
        median(fit_seconds),
        max(peaks),
        float(np.quantile(latencies, 0.99)),
        answers,
    )


def report(ours: Figures, usual: Figures) -> bool:
    """Prints the table, and says whether every target is met."""
    rows = [
        ("One-row predictions a second", "predictions_a_second", 1, "4 times or more"),
        ("Large fit, ms", "fit_seconds", 1e3, "half or less"),
        ("Peak memory in that fit, MB", "peak_bytes", 1e-6, "half or less"),
        ("p99 of predictions in that fit, ms", "p99_seconds", 1e3, "under 20 ms"),
        ("Idle memory, MB", "idle_bytes", 1e-6, ""),
        ("From launch to first answer, ms", "start_seconds", 1e3, ""),
    ]
    met = {
        "predictions_a_second": ours.predictions_a_second >= 4 * usual.predictions_a_second,
        "fit_seconds": ours.fit_seconds <= usual.fit_seconds / 2,
        "peak_bytes": ours.peak_bytes <= usual.peak_bytes / 2,
        "p99_seconds": ours.p99_seconds < 0.02,
    }
    print("| | betahat | usual | ratio | target |\n|---|---|---|---|---|")
    for title, figure, unit, target in rows:
        a, b = unit * getattr(ours, figure), unit * getattr(usual, figure)
        verdict = "" if met.get(figure, True) else " MISSED"
        print(f"| {title} | {a:,.0f} | {b:,.0f} | {a / b:.2g} | {target}{verdict} |")
    return all(met.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=100)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    bodies = make_bodies(arguments.megabytes)
    print(f"The large fit's body has {len(bodies.large_fit) / 1e6:.1f} MB.")
    with TemporaryDirectory() as folder:
        rates = prediction_rates(both_servers(Path(folder, "turns")), bodies)
        ours, usual = (
            measure(server, rate, bodies, arguments.repeats)
            for server, rate in zip(both_servers(Path(folder, "alone")), rates, strict=True)
        )
    np.testing.assert_allclose(ours.answers, usual.answers, rtol=1e-9)
    sys.exit(not report(ours, usual))


if __name__ == "__main__":
    main()
