"""A damaged or edited bundle is refused, or else harms nothing."""

import gzip
import pickle
import random
import re
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from betahat.data.limits import Limits
from betahat.errors import LimitError
from betahat_service.bundles.file import sealed, unpacked
from betahat_service.bundles.shapes import require_shapes
from betahat_service.errors import BundleError
from tests.promises.make_folder import VIEWS, WISHES, table
from tests.server import Server, ok, refused
from tests.service.bundles.editing import (
    HOSTILE,
    content_of,
    edited,
    part,
    places,
    released_bundles,
    resealed,
    set_values,
    values_of,
)
from tests.service.lines import OLS

pytestmark = pytest.mark.slow

_MOST_BYTES = 2 * 10**6


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("imports") / "data", max_body_size=_MOST_BYTES) as own:
        yield own


@pytest.fixture(scope="module")
def file(server):
    formula = "y ~ log(b) + I(a + 1) + I(2 * a) + city + bs(c, df = 4)"
    request = {"model": OLS, "formula": formula, "columns": table(), "conformal": True}
    model = ok(server.client.post("/v1/models", json=request), 201)
    return server.client.get(f"/v1/models/{model['id']}/export?format=bundle").content


def refusal(server, file, status=422, **options):
    """Having checked that nothing was stored."""
    before = len(server.rows("models")), server.files("models")
    detail = refused(server.client.post("/v1/models/import", content=file, **options), status)
    assert (len(server.rows("models")), server.files("models")) == before
    return detail


def test_any_change_to_the_bytes_is_noticed(file, tmp_path):
    chance = random.Random(0)
    for at in [*range(120), *chance.sample(range(len(file)), 300), len(file) - 1]:
        flipped = bytes([file[at] ^ 1 << chance.randrange(8)])
        for middle, end in ((flipped, at + 1), (b"", at + 1), (b"0", at), (b"", len(file))):
            (tmp_path / "bundle").write_bytes(file[:at] + middle + file[end:])
            with pytest.raises(BundleError):
                unpacked(tmp_path / "bundle", Limits())


def test_what_is_no_bundle_is_told_so(server, file):
    stored = next(iter(server.files("models"))).read_bytes()
    for other in (b"", b"{}", b"[" * 10**5, pickle.dumps(print), stored, file[:-1], file * 2):
        assert "is not a bundle" in refusal(server, other)
    assert "checksum" in refusal(server, file.replace(b"Bergen", b"Bergem"))
    assert "format 99" in refusal(server, re.sub(rb"\d+", b"99", file, count=1))
    assert "layout" in refusal(server, sealed(b'{"path": "/etc/passwd"}'))


def test_a_bundle_over_the_limit_is_refused_however_small_it_is_sent(server):
    blank = b" " * (_MOST_BYTES + 1)
    assert "BETAHAT_MAX_BODY_SIZE" in refusal(server, blank, 413)
    refusal(server, gzip.compress(blank * 20), 413, headers={"Content-Encoding": "gzip"})


def test_too_many_classes_are_blamed_on_a_setting_that_exists(server, tmp_path):
    request = {"model": {"type": "lda"}, "X": [[x] for x in range(9)], "y": list("abc" * 3)}
    model = ok(server.client.post("/v1/models", json=request), 201)
    export = server.client.get(f"/v1/models/{model['id']}/export?format=bundle")
    (tmp_path / "bundle").write_bytes(export.content)
    with pytest.raises(LimitError, match="BETAHAT_MAX_LEVELS"):
        require_shapes(unpacked(tmp_path / "bundle", Limits()).model, Limits(classes=2))


def _array(content, tag, field):
    return content["arrays"][part(content, tag)[field]["array"]]


def _change_array(tag, field, change):
    def edit(content):
        set_values(array := _array(content, tag, field), change(values_of(array)))

    return edit


def _change(tag, **fields):
    return lambda content: part(content, tag).update(fields)


def _describe(**fields):
    return lambda content: content["description"].update(fields)


def _nested(depth):
    operand = {"cell": {"position": 0}}
    for _ in range(depth):
        operand = {"apply": {"function": "abs", "operand": operand}}
    return operand


def _unused_part(content):
    operand = {"combine": {"operands": [_nested(0)] * 2, "operators": ["; DROP TABLE data; --"]}}
    variable = {"powers": {"operand": operand}}
    part(content, "encoder")["parts"].append(
        {"part": {"label": "x", "reads": [0], "variable": variable}}
    )


