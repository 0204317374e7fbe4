"""Penalty factors, bounds and monotone terms: each fit meets its optimality conditions."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import nnls
from scipy.special import expit, softmax

from tests.coded import with_codes
from tests.designing import learn, refusal, training
from tests.fitting import estimates, fit, named, predictions, warning_codes
from tests.seeds import seeds
from tests.simulated import FORMULA, draw, draw_classes, glm

BANDS = "cut(u, c(0, 1, 2, 3, 4, 5, 6))"
TERMS = f"y ~ a + b + c + g + {BANDS}"
MEANS = {"gaussian": lambda eta: eta, "poisson": np.exp, "binomial": expit}


def rows(family="gaussian", seed=0, n=240):
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=(3, n))
    g, u = rng.integers(0, 5, n), rng.uniform(0, 6, n)
    eta = rng.normal(0, 0.4, 3) @ [a, b, c] + rng.normal(0, 0.5, 5)[g]
    eta += rng.normal(0, 0.5, 6)[u.astype(int)]
    y = {
        "gaussian": lambda: rng.normal(eta),
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "binomial": lambda: rng.binomial(1, expit(eta)),
    }[family]()
    others = {"w": rng.integers(1, 4, n), "o": rng.normal(0, 0.2, n), "u": u, "y": y}
    return {"a": 100 * a + 500, "b": (a + b) / 100, "c": c, "g": np.array([*"pqrst"])[g]} | others


def assert_stationary(gradient, beta, l1, lower, upper, pairs, scales, atol=1e-7):
    """Some multipliers, none negative, of the constraints that bind must cancel the gradient."""
    unit = np.eye(len(beta))
    assert (beta >= lower).all()
    assert (beta <= upper).all()
    assert all(beta[low] <= beta[high] for low, high in pairs)
    normals = [*unit[beta == lower], *-unit[beta == upper]]
    normals += [unit[high] - unit[low] for low, high in pairs if beta[low] == beta[high]]
    # At a kink, the slope is l1·(1 − 2s), where s and its slack 1 − s are not negative.
    kinks = np.flatnonzero((beta == 0) & (l1 > 0))
    top = np.column_stack([0 * beta, *normals, 2 * (l1 * unit)[:, kinks], 0 * unit[:, kinks]])
    bottom = np.hstack([np.zeros((len(kinks), 1 + len(normals))), *[np.eye(len(kinks))] * 2])
    slopes = gradient + l1 * np.where(beta < 0, -1, 1)
    system = np.vstack([top / scales[:, None], bottom])
    assert nnls(system, np.append(slopes / scales, np.ones(len(kinks))))[1] < atol


@pytest.mark.parametrize("seed", seeds(60, quick=15))
def test_a_fit_meets_its_optimality_conditions(seed):
    rng = np.random.default_rng(seed)
    family, l1_ratio = list(MEANS)[seed % 3], rng.choice([0, 0.5, 1])
    columns, penalty = rows(family, seed), rng.choice([0, 0.003, 0.05])
    base, sign = rng.integers(0, 6), rng.choice([1, -1])
    fields = {"formula": TERMS, "weights": "w", "offset": "o"}
    fields |= {"base_levels": {BANDS: f"({base},{base + 1}]"}}
    fields |= {"contrasts": "one_hot" if (is_one_hot := rng.random() < 0.3) else "treatment"}
    intercept, standardize = rng.random() < 0.8, bool(rng.integers(2))
    if not intercept:
        columns["a"] -= 500
    limits = {"a": (-0.002, 0.001), "b": (5, np.inf), "g": (-0.3, 0.2), BANDS: (-0.4, 0.4)}
    limits = {term: own for term, own in limits.items() if rng.random() < 0.6}
    factors = {"c": rng.choice([0, 3]), BANDS: rng.choice([0, 0.5]), "a": rng.choice([0, 1])}
    spec = {
        "intercept": intercept,
        "bounds": [{"term": t, "lower": low, "upper": high} for t, (low, high) in limits.items()],
        "monotone": {BANDS: "increasing" if sign > 0 else "decreasing"},
    }
    if penalty:
        spec |= {"penalty": penalty, "l1_ratio": l1_ratio, "penalty_factors": factors}
        spec |= {"standardize": standardize, "convention": "standard"}
    kind = {"type": "elastic_net" if penalty else "ols"} if family == "gaussian" else glm(family)
    if family == "binomial" and seed % 2:
        kind = {"type": "logistic"}
    with with_codes(rng.random() < 0.5):
        model = fit(kind | spec, columns, block_rows=100, **fields)
    assert model.fit.statistics.get("converged", True)

    encoder, beta = model.encoder, model.fit.predictor.coefficients
    learned = learn(columns, **fields | {"formula": TERMS + " - 1" * (not intercept)})
    x = np.column_stack([np.full(240, intercept), training(learned)])
    shares = columns["w"] / columns["w"].sum()
    deviations = np.sqrt(shares @ (x - shares @ x) ** 2)
    rates, own = deviations if standardize else np.ones(len(beta)), np.sign(np.arange(len(beta)))
    own, (lower, upper) = 1.0 * own, np.full((2, len(beta)), [[-np.inf], [np.inf]])
    for term, span in zip(encoder.term_labels, encoder.spans, strict=True):
        own[1:][span] = factors.get(term, 1)
        lower[1:][span], upper[1:][span] = limits.get(term, (-np.inf, np.inf))
    places = {name: at for at, name in enumerate(encoder.coefficient_names)}
    chain = [places.get(f"{BANDS}[({k},{k + 1}]]", len(beta)) for k in range(6)][::sign]
    assert is_one_hot == (len(beta) not in chain)
    gradient = (shares * (MEANS[family](x @ beta + columns["o"]) - columns["y"])) @ x
    gradient += penalty * (1 - l1_ratio) * own * rates**2 * beta
    l1, scales = penalty * l1_ratio * own * rates, np.append(1, deviations[1:])
    # The base joins as a coefficient that is bounded at 0 from both sides.
    padded = (np.append(values, 0) for values in (gradient, beta, l1, lower, upper))
    assert_stationary(*padded, list(pairwise(chain)), np.append(scales, 1))


@pytest.mark.parametrize("kind", [{"type": "lasso"}, {"type": "ridge"}, glm("poisson", l1_ratio=1)])
def test_more_columns_than_rows(kind):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, 80))
    y = rng.poisson(np.exp(1 + x[:, 2] / 2 - x[:, 3] / 2))
    bounds = [{"term": f"x{k}", "lower": 0} for k in range(2, 60)]
    spec = {"penalty": 0.05, "standardize": False, "penalty_factors": {"x1": 0}, "bounds": bounds}
    beta, z = estimates(fit(kind | spec, named(x, y=y))), np.column_stack([np.ones(30), x])
    gradient = (MEANS[kind.get("family", "gaussian")](z @ beta) - y) @ z / 30
    own, is_ridge = 0.05 * (np.arange(81) > 1), kind["type"] == "ridge"
    lower = np.where(np.isin(np.arange(81), range(2, 60)), 0, -np.inf)
    gradient += own * beta * is_ridge
    assert_stationary(gradient, beta, own * (not is_ridge), lower, np.inf, [], np.ones(81))


@pytest.mark.parametrize("by_codes", [False, True])
@pytest.mark.parametrize("n", [12, 60])
def test_a_ridge_with_factors_leaves_each_row_out_exactly(by_codes, n):
    columns, formula = rows(n=n), "y ~ a + b + c + g * u"
    factors = {"a": 0, "g": 4, "c": 0.5}
    spec = {"type": "ridge", "convention": "sklearn", "penalty_factors": factors}
    with with_codes(by_codes):
        model = fit(spec | {"penalties": [9, 2]}, columns, formula=formula, weights="w")
    x = np.column_stack([np.ones(n), training(learn(columns, formula))])
    own = [factors.get(model.encoder.term_labels[t], 1) for t in model.encoder.term_of_column]
    y, w, path = columns["y"], columns["w"], model.fit.path

    def solved(penalty, weights):
        return np.linalg.solve(x.T * weights @ x + penalty * np.diag([0, *own]), x.T * weights @ y)

    for at, penalty in enumerate(path.penalties):
        assert_allclose(path.coefficients[at, 0], solved(penalty, w), 1e-6, 1e-9)
        errors = [y[i] - x[i] @ solved(penalty, w * (np.arange(n) != i)) for i in range(n)]
        assert_allclose(path.cv_error[at], np.average(np.square(errors), weights=w), 1e-6)
    inverse = np.linalg.inv(x.T * w @ x + model.fit.penalty.value * np.diag([0, *own]))
    assert_allclose(model.fit.statistics["effective_df"] + 1, np.vdot(inverse, x.T * w @ x), 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("by_codes", [False, True])
@pytest.mark.parametrize("kind", [{"type": "lasso"}, glm("poisson", l1_ratio=1)])
def test_a_path_starts_where_only_the_free_terms_are_left(kind, by_codes):
    columns = rows(family := kind.get("family", "gaussian"))
    spec = kind | {"penalty_factors": {"a": 0, "g": 0, "c": 2}, "tuning": {"folds": 3}}
    with with_codes(by_codes):
        model = fit(spec, columns, formula="y ~ a + g + b + c")
    first, second = model.fit.path.coefficients[:2, 0]
    free = estimates(fit(glm(family), columns, formula="y ~ a + g"))
    assert_allclose(first, [*free, 0, 0], 1e-7, 1e-10)
    assert np.abs(second[-2:]).max() > 1e-4


@pytest.mark.parametrize(
    "kind", [{"type": "ridge"}, {"type": "lasso"}, glm("poisson", l1_ratio=0.5)]
)
def test_each_fold_keeps_the_constraints(kind):
    columns = rows(kind.get("family", "gaussian")) | {"f": np.arange(240) % 3}
    spec = kind | {"monotone": {BANDS: "increasing"}, "bounds": [{"term": "c", "lower": 0.9}]}
    tuned = spec | {"penalties": [0.1, 0.01], "tuning": {"fold_column": "f"}}
    path, losses = fit(tuned, columns, formula=TERMS).fit.path, []
    for fold in range(3):
        inside, outside = (
            {name: values[(columns["f"] == fold) == side] for name, values in columns.items()}
            for side in (False, True)
        )
        model = fit(spec | {"penalty": 0.01}, inside, formula=TERMS)
        mu = predictions(model, outside)
        losses.append(model.fit.family.deviance(1.0 * outside["y"], mu, 1 - mu).mean())
    assert_allclose(path.cv_error[1], np.mean(losses), 1e-4)


@pytest.mark.parametrize("by_codes", [False, True])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("kind", [{"type": "elastic_net"}, glm("poisson")])
def test_constraints_that_do_not_bind_change_nothing(kind, l1_ratio, by_codes):
    columns, spec = rows("poisson"), kind | {"penalty": 0.05, "l1_ratio": l1_ratio}
    with with_codes(by_codes):
        free, bounded = (
            fit(spec | extra, columns, formula=TERMS)
            for extra in ({}, {"bounds": [{"term": "g", "upper": 99}]})
        )
    assert_allclose(estimates(bounded), estimates(free), 1e-7, 1e-10)
    for name in ("effective_df", "deviance", "null_deviance"):
        assert_allclose(bounded.fit.statistics[name], free.fit.statistics[name], 1e-6)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_several_classes_take_factors(l1_ratio):
    columns = draw_classes(3)
    spec = {"type": "logistic", "penalty": 0.05, "l1_ratio": l1_ratio, "standardize": False}
    model = fit(spec | {"penalty_factors": {"x1": 0, "g": 2}}, columns, formula=FORMULA)
    x, beta = np.column_stack([np.ones(300), training(learn(columns, FORMULA))]), estimates(model)
    gradient = (softmax(x @ beta.T, axis=1) - np.eye(3)[columns["y"]]).T @ x / 300
    own = 0.05 * np.tile([0, 0, 1, 2, 2], 3)
    gradient = gradient.ravel() + (1 - l1_ratio) * own * beta.ravel()
    assert_stationary(gradient, beta.ravel(), l1_ratio * own, -np.inf, np.inf, [], np.ones(15))
    assert_allclose(beta[:, :2].sum(axis=0), 0, atol=1e-12)


@pytest.mark.parametrize("by_codes", [False, True])
def test_a_free_term_that_separates_is_named(by_codes):
    columns = rows("binomial")
    columns["y"] = np.where(columns["g"] == "r", 1, columns["y"])
    spec = {"type": "logistic", "penalty": 0.01}
    with with_codes(by_codes):
        freed, held = (
            fit(spec | {"penalty_factors": {term: 0}}, columns, formula=TERMS) for term in "ga"
        )
    [notice] = [notice for notice in freed.notices if notice.code == "separation"]
    assert notice.columns == ("g",)
    assert "separation" not in warning_codes(held)


def test_a_band_that_a_resample_lacks_keeps_its_place():
    columns = rows(n=14)
    member = {"type": "ols", "monotone": {BANDS: "decreasing"}}
    spec = {"type": "ensemble", "members": [member], "bootstrap": 30}
    model = fit(spec, columns, formula=f"y ~ {BANDS}")
    for own in model.fit.predictor.members:
        assert (np.diff([0, *own.coefficients[1:]]) <= 0).all()


def test_the_level_for_gaps_has_no_place_in_the_order():
    columns = {"g": ["a", "b", "c", None] * 2, "y": [0, 2, 1, -5, 0.5, 2.5, 1.5, -4.5]}
    model = fit({"type": "ols", "monotone": {"g": "increasing"}}, columns, missing="indicator")
    assert_allclose(estimates(model), [0.25, 1.5, 1.5, -5])


@pytest.mark.parametrize("link", ["identity", "sqrt", "inverse"])
def test_a_bound_holds_under_any_link(link):
    columns = draw("poisson", link)
    half = estimates(fit(glm("poisson", link), columns, formula=FORMULA))[1] / 2
    spec = glm("poisson", link, bounds=[{"term": "x1", "upper": half}])
    model = fit(spec, columns, formula=FORMULA)
    held = columns | {"held": half * columns["x1"]}
    plain = fit(glm("poisson", link), held, formula="y ~ x2 + g", offset="held")
    assert_allclose(estimates(model), np.insert(estimates(plain), 1, half), 1e-7)


@pytest.mark.parametrize("kind", [{"type": "ols"}, glm("poisson")])
@pytest.mark.parametrize("sign", [1, -1])
def test_nearly_collinear_columns_do_not_hide_which_way_a_bound_pulls(kind, sign):
    year = np.random.default_rng(0).uniform(1990, 2020, 300)
    columns = {"t": year, "y": np.round(20 + sign * 3 * ((year - 2005) / 10) ** 4)}
    cubic = "y ~ t + I(t^2) + I(t^3)"
    bounds = [{"term": "I(t^4)", "lower": 0}, {"term": "t", "upper": 1e20}]
    model = fit(kind | {"bounds": bounds}, columns, formula=f"{cubic} + I(t^4)")
    expected = fit(kind, columns, formula=cubic + " + I(t^4)" * (sign > 0))
    assert_allclose(predictions(model, columns), predictions(expected, columns), 1e-4)
    assert "not_converged" not in warning_codes(model)


@pytest.mark.parametrize("shape", [(30, 400), (100, 20)])
def test_a_lasso_with_factors_alone(shape):
    x = np.random.default_rng(0).normal(size=shape)
    y, z = x[:, 2] - x[:, 3], np.column_stack([np.ones(len(x)), x])
    spec = {"penalty": 0.05, "standardize": False, "penalty_factors": {"x1": 0, "x3": 4}}
    beta = estimates(fit({"type": "lasso"} | spec, named(x, y=y)))
    l1 = 0.05 * np.append([0, 0, 1, 4], np.ones(len(beta) - 4))
    assert_stationary((z @ beta - y) @ z / len(z), beta, l1, -np.inf, np.inf, [], 1 + l1)


def test_a_term_is_found_however_it_is_spelt():
    bounds = [{"term": "c : a", "lower": 1}, {"term": "cut(u,c(0,3.0,6))", "upper": -7}]
    model = fit({"type": "ols", "bounds": bounds}, rows(), formula="y ~ cut(u, c(0, 3, 6)) + a:c")
    assert estimates(model)[1:].tolist() == [-7, 1]


@pytest.mark.parametrize(
    ("spec", "formula", "words"),
    [
        ({"bounds": [{"term": "g[q]", "lower": 0}]}, TERMS, "whole term"),
        ({"bounds": [{"term": "a", "lower": 2, "upper": 1}]}, TERMS, "contradict"),
        ({"bounds": [{"term": "a", "lower": 2}, {"term": "a", "upper": 1}]}, TERMS, "contradict"),
        ({"bounds": [{"term": "g", "upper": -1}], "monotone": {"g": "increasing"}}, TERMS, "room"),
        ({"monotone": {"ns(u, 3)": "increasing"}}, "y ~ ns(u, 3)", "no order"),
        ({"monotone": {"a:g": "increasing"}}, "y ~ a:g", "no order"),
        ({"monotone": {"g": "increasing", " g": "decreasing"}}, TERMS, "same term"),
        ({"bounds": [{"term": "a", "lower": 0}]}, "y ~ a | g", "absorb"),
        (glm("poisson", bounds=[{"term": "a", "lower": 1e5}]), "u ~ a", "link's scale"),
        ({"type": "lasso", "penalty_factors": {"a": 0}}, "y ~ a", "frees every term"),
        ({"type": "logistic", "bounds": [{"term": "a", "lower": 0}]}, "g ~ a", "two classes"),
    ],
)
def test_what_makes_no_sense_is_refused(spec, formula, words):
    assert words in refusal(fit, {"type": "ols"} | spec, rows(), formula=formula)
