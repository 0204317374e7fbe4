"""Firth's fit solves its adjusted score equations, and is finite where no other is."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit

from tests.coded import with_codes
from tests.designing import learn, refusal, training
from tests.fitting import estimates, fit, warning_codes
from tests.seeds import seeds
from tests.simulated import glm, std_errors

FIRTH = {"type": "logistic", "firth": True}


@pytest.mark.parametrize("seed", seeds(24, quick=4))
def test_the_adjusted_score_is_zero_and_the_errors_are_the_informations(seed):
    rng = np.random.default_rng(seed)
    family, n = ("binomial", "poisson")[seed % 2], rng.choice([15, 60, 400])
    (a, b, o), g, w = rng.normal(size=(3, n)), rng.integers(0, n // 4, n), rng.integers(1, 4, n)
    eta = rng.choice([1, 30]) * a if family == "binomial" else a - rng.choice([0, 3])
    y = rng.binomial(1, expit(eta)) if family == "binomial" else rng.poisson(np.exp(eta))
    columns = {"a": 2000 + a, "b": b / 1e4, "twin": 2 * b, "g": g, "o": o, "w": w, "y": y}
    formula = "y ~ a + b + twin + factor(g)"
    kinds = {"weights": "w", "weight_kind": rng.choice(["precision", "frequency"]), "offset": "o"}
    with with_codes(seed % 4 > 1):
        model = fit(glm(family, firth=True), columns, formula=formula, block_rows=50, **kinds)
    assert model.fit.statistics["converged"]
    assert "separation" not in warning_codes(model)

    kept = ~np.isnan(estimates(model))
    x = np.column_stack([np.ones(n), training(learn(columns, formula))])[:, kept]
    eta = x @ estimates(model)[kept] + o
    mu = expit(eta) if family == "binomial" else np.exp(eta)
    variances, pull = (mu * expit(-eta), 0.5 - mu) if family == "binomial" else (mu, 0.5)
    q, r = np.linalg.qr(x * np.sqrt(w * variances)[:, None])
    root, leverages = np.linalg.inv(r), np.sum(q**2, axis=1)
    assert_allclose((w * (y - mu) + leverages * pull) @ x @ root, 0, atol=1e-6)
    assert_allclose(std_errors(model)[kept], np.linalg.norm(root, axis=1), 1e-6)
    assert np.flatnonzero(~kept).tolist() == [3]


def test_each_cell_of_a_table_gains_a_half():
    columns = {"g": [*"aaaabbb"], "y": [0, 0, 0, 0, 1, 1, 0]}
    low, high = logit([0.5 / 5, 2.5 / 4])
    assert_allclose(estimates(fit(FIRTH, columns)), [low, high - low])
    assert_allclose(estimates(fit(FIRTH | {"positive_class": 0}, columns)), [-low, low - high])
    counts = fit(glm("poisson", firth=True), columns | {"y": [0] * 7})
    assert_allclose(np.exp(np.cumsum(estimates(counts))), [0.5 / 4, 0.5 / 3])


@pytest.mark.parametrize("spec", [{"type": "logistic"}, glm("binomial"), glm("poisson")])
def test_following_the_advice_on_separation_ends_the_warning(spec):
    columns = {"g": [*"aaaabbbb"], "x": [1, 4, 2, 3] * 2, "y": [0, 0, 0, 0, 1, 1, 0, 1]}
    [notice] = [own for own in fit(spec, columns).notices if own.code == "separation"]
    assert "`model.firth: true`" in notice.message
    model = fit(spec | {"firth": True}, columns)
    assert not warning_codes(model)
    assert np.isfinite(std_errors(model)).all()


def test_the_adjustment_is_not_taken_for_a_curve():
    rng = np.random.default_rng(0)
    g, x = rng.integers(0, 300, 9000), rng.normal(size=9000)
    columns = {"g": g, "x": x, "y": rng.poisson(np.exp(g / 150 - 4))}
    spec = glm("poisson", firth=True)
    assert "nonlinearity" not in warning_codes(fit(spec, columns, formula="y ~ x + factor(g)"))
    curved = columns | {"y": rng.poisson(np.exp(1 - x**2))}
    assert "nonlinearity" in warning_codes(fit(spec, curved, formula="y ~ x"))


def test_it_is_not_advised_where_it_is_refused():
    columns = {"x": [1, 2, 3, 4, 5, 6], "y": [0, 0, 0, 1, 1, 1], "k": [*"aabbcc"]}
    for spec, formula in [(glm("binomial", "probit"), "y ~ x"), ({"type": "logistic"}, "k ~ x")]:
        [notice] = fit(spec, columns, formula=formula).notices
        assert (notice.code, "firth" in notice.message) == ("separation", False)
    assert "two classes" in refusal(fit, FIRTH, columns, formula="k ~ x")
    assert "absorb" in refusal(fit, FIRTH, columns, formula="y ~ x | k")
