"""Moves of an alias that are checked, and the history that they leave."""

from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
import pytest

from tests.server import Server, held_still, metric, ok, refused, wait_until
from tests.service.jobs import run_job
from tests.service.lines import OLS, fit_line

_NAMES = (f"checked-{k}" for k in count())
X = np.arange(40)
ROWS = {
    "x": X.tolist(),
    "g": ["a", "b", "c", "d"] * 10,
    "y": (1 + X + X % 3).tolist(),
    "sold": (X % 7 + X / 10 > 4).tolist(),
}


def upload(client, columns=ROWS):
    lines = [columns, *zip(*columns.values(), strict=True)]
    text = "".join(",".join(map(str, line)) + "\n" for line in lines)
    return ok(client.post("/v1/datasets", content=text), 201)["id"]


@pytest.fixture(scope="module")
def dataset(server):
    return upload(server.client)


def versions(client, *fits):
    """Their name. `live` points at the first."""
    name = next(_NAMES)
    for fit in fits:
        fields = {"formula": fit} if isinstance(fit, str) else fit
        ok(
            client.post("/v1/models", json={"model": OLS, "columns": ROWS, "name": name} | fields),
            201,
        )
    ok(move(client, name, 1))
    return name


def move(client, name, version, alias="live", **fields):
    return client.put(f"/v1/names/{name}/aliases/{alias}", json={"version": version} | fields)


def history(client, name, **query):
    return ok(client.get(f"/v1/names/{name}/history", params=query))


def test_a_worse_version_is_refused_with_both_losses_unless_they_are_near(client, dataset):
    name, require = versions(client, "y ~ x + g", "y ~ x"), {"dataset_id": dataset}
    own, current = (
        ok(client.post(f"/v1/models/{name}@{version}/evaluate", json=require))["metrics"]["mse"]
        for version in (2, 1)
    )
    excess = own / current - 1
    response = move(client, name, 2, require=require | {"tolerance": excess * 0.99})
    assert f"{own:.6g}, and that of {name}@1 is {current:.6g}" in refused(response, 409)
    problem = response.json()
    assert problem["code"] == "worse_than_current"
    assert (problem["check"]["loss"], problem["check"]["current_loss"]) == pytest.approx(
        (own, current)
    )
    assert [line["version"] for line in history(client, name)["items"]] == [1]

    moved = ok(move(client, name, 2, require=require | {"tolerance": excess * 1.01}))
    assert moved["check"] == problem["check"] | {"tolerance": excess * 1.01}
    assert history(client, name)["items"][0]["check"] == moved["check"]
    assert ok(move(client, name, 1, require=require))["previous_version"] == 2


def test_the_same_fit_a_new_alias_and_no_move_all_pass(client, dataset):
    name, require = versions(client, "y ~ x + g", "y ~ g + x", "y ~ 1"), {"dataset_id": dataset}
    assert ok(move(client, name, 2, require=require))["check"]["n_rows"] == 40
    assert ok(move(client, name, 2, require=require))["check"] is None
    assert ok(move(client, name, 3, "trial", require=require))["check"] is None
    refused(move(client, name, 3, "other", require={"dataset_id": "d_" + "0" * 24}), 404)


def test_the_current_version_sets_the_power_and_the_weights(client, dataset):
    def tweedie(power):
        return {"model": {"type": "glm", "family": "tweedie", "power": power}, "formula": "y ~ x"}

    name = versions(client, tweedie(1.1), tweedie(1.9) | {"weights": "x"})
    require = {"dataset_id": dataset, "subset": "x < 30"}
    check = ok(move(client, name, 2, require=require | {"tolerance": 100}))["check"]
    alone = ok(client.post(f"/v1/models/{name}@1/evaluate", json=require))
    assert (check["metric"], check["n_rows"]) == ("mean_deviance", 30)
    assert check["current_loss"] == pytest.approx(alone["metrics"]["mean_deviance"])


@pytest.mark.parametrize(
    ("new", "n_unscored", "words"),
    [
        ({"formula": "y ~ x + g", "subset": 'g != "d"'}, 10, "has not seen their levels"),
        ({"formula": "y ~ z", "columns": ROWS | {"z": ROWS["x"]}}, 40, 'a column "z"'),
    ],
)
def test_a_version_that_scores_fewer_rows_is_refused(client, dataset, new, n_unscored, words):
    name = versions(client, "y ~ 1", new)
    response = move(client, name, 2, require={"dataset_id": dataset, "tolerance": 100})
    assert words in refused(response, 409)
    assert response.json()["check"]["n_unscored"] == n_unscored


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("y ~ x", "log(y) ~ x", 'predicts "log(y)" and the current one "y"'),
        ("scale(y) ~ x", {"formula": "scale(y) ~ x", "subset": "x > 9"}, "other rows"),
        (
            "x ~ y",
            {"formula": "x ~ y", "columns": ROWS | {"x": [0, 1] * 20}, "model": {"type": "lda"}},
            "a classifier",
        ),
    ],
)
def test_losses_of_another_left_side_do_not_compare(client, dataset, old, new, words):
    name = versions(client, old, new)
    assert words in refused(move(client, name, 2, require={"dataset_id": dataset}))


@pytest.mark.parametrize(
    ("new", "words", "columns"),
    [
        ("y ~ log1p(x) * g", None, None),
        ("y ~ g + x", "in another order", []),
        ("log(y) ~ x + g", 'predicts "log(y)" and no longer "y"', []),
        ("y ~ x + sold", 'also needs "sold"; and no longer reads "g"', ["sold", "g"]),
        ({"formula": "y ~ x + g", "categorical": ["x"]}, "another kind of column", ["x"]),
        ({"formula": "sold ~ x + g", "model": {"type": "lda"}}, "is a classification", []),
    ],
)
def test_callers_are_told_what_changes_for_them(client, new, words, columns):
    warnings = ok(move(client, versions(client, "y ~ x + g", new), 2))["warnings"]
    assert [(own["code"], own["columns"]) for own in warnings] == (
        [("signature_changed", columns)] if words else []
    )
    assert all(words in own["message"] for own in warnings)