EDITS = {
    "an unknown class": (_change("fit", predictor={"os.system": {}}), "does not know"),
    "an unknown field": (_change("fit", path_to_follow="/"), "does not know"),
    "a field that is never stored": (_change("fit", examine="print"), "wrong type"),
    "a function's name": (_change("apply", function="__import__"), "do not fit"),
    "an operator that nothing calls": (_unused_part, "do not fit"),
    "a link": (_change("linear", link="eval"), "wrong type"),
    "text for a number": (_change("constant", value="1); DROP TABLE data"), "wrong type"),
    "a class in another's place": (_change("fit", predictor=_nested(0)), "wrong type"),
    "a flag for a header": (_change("fit", unchecked=["a\r\nb: c"]), "wrong type"),
    "an array of objects": (lambda own: own["arrays"][0].update(dtype="O"), "layout"),
    "a shape with no data": (lambda own: own["arrays"][0].update(shape=[10**12]), "size"),
    "a vast empty array": (lambda own: own["arrays"][0].update(shape=[0, 10**12], data=""), "size"),
    "a coefficient too few": (_change_array("linear", "coefficients", lambda b: b[1:]), "fit"),
    "a level out of range": (_change_array("factor", "ranks", lambda at: at * 2), "Factor"),
    "a commonest level that is none": (_change("factor", commonest=3), "Factor"),
    "a knot too many": (_change_array("spline", "knots", lambda k: np.append(k, 1e9)), "Spline"),
    "a pivot out of range": (_change_array("undetermined", "pivots", lambda at: at + 99), "open"),
    "a rank that is missing": (_change("conformal", size=1e6), "Conformal"),
    "a billion powers": (_change("powers", width=10**9), "Powers"),
    "a deep expression": (_change("powers", operand=_nested(250)), "too deeply"),
    "a long expression": (
        _change("combine", operands=[_nested(0)] * 50_001, operators=["+"] * 50_000),
        "BETAHAT_MAX_FORMULA_LENGTH",
    ),
    "quartiles that no summary can show": (
        _change_array("record", "residual_quartiles", lambda q: q[0]),
        "tried",
    ),
    "a type for SQL's comment": (_describe(type="ols\nDROP TABLE data;"), "`type`"),
    "another target": (_describe(target="z"), "`target`"),
    "an ID": (_describe(id="m_1"), "faulty at"),
    "too many tags": (_describe(tags=dict.fromkeys(map(str, range(101)), "")), "faulty"),
    "a recipe with a name": (_describe(recipe={"model": OLS, "name": "live"}), "recipe"),
}


@pytest.mark.parametrize(("edit", "words"), EDITS.values(), ids=EDITS)
def test_an_edit_is_refused_though_its_checksum_is_right(server, file, edit, words):
    edit(content := content_of(file))
    assert words in refusal(server, resealed(content))


def _last_knot_first(knots):
    return np.roll(knots, 1)


SHAPED_EDITS = {
    "a smooth of too few powers": (
        _change_array("smooth", "coefficients", lambda c: c[1:]),
        "Smooth",
    ),
    "a smooth of too many": (
        _change_array("smooth", "coefficients", lambda c: np.concatenate([c[:1], c])),
        "Smooth",
    ),
    "knots out of order": (_change_array("smooth", "knots", _last_knot_first), "Smooth"),
    "a smooth that was not shrunk": (_change("fit", shrinkage=[]), "smooths"),
    "a tie to no coefficient": (
        _change_array("face_covariance", "leaders", lambda at: at + 10**12),
        "FaceCovariance",
    ),
    "ties in a circle": (
        _change_array("face_covariance", "leaders", lambda at: np.roll(np.arange(len(at)), 1)),
        "FaceCovariance",
    ),
}


@pytest.mark.parametrize(("edit", "words"), SHAPED_EDITS.values(), ids=SHAPED_EDITS)
def test_an_edit_of_a_smooth_or_a_constraint_is_refused(server, edit, words):
    """The trial has too few rows to meet a smooth's sparse product, which checks no bounds."""
    request = {"model": OLS, "formula": "y ~ s(a) + (1 | city)", "columns": table()}
    if words == "FaceCovariance":
        request |= {"model": OLS | {"bounds": [{"term": "a", "upper": 0}]}, "formula": "y ~ a + b"}
    model = ok(server.client.post("/v1/models", json=request), 201)
    file = server.client.get(f"/v1/models/{model['id']}/export?format=bundle").content
    edit(content := content_of(file))
    assert words in refusal(server, resealed(content))


