import numpy as np
import pytest
from numpy.testing import assert_allclose

from betahat.data.limits import Limits
from betahat.likelihoods.penalties import Penalty
from betahat.solvers import elastic_net as working_sets
from betahat.solvers.quadratic import ActiveSet, GramCurvature, RowCurvature
from tests.problems import regression, standardised
from tests.spies import spy


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("spare", "misses"), [(300, False), (1, True)])
def test_a_path_is_the_same_whether_or_not_columns_are_missed(seed, spare, misses, monkeypatch):
    monkeypatch.setattr(working_sets, "_SPARE_COLUMNS", spare)
    sets = spy(monkeypatch, RowCurvature, "on")
    x, y = regression(seed, n=40, p=300)
    z = standardised(x)[0] / np.sqrt(40)
    linear = z.T @ y
    strengths = np.abs(linear).max() * np.geomspace(1, 0.01, 24)
    penalties = [Penalty(np.full(300, l1), np.zeros(300)) for l1 in strengths]

    path = list(working_sets.follow_wide(RowCurvature(z.T.copy(), Limits()), linear, penalties))

    assert (len(sets) > 3) == misses
    for penalty, (beta, converged) in zip(penalties, path, strict=True):
        alone = ActiveSet(GramCurvature(z.T @ z), linear, np.zeros(300))
        assert alone.minimise(penalty)
        assert converged
        assert_allclose(beta, alone.beta, atol=1e-9)
