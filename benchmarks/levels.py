"""One-row predictions of a model with 1,000 levels, beside one with 3.

    .venv/bin/python -m benchmarks.levels

Needs wrk. Exits with 1 if the many levels halve the rate.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import numpy as np

from benchmarks import load
from tests.server import Server

_ROWS = 5_000
_ONE_ROW = msgspec.json.encode({"records": [{"x": 0, "shop": "shop 2"}]})


def predict_path(server: Server, n_levels: int) -> str:
    x, y = np.random.default_rng(0).normal(size=(2, _ROWS)).tolist()
    columns = {"x": x, "shop": [f"shop {row % n_levels}" for row in range(_ROWS)], "y": y}
    body = msgspec.json.encode({"model": {"type": "ols"}, "target": "y", "columns": columns})
    return f"/v1/models/{load.post(server, '/v1/models', body)['id']}/predict"


def main() -> None:
    with TemporaryDirectory() as folder, Server(Path(folder, "data")) as server:
        sides = [(server, predict_path(server, n_levels), _ONE_ROW) for n_levels in (3, 1_000)]
        few, many = load.rates_in_turns(*sides)
    print(f"3 levels: {few:,.0f} a second; 1,000 levels: {many:,.0f}; ratio {many / few:.2f}")
    sys.exit(many < few / 2)


if __name__ == "__main__":
    main()
