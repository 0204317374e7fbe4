import numpy as np
import pytest

from betahat.data.limits import Limits
from betahat.errors import LimitError
from betahat.likelihoods.penalties import Penalty
from betahat.solvers import quadratic
from betahat.solvers.quadratic import ActiveSet, FaceFactor, GramCurvature, RowCurvature
from tests.problems import features
from tests.spies import spy


@pytest.mark.parametrize("seed", range(60))
def test_meets_the_optimality_conditions_from_any_start(seed, monkeypatch):
    monkeypatch.setattr(quadratic, "_WORTH_UPDATING", 1 if seed % 4 else 1_000)
    rng = np.random.default_rng(seed)
    n, p = rng.integers(3, 60, 2)
    z = features(rng, n, p, correlation=rng.choice([0, 0.9, 0.999]))
    z[:, rng.integers(p, size=3)] = z[:, rng.integers(p, size=3)] * rng.choice([-1, 0, 1], 3)
    z /= np.sqrt(n)
    linear = z.T @ rng.normal(size=n)
    l1 = np.abs(linear).max() * 10 ** rng.uniform(-4, 0) * (rng.random(p) > 0.1)
    penalty = Penalty(l1, np.full(p, rng.choice([0, 1e-3, 1])))
    curvature = RowCurvature(z.T.copy(), Limits()) if seed % 2 else GramCurvature(z.T @ z)

    solver = ActiveSet(curvature, linear, rng.normal(size=p) * (seed % 3 == 0))
    converged, beta = solver.minimise(penalty), solver.beta

    gradient = z.T @ (z @ beta) - linear + penalty.l2 * beta
    assert converged
    np.testing.assert_allclose(gradient[beta != 0], -(l1 * np.sign(beta))[beta != 0], atol=1e-9)
    assert (np.abs(gradient) <= l1 + 1e-9).all()


def test_an_updated_factor_solves_as_a_fresh_one_does():
    rng = np.random.default_rng(0)
    z, l2 = features(rng, 300, 120), np.full(120, 0.5)
    factor = FaceFactor(GramCurvature(z.T @ z))
    for share in (0.6, 0.9, 0.5, 0.7, 0, 0.8):
        wanted = rng.random(120) < share
        factor.move_to(wanted, l2)
        on, right = factor.columns, rng.normal(size=wanted.sum())
        matrix = z[:, on].T @ z[:, on] + np.diag(l2[on])
        assert sorted(on) == np.flatnonzero(wanted).tolist()
        np.testing.assert_allclose(matrix @ factor.solve(right), right, atol=1e-9)


def test_a_factor_that_rounding_will_not_extend_is_made_anew_with_more_damping():
    matrix = np.eye(61)
    matrix[0, 60] = matrix[60, 0] = 1 + 1e-12  # a duplicate column, a little worse than singular
    factor, l2 = FaceFactor(GramCurvature(matrix)), np.zeros(61)
    factor.move_to(np.arange(61) < 60, l2)
    factor.move_to(np.full(61, True), l2)
    np.testing.assert_allclose(matrix @ factor.solve(np.ones(61)), 1, rtol=1e-9)


def test_an_active_set_too_large_for_memory_is_refused():
    z = np.random.default_rng(0).normal(size=(5, 400))
    curvature = RowCurvature(z.T.copy(), Limits(memory_bytes=100_000))
    penalty = Penalty(np.full(400, 1e-9), np.ones(400))
    with pytest.raises(LimitError, match="nonzero coefficients"):
        ActiveSet(curvature, z.T @ np.ones(5), np.zeros(400)).minimise(penalty)


def test_a_factor_that_has_used_up_its_room_is_made_anew(monkeypatch):
    appends = spy(monkeypatch, FaceFactor, "_append")
    z, l2 = features(np.random.default_rng(0), 400, 260), np.zeros(260)
    factor = FaceFactor(GramCurvature(z.T @ z))
    for first in range(0, 200, 20):  # as many leave as join, and each leaves a column in the root
        factor.move_to(np.isin(np.arange(260), range(first, first + 60)), l2)
        on = z[:, factor.columns]
        np.testing.assert_allclose(on.T @ on @ factor.solve(np.ones(60)), 1, rtol=1e-8)
    assert set(appends) == {True, False}


def test_a_wrong_guess_at_the_likely_columns_costs_no_accuracy():
    z = features(np.random.default_rng(0), 50, 20)
    penalty = Penalty(np.full(20, 5.0), np.zeros(20))
    told, misled = (ActiveSet(GramCurvature(z.T @ z), z.sum(axis=0), np.zeros(20)) for _ in "ab")
    assert told.minimise(penalty)
    assert misled.minimise(penalty, likely=told.beta == 0)
    np.testing.assert_allclose(misled.beta, told.beta, atol=1e-12)
