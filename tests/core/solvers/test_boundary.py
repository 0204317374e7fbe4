"""Optima at which some mean is at the end of its range, by their optimality conditions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import nnls

from tests.fitting import estimates, fit, named, predictions, warning_codes
from tests.simulated import glm

N = 120


def risks(rng, x):
    return 1 * (rng.random(N) < np.minimum(np.exp(-1.2 + 1.3 * x[:, 0] + 0.2 * x[:, 1]), 1))


def shares(rng, x):
    return 1 * (rng.random(N) < 1.3 * x[:, 0] - 0.15)


def counts(rng, x):
    return rng.poisson(6 * np.maximum(x[:, 0] - 0.2, 0) * (1 + x[:, 1]))


# With the slope in η of a row's loss, and its slack to each edge.
CASES = {
    "log binomial": (
        glm("binomial", "log"),
        risks,
        lambda y, eta: np.where(y, -1, np.exp(eta) / -np.expm1(eta)),
        [(0, -1)],
    ),
    "identity binomial": (
        glm("binomial", "identity"),
        shares,
        lambda y, eta: np.where(y, -1 / eta, 1 / (1 - eta)),
        [(0, 1), (1, -1)],
    ),
    "identity poisson": (glm("poisson", "identity"), counts, lambda y, eta: 1 - y / eta, [(0, 1)]),
    "sqrt poisson": (glm("poisson", "sqrt"), counts, lambda y, eta: 2 * (eta - y / eta), [(0, 1)]),
    "identity negative binomial": (
        glm("negative_binomial", "identity"),
        counts,
        lambda y, eta: (y + 4) / (eta + 4) - y / eta,
        [(0, 1)],
    ),
}


def drawn(target, seed):
    rng = np.random.default_rng(seed)
    x = rng.random((N, 2))
    return x, target(rng, x)


def residual_force(case, x, y, beta, pull=0):
    """What is left of the gradient once the rows on an edge have pushed back, and their number."""
    *_, slope, ends = CASES[case]
    design = np.column_stack([np.ones(N), x])
    eta = design @ beta
    assert all((side * (eta - end) > 0).all() for end, side in ends)
    gradient = slope(y, eta) @ design / N + pull
    pushes = np.vstack([side * design[side * (eta - end) < 1e-7] for end, side in ends])
    left = nnls(pushes.T, gradient)[1] if len(pushes) else np.linalg.norm(gradient)
    return left, len(pushes)


@pytest.mark.parametrize("case", CASES)
def test_the_optimum_is_reached_and_has_errors_only_inside(case):
    spec, target, *_ = CASES[case]
    on_the_edge = 0
    for seed in range(10):
        x, y = drawn(target, seed)
        model = fit(spec, named(x, y=y))
        left, touching = residual_force(case, x, y, estimates(model))
        assert left < 1e-7
        assert model.fit.statistics["converged"]
        assert ("at_boundary" in warning_codes(model)) == bool(touching)
        assert (np.isnan(model.fit.coefficients.table().p_value) == bool(touching)).all()
        on_the_edge += bool(touching)
    assert on_the_edge >= 2


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_penalised_optimum_is_reached_too(case, l1_ratio):
    spec, target, *_ = CASES[case]
    options = {"penalty": 1e-3, "l1_ratio": l1_ratio, "standardize": False}
    for seed in range(3):
        x, y = drawn(target, seed)
        model = fit(spec | options, named(x, y=y))
        beta = estimates(model)
        pull = 1e-3 * np.append(0, np.sign(beta[1:]) if l1_ratio else beta[1:])
        left, touching = residual_force(case, x, y, beta, pull)
        assert left < (1e-7 if beta.all() else 1e-3)
        assert ("at_boundary" in warning_codes(model)) == bool(touching)


def test_a_level_of_only_zeros_has_the_mean_zero_under_the_identity():
    rows = {"g": np.repeat(list("abc"), 4), "y": [1, 2, 3, 6, 0, 0, 0, 0, 5, 7, 9, 7]}
    model = fit(glm("poisson", "identity"), rows)
    assert_allclose(predictions(model, {"g": list("abc")}), [3, 0, 7], atol=1e-8)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_units_of_the_target_and_the_blocks_do_not_matter(unit):
    x, y = drawn(counts, 0)
    spec = glm("poisson", "identity")
    model = fit(spec, named(x, y=y * unit), block_rows=17)
    assert "at_boundary" in warning_codes(model)
    assert_allclose(estimates(model) / unit, estimates(fit(spec, named(x, y=y))), atol=1e-7)