def test_another_threshold_is_told_though_no_loss_shows_it(client, dataset):
    specs = [{"type": "logistic"} | own for own in ({}, {"threshold": 0.5}, {"threshold": 0.9})]
    name = versions(client, *({"model": spec, "formula": "sold ~ x"} for spec in specs))
    assert ok(move(client, name, 2))["warnings"] == []
    moved = ok(move(client, name, 3, require={"dataset_id": dataset}))
    assert moved["check"]["loss"] == pytest.approx(moved["check"]["current_loss"])
    [warning] = moved["warnings"]
    assert warning["code"] == "threshold_changed"
    assert "from a probability of 0.9 on, and no longer 0.5" in warning["message"]


def test_of_moves_that_expect_one_version_only_one_is_made(client):
    name = versions(client, *["y ~ x"] * 7)
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda v: move(client, name, v, expected_version=1), range(2, 8)))
    assert sorted(reply.status_code for reply in replies) == [200, *[409] * 5]
    assert {reply.json().get("code") for reply in replies} == {None, "alias_moved"}
    assert len(history(client, name)["items"]) == 2
    assert "meant for a new alias" in refused(move(client, name, 1, expected_version=0), 409)
    assert "does not exist" in refused(move(client, name, 1, "new", expected_version=1), 409)
    ok(move(client, name, 1, "new", expected_version=0))


def test_the_history_pages_and_outlives_its_models(client):
    name = versions(client, "y ~ x", "y ~ g")
    ok(move(client, name, 2, note="Ünusual \u0000 <b>"))
    client.delete(f"/v1/names/{name}/aliases/live").raise_for_status()
    for version in (1, 2):
        client.delete(f"/v1/models/{name}@{version}").raise_for_status()
    first = history(client, name, limit=2)
    lines = first["items"] + history(client, name, cursor=first["next_cursor"])["items"]
    assert [(line["previous_version"], line["version"], line["note"]) for line in lines] == [
        (2, None, None),
        (1, 2, "Ünusual \u0000 <b>"),
        (None, 1, None),
    ]
    refused(client.get("/v1/names/never-used/history"), 404)


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    keys = {"api_keys": "old=key==", "named_keys": "ci=first=, ci=second, a.b@example.com=third"}
    settings = keys | {"named_predict_keys": "shop=fourth", "fit_processes": 1}
    with Server(tmp_path_factory.mktemp("named") / "data", **settings) as running:
        running.client.headers["Authorization"] = "Bearer old=key=="
        yield running


@pytest.mark.slow
def test_the_history_and_the_log_name_the_key(keyed):
    client, name = keyed.client, versions(keyed.client, "y ~ x")
    statuses = [
        client.put(
            f"/v1/names/{name}/aliases/live",
            json={"version": 1},
            headers={"Authorization": f"Bearer {key}"},
        ).status_code
        for key in ("first=", "second", "third", "fourth", "ci=second", "key==")
    ]
    assert statuses == [200, 200, 200, 403, 401, 401]
    actors = [line["actor"] for line in history(client, name)["items"]]
    assert actors == ["a.b@example.com", "ci", "ci", None]

    def logged():
        lines = [line for line in keyed.log_lines() if line.get("method") == "PUT"]
        return len(lines) == 7 and [line.get("actor") for line in lines]

    assert wait_until(logged) == [None, "ci", "ci", "a.b@example.com", "shop", None, None]
    assert "second" not in keyed.log.read_text().replace("seconds", "")


@pytest.mark.slow
def test_a_check_against_a_version_that_has_since_been_replaced_moves_nothing(keyed):
    client = keyed.client
    name, require = versions(client, "y ~ 1", "y ~ x", "y ~ x + g"), {"dataset_id": upload(client)}
    with ThreadPoolExecutor(1) as pool:
        with held_still(keyed.read_processes()):
            checked = pool.submit(move, client, name, 2, require=require)
            wait_until(lambda: metric(client, "betahat_read_queue_requests") == 1)
            ok(move(client, name, 3))
        assert "is version 3" in refused(checked.result(), 409)


def test_an_evaluation_is_kept_only_if_asked_and_goes_with_its_model(server, client):
    model = fit_line(client)["id"]
    path, rows = f"/v1/models/{model}", {"columns": {"x1": [0, 1, 2], "y": [1, 3, 6]}}
    ok(client.post(f"{path}/evaluate", json=rows))
    reply = ok(client.post(f"{path}/evaluate", json=rows | {"record": True, "bins": 2}))
    client.post(f"{path}/evaluate?format=html", json=rows | {"record": True}).raise_for_status()
    dataset = upload(client, rows["columns"])
    request = {"dataset_id": dataset, "record": True, "subset": "x1 > 0"}
    run_job(client, {"evaluate": {"model": model} | request})
    of_job, of_page, first = ok(client.get(f"{path}/evaluations"))["items"]
    assert first.items() >= (reply | {"request": {"record": True, "bins": 2}}).items()
    assert of_page["metrics"] == reply["metrics"]
    assert (of_job["n_rows"], of_job["dataset_ids"], first["dataset_ids"]) == (2, [dataset], [])
    assert of_job["created_at"] >= first["created_at"]
    client.delete(path).raise_for_status()
    assert model not in {row["model_id"] for row in server.rows("evaluations")}
