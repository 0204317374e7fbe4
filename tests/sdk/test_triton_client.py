"""Triton's own client can use the Open Inference Protocol's routes."""

import json

import pytest

from tests.sdk.tools import EXAMPLES, HERE, keyed_server, run
from tests.server import ok

pytestmark = pytest.mark.system


def test_triton_client(tmp_path):
    flats = json.loads((EXAMPLES / "flats.json").read_bytes())["records"]
    records = [flat | {"lift": row % 3 == 0} for row, flat in enumerate(flats)]
    fits = [
        ("flats", "ols", "price ~ area + age"),
        ("flats", "ols", "price ~ area + age + city + lift"),
        ("city", "lda", "city ~ area + age + price"),
        ("lift", "logistic", "lift ~ area + age"),
    ]
    with keyed_server(tmp_path) as server:
        for name, kind, formula in fits:
            fit = {"name": name, "model": {"type": kind}, "formula": formula, "records": records}
            ok(server.client.post("/v1/models", json=fit), 201)
        ok(server.client.put("/v1/names/flats/aliases/live", json={"version": 1}))

        apart = ("--noconftest", "--config-file", "/dev/null", "-p", "no:cacheprovider")
        print(run(server, tmp_path, "pytest", *apart, HERE / "triton_cases.py"))
