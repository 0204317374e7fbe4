"""Terms, their order and their contrasts, where R is not at hand, and the limits on them."""

import numpy as np
import pytest

from betahat.data.limits import Limits
from betahat.errors import LimitError
from tests.designing import column_names, learn, notices, refusal, training
from tests.fitting import fit, named

ROWS = {
    "y": [1, 2, 3, 4, 5, 7],
    "a": [1, 2, 3, 5, 8, 13],
    "b": [2, 7, 1, 8, 2, 8],
    "f": ["p", "q", "r", "p", "q", "r"],
    "g": [True, False, True, False, True, False],
}
WIDE = named(np.random.default_rng(0).normal(size=(3, 600)), y=[1, 2, 4])


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        ("a:b + b + a", "b a a:b"),
        ("a * f", "a f[q] f[r] a:f[q] a:f[r]"),
        ("f / a", "f[q] f[r] f[p]:a f[q]:a f[r]:a"),
        ("0 + a + f + g", "a f[p] f[q] f[r] g[true]"),
        ("f * g", "f[q] f[r] g[true] f[q]:g[true] f[r]:g[true]"),
        ("(a + b + g)^2 - a:g", "a b g[true] a:b b:g[true]"),
        (". - f", "a b g[true]"),
        ("I(a>2)+poly(b,2)", "I(a>2)[true] poly(b,2)1 poly(b,2)2"),
        ("cut(a, c(0, 2, Inf))", "cut(a,c(0,2,Inf))[(2,Inf]]"),
        ("1", ""),
    ],
)
def test_columns_come_in_the_order_of_r(right, expected):
    names = column_names(learn(ROWS, f"y ~ {right}"))
    assert [name.replace(" ", "") for name in names] == expected.split()


def test_a_column_that_is_removed_is_not_read():
    learned = learn(ROWS | {"b": [None, "x", 1, 2, 3, 4]}, "y ~ . - b - f - g")
    assert (learned.design.encoder.inputs.names, learned.n_dropped) == (("a",), 0)


def test_a_factor_of_one_level_gives_no_column():
    learned = learn(ROWS | {"only": ["one"] * 6}, "y ~ a * only")
    assert column_names(learned) == ["a"]
    assert notices(learned)["ignored_columns"].columns == ("only", "a:only")


def test_a_boolean_column_counts_as_0_and_1_in_arithmetic():
    x = training(learn(ROWS, "y ~ I(g * a) + I(g == 1) + I(g != TRUE)"))
    assert x[:2].tolist() == [[1, 1, 0], [0, 0, 1]]


def test_two_coefficients_cannot_share_a_name():
    assert 'named "f[q]"' in refusal(learn, ROWS | {"f[q]": ROWS["b"]})


@pytest.mark.parametrize("right", [".^600", ".:.:.:.", "*".join(list(WIDE)[:40])])
def test_a_huge_expansion_is_refused(right):
    assert "100,000 terms" in refusal(learn, WIDE, f"y ~ {right}", kind=LimitError)


@pytest.mark.parametrize("kind", ["ols", "logistic"])
def test_far_more_interactions_than_rows_need_a_penalty(kind):
    formula = "y ~ " + "*".join(list(WIDE)[:16])
    message = refusal(fit, {"type": kind}, WIDE, formula=formula, kind=LimitError)
    assert "65,519 interactions" in message
    assert "lasso" in message


def test_the_order_of_an_interaction_is_limited():
    assert learn(WIDE, "y ~ " + ":".join(list(WIDE)[:30])).design.width == 1
    assert "over 30 variables" in refusal(learn, WIDE, "y ~ " + ":".join(list(WIDE)[:31]))


def test_columns_are_counted_before_they_are_made():
    columns = {name: np.arange(1000) for name in "yabc"}
    formula = "y ~ factor(a):factor(b):factor(c)"
    assert "BETAHAT_MAX_DESIGN_COLUMNS" in refusal(learn, columns, formula, kind=LimitError)


def test_the_limit_on_columns_is_exact():
    assert learn(ROWS, limits=Limits(design_columns=5)).design.width == 5
    assert "over 4 design" in refusal(learn, ROWS, limits=Limits(design_columns=4))


@pytest.mark.parametrize("formula", ["y ~ g", "y ~ (1 | g)", "y ~ poly(x, 11)"])
def test_a_parts_longest_name_is_known_without_spelling_them_all(formula):
    rows = {"y": list(range(12)), "x": list(range(12)), "g": ["a", "bc", "d"] * 4}
    [part] = learn(rows, formula=formula).design.encoder.parts
    assert part.longest_name == max(map(len, part.column_names(contrast=False)))


def test_long_levels_cannot_multiply_into_gigabytes_of_names():
    columns = {"y": range(300), "a": range(300), "b": [f"{k:x>10000}" for k in range(300)]}
    columns = {name: list(values) for name, values in columns.items()}
    assert "Shorten" in refusal(learn, columns, "y ~ factor(a):factor(b)", kind=LimitError)


def test_the_limit_on_characters_is_exact():
    formula = "y ~ a " + "+a" * 4997
    assert column_names(learn(ROWS, formula)) == ["a"]
    assert "10,001 characters" in refusal(learn, ROWS, formula + " ", kind=LimitError)
