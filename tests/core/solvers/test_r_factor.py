"""Which columns are aliased."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from betahat.solvers import least_squares
from tests.fitting import estimates, fit, named

SPECS = [{"type": "ols"}, {"type": "glm", "family": "poisson"}]


def aliased(spec, x, **options):
    y = np.random.default_rng(9).poisson(3, len(x))
    model = fit(spec, named(x, y=y), **options)
    return np.flatnonzero(np.isnan(estimates(model))).tolist()


@pytest.fixture(autouse=True, params=["small", "large"])
def _either_route(request, monkeypatch):
    if request.param == "large":
        monkeypatch.setattr(least_squares, "SMALL", 0)


@pytest.mark.parametrize("spec", SPECS)
@pytest.mark.parametrize("units", [1, [1e-90, 1e90, 1, 1e-9, 1e9], [1e9, 1e-9, 1e90, 1e-90, 1]])
def test_the_later_of_collinear_columns_is_aliased_in_any_units(spec, units):
    a, b, c = np.random.default_rng(0).normal(size=(3, 50))
    x = np.column_stack([a, b, a / 3 - b / 7 + 0.1, c, c + 1e-8 * a * b])
    assert aliased(spec, x * units, block_rows=7) == [3]


@pytest.mark.parametrize("spec", SPECS)
@pytest.mark.parametrize("epoch", [1.7e9, 1.7e12])
def test_a_duration_is_aliased_with_its_timestamps(spec, epoch):
    rng = np.random.default_rng(0)
    start = epoch + rng.uniform(0, 1e6, 200)
    end = start + rng.uniform(0, 600, 200)
    assert aliased(spec, np.column_stack([start, end])) == []
    assert aliased(spec, np.column_stack([start, end, end - start, rng.normal(size=200)])) == [3]


@pytest.mark.parametrize("spec", SPECS)
def test_constant_columns_are_aliased(spec):
    x = np.column_stack([np.full(30, 0.1), np.arange(30), np.zeros(30)])
    assert aliased(spec, x) == [1, 3]


def test_columns_beyond_the_rows_are_aliased():
    assert aliased({"type": "ols"}, np.random.default_rng(0).normal(size=(4, 6))) == [4, 5, 6]


@pytest.mark.parametrize("spec", SPECS)
def test_an_aliased_column_changes_no_other_figure(spec):
    rng = np.random.default_rng(0)
    columns = {"a": rng.normal(size=40), "b": rng.normal(size=40), "y": rng.poisson(3, 40)}
    plain, padded = (fit(spec, columns, formula=f) for f in ("y ~ a + b", "y ~ a + I(2 * a) + b"))
    tables = (np.array(model.fit.coefficients.table()) for model in (plain, padded))
    assert_allclose(next(tables), np.delete(next(tables), 2, axis=2), rtol=1e-9)
    assert padded.fit.statistics == pytest.approx(plain.fit.statistics)
