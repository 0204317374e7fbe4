"""The HTML report, from a real server."""

import json
import re
import subprocess

import numpy as np
import pytest

from tests.contract.cases import EVERY, FORMULA
from tests.fitting import named
from tests.server import ok, refused
from tests.service.pages.document import TEXTS, Page, fit_awkward_text, fit_columns
from tests.simulated import draw, draw_classes

OLS = {"type": "ols"}
DIAGNOSTICS = [
    "Residuals against fitted",
    "Normal Q-Q",
    "Scale-location",
    "Leverage and Cook's distance",
]
# Anscombe (1973), Graphs in Statistical Analysis
X = [10, 8, 13, 9, 11, 14, 6, 4, 12, 7, 5]
ANSCOMBE = [
    (X, [8.04, 6.95, 7.58, 8.81, 8.33, 9.96, 7.24, 4.26, 10.84, 4.82, 5.68], []),
    (
        X,
        [9.14, 8.14, 8.74, 8.77, 9.26, 8.1, 6.13, 3.1, 9.13, 7.26, 4.74],
        ["Nonlinearity", DIAGNOSTICS[0]],
    ),
    (
        X,
        [7.46, 6.77, 12.74, 7.11, 7.81, 8.84, 6.08, 5.39, 8.15, 6.42, 5.73],
        ["Outlier", DIAGNOSTICS[0]],
    ),
    (
        [8] * 7 + [19] + [8] * 3,
        [6.58, 5.76, 7.71, 8.84, 8.47, 7.04, 5.25, 12.5, 5.56, 7.91, 6.89],
        ["High leverage", DIAGNOSTICS[3]],
    ),
]


def read(client, model):
    """Checks what holds of every report."""
    response = client.get(f"/v1/models/{model}/report")
    page = Page(response)
    assert response.headers["content-type"] == "text/html; charset=utf-8"
    assert response.headers["content-security-policy"].startswith("default-src 'none'")
    assert page.attributes("meta", "content")[0].startswith("default-src 'none'")
    assert page.size < 1_000_000
    assert not {tag for tag, _ in page.elements} & {"script", "img", "image", "iframe"}
    ids = [found["id"] for _, found in page.elements if "id" in found]
    assert len(ids) == len(set(ids))
    assert set(re.findall(r'(?:url\(|href=")#(\w+)', response.text)) <= set(ids)
    assert not re.search(r"\b(nan|inf|None)\b", page.prose())
    return page


def report(client, spec, columns, **fields):
    return read(client, fit_columns(client, spec, columns, **fields))


def run_command(page):
    [command] = page.texts("pre")
    shell = ["sh", "-c", command.replace("curl", "curl --noproxy '*'", 1)]
    return json.loads(subprocess.run(shell, capture_output=True, check=True).stdout)


@pytest.mark.parametrize("case", EVERY)
@pytest.mark.slow
def test_every_model_gets_the_parts_that_apply(client, case):
    model = fit_columns(client, case.spec, case.rows(), formula=FORMULA)
    page, stored = read(client, model), ok(client.get(f"/v1/models/{model}"))
    assert {"a", "b"} <= set(page.texts("#effects", "h3")) <= {"a", "b", "c", "city", "flag"}
    assert bool(page.texts("#coefficients")) == bool(stored["coefficients"])
    is_tuned = bool(stored["penalty"] and stored["penalty"]["tuned"])
    assert ("Validation curve" in page.texts("#tuning", "h3")) == is_tuned
    assert ("Coefficient path" in page.texts("h3")) == (is_tuned and bool(stored["coefficients"]))
    about_classes = [
        f"{plot}, on the training rows" for plot in ("ROC curve", "Calibration", "Confusion matrix")
    ]
    assert page.texts("#classes", "h3") == about_classes * bool(case.n_classes)
    if not case.n_classes:
        assert page.texts("#diagnostics", "h3")[:3] == DIAGNOSTICS[:3]


@pytest.mark.slow
@pytest.mark.parametrize(("x", "y", "warned"), ANSCOMBE)
def test_each_warning_stands_beside_its_plot(client, x, y, warned):
    page = report(client, OLS, {"x": x, "y": y})
    assert page.texts("#warnings", "h3") == warned
    assert page.texts("#diagnostics", "h3") == DIAGNOSTICS
    assert "The dots are training rows" in page.prose("#effects")


