"""What transforms learn, from which rows, and that it stays frozen."""

import numpy as np
import pytest

from betahat.blocks import LocalBlocks, spans
from betahat.design.samples import Sample
from betahat.errors import DataError
from tests.designing import column_names, encoded, learn, refusal, training
from tests.random_formulas import Formulas, rows

ROWS = rows(40, seed=0)
LEARNING = "y ~ scale(a) + poly(b, 3) + ns(a, 4) + bs(b, 5) + I(scale(b)^2) + factor(rooms > 2)"


def test_tiny_blocks_give_the_same_design():
    for seed in range(25):
        formula = Formulas(seed).formula() + " + a"
        whole, tiny = (learn(ROWS, formula, block_rows=n) for n in (None, 3))
        assert column_names(tiny) == column_names(whole)
        np.testing.assert_allclose(training(tiny), training(whole), 1e-9, 1e-12)


def test_one_new_row_is_encoded_as_it_was_in_training():
    learned = learn(ROWS, LEARNING)
    first = {name: values[:1] for name, values in ROWS.items()}
    np.testing.assert_allclose(encoded(learned, first), training(learned)[:1], 1e-13)


def test_transforms_learn_from_the_rows_used():
    gappy = ROWS | {"y": np.append([np.nan] * 8, ROWS["y"][8:])}
    kept = {name: values[8:] for name, values in ROWS.items()}
    np.testing.assert_allclose(training(learn(gappy, LEARNING)), training(learn(kept, LEARNING)))


def test_polynomials_are_orthonormal_far_from_zero():
    x = training(learn({"y": ROWS["y"], "t": 1.7e9 + 1000 * ROWS["a"]}, "y ~ poly(t, 6)"))
    np.testing.assert_allclose(x.T @ x, np.eye(6), atol=1e-8)
    np.testing.assert_allclose(x.sum(axis=0), 0, atol=1e-8)


def test_a_knot_that_is_tied_with_the_boundary_moves_inwards():
    columns = {"y": list(range(10)), "x": [0, 0, 0, 0, 0, 2, 4, 6, 8, 10]}
    [part] = learn(columns, "y ~ ns(x, df = 3)").design.encoder.parts
    assert part.variable.knots.tolist() == [0, 0.5, 4, 10]
    assert "tied" in refusal(learn, columns | {"x": [0] * 9 + [1]}, "y ~ ns(x, df = 3)")


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ log(x)", '"log(x)" is undefined or infinite in row 2'),
        ("y ~ ns(log(x), 2)", '"log(x)" is undefined or infinite in row 2'),
        ("log(x) ~ y", '"log(x)" is undefined or infinite in row 2'),
        ("y ~ I(1/x):y2", "in row 2"),
        ("y ~ cut(x, c(0, 2, 9))", "in row 2. Widen the breaks"),
    ],
)
def test_an_undefined_value_is_refused_by_its_row_as_sent(formula, words):
    columns = {"y": [None, 1, 2, 3], "y2": [1, 2, 3, 4], "x": [1, 2, 0, 3]}
    assert words in refusal(learn, columns, formula, kind=DataError)


@pytest.mark.parametrize("seed", range(4))
def test_streamed_quantiles_are_exact(seed):
    rng = np.random.default_rng(seed)
    values = [
        rng.normal(size=300),
        rng.choice([-1.0, -0.0, 0.0, 5e-324, 2.0], 300),
        1 + rng.integers(0, 50, 300) * 2.0**-52,
        rng.normal(size=300) * 10.0 ** rng.integers(-300, 300, 300),
    ][seed]
    copies = rng.integers(1, 4, 300)
    blocks = LocalBlocks(lambda: ((values[span], 1.0 * copies[span]) for span in spans(300, 17)))
    probabilities = np.arange(17) / 16
    expected = np.quantile(np.repeat(values, copies), probabilities)
    np.testing.assert_allclose(Sample(blocks).quantiles(probabilities), expected, rtol=2e-16)


@pytest.mark.parametrize("n_quantiles", [3, 500])
def test_quantiles_of_many_close_values_are_exact_too(n_quantiles):
    """They share their first bits, so it takes several passes to tell them apart."""
    rng = np.random.default_rng(0)
    values = np.append(1e6 + rng.random(100_000), np.full(20_000, 1e6 + 0.5))
    blocks = LocalBlocks(lambda: ((values[s], np.ones(30_000)) for s in spans(120_000, 30_000)))
    probabilities = np.linspace(0, 1, n_quantiles)
    expected = np.quantile(values, probabilities)
    np.testing.assert_allclose(Sample(blocks).quantiles(probabilities), expected, rtol=2e-16)
