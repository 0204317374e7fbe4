"""A model that goes out as a bundle and comes in again gives the same replies."""

import gzip
import re
from itertools import count

import numpy as np
import pytest

from betahat.data.limits import Limits
from betahat.pipeline.model import Model
from betahat.state import to_state
from betahat_service.bundles.annotations import require_types
from betahat_service.bundles.description import checked_description
from betahat_service.bundles.file import packed, unpacked
from betahat_service.bundles.shapes import require_shapes
from tests.contract.cases import EVERY, FORMULA
from tests.promises.make_folder import VIEWS, WISHES, table
from tests.promises.released import FOLDERS
from tests.promises.test_stored import serving_a_copy
from tests.server import ok, refused
from tests.service.bundles.editing import released_bundles
from tests.service.lines import OLS, at_one, fit_line

_NAMES = (f"moved-{k}" for k in count())


def exported(client, ref):
    return client.get(f"/v1/models/{ref}/export?format=bundle").raise_for_status().content


def _text(reply):
    """JSON may spell one number as 1e35 or as 1e+35."""
    return repr(reply.json()) if "json" in reply.headers["Content-Type"] else reply.text


def replies(client, model, views):
    """Without what the catalog gives a model."""
    path, rows = f"/v1/models/{model['id']}", table(len(model["classes"] or ()), 5, seed=1)
    asked = [client.get(path + view) for view in ("", *views)]
    asked += [client.post(f"{path}/predict", json={"columns": rows} | own) for own in ({}, *WISHES)]
    asked += [
        client.post(f"{path}/{own}", json={"columns": rows}) for own in ("evaluate", "effects")
    ]
    identity = f"{model['id']}|{model['created_at']}"
    return [(reply.status_code, re.sub(identity, "", _text(reply))) for reply in asked]


def assert_moves(source, target, model):
    moved = ok(target.post("/v1/models/import", content=exported(source, model["id"])), 201)
    assert moved["id"] != model["id"]
    assert ok(target.get(f"/v1/models/{moved['id']}")) == moved
    views = [view for view in VIEWS if view != "/report"]
    assert replies(target, moved, views) == replies(source, model, views)


@pytest.mark.slow
@pytest.mark.parametrize(
    "recipe",
    [
        {"model": {"type": "lasso"}, "formula": "log(y) ~ a * city + ns(b, 3)", "conformal": True},
        {"model": OLS, "formula": "y ~ age + month(sold) | store", "missing": "indicator"},
    ],
)
def test_an_imported_model_gives_the_same_replies(client, recipe):
    request = recipe | {"columns": table(), "weights": "years", "tags": {"team": "Tromsø"}}
    assert_moves(client, client, ok(client.post("/v1/models", json=request), 201))


def test_an_import_is_named_by_its_request_alone_and_keeps_its_tags(client):
    first, second, tag = next(_NAMES), next(_NAMES), next(_NAMES)
    model = fit_line(client, 3, name=first, tags={"run": tag})
    response = client.get(f"/v1/models/{first}/export?format=bundle")
    assert response.headers["Content-Disposition"] == f'attachment; filename="{first}.betahat"'
    assert response.content == exported(client, model["id"])
    unnamed = ok(client.post("/v1/models/import", content=response.text + "\n"), 201)
    assert (unnamed["name"], unnamed["version"]) == (None, None)
    headers = {"Content-Encoding": "gzip", "Idempotency-Key": second}
    retried = {"content": gzip.compress(response.content), "headers": headers}
    named = ok(client.post(f"/v1/models/import?name={second}", **retried), 201)
    assert ok(client.post(f"/v1/models/import?name={second}", **retried), 201) == named
    assert (named["version"], at_one(client, second)) == (1, 4)
    assert len(ok(client.get(f"/v1/models?tag=run:{tag}"))["items"]) == 3
    assert "another request" in refused(client.post(f"/v1/models/import?name={first}", **retried))
    assert "`name`" in refused(client.post("/v1/models/import?name=A", content=response.content))
    assert "for SQL" in refused(client.get(f"/v1/models/{first}/export?format=bundle&table=t"))


def test_every_released_model_passes_the_checks_and_keeps_every_bit(tmp_path):
    for file in released_bundles():
        (tmp_path / "bundle").write_bytes(file)
        model, description = unpacked(tmp_path / "bundle", Limits())
        require_types(model, Model)
        require_shapes(model, Limits())
        checked_description(description, model)
        assert packed(model, description) == file


@pytest.mark.slow
@pytest.mark.parametrize("case", EVERY)
def test_a_new_model_of_each_kind_passes_the_checks(client, case, tmp_path):
    columns = {name: cells.tolist() for name, cells in case.rows().items()}
    request = {"model": case.spec, "formula": FORMULA, "columns": columns}
    model = ok(client.post("/v1/models", json=request), 201)
    (tmp_path / "bundle").write_bytes(exported(client, model["id"]))
    require_shapes(unpacked(tmp_path / "bundle", Limits()).model, Limits())


def test_arrays_keep_their_order_in_memory(tmp_path):
    arrays = np.arange(6.0).reshape(2, 3), np.arange(6).reshape(2, 3).T, np.empty((0, 3), bool)
    (tmp_path / "bundle").write_bytes(packed(arrays, {}))
    for before, after in zip(
        arrays, to_state(unpacked(tmp_path / "bundle", Limits()).model)[1], strict=True
    ):
        np.testing.assert_array_equal(after, before, strict=True)
        assert np.isfortran(after) == np.isfortran(before)


@pytest.mark.slow
def test_the_deepest_and_the_longest_formulas_come_in(client):
    deep = "log(abs(" * 19 + "a" + "), 3)" * 19
    long = f"I(a{'+a-b' * 2_400})"
    for term in (deep, long):
        request = {"model": OLS, "formula": f"y ~ {term}", "columns": table()}
        model = ok(client.post("/v1/models", json=request), 201)
        ok(client.post("/v1/models/import", content=exported(client, model["id"])), 201)


@pytest.mark.system
@pytest.mark.parametrize("folder", sorted(FOLDERS.iterdir()), ids=lambda folder: folder.name)
def test_every_released_model_moves_to_another_server(folder, tmp_path, client):
    with serving_a_copy(folder, tmp_path, job_slots=0) as source:
        for model in ok(source.client.get("/v1/models?limit=1000"))["items"]:
            if model["name"] is None:
                assert_moves(source.client, client, model)
