"""The three policies for missing values, and the profile that a model keeps of each input."""

import numpy as np
import pytest

from tests.designing import column_names, learn, notices, refusal, training

ROWS = {
    "a": [1, None, 3, 8, 100, 4],
    "f": ["p", "q", None, "q", "r", "p"],
    "y": [1, 2, 3, 4, None, 6],
    "w": [1, 3, 1, 1, 1, 1],
}


@pytest.mark.parametrize("block_rows", [None, 1])
def test_drop_keeps_complete_rows_and_says_so(block_rows):
    learned = learn(ROWS, block_rows=block_rows)
    assert (training(learned, "rows").tolist(), learned.n_dropped) == ([0, 3, 5], 3)
    assert column_names(learned) == ["a", "f[q]", "w"]
    assert notices(learned)["rows_dropped"].columns == ("a", "f", "y")
    assert "3 of 6 rows" in notices(learned)["rows_dropped"].message


def test_a_gap_in_an_unused_column_does_not_matter():
    learned = learn(ROWS, "w ~ 1", missing="error")
    assert (learned.design.size.rows, learned.notices) == (6, [])


def test_error_names_the_first_gap():
    message = refusal(learn, ROWS, "y ~ f + a", missing="error", block_rows=2)
    assert '"a" has no value in row 1' in message


@pytest.mark.parametrize(
    ("kind", "row", "expected"),
    [("precision", 1, [4, 1]), ("precision", 2, [3, 0]), ("frequency", 2, [3, 1])],
)
def test_impute_takes_the_mean_or_the_commonest_level_of_the_rows_used(kind, row, expected):
    learned = learn(ROWS, missing="impute", weights="w", weight_kind=kind)
    assert training(learned)[row].tolist() == expected
    assert notices(learned)["rows_dropped"].columns == ("y",)


def test_a_value_is_imputed_before_it_is_transformed():
    assert training(learn(ROWS, "y ~ sqrt(a)", missing="impute"))[1] == [2]


def test_imputing_makes_no_new_level_of_a_number_that_is_also_a_factor():
    columns = {"y": [1, 2, 3, 4], "k": [1, 2, 2, None]}
    learned = learn(columns, "y ~ factor(k) + I(k^2)", missing="impute")
    assert training(learned)[3].tolist() == [1, 4]


@pytest.mark.parametrize("role", ["weights", "offset", "exposure"])
def test_only_features_are_imputed(role):
    learned = learn(ROWS, "w ~ a", missing="impute", **{role: "a"})
    assert training(learned, "rows").tolist() == [0, 2, 3, 4, 5]


def test_an_empty_column_is_left_out_unless_it_was_named():
    columns = ROWS | {"notes": [None] * 6}
    for formula in None, "y ~ .":
        learned = learn(columns, formula)
        assert (learned.n_dropped, notices(learned)["ignored_columns"].columns) == (3, ("notes",))
    assert '"notes" has no values' in refusal(learn, columns, "y ~ . + notes")


def test_a_table_with_no_complete_row_names_the_worst_column():
    columns = {"y": [1, 2, 3], "a": [None, 1, 2], "b": [1, None, None]}
    assert 'most often in "b"' in refusal(learn, columns)


@pytest.mark.parametrize("block_rows", [None, 2])
def test_profiles_count_levels_and_gaps(block_rows):
    inputs = learn(ROWS, missing="impute", block_rows=block_rows).design.encoder.inputs
    assert inputs.n_missing.tolist() == [1, 1, 0]
    assert (inputs.levels["f"].labels, inputs.levels["f"].counts.tolist()) == (("p", "q"), [2, 2])
    np.testing.assert_allclose(inputs.deciles[0], np.quantile([1, 3, 8, 4], np.arange(11) / 10))


def test_deciles_of_a_large_table_have_exact_ends_and_ignore_blocks():
    x = np.random.default_rng(0).permutation(50_001)
    whole, parts = (
        learn({"x": x, "y": x}, block_rows=n).design.encoder.inputs.deciles[0] for n in (None, 999)
    )
    assert (whole[0], whole[-1], whole.tolist()) == (0, 50_000, parts.tolist())
    np.testing.assert_allclose(whole, np.arange(11) * 5000, atol=1000)
