"""Which text may serve as levels."""

from functools import partial

import numpy as np
import pytest

from betahat.data.limits import Limits
from betahat.errors import DataError, LimitError
from tests.designing import learn, notices, refusal, training
from tests.fitting import fit, predictions

DATES = [
    *["2024-03-01", "2024/3/1", "01.03.2024", "3/1/24", "2024-03", "03/2024", "20240301T1200Z"],
    *["2024-03-01T12:30:00.123456789+01:00", "2024-03-01 12:30:00 CET", "12:30", "9:05:01 PM"],
    *["1 Mar 2024", "01-Mar-24", "March 1st, 2024", "Mar 2024", "2024-Mar-01", "01/Mar/2024"],
    *["Fri, 01 Mar 2024 12:30:00 GMT", "Fri Mar 1 12:30:00 2024"],
]
NUMBERS = ["12", " 1.5", "1,5", "-1e3", "1,234.50", "1 234", "12%", "$5", "(300)", "007", ".5"]
WORDS = [
    "Decile 1",
    "Market 12",
    "Octane 95",
    "3 marks",
    "May",
    "18-25",
    "A1",
    "2024-Q1",
    "4x4",
    "",
]


def columns(values):
    return {"y": list(range(len(values))), "x": values}


@pytest.mark.parametrize("text", DATES)
def test_dates_are_refused_also_among_words(text):
    values = [text] * 3 + ["unknown"] * 2
    assert '"x" holds dates' in refusal(learn, columns(values), kind=DataError)
    assert learn(columns(values[1:])).design.width == 1  # in only half of the rows


@pytest.mark.parametrize("text", NUMBERS)
def test_numbers_as_text_are_refused_from_nine_in_ten(text):
    message = refusal(learn, columns([text] * 9 + ["n/a"]), kind=DataError)
    assert '"x" holds numbers as text' in message
    assert 'among them "n/a"' in message
    assert learn(columns([text] * 8 + ["n/a"])).design.width == 1


def test_numbers_as_text_are_found_behind_many_words():
    words, numbers = [f"word {k}" for k in range(1_500)], ["12"] * 13_500
    assert "holds numbers as text" in refusal(learn, columns(words + numbers), kind=DataError)
    assert learn(columns(words + numbers[1:])).design.width == 1_500


@pytest.mark.parametrize("text", WORDS)
def test_other_text_is_a_level(text):
    assert learn(columns([text] * 19 + ["other"])).design.width == 1


def identifiers(n_levels, n_rows):
    return columns([f"id{k % n_levels}" for k in range(n_rows)])


def test_identifiers_have_over_20_levels_and_more_than_half_the_rows():
    assert '"x" looks like an identifier' in refusal(learn, identifiers(21, 41), block_rows=5)
    assert learn(identifiers(21, 42), block_rows=5).design.width == 20
    assert learn(identifiers(20, 20)).design.width == 19


@pytest.mark.parametrize("pattern", ["2024-03-{:02}", "{}", "id{}"])
def test_such_text_is_taken_when_asked_for(pattern):
    table = columns([pattern.format(k + 1) for k in range(25)])
    assert learn(table, categorical=["x"]).design.width == 24
    assert learn(table, "y ~ factor(x)").design.width == 24
    assert learn(table, f'y ~ C(x) + I(x == "{table["x"][0]}")').design.width == 25
    assert learn(table, exclude=["x"]).design.width == 0


def test_the_limit_on_levels_is_exact():
    limited = partial(learn, limits=Limits(levels=1000))
    assert limited(identifiers(1000, 2000)).design.width == 999
    assert "over 1,000 distinct" in refusal(limited, identifiers(1001, 2002), kind=LimitError)
    for formula in "y ~ factor(x)", "y ~ factor(x + 1)", "y ~ factor(x) + x":
        message = refusal(
            limited, columns(np.arange(1001)), formula, block_rows=99, kind=LimitError
        )
        assert "BETAHAT_MAX_LEVELS" in message


def test_an_identifier_is_refused_however_many_levels_are_allowed():
    assert "looks like an identifier" in refusal(learn, identifiers(5_000, 5_000), "y ~ .")


@pytest.mark.parametrize("spelling", ["n{}".format, int, lambda number: number / 4])
@pytest.mark.parametrize("block_rows", [1_000, 7_000])
def test_the_levels_of_a_long_factor_are_found_in_every_pass(spelling, block_rows):
    numbers = np.random.default_rng(0).integers(3_000, size=20_000)
    cells = np.array([spelling(number) for number in numbers.tolist()])
    streamed = Limits(memory_bytes=2 * 10**6)
    learned = learn(columns(cells), categorical=["x"], block_rows=block_rows, limits=streamed)
    labels, codes, counts = np.unique(cells, return_inverse=True, return_counts=True)
    levels = learned.design.encoder.inputs.levels["x"]
    assert not learned.design.batches.come_from_memory
    assert (levels.labels, levels.counts.tolist()) == (tuple(labels.tolist()), counts.tolist())
    for _ in range(2):
        assert training(learned, "cells")[:, 0].tolist() == codes.tolist()


def test_numbers_that_floats_cannot_tell_apart_are_no_levels():
    assert "as text" in refusal(learn, columns([2**53, 2**53 + 1, 1]), categorical=["x"])


def test_similar_levels_stay_apart_with_a_warning():
    learned = learn(columns(["Oslo", "oslo ", "Bergen"]))
    assert learned.design.width == 2
    assert notices(learned)["similar_levels"].columns == ("x",)
    assert '"Oslo", "oslo "' in notices(learned)["similar_levels"].message


@pytest.mark.parametrize("slip", ["Yes", "yes.", "ｙｅｓ"])
def test_similar_classes_get_the_warning_too(slip):
    learned = learn({"y": ["yes", slip, "no"]}, task="classification")
    assert notices(learned)["similar_levels"].columns == ("y",)


@pytest.mark.parametrize("values", [[0, 1], [-3, 5, 90], [0, 0.5], [1, 1e6], [2, None]])
def test_many_cells_get_the_labels_that_few_do(values):
    few = learn({"g": values * 2, "y": [1, 2] * len(values)}, categorical=["g"])
    many = learn({"g": values * 1500, "y": [1, 2, 3] * (500 * len(values))}, categorical=["g"])
    labels = [own.design.encoder.inputs.levels["g"].labels for own in (few, many)]
    assert repr(labels[0]) == repr(labels[1])
    assert (training(many)[: len(training(few))] == training(few)).all()


def test_one_hot_makes_a_ridge_fit_the_same_for_any_base():
    rng = np.random.default_rng(5)
    columns = {"g": rng.choice(list("abcd"), 60).tolist(), "y": rng.normal(size=60)}

    def ridge(base, contrasts):
        spec = {"type": "ridge", "penalty": 5}
        return fit(spec, columns, base_levels={"g": base}, contrasts=contrasts)

    assert ridge("a", "one_hot").encoder.column_names == ["g[a]", "g[b]", "g[c]", "g[d]"]
    by_base = [predictions(ridge(base, "one_hot"), columns) for base in "ac"]
    np.testing.assert_allclose(*by_base, atol=1e-12)
    assert not np.allclose(*(predictions(ridge(base, "treatment"), columns) for base in "ac"))