def test_the_figures_are_the_models(client):
    model = fit_columns(client, OLS, draw(), formula="y ~ x1 + x2 + g")
    page, stored = read(client, model), ok(client.get(f"/v1/models/{model}"))
    cells = np.reshape(page.texts("#coefficients", "td"), (-1, 5))
    for (term, *figures), own in zip(cells, stored["coefficients"], strict=True):
        shown = " ".join(figures[:3]).replace("−", "-").replace(" to ", " ").split()
        expected = [own[key] for key in ("estimate", "std_error", "conf_low", "conf_high")]
        assert (term, list(map(float, shown))) == (own["term"], pytest.approx(expected, rel=1e-3))
    assert float(page.texts("dd")[0]) == pytest.approx(stored["statistics"]["r_squared"], rel=1e-3)


def test_a_ratio_has_its_interval(client):
    rows = draw()
    rows["y"] = np.asarray(rows["y"]) > np.median(rows["y"])
    model = fit_columns(client, {"type": "logistic", "level": 0.9}, rows, formula="y ~ x1")
    page, stored = read(client, model), ok(client.get(f"/v1/models/{model}"))
    assert page.texts("#coefficients", "th")[-2:] == ["exp(estimate)", "Its 90% interval"]
    ends = page.texts("#coefficients", "td")[-1].split(" to ")
    expected = [stored["coefficients"][-1][f"exp_conf_{end}"] for end in ("low", "high")]
    assert list(map(float, ends)) == pytest.approx(expected, rel=1e-3)


def test_base_levels_are_named_and_years_have_no_comma(client):
    rows = {
        "year": np.arange(1900, 2020, 10),
        "town": np.tile(["a", "b", "c"], 4),
        "y": np.arange(12) % 5,
    }
    page = report(client, OLS, rows, formula="y ~ year + town", base_levels={"town": "b"})
    assert "Levels are set against b for town." in " ".join(page.texts("p"))
    assert "2000" in page.texts("text")


def test_an_exposure_shows_in_the_formula(client):
    spec, rows = {"type": "glm", "family": "poisson"}, draw("poisson", "log")
    page = report(client, spec, rows, formula="y ~ x1", exposure="w")
    assert page.texts("header", "code") == ["y ~ x1 + offset(log(w))"]
    assert len(run_command(page)["predictions"]) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "spec", [{"type": "logistic"}, {"type": "logistic", "penalties": [0.1, 0.01]}]
)
def test_users_text_stays_text_and_the_command_runs(client, spec):
    page = read(client, fit_awkward_text(client, spec))
    assert set(page.texts("#effects", "text")) >= set(TEXTS)
    assert set(page.texts("#classes", "th")) >= set(TEXTS[:4])
    assert f"{TEXTS[0]}: {TEXTS[-1]}" in page.texts("header")
    assert run_command(page)["predictions"][0] in TEXTS


def test_a_long_factor_is_shortened_and_no_term_is_dropped(client):
    rng = np.random.default_rng(0)
    store, price = np.arange(800) % 80, rng.normal(size=800)
    y = 10 * rng.normal(size=80)[store] + price / 100 + rng.normal(0, 0.01, 800)
    columns = {"store": store, "price": price, "y": y}
    page = report(client, OLS, columns, formula="y ~ factor(store) + price")
    assert "These are 60 of 81" in page.prose("#coefficients")
    assert {"(Intercept)", "price"} <= set(page.texts("#coefficients", "td"))
    assert "price" in page.texts("#coefficients", "text")


@pytest.mark.slow
def test_hundreds_of_terms_are_all_listed_and_the_largest_drawn(client):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(700, 300))
    page = report(
        client, OLS, named(x * np.geomspace(1, 1e6, 300), y=x[:, -1] + rng.normal(size=700))
    )
    assert {f"x{k + 1}" for k in range(300)} <= set(page.texts("#coefficients", "td"))
    assert "25 of 300: the largest" in page.prose("#coefficients")
    assert "the 15 of 300 inputs" in page.prose("#effects")
    assert "x300" in page.texts("#coefficients", "td")
    assert page.texts("#effects", "h3")[0] == "x300"


@pytest.mark.slow
def test_many_rows_and_warnings_stay_within_the_size(client):
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=(20_000, 16))
    page = report(client, OLS, named(x, y=x[:, 0] ** 2 * rng.lognormal(size=20_000)))
    assert len(page.texts("#warnings", "figure", "h3")) >= 3
    assert "of the 20,000 rows" in page.prose("#diagnostics")


