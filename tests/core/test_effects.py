"""Average effects, against differences of the model's own predictions."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from betahat.data.limits import Limits
from betahat.estimation.predictors import Linear, LogOdds, Softmax
from betahat.evaluation.evaluate import EvaluateOptions, evaluate
from betahat.explanation.average_effects import EffectOptions, average_effects
from betahat.inference.covariance import Covariance
from tests.designing import refusal
from tests.fitting import LIMITS, fit, predictions, table

OLS, LOGISTIC = {"type": "ols"}, {"type": "logistic"}
POISSON = {"type": "glm", "family": "poisson"}


def rows(seed=0, n=300):
    rng = np.random.default_rng(seed)
    u, v, t = rng.uniform(1, 3, n), rng.normal(size=n), rng.uniform(0.5, 2, n)
    g, h = rng.choice(list("abc"), n), rng.choice(list("pq"), n)
    eta = u / 2 - 1 + v / 2 + (g == "b") / 2
    return {
        "u": u,
        "v": v,
        "t": t,
        "g": g,
        "h": h,
        "w": rng.integers(1, 4, n),
        "y": np.exp(eta + rng.normal(size=n) / 2),
        "count": rng.poisson(t * np.exp(eta)),
        "sold": rng.binomial(1, expit(eta)),
        "grade": rng.binomial(2, expit(eta)),
        "firm": np.array([f"firm {k:02}" for k in rng.integers(0, 30, n)]),
    }


ROWS = rows()


def effects(model, columns=ROWS, limits=LIMITS, block_rows=70, **options):
    return average_effects(model, table(columns, block_rows), EffectOptions(**options), limits)


def only(model, columns=ROWS, **options):
    [effect] = effects(model, columns, **options).effects
    return effect


def with_estimates(model, estimates):
    predictor = model.fit.predictor
    match predictor:
        case Linear():
            moved = replace(predictor, coefficients=estimates[0])
        case LogOdds():
            moved = replace(predictor, odds=replace(predictor.odds, coefficients=estimates[0]))
        case Softmax():
            moved = Softmax(np.pad(estimates, [(1, 0), (0, 0)]).T)
    return replace(model, fit=replace(model.fit, predictor=moved))


def by_brute_force(model, columns, effect, by=None, **options):
    """The estimate from predictions, and its error from how that moves with each coefficient."""
    name, n = effect.input, len(columns["u"])
    weights = np.ones(n) if model.weights is None else columns[model.weights]
    weights = weights * (1 if by is None else columns[by] == effect.group)
    if effect.contrast is None:
        step = 1e-6
        ends, length = (columns[name] - step, columns[name] + step), 2 * step
    else:
        ends, length = ([min(columns[name])] * n, [effect.contrast] * n), 1

    def estimate(own):
        low, high = (predictions(own, columns | {name: end}, **options) for end in ends)
        if model.classes:
            at = 1 if effect.class_label is None else model.classes.index(effect.class_label)
            low, high = low[:, at], high[:, at]
        return np.average(high - low, weights=weights) / length

    coefficients = model.fit.coefficients
    if coefficients is None or coefficients.covariance is None:
        return estimate(model), np.nan
    known = np.nan_to_num(coefficients.estimates)
    steps = 1e-3 * np.eye(known.size).reshape(-1, *known.shape)
    up, down = (
        [estimate(with_estimates(model, known + s)) for s in own] for own in (steps, -steps)
    )
    jacobian = np.subtract(up, down) / 2e-3
    variance = jacobian @ coefficients.covariance.matrix(np.ones(known.size, bool)) @ jacobian
    return estimate(model), np.sqrt(variance)


@pytest.mark.parametrize("by", [None, "h"])
@pytest.mark.parametrize(
    ("spec", "formula", "fields"),
    [
        (OLS | {"covariance": "hc3"}, "y ~ u * g + v", {"weights": "w"}),
        (OLS, "y ~ 0 + g + poly(u, 3) + bs(v, df = 5)", {}),
        (LOGISTIC, "sold ~ ns(u, df = 3) * g + u:v + scale(v)", {"weights": "w"}),
        (LOGISTIC, "grade ~ log(u) + g", {}),
        (POISSON, "count ~ sqrt(u):I(u / exp(v)) + g + t", {"exposure": "t"}),
        (POISSON | {"link": "sqrt"}, "count ~ I(u^2 - 2^v) + pmin(u, 2) + abs(v)", {}),
        (POISSON, 'count ~ ifelse(g == "b", sin(u), -cos(u)) + log10(u + t) + log1p(t)', {}),
        ({"type": "glm", "family": "binomial", "link": "cloglog"}, "sold ~ u + g", {}),
        ({"type": "glm", "family": "gamma"}, "y ~ poly(u, 2, raw = TRUE)", {}),
        ({"type": "lasso", "penalty": 0.01}, "y ~ u * g", {"contrasts": "one_hot"}),
        ({"type": "lda"}, "grade ~ u + g", {}),
        ({"type": "kernel_ridge", "penalty": 0.01}, "y ~ log(u) + v + g", {}),
        ({"type": "kernel_logistic", "penalty": 0.01}, "grade ~ u + g", {}),
        ({"type": "ensemble", "members": [LOGISTIC, {"type": "lda"}]}, "sold ~ u * g", {}),
        ({"type": "ensemble", "members": [POISSON, OLS]}, "count ~ t", {"exposure": "t"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_effects_and_errors_follow_from_the_predictions(spec, formula, fields, by):
    model = fit(spec, ROWS, formula=formula, **fields)
    found = effects(model, by=by)
    features = {model.encoder.inputs.names[at] for part in model.encoder.parts for at in part.reads}
    assert {effect.input for effect in found.effects} == features
    for effect in found.effects[::2]:
        estimate, error = by_brute_force(model, ROWS, effect, by)
        assert effect.figures[0] == pytest.approx(estimate, rel=1e-6, abs=1e-8), effect
        assert effect.figures[1] == pytest.approx(error, rel=2e-3, nan_ok=True), effect
        assert effect.flags == []


def test_the_effects_of_a_plain_linear_model_are_its_coefficients():
    spec = OLS | {"covariance": "cluster", "cluster": "firm", "level": 0.9}
    model = fit(spec, ROWS, formula="y ~ u + g", base_levels={"g": "b"})
    found = effects(model).effects
    assert [effect[:2] for effect in found] == [("u", None), ("g", "a"), ("g", "c")]
    expected = np.array(model.fit.coefficients.table())[:, 0, 1:].T
    np.testing.assert_allclose([effect.figures for effect in found], expected, rtol=1e-12)


@pytest.mark.parametrize(("target", "n_rows"), [("sold", 1), ("grade", 2)])
def test_on_the_link_s_scale_they_are_log_odds(target, n_rows):
    model = fit(LOGISTIC, ROWS, formula=f"{target} ~ u")
    found = effects(model, scale="link").effects
    assert [effect.class_label for effect in found] == ([None] if n_rows == 1 else [1, 2])
    expected = np.array(model.fit.coefficients.table())[:, :, 1].T
    np.testing.assert_allclose([effect.figures for effect in found], expected, rtol=1e-12)


def test_the_effect_is_on_the_positive_class():
    usual, turned = (
        only(fit(LOGISTIC | spec, ROWS, formula="sold ~ u")).figures
        for spec in ({}, {"positive_class": 0})
    )
    assert (turned[0], turned[1]) == pytest.approx((-usual[0], usual[1]))


def test_the_original_scale_is_that_of_predict():
    model = fit(OLS, ROWS, formula="log2(y) ~ u + g")
    residuals = np.log(ROWS["y"]) - np.log(2) * predictions(model, ROWS)
    of_factor = (
        np.var(np.exp(residuals)) / np.mean(np.exp(residuals)) ** 2 - residuals.var()
    ) / 300
    for effect in effects(model, original_scale=True).effects:
        expected = by_brute_force(model, ROWS, effect, original_scale=True)
        error = np.hypot(expected[1], expected[0] * np.sqrt(of_factor))
        assert effect.figures[:2] == pytest.approx((expected[0], error), rel=1e-4)


def test_a_column_of_0_and_1_is_flagged_where_its_slope_is_not_its_step():
    flags = [only(fit(spec, ROWS, formula="count ~ sold")).flags for spec in (OLS, POISSON)]
    assert flags == [[], ["binary"]]
    assert only(fit(POISSON, ROWS, formula="count ~ grade")).flags == []


@pytest.mark.parametrize("term", ["u", "ns(u, df = 3)", "u * v"])
def test_between_sets_two_values(term):
    model = fit(POISSON, ROWS, formula=f"count ~ {term} + g", exposure="t")
    for name, pair in {"u": [1.5, 2.5], "g": ["c", "b"], "t": [1, 2]}.items():
        effect = only(model, between={name: pair})
        low, high = (predictions(model, ROWS | {name: [end] * 300}) for end in pair)
        assert (effect.contrast, effect.flags) == (
            f"{pair[1]} - {pair[0]}",
            ["offset"] * (name == "t"),
        )
        assert effect.figures[0] == pytest.approx(np.mean(high - low))
    assert only(model, between={"u": [2, 9]}).flags == ["extrapolation"]
    assert [own.input for own in effects(model, inputs=["G"], between={"u": [2, 3]}).effects] == [
        *"ggu"
    ]


@pytest.mark.parametrize(
    "term", ["cut(u, c(1, 2, 2.5, 3))", "factor(w)", "I(u > 2)", "lump(firm, 13)"]
)
def test_an_input_that_makes_one_factor_has_that_one_s_levels(term):
    model = fit(OLS, ROWS, formula=f"y ~ {term}")
    found = effects(model).effects
    assert [f"{effect.term}[{effect.contrast}]" for effect in found] == model.encoder.column_names
    assert [effect.figures[0] for effect in found] == pytest.approx(
        model.fit.predictor.coefficients[1:]
    )


def test_steps_are_never_passed_off_as_a_slope():
    model = fit(OLS, ROWS, formula="y ~ u + I(u > 2) + floor(v)")
    found = effects(model)
    assert [(own.input, own.flags) for own in found.effects] == [("u", ["steps"])]
    assert [own.input for own in found.left_out] == ["v"]
    assert "only through steps" in refusal(lambda: effects(model, inputs=["v"]))
    assert only(model, between={"v": [-0.5, 0.5]}).figures[0] == pytest.approx(
        model.fit.predictor.coefficients[-1]
    )


def test_a_slope_that_is_infinite_in_a_row_is_flagged():
    model = fit(OLS, ROWS, formula="y ~ sqrt(count)")
    effect = only(model)
    assert (effect.flags, np.isnan(effect.figures).all()) == (["undefined"], True)


def test_a_date_s_slope_is_for_a_day():
    days = np.random.default_rng(0).integers(0, 200, 300)
    columns = ROWS | {"day": [str(own) for own in np.datetime64("2024-01-01") + days]}
    model = fit(OLS, columns, formula="y ~ days(day)")
    slope = model.fit.predictor.coefficients[1]
    assert only(model, columns).figures[0] == pytest.approx(slope)
    between = {"day": ["2024-02-01", "2024-03-01"]}
    assert only(model, columns, between=between).figures[0] == pytest.approx(29 * slope)


@pytest.mark.parametrize(
    ("missing", "n_rows"), [("drop", 280), ("impute", 300), ("indicator", 300)]
)
def test_gaps_are_treated_as_in_the_fit(missing, n_rows):
    columns = ROWS | {"u": np.where(np.arange(300) < 20, np.nan, ROWS["u"])}
    model = fit(OLS, columns, formula="y ~ u", missing=missing)
    found = effects(model, columns, block_rows=10)
    assert (found.n_rows, found.n_dropped, found.effects[0].flags) == (n_rows, 300 - n_rows, [])
    assert found.effects[0].figures[0] == pytest.approx(model.fit.predictor.coefficients[1])


@pytest.mark.parametrize("spec", [OLS, POISSON])
def test_what_an_empty_cell_leaves_open_is_not_estimable(spec):
    columns = {name: own[(ROWS["g"] != "c") | (ROWS["h"] != "q")] for name, own in ROWS.items()}
    model = fit(spec, columns, formula="count ~ g * h + u")
    found = effects(model, columns, by="h").effects
    flagged = {effect[:3] for effect in found if effect.flags == ["not_estimable"]}
    assert flagged == {("g", "c", "q"), ("h", "q", "p")}
    assert all(np.isnan(own.figures).all() == (own[:3] in flagged) for own in found)


def test_many_empty_cells_are_told_apart_from_the_others():
    columns = rows(n=6_000) | {"firm": np.array([f"f{k % 90:02}" for k in range(6_000)])}
    columns["h"] = np.where(np.arange(6_000) % 90 >= 40, "p", columns["h"])
    model = fit(POISSON, columns, formula="count ~ firm * h")
    found = effects(model, columns, block_rows=None, inputs=["h"], by="firm").effects
    assert [effect.flags for effect in found] == [[]] * 40 + [["not_estimable"]] * 50


def test_an_input_that_cannot_move_alone_has_no_slope():
    columns = ROWS | {"grams": ROWS["u"] * 1e9}
    found = effects(fit(OLS, columns, formula="y ~ u + grams + v"), columns).effects
    assert [effect.flags for effect in found] == [["not_estimable"], ["not_estimable"], []]
    doubled = only(fit(OLS, ROWS, formula="y ~ u + I(2 * u)"))
    assert doubled.figures == pytest.approx(only(fit(OLS, ROWS, formula="y ~ u")).figures)


def test_a_separated_level_costs_only_its_own_effect_its_error():
    columns = ROWS | {"sold": ROWS["sold"] * (ROWS["g"] != "c")}
    slope, ordinary, separated = effects(fit(LOGISTIC, columns, formula="sold ~ u + g")).effects
    assert (separated.flags, np.isnan(separated.figures[1])) == (["separated"], True)
    others = {name: own[ROWS["g"] != "c"] for name, own in columns.items()}
    without = fit(LOGISTIC, others, formula="sold ~ u + g")
    share = np.mean(ROWS["g"] != "c")
    expected = np.array(only(without, others, inputs=["u"]).figures[:2]) * share
    assert slope.figures[:2] == pytest.approx(expected, rel=1e-5)
    assert ordinary.figures == pytest.approx(
        only(without, ROWS | {"g": ["a"] * 300}, inputs=["g"]).figures, rel=1e-5
    )


@pytest.mark.parametrize("between", [{}, {"u": [1.5, 2.5]}])
@pytest.mark.parametrize(("spec", "left"), [(POISSON, "count"), (LOGISTIC, "sold")])
def test_an_effect_within_a_separated_level_has_no_test(spec, left, between):
    columns = ROWS | {left: ROWS[left] * (ROWS["g"] != "c")}
    model, options = fit(spec, columns, formula=f"{left} ~ u + g"), {"between": between}
    a, b, c = effects(model, inputs=["u"], by="g", **options).effects
    assert [a.flags, b.flags, c.flags] == [[], [], ["separated"]]
    assert abs(c.figures[0]) < 1e-9
    assert np.isnan(c.figures[1:]).all()
    on_link = effects(model, inputs=["u"], by="g", scale="link", **options).effects
    assert on_link[2].figures == pytest.approx(on_link[0].figures)


def test_a_row_whose_mean_runs_to_infinity_leaves_an_effect_no_test():
    dose = np.maximum(ROWS["v"] - 1, 0)
    columns = ROWS | {"dose": dose, "count": ROWS["count"] * (dose == 0)}
    model = fit(POISSON, columns, formula="count ~ u + dose")
    assert only(model, columns, inputs=["u"]).flags == []
    beyond = columns | {"dose": np.append(dose[1:], -0.01)}
    assert only(model, beyond, inputs=["u"]).flags == ["separated"]


def test_a_class_that_a_level_lacks_costs_the_other_classes_nothing():
    columns = ROWS | {"grade": np.where(ROWS["g"] == "c", ROWS["grade"] % 2, ROWS["grade"])}
    model = fit(LOGISTIC, columns, formula="grade ~ u + g")
    found = effects(model, inputs=["u"], by="g").effects
    assert [(own.group, own.class_label) for own in found if own.flags] == [("c", 2)]
    assert [own.flags for own in found if np.isnan(own.figures[1])] == [["separated"]]


@pytest.mark.parametrize("scale", ["response", "link"])
def test_an_effect_that_a_bound_decides_has_no_test(scale):
    bounds = [{"term": "t", "upper": 0.1}, {"term": "g", "lower": 0.25}]
    model = fit(POISSON | {"bounds": bounds}, ROWS, formula="count ~ u + t + g")
    assert model.fit.coefficients.covariance.held.tolist() == [False, False, True, False, True]
    found = effects(model, inputs=["u", "t", "g"], scale=scale).effects
    assert [own.flags for own in found] == [[], ["no_interval"], [], ["no_interval"]]
    assert np.isnan([own.figures[3] for own in found]).tolist() == [False, True, False, True]
    assert all(own.figures[0] > 0 for own in found)
    assert only(model, between={"t": [1, 1.5]}, scale=scale).flags == ["no_interval"]


def test_an_exposure_has_a_rate_with_its_interval_but_no_test():
    model = fit(POISSON, ROWS, formula="count ~ 1", exposure="t")
    found, rate = only(model, inputs=["t"]), ROWS["count"].sum() / ROWS["t"].sum()
    assert found.figures[:2] == pytest.approx([rate, rate / np.sqrt(ROWS["count"].sum())])
    assert (found.flags, np.isnan(found.figures[2:4]).all()) == (["offset"], True)


def test_an_effect_held_at_0_is_not_blamed_on_a_separated_level():
    columns = ROWS | {"count": ROWS["count"] * (ROWS["g"] != "c")}
    model = fit(POISSON | {"bounds": [{"term": "u", "upper": 0}]}, columns, formula="count ~ u + g")
    assert only(model, inputs=["u"]).flags == ["no_interval"]


def test_a_bound_decides_an_effect_only_where_no_free_term_adds_to_it():
    spec = POISSON | {"bounds": [{"term": "t", "upper": 0.1}]}
    found = effects(fit(spec, ROWS, formula="count ~ t * h"), inputs=["t"], by="h").effects
    assert [own.flags for own in found] == [["no_interval"], []]


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        ({"t": [None] * 300}, '"t" has no value in 300 of 300'),
        ({"w": [0] * 300}, 'Every weight in "w" is 0'),
        ({"w": [None] * 300}, '"w". Send'),
        ({"w": [None, 1] * 150, "u": [1, None] * 150}, '"w" and usable inputs: "u" has no value'),
    ],
)
def test_a_table_without_a_usable_row_is_told_why(cells, words):
    model = fit(POISSON, ROWS, formula="count ~ u", exposure="t", weights="w")
    assert words in refusal(effects, model, ROWS | cells)
    assert words in refusal(evaluate, model, table(ROWS | cells), EvaluateOptions(), LIMITS)


def test_absorbed_factors_leave_errors_only_where_their_levels_cancel():
    absorbed, whole = (fit(POISSON, ROWS, formula=f"count ~ u {mark} firm") for mark in "|+")
    on_link = effects(absorbed, scale="link")
    assert [own.input for own in on_link.left_out] == ["firm"]
    assert on_link.effects[0].figures == pytest.approx(
        only(whole, inputs=["u"], scale="link").figures
    )
    found, expected = (effects(own, inputs=["u", "firm"]).effects for own in (absorbed, whole))
    assert [own.figures[0] for own in found] == pytest.approx([own.figures[0] for own in expected])
    assert all(own.flags == ["no_interval"] and np.isnan(own.figures[1]) for own in found)


@pytest.mark.parametrize("by", [None, "h"])
def test_a_design_of_codes_gives_what_its_columns_would(by):
    columns = rows(n=6_000) | {"firm": np.array([f"f{k % 120:03}" for k in range(6_000)])}
    model = fit(POISSON, columns, formula="count ~ u * g + firm")
    assert model.encoder.keeps_codes
    assert [own.input for own in effects(model, columns, block_rows=None).left_out] == ["firm"]
    known, everything = model.fit.coefficients, np.ones(model.encoder.width + 1, bool)
    root = np.linalg.cholesky(known.covariance.matrix(everything))
    known = replace(known, covariance=Covariance(root, ~everything, np.inf))
    encoder, whole = (
        replace(model.encoder, keeps_codes=False),
        replace(model.fit, coefficients=known),
    )
    options = {"by": by, "between": {"firm": ["f003", "f007"]}, "inputs": ["u", "g"]}
    found, expected = (
        [effect.figures for effect in effects(own, columns, block_rows=2_000, **options).effects]
        for own in (model, replace(model, encoder=encoder, fit=whole))
    )
    np.testing.assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("spec", "options", "words"),
    [
        (OLS, {"inputs": ["uu"]}, 'no input "uu"'),
        (OLS, {"inputs": ["log(u)"]}, "That is a term"),
        (OLS, {"between": {"u": ["a", "b"]}}, "which holds numbers"),
        (OLS, {"between": {"u": [0, 1]}}, "A term has no value"),
        (OLS, {"between": {"g": ["a", "z"]}}, 'no level "z"'),
        (OLS, {"by": "gg"}, 'no column "gg"'),
        (OLS, {"original_scale": True}, "is not just that"),
        (OLS, {"limits": Limits(memory_bytes=100)}, "BETAHAT_MAX_FIT_MEMORY"),
        ({"type": "kernel_ridge", "penalty": 1}, {"scale": "link"}, "no linear predictor"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(spec, options, words):
    model = fit(spec, ROWS, formula="y ~ log(u) + g")
    assert words in refusal(lambda: effects(model, **options))


def test_too_many_effects_are_refused_before_any_is_found():
    columns = rows(n=1_000)
    model = fit(OLS, columns, formula="y ~ firm")
    assert "29 in each of 1,000 groups" in refusal(lambda: effects(model, columns, by="u"))


@pytest.mark.slow
def test_the_intervals_cover_the_true_effects():
    columns, rng, covered = rows(n=400), np.random.default_rng(1), []
    u, v, is_b = columns["u"], columns["v"], columns["g"] == "b"

    def probability(u, is_b):
        return expit(np.log(u) * (1 + is_b) - 1 + v / 2)

    p = probability(u, is_b)
    truths = [np.mean(p * (1 - p) * (1 + is_b) / u), np.mean(probability(u, 1) - probability(u, 0))]
    for _ in range(600):
        drawn = columns | {"sold": rng.binomial(1, p)}
        model = fit(LOGISTIC, drawn, formula="sold ~ log(u) * g + v", diagnostics=False)
        found = effects(model, columns, block_rows=None, inputs=["u", "g"]).effects
        ends = np.array([effect.figures[-2:] for effect in found[:2]])
        covered.append((ends[:, 0] < truths) & (truths < ends[:, 1]))
    assert np.mean(covered, axis=0) == pytest.approx(0.95, abs=0.02)
