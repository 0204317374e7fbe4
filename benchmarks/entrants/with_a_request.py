"""A whole fit request to a real server, on a dataset that it has stored."""

from contextlib import ExitStack
from io import BytesIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.entrants.entrant import Data, Run, enter
from benchmarks.entrants.specs import column_names, fit_request
from tests.server import Server, ok

_running = ExitStack()


def _requested(kind: str, data: Data) -> Run:
    client = _running.enter_context(Server(data.folder / "server", fit_processes=1)).client
    file = BytesIO()
    pq.write_table(pa.table([*data.x.T, data.y, data.folds], column_names(data)), file)
    dataset = ok(client.post("/v1/datasets", content=file.getvalue()), 201)
    request = fit_request(kind, data) | {"dataset_id": dataset["id"]}

    def run(_tolerance: float) -> list[float] | np.ndarray:
        model = ok(client.post("/v1/models", json=request), 201)
        if kind == "lasso_cv":
            return ok(client.get(f"/v1/models/{model['id']}/path"))["cv_error"]
        fields = ["estimate"] if kind == "ridge" else ["estimate", "std_error"]
        return [row[field] for field in fields for row in model["coefficients"]]

    return run


def ols(data: Data) -> Run:
    return _requested("ols", data)


def ridge(data: Data) -> Run:
    return _requested("ridge", data)


def lasso_cv(data: Data) -> Run:
    return _requested("lasso_cv", data)


def logistic(data: Data) -> Run:
    return _requested("logistic", data)


with _running:
    enter(ols, ridge, lasso_cv, logistic)
