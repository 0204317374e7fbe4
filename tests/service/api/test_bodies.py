"""How a body may be sent, and the limits of a server that has been set small ones."""

import codecs
import gzip
import json
import resource
import sys

import numpy as np
import psutil
import pytest

from tests.server import Server, ok, refused, wait_until
from tests.service.lines import at_one, fit_line, line, start_fit, status_of

GZIP = {"Content-Encoding": "gzip"}
LINE = json.dumps(line()).encode()
LIMIT = 10**6


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small") / "data"
    settings = {"max_body_size": "1MB", "max_levels": 3, "max_design_columns": 10}
    with Server(
        folder, fit_processes=1, time_limit=3, client_timeout=2, cache_size=0, **settings
    ) as server:
        yield server


def slope(response):
    return pytest.approx(ok(response, 201)["coefficients"][1]["estimate"])


def in_chunks(content, size):
    """httpx then declares no length."""
    return (content[start : start + size] for start in range(0, len(content), size))


@pytest.mark.parametrize(
    ("content", "headers"),
    [
        (LINE, {}),
        (LINE, {"Content-Type": "application/x-www-form-urlencoded"}),
        (codecs.BOM_UTF8 + LINE, {}),
        (gzip.compress(LINE), GZIP),
        (gzip.compress(LINE[:9]) + gzip.compress(b"") + gzip.compress(LINE[9:]), GZIP),
        (gzip.compress(LINE.rjust(2**19)), GZIP),
    ],
    ids=["no type", "curl's type", "byte order mark", "gzip", "gzip members", "whole pieces"],
)
def test_a_body_is_read_whole_or_in_chunks(client, content, headers):
    assert slope(client.post("/v1/models", content=content, headers=headers)) == 2
    assert slope(client.post("/v1/models", content=in_chunks(content, 7), headers=headers)) == 2


def test_a_small_gzip_of_a_large_prediction_is_read_whole(client):
    path = f"/v1/models/{fit_line(client)['id']}/predict"
    content = gzip.compress(json.dumps({"X": [[1], [2]] * 100_000}).encode())
    reply = ok(client.post(path, content=content, headers=GZIP))
    np.testing.assert_allclose(reply["predictions"], [3, 5] * 100_000)


@pytest.mark.parametrize(
    ("content", "encoding", "status", "words"),
    [
        (LINE, "gzip", 400, "not valid gzip"),
        (gzip.compress(LINE) + b"more", "gzip", 400, "not valid gzip"),
        (gzip.compress(LINE)[:-4], "gzip", 400, "cut off"),
        (b"", "gzip", 400, "cut off"),
        (LINE, "br", 415, '"br"'),
        (b"[1]", "identity", 422, "JSON object"),
    ],
    ids=["plain", "trailing bytes", "cut off", "empty", "brotli", "array"],
)
def test_a_wrong_body_is_refused(client, content, encoding, status, words):
    response = client.post("/v1/models", content=content, headers={"Content-Encoding": encoding})
    assert words in refused(response, status)


@pytest.mark.slow
@pytest.mark.parametrize("way", ["declared", "chunked", "gzip"])
def test_the_size_limit_is_exact_however_the_body_comes(small, way):
    def post(path, size):
        body = LINE.ljust(size)
        content = {
            "declared": body,
            "chunked": in_chunks(body, 50_000),
            "gzip": gzip.compress(body),
        }
        return small.client.post(path, content=content[way], headers=GZIP if way == "gzip" else {})

    model = ok(post("/v1/models", LIMIT), 201)
    for path in ("/v1/models", f"/v1/models/{model['id']}/predict"):
        assert "1 MB (BETAHAT_MAX_BODY_SIZE)" in refused(post(path, LIMIT + 1), 413)
    assert not small.files("scratch")


@pytest.mark.slow
def test_the_limits_of_a_fit_are_settings(small):
    levels = {"columns": {"a": list("abcd") * 2, "y": list(range(8))}, "X": None, "y": None}
    wide = {"X": np.random.default_rng(0).normal(size=(6, 11)).tolist()}
    for fields, setting in ((levels, "MAX_LEVELS"), (wide, "MAX_DESIGN_COLUMNS")):
        assert setting in refused(small.client.post("/v1/models", json=line(target="y", **fields)))


@pytest.mark.slow
def test_classes_have_a_lower_limit_unless_that_on_levels_is_set(small, server):
    for own, n_classes in ((server, 1_001), (small, 4)):
        labels = [f"class {k % n_classes}" for k in range(3 * n_classes)]
        request = {"model": {"type": "logistic"}, "X": [[1]] * len(labels), "y": labels}
        detail = refused(own.client.post("/v1/models", json=request))
        assert f"over {n_classes - 1:,} distinct values" in detail
        assert "BETAHAT_MAX_LEVELS" in detail


@pytest.mark.slow
def test_a_model_that_the_cache_cannot_hold_still_predicts(small):
    model = fit_line(small.client)
    assert at_one(small.client, model["id"]) == at_one(small.client, model["id"]) == 3


@pytest.mark.slow
def test_silent_clients_and_endless_fits_lose_their_places(small):
    [worker] = small.fit_processes()
    worker.suspend()
    silent, endless = start_fit(small, held_back=1), start_fit(small)
    assert (status_of(silent), status_of(endless)) == (408, 422)
    assert not worker.is_running()
    wait_until(lambda: not small.files("scratch"))
    assert fit_line(small.client)["n_rows"] == 6


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="sets another process's limits")
@pytest.mark.parametrize("writer", ["server", "worker"])
def test_a_disk_that_takes_no_more_is_a_507(small, writer):
    fit_line(small.client)
    process = psutil.Process(small.process.pid) if writer == "server" else small.fit_processes()[0]
    usual, before = process.rlimit(resource.RLIMIT_FSIZE), small.files("models")
    process.rlimit(resource.RLIMIT_FSIZE, (50, usual[1]))
    response = small.client.post("/v1/models", json=line())
    process.rlimit(resource.RLIMIT_FSIZE, usual)
    assert "disk is full" in refused(response, 507)
    assert (small.files("models"), small.files("scratch")) == (before, set())
    assert fit_line(small.client)["n_rows"] == 6
