"""Least squares beside its exact solution, by each route."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

from betahat.solvers import least_squares
from tests.fitting import estimates, fit, named
from tests.simulated import std_errors

OLS = {"type": "ols"}


def solve_exactly(x, y, weights):
    """The coefficients and their standard errors, for the floats as they are."""
    with mpmath.workdps(300):
        exact = np.vectorize(lambda value: mpmath.mpf(float(value)))
        x, y, weights = exact(np.column_stack([np.ones(len(x)), x])), exact(y), exact(weights)
        inverse = np.array((mpmath.matrix(((x.T * weights) @ x).tolist()) ** -1).tolist())
        beta = inverse @ (x.T @ (weights * y))
        variance = weights @ (y - x @ beta) ** 2 / (len(y) - len(beta))
        return beta.astype(float), np.sqrt((inverse.diagonal() * variance).astype(float))


def polynomial(rng):
    x = rng.uniform(3, 9, (60, 1)) ** np.arange(1, 10)
    return x, x @ rng.normal(size=9) + rng.normal(size=60)


def huge_residuals(rng):
    x = np.arange(25.0)[:, None] ** np.arange(1, 7)
    return x, x.sum(axis=1) + 1e8 * rng.normal(size=25)


def nearly_parallel(rng, gap=1e-9, n=50):
    x = rng.normal(size=(n, 1)) + gap * rng.normal(size=(n, 4))
    return x, x.sum(axis=1) + rng.normal(size=n)


def far_from_zero(rng):
    x = rng.normal(size=(40, 3))
    return (x + 1e8) * [1e-40, 1, 1e40], x.sum(axis=1) + rng.normal(size=40)


def nearly_exact(rng):
    x = rng.normal(size=(40, 3))
    return x, 1 + x.sum(axis=1) + 1e-11 * rng.normal(size=40)


@pytest.mark.parametrize(
    "problem", [polynomial, huge_residuals, nearly_parallel, far_from_zero, nearly_exact]
)
@pytest.mark.parametrize(("weighted", "block_rows"), [(False, None), (True, None), (True, 3)])
def test_hard_problems_are_solved_to_the_last_digits(problem, weighted, block_rows):
    rng = np.random.default_rng(1)
    x, y = problem(rng)
    weights = 10 ** rng.uniform(-2, 2, len(y)) if weighted else np.ones(len(y))
    model = fit(OLS, named(x, y=y, w=weights), weights="w", block_rows=block_rows)
    beta, errors = solve_exactly(x, y, weights)
    assert_allclose(estimates(model), beta, rtol=1e-14)
    assert_allclose(std_errors(model), errors, rtol=1e-12)


@pytest.fixture
def steps(monkeypatch):
    """The names of the costly steps that have run."""
    taken = []

    def watch(name):
        step = getattr(least_squares, name)
        monkeypatch.setattr(least_squares, name, lambda *a: taken.append(name) or step(*a))

    for name in ("qr_factor", "_refine_root", "_refine_coefficients"):
        watch(name)
    return taken


@pytest.mark.parametrize(
    ("gap", "expected"),
    [
        (1, []),
        (1e-3, ["qr_factor", "_refine_coefficients"]),
        (1e-8, ["qr_factor", "_refine_root", "_refine_coefficients"]),
    ],
)
def test_a_large_fit_takes_the_route_that_its_condition_needs(monkeypatch, steps, gap, expected):
    monkeypatch.setattr(least_squares, "SMALL", 0)
    x, y = nearly_parallel(np.random.default_rng(2), gap, n=200)
    model = fit(OLS, named(x, y=y), block_rows=64)
    beta, errors = solve_exactly(x, y, np.ones(200))
    assert steps == expected
    assert_allclose(estimates(model), beta, rtol=1e-12)
    assert_allclose(std_errors(model), errors, rtol=1e-11)


@pytest.mark.parametrize("intercept", [True, False])
def test_a_well_conditioned_large_fit_pays_for_nothing(steps, intercept):
    rng = np.random.default_rng(3)
    x = rng.normal(size=(6000, 10))
    y = x.sum(axis=1) + rng.normal(size=6000)
    shift = 2000.0 * intercept  # like a year, which centring takes care of
    model = fit(OLS | {"intercept": intercept}, named(x + shift, y=y))
    centred = x - intercept * x.mean(axis=0)
    assert steps == []
    assert_allclose(estimates(model)[-10:], np.linalg.lstsq(centred, y)[0], rtol=1e-11)