@pytest.mark.slow
def test_many_classes_and_levels_stay_within_the_size(client):
    rng = np.random.default_rng(0)
    rows = named(rng.normal(size=(2000, 15)), g=rng.integers(0, 30, 2000), y=np.arange(2000) % 20)
    page = report(client, {"type": "lda"}, rows, categorical=["g"])
    assert "the 6 commonest of 20 classes" in page.prose("#classes")


def test_a_model_without_a_sample_says_so(client):
    page = report(
        client, {"type": "logistic"}, draw_classes(2), formula="y ~ x1", keep_sample=False
    )
    assert "no rows to plot" in page.prose("#diagnostics")
    assert "The dots" not in page.prose()
    assert len(page.texts("#classes", "h3")) == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spec", "columns", "formula"),
    [
        (OLS, {"y": [1, 2, 4]}, "y ~ 1"),
        (OLS, {"x": [1, 2], "y": [1, 3]}, "y ~ x"),
        (OLS, {"x": [1, 2, 3, 4, 5, 6], "y": [7] * 6}, "y ~ x"),
        (OLS, {"x": [1] * 6, "y": [1, 2, 3, 4, 5, 6]}, "y ~ x"),
        (OLS, {"x": [1e-100, 2e-100, 4e-100], "y": [1e100, 3e100, 4e100]}, "y ~ 0 + x"),
        (OLS, {"x": [-2, -1, 1, 2, 3], "y": [1, 2, 3, 4, 6]}, "y ~ I(1 / x) + I(2 / x)"),
        ({"type": "logistic"}, {"x": [1, 2, 3, 4], "y": [0, 0, 1, 1]}, "y ~ x"),
        ({"type": "logistic"}, {"y": [0, 1, 2, 2]}, "y ~ 1"),
        (
            {"type": "lasso", "penalty": 9},
            {"x": [1, 2, 3], "z": [1, 0, 0], "y": [1, 3, 2]},
            "y ~ .",
        ),
    ],
)
def test_a_degenerate_fit_still_has_a_report(client, spec, columns, formula):
    assert (
        f"Fitted to {len(columns['y'])} rows"
        in report(client, spec, columns, formula=formula).prose()
    )


def test_an_unknown_model_is_a_problem(client):
    assert "nobody" in refused(client.get("/v1/models/nobody/report"), 404)


def test_long_labels_stay_apart(client):
    levels = [
        f"{'Regional sales office ' * 2}{k} (north division, and the islands)" for k in range(5)
    ]
    page = report(client, OLS, {"g": levels * 3, "y": np.cos(np.arange(15))})
    assert len({text for text in page.texts("#effects", "text") if "…" in text}) == 5


def test_imputation_and_counts_are_told(client):
    rows = {"x": [1, None, 3, 4, None, 7], "n": [10] * 6, "y": [1, 2, 2, 5, 3, 6]}
    fields = {"missing": "impute", "weights": "n", "weight_kind": "frequency"}
    page = report(client, OLS, rows, **fields)
    assert "6 rows, which stand for 60 by n." in page.prose("header")
    assert 'mean or commonest level: 20 of "x".' in page.prose("#warnings")


def test_a_separated_level_is_left_out_of_the_estimates_plot(client):
    rows = draw_classes(2)
    rows["y"][rows["g"] == "c"] = 0
    page = report(client, {"type": "logistic"}, rows, formula="y ~ x1 + g")
    assert "Some estimates have no standard error" in page.prose("#effects")
    assert {"g[b]", "g[c]"} & set(page.texts("#coefficients", "text")) == {"g[b]"}


def test_a_report_and_a_summary_say_when_the_residuals_were_not_checked(client):
    for kind, checked in (("lasso", True), ("kernel_ridge", False)):
        model = fit_columns(client, {"type": kind, "penalty": 0.01}, draw(), formula="y ~ x1")
        assert ok(client.get(f"/v1/models/{model}"))["residuals_checked"] == checked
        for text in read(client, model).prose(), client.get(f"/v1/models/{model}/summary").text:
            assert ("residuals were not checked" in text) != checked


def test_under_robust_errors_the_f_test_is_called_classical(client):
    for covariance in ("classical", "hc3"):
        model = fit_columns(client, OLS | {"covariance": covariance}, draw(), formula="y ~ x1")
        for text in read(client, model).prose(), client.get(f"/v1/models/{model}/summary").text:
            assert ("the classical F" in text) == (covariance == "hc3")
