"""What the pages say of a model: its kind, its answer, its place, and what matters first."""

import numpy as np
import pytest

from betahat_service.reports.spelling import ratio, wrapped
from tests.server import ok
from tests.service.pages.document import Page, awkward_rows, fit_columns

ROWS = awkward_rows() | {"g": list("abcdefg") * 20}
LASSO, RIDGE = "a lasso (L1) penalty", "a ridge (L2) penalty"


def report(client, spec, formula, columns=ROWS, **fields):
    model = fit_columns(client, spec, columns, formula=formula, **fields)
    return model, Page(client.get(f"/v1/models/{model}/report"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spec", "formula", "sentence"),
    [
        ({"type": "ols"}, "y ~ x", "Ordinary least squares."),
        (
            {"type": "ols"},
            "y ~ s(x) + (1 | g)",
            "Least squares, with a smooth and a random intercept.",
        ),
        ({"type": "ridge", "penalty": 1}, "y ~ x", f"Least squares, with {RIDGE}."),
        (
            {"type": "elastic_net", "penalty": 0.1, "l1_ratio": 1},
            "y ~ x",
            f"Least squares, with {LASSO}.",
        ),
        (
            {"type": "logistic", "penalty": 0.1, "l1_ratio": 1},
            "sold ~ x",
            f"Logistic regression, with {LASSO}.",
        ),
        (
            {"type": "logistic", "penalty": 0.1},
            "grade ~ x",
            f"Multinomial logistic regression, with {RIDGE}.",
        ),
        (
            {"type": "glm", "family": "gamma", "penalty": 0.1, "l1_ratio": 0.5},
            "y ~ x",
            "Gamma regression, with the log link and an elastic net (L1 and L2) penalty.",
        ),
        (
            {"type": "kernel_ridge", "penalty": 1},
            "y ~ x",
            "Ridge regression in the feature space of a kernel.",
        ),
    ],
)
def test_a_report_names_what_was_fitted(client, spec, formula, sentence):
    assert f" {sentence} Fitted to" in report(client, spec, formula)[1].prose("header")


def test_a_probability_names_its_target(client):
    rows = {"x": ROWS["x"], "default": np.array(ROWS["sold"]) * 1}
    _, page = report(client, {"type": "logistic"}, "default ~ x", rows)
    assert "P(default = 1)" in page.texts("#effects", "text")
    for section in ("#coefficients", "#effects", "#classes"):
        assert "that default is 1" in page.prose(section)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("left", "said"),
    [
        ("y", None),
        ("log(y)", "a logarithm , log(y)"),
        ("log10(y + 1)", "a logarithm , log10(y + 1)"),
        ("log(y, 2)", "a logarithm , log(y, 2)"),
        ("sqrt(y)", "sqrt(y) , and not y itself"),
        ("I(y / 1000)", "I(y/1000) , and not y itself"),
    ],
)
def test_a_transformed_target_is_told(client, left, said):
    model, page = report(client, {"type": "ols"}, f"{left} ~ x")
    url, prose = f"/v1/models/{model}/evaluate?format=html", page.prose("#predict")
    if said:
        assert f"The answer is {said}".replace(" ", "") in prose.replace(" ", "")
    assert ("The answer is" in prose) == bool(said)
    assert ("original_scale" in prose) == ("log" in left)
    assert ("on the scale of" in Page(client.post(url, json={"columns": ROWS})).prose()) == bool(
        said
    )
    if "log" in left:
        undone = client.post(url, json={"columns": ROWS, "original_scale": True})
        assert "on the scale of" not in Page(undone).prose()


def test_grave_warnings_come_before_dropped_rows(client):
    rows = {"x": [None, *range(30)], "y": [0, *np.arange(30) ** 2]}
    model, page = report(client, {"type": "ols"}, "y ~ x", rows)
    codes = [own["code"] for own in ok(client.get(f"/v1/models/{model}"))["warnings"]]
    assert codes.index("rows_dropped") < codes.index("nonlinearity")
    titles = page.texts("#warnings", "h3")
    assert (titles[0], titles[-1]) == ("Nonlinearity", "Rows dropped")
    summary = client.get(f"/v1/models/{model}/summary").text
    assert summary.index("nonlinearity:") < summary.index("rows_dropped:")


@pytest.mark.slow
def test_a_report_shows_its_own_aliases_and_the_way_back(client):
    home = str(client.base_url.join("/"))
    models = [report(client, {"type": "ols"}, "y ~ x", name="way.back")[0] for _ in range(2)]
    for alias in ("live", "canary"):
        ok(client.put(f"/v1/names/way.back/aliases/{alias}", json={"version": 1}))
    first, second = (Page(client.get(f"/v1/models/{model}/report")) for model in models)
    assert first.texts("header", "div", "span") == ["canary", "live"]
    assert second.texts("header", "div", "span") == []
    assert first.attributes("a", "href")[:2] == [home, f"{home}?name=way.back"]
    assert report(client, {"type": "ols"}, "y ~ x")[1].texts("nav", "a") == ["betahat"]


def test_a_ratio_near_one_shows_how_near():
    values = (1, 0.9999789, 1.0052, 1.017, 1234.56, np.nan, 1 + 1e-15)
    assert list(map(ratio, values)) == ["1", "0.9999789", "1.0052", "1.017", "1235", "NA", "1"]


def test_a_long_label_is_wrapped_before_it_is_shortened():
    names = ["North-eastern metropolitan area", "South", "", " " * 30, "x" * 500]
    assert wrapped(names, 20, 3)[:3] == ["North-eastern\nmetropolitan area", "South", ""]
    assert all(len(text) <= 21 for text in wrapped(names, 20, 3)[3:] + wrapped(names, 20, 1))
