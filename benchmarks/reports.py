"""The time and size of reports, of small models and of the largest.

    .venv/bin/python -m benchmarks.reports

Exits with 1 if one has 1 MB or more, or takes over three seconds.
"""

import sys
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from timeit import repeat

import msgspec
import numpy as np

from benchmarks import load
from tests.server import Server

# The type, rows, features and classes.
_MODELS = [
    ("ols", 50, 1, 0),
    ("ols", 250_000, 20, 0),
    ("ols", 3_000, 1_000, 0),
    ("lasso", 300, 10_000, 0),
    ("logistic", 20_000, 20, 10),
    ("kernel_ridge", 3_000, 20, 0),
]


def fit(server: Server, model_type: str, n_rows: int, n_features: int, n_classes: int) -> str:
    """The noise is skewed and uneven, since each warning adds a plot."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n_rows, n_features)).round(4)
    y = x[:, :20].sum(axis=1) + rng.lognormal(x[:, 0] / 2)
    if n_classes:
        y = y.argsort().argsort() * n_classes // n_rows
    request = {"model": {"type": model_type}, "X": x.tolist(), "y": y.tolist()}
    return load.post(server, "/v1/models", msgspec.json.encode(request))["id"]


def main() -> None:
    missed = False
    print("| Model | Rows × features | Seconds | kB |\n|---|--:|--:|--:|")
    with TemporaryDirectory() as folder, Server(Path(folder, "data")) as server:
        for model in _MODELS:
            get = partial(server.client.get, f"/v1/models/{fit(server, *model)}/report")
            seconds = median(repeat(get, number=1, repeat=5))
            size = len(get().raise_for_status().content)
            title = f"`{model[0]}`" + f", {model[3]} classes" * bool(model[3])
            print(f"| {title} | {model[1]:,} × {model[2]:,} | {seconds:.1f} | {size / 1e3:.0f} |")
            missed |= seconds > 3 or size >= 1e6
    sys.exit(missed)


if __name__ == "__main__":
    main()
