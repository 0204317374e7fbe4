"""Columns that add nothing, or too many of them, still give a model."""

import numpy as np
import pytest

from tests.contract.cases import DETERMINISTIC, N_ROWS
from tests.fitting import fit, named, predictions

pytestmark = pytest.mark.parametrize("case", DETERMINISTIC)


def assert_beats_a_constant(case, model, rows):
    predicted, y = predictions(model, rows), rows["y"]
    if case.n_classes:
        np.testing.assert_allclose(predicted.sum(axis=1), 1)
        assert predicted[np.arange(len(y)), y].mean() > 1 / case.n_classes
    else:
        assert np.mean((predicted - y) ** 2) < y.var()


def test_constant_and_duplicate_columns(case):
    rows = case.rows()
    rows |= {"zero": np.zeros(N_ROWS), "tenth": np.full(N_ROWS, 0.1), "only": ["one"] * N_ROWS}
    rows |= {"a again": rows["a"], "city again": rows["city"]}
    assert_beats_a_constant(case, fit(case.spec, rows), rows)


def test_more_columns_than_rows(case):
    rows = case.rows(12)
    rows |= named(np.random.default_rng(2).normal(size=(12, 20)))
    assert_beats_a_constant(case, fit(case.spec, rows), rows)
