"""A model through its file, and its requests through the service."""

import numpy as np
import pytest

from betahat_service.storage.artifacts import Artifact, write_artifact
from betahat_service.storage.files import LocalFile, checksum
from tests.contract.cases import EVERY, FORMULA, without
from tests.contract.outcomes import assert_same_model
from tests.fitting import UNCHECKED, fit, predictions
from tests.server import ok

pytestmark = pytest.mark.parametrize("case", EVERY)


def shapes(columns):
    """A table as `columns`, `records` and `X`."""
    lists = {name: values.tolist() for name, values in columns.items()}
    records = [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
    features = without(lists, "y")
    matrix = {"X": list(zip(*features.values(), strict=True)), "feature_names": list(features)}
    return [{"columns": lists}, {"records": records}, matrix | {"y": lists.get("y")}]


def served(client, model, table):
    reply = ok(client.post(f"/v1/models/{model['id']}/predict", json=table))
    return reply.get("probabilities", reply["predictions"])


def test_a_stored_model_predicts_as_the_fresh_one(case, tmp_path):
    fresh, new, path = fit(case.spec, case.rows(), formula=FORMULA), case.new_rows(), tmp_path / "m"
    write_artifact(fresh, path)
    stored = Artifact("m_1", LocalFile(path), checksum(path)).load().model
    assert_same_model(stored, fresh, new)
    np.testing.assert_allclose(predictions(stored, new), predictions(fresh, new), rtol=1e-11)


def test_the_three_shapes_agree(case, client):
    rows, new = (without(table, "city", "flag") for table in (case.rows(), case.new_rows()))
    expected = predictions(fit(case.spec, rows, **UNCHECKED), new)
    for table, new_table in zip(shapes(rows), shapes(new), strict=True):
        model = ok(client.post("/v1/models", json={"model": case.spec, "target": "y"} | table), 201)
        np.testing.assert_allclose(served(client, model, new_table), expected, 1e-5, 1e-6)


def test_the_returned_spec_gives_the_same_model(case, client):
    request, new = {"formula": FORMULA} | shapes(case.rows())[0], shapes(case.new_rows())[0]
    first = ok(client.post("/v1/models", json=request | {"model": case.spec}), 201)
    again = ok(client.post("/v1/models", json=request | {"model": first["spec"]}), 201)
    assert again["spec"] == first["spec"]
    np.testing.assert_allclose(served(client, again, new), served(client, first, new), 1e-9, 1e-12)
