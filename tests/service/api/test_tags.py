"""Changing a model's tags, and finding models by them."""

from concurrent.futures import ThreadPoolExecutor
from secrets import token_hex

import pytest

from tests.promises.released import FOLDERS
from tests.promises.test_stored import serving_a_copy
from tests.server import ok, refused
from tests.service.lines import fit_line


def patch(client, model, tags):
    return client.patch(f"/v1/models/{model['id']}", json={"tags": tags})


def found(client, *tags, **query):
    page = ok(client.get("/v1/models", params={"tag": tags} | query))
    return [item["id"] for item in page["items"]]


def test_tags_are_merged_and_nothing_else_changes(client):
    model = fit_line(client, tags={"team": "a", "review": "due", "old": "x"})
    changed = ok(patch(client, model, {"review": "passed", "old": None, "never": None, "new": ""}))
    assert changed == model | {"tags": {"team": "a", "review": "passed", "new": ""}}
    assert ok(client.get(f"/v1/models/{model['id']}")) == changed


def test_the_list_has_the_models_with_all_the_tags_asked_for(client):
    run = token_hex(4)
    a, b, c = (fit_line(client, tags={"run": run, "at": at}) for at in ("10:30", "11:00", "10:30"))
    assert found(client, f"run:{run}") == [c["id"], b["id"], a["id"]]
    assert found(client, f"run:{run}", "at:10:30") == [c["id"], a["id"]]
    assert found(client, f"run:{run}", "at:10") == found(client, f"run:{run}", type="lda") == []
    page = ok(client.get("/v1/models", params={"tag": f"run:{run}", "limit": 2}))
    assert found(client, f"run:{run}", cursor=page["next_cursor"]) == [a["id"]]
    ok(patch(client, a, {"at": None}))
    ok(patch(client, b, {"at": "10:30"}))
    client.delete(f"/v1/models/{c['id']}")
    assert found(client, f"run:{run}", "at:10:30") == [b["id"]]


def test_changes_at_the_same_time_are_all_kept(client):
    model, keys = fit_line(client), [f"k{at}" for at in range(12)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda key: ok(patch(client, model, {key: "v"})), keys))
    assert ok(client.get(f"/v1/models/{model['id']}"))["tags"] == dict.fromkeys(keys, "v")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({}, "tags"),
        ({"tags": {"a": 1}}, "tags"),
        ({"tags": {"a": "b" * 1001}}, "1000"),
        ({"tags": {}, "name": "other"}, "name"),
        ({"tags": {str(at): "" for at in range(100)}}, "would leave 101 tags"),
    ],
)
def test_a_faulty_change_changes_nothing(client, body, words):
    path = f"/v1/models/{fit_line(client, tags={'a': 'b'})['id']}"
    assert words in refused(client.patch(path, json=body)).replace(",", "")
    assert ok(client.get(path))["tags"] == {"a": "b"}


def test_a_filter_needs_a_colon_and_a_change_a_model(client):
    assert "team:pricing" in refused(client.get("/v1/models?tag=team"))
    refused(patch(client, {"id": "nothing"}, {}), 404)


@pytest.mark.slow
def test_the_tags_of_a_released_catalog_are_found(tmp_path):
    with serving_a_copy(FOLDERS / "format-1", tmp_path, job_slots=0) as server:
        items = ok(server.client.get("/v1/models"))["items"]
        [tagged] = [model for model in items if model["tags"] == {"team": "Tromsø"}]
        assert found(server.client, "team:Tromsø") == [tagged["id"]]
        ok(patch(server.client, tagged, {"team": "Bergen"}))
        assert found(server.client, "team:Tromsø") == []
