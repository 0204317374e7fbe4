from fractions import Fraction

import numpy as np
import pytest

from betahat.solvers import extended

exactly = np.vectorize(Fraction)


def value(pair):
    return exactly(pair.high) + exactly(pair.low)


def test_sums_and_products_lose_nothing():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 100)) * 10.0 ** rng.integers(-12, 12, (2, 100))
    assert (value(extended.exact_sum(a, b)) == exactly(a) + exactly(b)).all()
    assert (value(extended.exact_product(a, b)) == exactly(a) * exactly(b)).all()


@pytest.mark.parametrize("inner", [1, 7, 3000])
def test_a_matrix_product_has_over_25_digits(inner):
    rng = np.random.default_rng(0)
    a, b = rng.uniform(0.5, 1, (2, inner)) * [[1e-9], [1e9]], rng.uniform(0.5, 1, (inner, 2))
    exact = exactly(a) @ exactly(b)
    assert np.abs(value(extended.matmul(a, b)) / exact - 1).max() < 1e-26