def test_a_model_must_predict_by_the_coefficients_that_it_shows(server):
    for spec, n_classes in ((OLS, 0), ({"type": "logistic"}, 2), ({"type": "logistic"}, 3)):
        request = {"model": spec, "formula": "y ~ a + city", "columns": table(n_classes)}
        model = ok(server.client.post("/v1/models", json=request), 201)
        content = content_of(
            server.client.get(f"/v1/models/{model['id']}/export?format=bundle").content
        )
        _change_array("coefficients", "estimates", lambda b: b * [1, 1.001, 1, 1])(content)
        assert "table of coefficients" in refusal(server, resealed(content))


def ask_everything(client, model, seed):
    """With rows and options that the import's own trial does not have."""
    path, rows = f"/v1/models/{model['id']}", table(len(model["classes"] or ()), 40, seed)
    rows["a"][:3], rows["city"][3], rows["store"][4] = [None, 1e9, -1e9], "Bodø", 77
    request = {"columns": rows, "on_unusable": "impute"}
    views = ["", *VIEWS, "/coefficients?format=xlsx", "/export?dialect=sqlite&original_scale=true"]
    asked = [client.get(path + view) for view in (*views, "/export?format=bundle")]
    asked += [client.get(own) for own in ("/", f"/v2/models/{model['id']}")]
    for wishes in ({}, {"interval": "prediction", "level": 0.5}, *WISHES):
        for policy in ("null", "impute"):
            fields = request | wishes | {"on_unusable": policy}
            asked.append(client.post(f"{path}/predict", json=fields))
    asked.append(client.post(f"{path}/predict", json=request, headers={"Accept": "text/csv"}))
    for route, wishes in (("evaluate", {"by": "city"}), ("effects", {"by": "flag"})):
        asked.append(
            client.post(f"{path}/{route}", json=request | wishes | {"on_unusable": "null"})
        )
    asked += [client.post(f"{path}/{own}", json={"columns": table()}) for own in ("refit", "drift")]
    return asked


def harm_of(client, file, seed):
    """None if it is refused. Else the requests that fail, or in which text is more than text."""
    response = client.post("/v1/models/import", content=file)
    if response.status_code != 201:
        return None if response.status_code == 422 else [f"import: {response.text}"]
    model = response.json()
    harms = [
        f"{reply.url} {reply.status_code}"
        for reply in ask_everything(client, model, seed)
        if reply.status_code >= 500
        or "x-evil" in reply.headers
        or (reply.headers["content-type"].startswith("text/html") and "<script>alert" in reply.text)
    ]
    client.delete(f"/v1/models/{model['id']}")
    return harms


@pytest.mark.parametrize("count", [12, pytest.param(150, marks=pytest.mark.system)])
def test_a_random_edit_is_refused_or_harmless(server, count):
    outcomes = []
    for seed in range(count, 2 * count):
        chance = random.Random(seed)
        file, words = edited(chance.choice(released_bundles()), chance)
        outcomes.append(harms := harm_of(server.client, file, seed))
        assert not harms, (seed, words)
    assert None in outcomes


def test_text_stays_text(server, file):
    content = content_of(file)
    for holder, key in places([content["model"], content["description"]]):
        is_free = key in ("label", "message", "target", "formula", "parent")
        if isinstance(own := holder[key], str) and (is_free or own in ("Oslo", "city")):
            holder[key] = own + HOSTILE
    for levels in (holder for holder, key in list(places(content["model"])) if key == "city"):
        levels["city" + HOSTILE] = levels.pop("city")
    content["description"]["warnings"].append({"code": HOSTILE, "message": HOSTILE, "columns": []})
    assert harm_of(server.client, resealed(content), 0) == []

    model = ok(server.client.post("/v1/models/import", content=resealed(content)), 201)
    path, city = f"/v1/models/{model['id']}", "city" + HOSTILE
    row = {"a": 0.1, "b": 9.0, "c": 0.0, city: "Oslo" + HOSTILE}
    [predicted] = ok(server.client.post(f"{path}/predict", json={"records": [row]}))["predictions"]
    with closing(sqlite3.connect(":memory:")) as database:
        quoted = city.replace('"', '""')
        database.execute(
            f'CREATE TABLE data AS SELECT ? a, ? b, ? c, ? "{quoted}"', [*row.values()]
        )
        query = server.client.get(f"{path}/export?dialect=sqlite").text
        assert database.execute(query).fetchone()[-1] == pytest.approx(predicted)
