"""Fits on files that are read a block at a time, again for each pass."""

import tracemalloc

import numpy as np
import pytest

from betahat import progress
from betahat.data.blocks import LocalBlocks
from betahat.data.limits import Limits
from betahat.data.table import Frame
from betahat.drift import profile
from betahat.evaluation.evaluate import EvaluateOptions, evaluate
from betahat.pipeline.train import train
from betahat_service.schemas.fits import FitRequest
from tests.scale.agreement import CASES, COLUMNS, assert_agree, dropped, fit_and_see, write_parts
from tests.server import Server, ok, refused
from tests.service.tables.uploading import parquet, upload

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def streaming(tmp_path_factory):
    """With too little memory to cache the table, or to rank all its rows at once."""
    root = tmp_path_factory.mktemp("streaming")
    with Server(root / "data", import_roots=root, max_fit_memory="400KB") as server:
        request = {"uri": str(write_parts(root / "parts"))}
        dataset = ok(server.client.post("/v1/datasets/import", json=request), 201)
        yield server.client, {"dataset_id": dataset["id"]}


@pytest.mark.parametrize(("request_", "tolerance"), CASES)
def test_a_streamed_fit_equals_one_in_memory(client, streaming, request_, tolerance):
    small, table = streaming
    expected = fit_and_see(client, request_, {"columns": COLUMNS})
    assert_agree(fit_and_see(small, request_, table), expected, tolerance)


def test_terms_are_dropped_as_in_memory(client, streaming):
    assert_agree(dropped(*streaming), dropped(client, {"columns": COLUMNS}), 1e-6)


def test_what_cannot_stream_is_refused_with_the_reason(streaming):
    small, table = streaming
    fit = {"formula": "y ~ a + b"} | table
    ols = ok(small.post("/v1/models", json=fit | {"model": {"type": "ols"}}), 201)["id"]
    by_row = {"type": "ols", "covariance": "cluster", "cluster": "c"}
    for path, request, reason in (
        ("/v1/models", fit | {"model": {"type": "kernel_ridge"}}, "Set `landmarks`"),
        ("/v1/models", fit | {"model": by_row}, "fewer clusters"),
        ("/v1/analyses/compare", fit | {"candidates": [{"model": by_row}]}, "follows each row"),
        (f"/v1/models/{ols}/predict", table, "as a dataset in a job"),
    ):
        assert reason in refused(small.post(path, json=request))


class Endless:
    """Rows that are made as they are read, so that only the fit can hold them."""

    names, unnamed, ordered, fills_absent = ("a", "b", "y", "sold", "firm"), (), True, False

    def __init__(self, n_rows):
        self.n_rows = n_rows

    def read(self, names):
        def frames():
            for start in range(0, self.n_rows, 4_000):
                rng = np.random.default_rng(start)
                a, b, noise = rng.normal(size=(3, 4_000))
                cells = {"a": a, "b": b, "y": a + noise, "sold": a + noise > 0, "firm": b // 0.1}
                rows = np.arange(start, start + 4_000)
                yield Frame(rows, np.column_stack([cells[name] for name in names]), {})

        return LocalBlocks(frames)


def peak_bytes(request, n_rows):
    request, limits = FitRequest.model_validate(request), Limits(memory_bytes=2 * 10**6)
    tracemalloc.start()
    try:
        model = train(request.model.root.estimator(), Endless(n_rows), request.roles(), limits)
        evaluate(model, Endless(n_rows), EvaluateOptions(bins=10, along=["b"]), limits)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("spec", "formula"),
    [
        ({"type": "ols", "covariance": "cluster", "cluster": "firm"}, "y ~ ns(a, df = 3) + b"),
        ({"type": "ridge", "penalties": [1, 2], "tuning": {"folds": 2}}, "y ~ a"),
        ({"type": "ols", "covariance": "hac", "time_column": "b"}, "y ~ a"),
        ({"type": "lasso"}, "y ~ a + b"),
        ({"type": "logistic", "covariance": "hc3"}, "sold ~ a"),
        ({"type": "logistic", "penalty": 0.1}, "sold ~ a"),
        ({"type": "lda"}, "sold ~ a + b"),
        ({"type": "kernel_ridge", "landmarks": 5, "penalty": 1}, "y ~ a + b"),
    ],
    ids=lambda value: value["type"] if isinstance(value, dict) else "",
)
def test_memory_does_not_grow_by_even_one_number_a_row(spec, formula, monkeypatch):
    monkeypatch.setattr(profile, "_MOST_BINNED", 20_000)  # so that both tables pass this bound
    few, many = (peak_bytes({"model": spec, "formula": formula}, n) for n in (48_000, 96_000))
    assert many - few < 8 * 48_000


@pytest.mark.parametrize(("kind", "target"), [("ols", "y"), ("logistic", "sold"), ("lasso", "y")])
def test_progress_moves_within_passes(tmp_path, kind, target):
    table = upload(tmp_path, parquet(**COLUMNS)).table(frame_cells=2_000)
    request = FitRequest.model_validate({"model": {"type": kind}, "formula": f"{target} ~ b + c"})
    heard = [0]
    with progress.reporting_to(heard.append):
        train(request.model.root.estimator(), table, request.roles(), Limits(10**5))
    shown = np.unique(np.maximum.accumulate(heard))
    assert (len(shown) > 3 * 9, shown[-1]) == (True, pytest.approx(1))  # passes, and their frames
    assert np.diff(shown).max() < 0.11
