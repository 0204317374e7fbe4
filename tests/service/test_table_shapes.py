"""How the shapes of a JSON table meet a model's inputs."""

import pytest

from tests.server import ok, refused

COLUMNS = {"b": [1, 2, 4, 3], "a": [5, 1, 2, 2], "y": [15, 21, 42, 32]}  # y = 10·b + a
MATRIX = {"X": list(zip(COLUMNS["b"], COLUMNS["a"], strict=True)), "y": COLUMNS["y"]}


def fitted(client, **request):
    return ok(client.post("/v1/models", json={"model": {"type": "ols"}} | request), 201)


def predict(client, model, **request):
    return client.post(f"/v1/models/{model['id']}/predict", json=request)


@pytest.mark.parametrize(
    ("fit", "names", "expected"),
    [
        (MATRIX, ["x1", "x2"], 23),
        (MATRIX | {"feature_names": ["b", "a"]}, ["b", "a"], 23),
        ({"columns": COLUMNS, "target": "y", "features": ["a", "b"]}, ["a", "b"], 32),
        ({"columns": COLUMNS, "formula": "y ~ b + a"}, ["b", "a"], 23),
    ],
)
def test_unnamed_columns_are_the_inputs_in_order(client, fit, names, expected):
    model = fitted(client, **fit)
    assert [column["name"] for column in model["inputs"]] == names
    assert ok(predict(client, model, X=[[2, 3]]))["predictions"] == pytest.approx([expected])
    assert "2 are expected" in refused(predict(client, model, X=[[2, 3, 4]]))


@pytest.mark.parametrize("roles", [{"target": "y"}, {"formula": "y ~ ."}])
def test_an_order_that_came_from_json_keys_is_not_trusted(client, roles):
    model = fitted(client, columns=COLUMNS, **roles)
    assert "feature_names" in refused(predict(client, model, X=[[2, 3]]))
    reply = ok(predict(client, model, X=[[2, 3]], feature_names=["a", "b"]))
    assert reply["predictions"] == pytest.approx([32])


def test_an_absent_key_is_a_missing_value(client):
    model = fitted(client, columns=COLUMNS, target="y")
    reply = ok(predict(client, model, records=[{"a": 1, "b": 1}, {"b": 1}], on_unusable="null"))
    assert reply["predictions"] == [pytest.approx(11), None]
    assert reply["flags"] == [{"row": 1, "column": "a", "code": "missing_value"}]
    assert 'no value for "a"' in refused(predict(client, model, records=[{"b": 1}]))


def test_the_model_shows_each_inputs_profile(client):
    columns = {"x": [0, 10, None, 5], "f": [True, False, True, None], "y": [1, 2, 3, 5]}
    numeric, levels = fitted(client, columns=columns, target="y", missing="impute")["inputs"]
    assert (numeric["kind"], numeric["n_missing"]) == ("numeric", 1)
    assert numeric["deciles"] == pytest.approx(range(11))
    assert (levels["kind"], levels["n_missing"]) == ("categorical", 1)
    assert (levels["levels"], levels["level_counts"]) == ([False, True], [1, 2])
