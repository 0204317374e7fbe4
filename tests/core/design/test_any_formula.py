"""No formula gives anything but a usable model or a short refusal, within a bound on work."""

import json
import random
import re
import sys
from contextlib import contextmanager

import numpy as np
import pytest

from betahat.data.limits import Limits
from betahat.errors import InputError
from betahat.state import from_state, to_state
from tests.fitting import fit, named, predictions
from tests.random_formulas import Formulas, rows

# The work that a formula may take grows with this limit, so a low one keeps the test quick.
LIMITS = Limits(design_columns=500)
MOST_CALLS = 3_000_000
ROWS = rows(24, seed=0)
FACTORS = named(np.random.default_rng(0).random((24, 25)) > 0.5, y=ROWS["y"])

TOKENS = [
    *"~~++--**//^^::(((())))..,,=<>!&|`'\"\\%$#;[]{}\n\0é²😀",
    *["y", "a", "b", "city", "flag", "rooms", "`floor area`", "T", "pi", "TRUE", "Inf", "NA"],
    *["0", "1", "2", "3", "25", "100", "0.5", "1e308", "1e-320", "1e999", "9" * 400, '"Oslo"'],
    *["I", "log", "exp", "scale", "factor", "poly", "ns", "bs", "cut", "offset", "c"],
    *["df", "knots", "degree", "raw", "breaks", "labels", "Boundary.knots", "x", "==", "**"],
]
_TOKEN = re.compile(r"`[^`]*`|[\w.]+|\S")


@contextmanager
def bounded_work():
    """Counts calls, so that a runaway fails alike on a fast machine and on a slow one."""
    calls = iter(range(MOST_CALLS))

    def count(_frame, event, _argument):
        if event in ("call", "c_call"):
            assert next(calls, None) is not None, "too much work"

    sys.setprofile(count)
    try:
        yield
    finally:
        sys.setprofile(None)


def gives_a_model(formula, columns=ROWS):
    try:
        model = fit({"type": "ridge", "penalty": 1.0}, columns, formula=formula, limits=LIMITS)
    except InputError as error:
        assert len(error.message) < 1000, formula  # noqa: PT017
        return False
    state, arrays = to_state(model)
    stored = from_state(json.loads(json.dumps(state, allow_nan=False)), arrays)
    assert np.isfinite(predictions(stored, columns)).all(), formula
    return True


def mutated(seed):
    rng = Formulas(seed)
    tokens = _TOKEN.findall(rng.formula())
    for _ in range(rng.randint(1, 2)):
        at = rng.randrange(len(tokens))
        alike = [token for token in TOKENS if token[0].isalnum() == tokens[at][0].isalnum()]
        swap = [rng.choice(alike)]
        tokens[at : at + 1] = rng.choice([[], [tokens[at], rng.choice(TOKENS)], swap, swap, swap])
    return " ".join(tokens)


def test_random_tokens():
    rng = random.Random(0)
    formulas = ["y ~ " + " ".join(rng.choices(TOKENS, k=rng.randint(1, 6))) for _ in range(1500)]
    assert 10 < sum(map(gives_a_model, formulas)) < 1000


@pytest.mark.slow
def test_mutated_formulas():
    assert 20 < sum(gives_a_model(mutated(seed)) for seed in range(500)) < 400


def test_extreme_arguments():
    rng = random.Random(0)
    numbers = ["0", "1", "-1", "3", "25", "100", "1e308", "-1e308", "1e-320", "Inf", "-Inf", "T"]
    operands = ["a", "rooms", "flag", "a > 0", "a*#", "a + #", "exp(a*#)", "b^#", "(a > 1)*b"]
    calls = [
        *[
            "scale(@, #, #)",
            "scale(@)",
            "poly(@, #)",
            "poly(@, #, raw = T)",
            "log(@, #)",
            "ns(@, #)",
        ],
        *["bs(@, #, degree = #)", "ns(@, Boundary.knots = c(#, #))", "bs(@, knots = c(#, #, #))"],
        *["cut(@, c(#, #, #))", "factor(@)", "offset(@)", "I(@):I(@)"],
    ]
    formulas = (re.sub("@", lambda _: rng.choice(operands), rng.choice(calls)) for _ in range(300))
    formulas = (re.sub("#", lambda _: rng.choice(numbers), formula) for formula in formulas)
    assert 30 < sum(gives_a_model(f"y ~ {formula}") for formula in formulas) < 270


@pytest.mark.slow
@pytest.mark.parametrize(
    ("opening", "closing"),
    [("(", ")"), ("abs(", ")"), ("-", ""), ("scale(", ")"), ("a + (", ")"), ("(", ")^2")],
)
def test_deep_nesting(opening, closing):
    def nested(depth):
        return f"y ~ I({opening * depth}a/3{closing * depth})"

    with bounded_work():
        assert gives_a_model(nested(6))
        outcomes = [gives_a_model(nested(depth)) for depth in (18, 37, 41, 1400)]
    assert outcomes[-2:] == [False, False]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("start", "repeated", "end", "fits"),
    [
        ("y ~ x1", "+x2", "", True),
        ("y ~ I(x1", "+x2", ")", True),
        ("y ~ .", "-.+.", "", False),
        ("y ~ .", "*.", "", False),
        ("y ~ .^2", "*1", "", False),
        ("y ~ x1", "^2", "", False),
        ("y ~ `", "x1", "`", False),
        ("y ~ ", "(", "", False),
        ("y ~ (x1+x2+x3+x4+x5+x6)^", "9", "", False),
    ],
)
def test_ten_thousand_characters(start, repeated, end, fits):
    formula = start + repeated * ((10_000 - len(start + end)) // len(repeated)) + end
    with bounded_work():
        assert gives_a_model(formula, FACTORS) == fits
