"""Whatever is done to a good request, the answer is a success or a short problem."""

import copy
import json
import random

import pytest

from betahat_service.api import examples
from betahat_service.schemas.evaluations import EvaluateRequest
from betahat_service.schemas.fits import FitRequest
from betahat_service.schemas.predictions import PredictRequest
from betahat_service.schemas.specs import TYPES
from tests.server import ok, refused, wait_until

pytestmark = pytest.mark.slow

ODD_VALUES = [
    *(None, True, False, 0, 1, -1, 2, 0.5, 1e-320, 1e-150, 1e150, 1.7e308, 2**63, -(10**400)),
    *("", " ", "\0", "é" * 3000, "../..", "area", "city", "price", "Oslo", "y", "x1"),
    *("null", "impute", "prediction", "frequency", "cluster", "price ~ .", "~", "city ~ 0"),
    *([], [[]], [None], [0], [1, 2], ["area"], ["city", "city"], {}, {"": None}, {"city": 1}),
]
SPECS = [spec for kind in TYPES.values() for spec in kind.examples]
FIELDS = sorted(
    {
        name
        for schema in (FitRequest, PredictRequest, EvaluateRequest, *TYPES.values())
        for name in schema.model_fields
    }
)


def containers(node):
    if isinstance(node, dict | list):
        yield node
        for child in node.values() if isinstance(node, dict) else node:
            yield from containers(child)


def mutated(request, rng):
    request = copy.deepcopy(request)
    for _ in range(rng.choice([1, 1, 2])):
        node, value = rng.choice(list(containers(request))), copy.deepcopy(rng.choice(ODD_VALUES))
        keys = list(node) if isinstance(node, dict) else range(len(node))
        match rng.choice(["replace", "replace", "remove", "add"]):
            case "replace" if keys:
                node[rng.choice(keys)] = value
            case "remove" if keys:
                del node[rng.choice(keys)]
            case _:
                (node if isinstance(node, dict) else request)[rng.choice(FIELDS)] = value
    body = bytearray(json.dumps(request).encode())
    if rng.random() < 0.1:
        body[rng.randrange(len(body))] = rng.randrange(256)
    return bytes(body)


def check(client, path, requests, count):
    rng, statuses = random.Random(0), set()
    for _ in range(count):
        body = mutated(rng.choice(requests), rng)
        response = client.post(path, content=body)
        assert response.status_code in (200, 201, 202, 400, 404, 422), body
        if response.is_error:
            refused(response, response.status_code)
        statuses.add(response.status_code)
    assert min(statuses) < 300  # so the mutations do not all stop at the door
    assert {400, 422} <= statuses


def test_mutated_fits(client):
    tables = [fit | {"name": None} for fit in examples.FIT.values()]
    requests = tables * len(SPECS) + [fit | {"model": spec} for fit in tables for spec in SPECS]
    check(client, "/v1/models", requests, 500)


@pytest.mark.parametrize("action", ["predict", "evaluate"])
@pytest.mark.parametrize("example", ["ols", "logistic"])
def test_mutated_uses(client, action, example):
    fit = examples.FIT[example] | {"name": None}
    model = client.post("/v1/models", json=fit).headers["location"]
    table = {key: fit[key] for key in ("columns", "X", "y") if key in fit}
    check(client, f"{model}/{action}", [table, table, examples.PREDICT], 250)


def test_mutated_jobs(client):
    check(client, "/v1/jobs", list(examples.JOB.values()), 150)
    wait_until(lambda: all(job["finished_at"] for job in ok(client.get("/v1/jobs"))["items"]), 120)
    failed = ok(client.get("/v1/jobs?state=failed"))["items"]
    assert {job["error"]["status"] for job in failed} == {422}


def test_mutated_inferences(client):
    model = ok(client.post("/v1/models", json=examples.FIT["ols"] | {"name": None}), 201)
    request = examples.INFER | {
        "id": "1",
        "parameters": {"interval": "confidence", "on_unusable": "impute"},
        "outputs": [{"name": "upper"}],
    }
    rng = random.Random(0)
    path = f"/v2/models/{model['id']}/infer"
    replies = [client.post(path, content=mutated(request, rng)) for _ in range(500)]
    assert {reply.status_code for reply in replies} == {200, 400}
    assert max(len(reply.content) for reply in replies) < 2000
