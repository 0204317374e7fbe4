"""A model of format 1 kept no recipe, so it gets one that is rebuilt from it."""

import pytest

from tests.promises.make_folder import table
from tests.promises.released import FOLDERS
from tests.promises.test_stored import assert_holds, serving_a_copy
from tests.server import ok, refused
from tests.service.lines import OLS

pytestmark = pytest.mark.slow

# The table that the folder's models were fitted to, with a column that they must not pick up.
EXTRA = {"row": list(range(48))}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving_a_copy(FOLDERS / "format-1", tmp_path_factory.mktemp("early"), job_slots=0) as own:
        own.early = ok(own.client.get("/v1/models"))["items"]
        yield own


def assert_same(client, old, new, columns):
    for field in ("spec", "target", "classes", "n_rows", "coefficients"):
        assert_holds(new[field], _without_unknowns(old[field]), f"{old['recipe']} {field}")
    assert new["statistics"]["deviance"] == pytest.approx(old["statistics"]["deviance"], rel=1e-9)
    rows = {"columns": {own["name"]: columns[own["name"]] for own in old["inputs"]}}
    for wishes in ({}, {"interval": "prediction"}):
        before, after = (
            client.post(f"/v1/models/{own['id']}/predict", json=rows | wishes).json()
            for own in (old, new)
        )
        for field in ("predictions", "upper"):
            assert_holds(after.get(field), before.get(field), f"{old['recipe']} {field}")


def _without_unknowns(value):
    """Format 1 cannot say whether a coefficient is `identified`."""
    if not (isinstance(value, list) and value and isinstance(value[0], dict)):
        return value
    return [{name: own for name, own in row.items() if name != "identified"} for row in value]


def test_every_released_model_is_refitted_to_the_same_model(server):
    client = server.client
    assert len(server.early) == 60
    for listed in server.early:
        old = ok(client.get(f"/v1/models/{listed['id']}"))
        n_classes = len(old["classes"] or ()) if old["target"] == "y" else 0
        columns = table(n_classes) | EXTRA
        new = ok(client.post(f"/v1/models/{old['id']}/refit", json={"columns": columns}), 201)
        assert (new["recipe"], new["parent"]) == (old["recipe"], old["id"])
        assert_same(client, old, new, columns)


def test_what_came_from_the_table_or_by_default_is_left_out(server):
    recipes = [ok(server.client.get(f"/v1/models/{own['id']}"))["recipe"] for own in server.early]
    for recipe in (
        {"model": {"type": "lda"}, "target": "city", "features": ["a", "b"]},
        {"model": {"type": "kernel_logistic", "penalty": 0.01}, "formula": "y ~ a + city"},
        {"model": OLS, "formula": "y ~ a + b + c + city + flag"},
        {"model": OLS, "formula": "y ~ a", "missing": "impute", "keep_sample": False},
        {"model": {"type": "logistic", "threshold": 0.3}, "formula": "I(y > 3) ~ a"},
    ):
        assert recipe in recipes


def as_early(server, columns, **recipe):
    """A new model, described as format 1 would have."""
    model = ok(server.client.post("/v1/models", json={"columns": columns} | recipe), 201)
    with server.catalog() as catalog, catalog:
        catalog.execute(
            "UPDATE models SET description = "
            "CAST(json_remove(CAST(description AS TEXT), '$.recipe') AS BLOB) WHERE id = ?",
            [model["id"]],
        )
    return ok(server.client.get(f"/v1/models/{model['id']}"))


@pytest.mark.parametrize(
    "recipe",
    [
        {"formula": "y ~ 0 + . + log(b)", "exclude": ["b"], "categorical": ["store"]},
        {"formula": "log(y) ~ c:a + . + offset(b/9)", "offset": "odd name", "exclude": ["b"]},
        {"formula": "y ~ (. - b)^2 - a", "exclude": ["store"], "base_levels": {"flag": True}},
        {"target": "y", "categorical": ["store"], "base_levels": {"store": 2}, "exposure": "b"},
        {"target": "flag", "model": {"type": "lda", "priors": [0.2, 0.8], "positive_class": False}},
        {"target": "y", "model": {"type": "kernel_ridge", "gamma": 0.02, "tuning": {"folds": 3}}},
    ],
)
def test_roles_that_were_not_kept_are_rebuilt(server, recipe):
    whole = table()
    columns = {name: whole[name] for name in ("a", "b", "c", "flag", "store", "y")}
    columns["odd name"] = whole["years"]
    old = as_early(server, columns, **{"model": OLS} | recipe)
    request = {"columns": EXTRA | columns}
    new = ok(server.client.post(f"/v1/models/{old['id']}/refit", json=request), 201)
    assert_same(server.client, old, new, columns)


def test_a_dot_that_cannot_be_written_out_is_asked_for(server):
    columns = {"a`b": table()["a"], "y": table()["y"]}
    old = as_early(server, columns, model=OLS, formula="log(y) ~ .")
    path, rows = f"/v1/models/{old['id']}/refit", {"columns": columns}
    assert old["recipe"] is None
    assert "Give `formula` in `changes`" in refused(server.client.post(path, json=rows))
    new = ok(server.client.post(path, json=rows | {"changes": {"formula": "log(y) ~ ."}}), 201)
    assert new["coefficients"] == old["coefficients"]


def test_a_dot_too_long_for_a_formula_becomes_features(server):
    names = [letter * 4_000 for letter in "abc"]
    columns = {name: table()[name[0]] for name in [*names, "y"]}
    recipe = as_early(server, columns, model=OLS, formula="y ~ .")["recipe"]
    assert recipe == {"model": OLS, "target": "y", "features": names}


def test_its_warnings_get_their_fixes(server):
    [listed] = (own for own in server.early if own["formula"] == "y ~ a + I(2 * a)")
    warning, *_ = ok(server.client.get(f"/v1/models/{listed['id']}"))["warnings"]
    assert (warning["code"], warning["fix"]) == ("aliased", {"formula": "y ~ a"})
