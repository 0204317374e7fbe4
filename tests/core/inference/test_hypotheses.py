"""Linear hypotheses, against statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm

from betahat.inference.coefficients import term_tests
from betahat.inference.hypotheses import Hypothesis, wald_tests
from tests.designing import refusal
from tests.fitting import LIMITS, fit

OLS, LOGISTIC = {"type": "ols"}, {"type": "logistic"}
_rng = np.random.default_rng(0)
ROWS = {
    "u": _rng.normal(size=200),
    "v": _rng.normal(size=200),
    "g": _rng.choice(list("abc"), 200),
    "y": _rng.poisson(2, 200),
    "grade": _rng.choice(["low", "mid", "top"], 200),
}
X = np.column_stack([np.ones(200), ROWS["u"], ROWS["v"], ROWS["g"] == "b", ROWS["g"] == "c"])


def checked(model, *hypotheses, level=None):
    asked = [own if isinstance(own, Hypothesis) else Hypothesis(own) for own in hypotheses]
    own = model.fit
    return wald_tests(model.encoder, own.coefficients, own.undetermined, asked, level, LIMITS)


@pytest.mark.parametrize(
    ("spec", "oracle"),
    [
        (OLS, lambda: sm.OLS(ROWS["y"], X).fit()),
        (OLS | {"covariance": "hc3"}, lambda: sm.OLS(ROWS["y"], X).fit(cov_type="HC3", use_t=True)),
        ({"type": "glm", "family": "poisson"}, lambda: sm.Poisson(ROWS["y"], X).fit(disp=False)),
    ],
)
def test_each_hypothesis_and_all_together(spec, oracle):
    model = fit(spec, ROWS, formula="y ~ u + v + g")
    found = checked(
        model,
        Hypothesis({"u": 1, "v": -2}, 0.1),
        {"g[c]": 1, "g[b]": -1},
        Hypothesis({"(Intercept)": 1, "g[a]": 5}, 1),
        level=0.9,
    )
    restrictions = [[0, 1, -2, 0, 0], [0, 0, 0, -1, 1], [1, 0, 0, 0, 0]], [0.1, 0, 1]
    each, joint = oracle().t_test(restrictions), oracle().wald_test(restrictions, scalar=True)
    expected = [each.effect, each.sd, each.tvalue, each.pvalue, *each.conf_int(0.1).T]
    np.testing.assert_allclose(found.columns, expected, rtol=1e-7)
    assert (found.df, *found.joint) == pytest.approx((3, joint.statistic, joint.pvalue))


def test_several_classes_are_named_before_their_terms():
    model = fit(LOGISTIC, ROWS, formula="grade ~ u + g")
    [(_, _, expected), _] = term_tests(model.encoder, model.fit.coefficients, ())
    assert checked(model, {"mid:u": 1}, {"top:u": 1, "mid:u": -1}).joint == pytest.approx(expected)
    assert '"top:g[c]"' in refusal(checked, model, {"u": 1})


def test_a_base_level_counts_as_0_in_an_interaction_too():
    columns = ROWS | {"g": np.where(ROWS["g"] == "a", "B", ROWS["g"])}  # which "b" is not
    model = fit(OLS, columns, formula="y ~ u * g + g * grade", base_levels={"g": "B"})
    for name, base in (("u:g[c]", "u:g[B]"), ("g[b]:grade[top]", "g[b]:grade[low]")):
        found = checked(model, {name: 1, base: -1})
        np.testing.assert_array_equal(found.columns, checked(model, {name: 1}).columns)
    assert "says nothing" in refusal(checked, model, {"g[B]:grade[low]": 1})
    assert "no coefficient" in refusal(checked, model, {"v:g[B]": 1})
    assert 'Write it as "u:g[b]"' in refusal(checked, model, {"g[b]:u": 1})
    classes = fit(LOGISTIC, ROWS, formula="grade ~ u * g")
    assert "says nothing" in refusal(checked, classes, {"top:u:g[a]": 1})
    assert "first class has no coefficients" in refusal(checked, classes, {"low:u": 1})


def test_the_levels_of_a_long_factor_are_tested_as_any_others():
    rng = np.random.default_rng(1)
    firm, u = np.arange(6_000) % 150, rng.normal(size=6_000)
    columns = {"firm": firm, "u": u, "y": rng.normal(size=6_000)}
    model = fit(OLS, columns, formula="y ~ u + factor(firm)")
    assert model.encoder.keeps_codes
    found = checked(
        model, {"factor(firm)[2]": 1, "factor(firm)[1]": -1}, {"factor(firm)[1]": 1, "u": 3}
    )
    restrictions = np.zeros((2, 151))
    restrictions[0, 2:4], restrictions[1, 1:3] = [-1, 1], [3, 1]
    oracle = sm.OLS(columns["y"], np.column_stack([firm >= 0, u, np.eye(150)[firm, 1:]])).fit()
    assert found.columns.std_error == pytest.approx(oracle.t_test(restrictions).sd)
    assert found.joint.statistic == pytest.approx(oracle.f_test(restrictions).statistic)


def test_under_aliasing_only_what_the_rows_determine_is_tested():
    model = fit(OLS, ROWS | {"z": 1e6 * ROWS["u"]}, formula="y ~ u + z + v")
    found = checked(model, {"u": 1, "z": 1e6}, {"u": 1}, {"v": 1})
    assert found.flags["not_estimable"].tolist() == [False, True, False]
    expected = checked(fit(OLS, ROWS, formula="y ~ u + v"), {"u": 1}, {"v": 1})
    np.testing.assert_allclose(np.array(found.columns)[:, [0, 2]], expected.columns, rtol=1e-9)
    assert np.isnan([*np.array(found.columns)[:, 1], *found.joint]).all()


def test_two_coefficients_that_run_off_together_differ_finitely():
    columns = ROWS | {"sold": (ROWS["y"] > 1) & (ROWS["g"] != "a")}
    found = checked(
        fit(LOGISTIC, columns, formula="sold ~ g"), {"g[c]": 1, "g[b]": -1}, {"g[b]": 1}
    )
    assert found.flags["separated"].tolist() == [False, True]
    others = {name: own[ROWS["g"] != "a"] for name, own in columns.items()}
    expected = checked(fit(LOGISTIC, others, formula="sold ~ g"), {"g[c]": 1})
    np.testing.assert_allclose(np.array(found.columns)[:, :1], expected.columns, rtol=1e-5)
    assert np.isnan(found.columns.std_error[1])


@pytest.mark.parametrize("spec", [OLS, {"type": "glm", "family": "poisson"}])
def test_a_difference_of_two_lone_clusters_has_no_error(spec):
    cluster = np.arange(200) % 40
    columns = ROWS | {"c": cluster, "g": np.array([*"bc", *"a" * 38])[cluster]}
    model = fit(spec | {"covariance": "cluster", "cluster": "c"}, columns, formula="y ~ g")
    found = checked(model, {"g[b]": 1, "g[c]": -1}, {"g[b]": 1})
    assert np.isnan(found.columns.std_error).tolist() == [True, False]


def test_more_hypotheses_than_clusters_have_no_joint_test():
    model = fit(OLS | {"covariance": "cluster", "cluster": "g"}, ROWS, formula="y ~ u * v")
    found = checked(model, {"u": 1}, {"v": 1}, {"u:v": 1})
    assert np.isfinite(found.columns).all()
    assert np.isnan(found.joint).all()


@pytest.mark.parametrize(
    ("hypotheses", "words"),
    [
        ([{"uu": 1}], 'no coefficient "uu"'),
        ([{"g": 1}], 'named like "g[b]"'),
        ([{"u": 1}, {"g[a]": 1}], "Hypothesis 1 says nothing"),
        ([{"u": 0}], "Hypothesis 0 says nothing"),
        ([{"u": 1}, {"v": 1e9}, {"u": 2, "v": 3}], "singular: the left side of hypothesis 2"),
        ([{"u": 1}, {"u": 2}], "hypothesis 1"),
        ([{"u": 1, "U": -1}], "hypothesis 0 is 0"),
        ([{"(Intercept)": 1.7e308, "g[b]": -1.7e308}], "overflow"),
    ],
)
def test_a_bad_set_is_refused_with_its_cause(hypotheses, words):
    assert words in refusal(checked, fit(OLS, ROWS, formula="y ~ u + v + g"), *hypotheses)


def test_a_model_without_errors_or_an_intercept_says_so():
    ridge = fit({"type": "ridge", "penalty": 1}, ROWS, formula="y ~ u")
    assert "no covariance" in refusal(checked, ridge, {"u": 1})
    absorbed = fit(OLS, ROWS, formula="y ~ u | g")
    assert "no coefficient" in refusal(checked, absorbed, {"(Intercept)": 1})
    assert '"g" is absorbed' in refusal(checked, absorbed, {"g[b]": 1})
    whole = fit(OLS, ROWS, formula="y ~ u + g")
    np.testing.assert_allclose(
        checked(absorbed, {"u": 2}).columns, checked(whole, {"u": 2}).columns
    )


def test_a_hypothesis_is_written_as_a_sum():
    assert str(Hypothesis({"a": -1, "b": 0, "c": 2.5, "d": -1})) == "-a + 2.5 * c - d"
