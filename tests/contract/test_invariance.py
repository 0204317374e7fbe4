"""What must not change a model."""

import numpy as np
import pytest

from betahat_service.schemas.specs import TYPES
from tests.contract.cases import CLASSIFIERS, DETERMINISTIC, EVERY, FORMULA, N_ROWS, taken, without
from tests.contract.outcomes import assert_same_model
from tests.fitting import fit, predictions


@pytest.mark.parametrize("name", TYPES)
def test_each_type_supplies_examples_of_itself(name):
    spec = TYPES[name]
    assert spec.examples
    assert {example["type"] for example in spec.examples + spec.random_examples} == {name}


@pytest.mark.parametrize("case", EVERY)
def test_column_order_does_not_matter(case):
    rows, new = case.rows(), case.new_rows()
    model = fit(case.spec, rows)
    assert_same_model(fit(case.spec, dict(reversed(rows.items()))), model, new)
    np.testing.assert_allclose(
        predictions(model, dict(reversed(new.items()))), predictions(model, new), rtol=1e-10
    )


@pytest.mark.parametrize("case", DETERMINISTIC)
def test_row_order_does_not_matter(case):
    rows = case.rows()
    shuffled = taken(rows, np.random.default_rng(0).permutation(N_ROWS))
    model, expected = (fit(case.spec, table, formula=FORMULA) for table in (shuffled, rows))
    assert_same_model(model, expected, case.new_rows())


@pytest.mark.parametrize("case", EVERY)
def test_tiny_blocks_give_the_same_model(case):
    rows = case.rows()
    rows["a"][14:22] = np.nan  # a whole block is dropped
    model, expected = (fit(case.spec, rows, formula=FORMULA, block_rows=n) for n in (7, None))
    assert_same_model(model, expected, case.new_rows())


@pytest.mark.parametrize("case", DETERMINISTIC)
def test_a_formula_equals_its_columns_made_by_hand(case):
    rows, new = case.rows(), case.new_rows()
    model = fit(case.spec, rows, formula="y ~ a * city + flag + ns(b, df = 3)")
    spline = next(part.variable for part in model.encoder.parts if part.label.startswith("ns"))

    def by_hand(columns):
        cells = np.repeat(columns["b"][:, None], len(model.encoder.inputs.names), axis=1)
        made = {"a": columns["a"], "flag": columns["flag"] * 1}
        for city in ("Oslo", "Tromsø"):
            made[city] = (columns["city"] == city) * 1
            made[f"a in {city}"] = columns["a"] * made[city]
        return made | dict(zip("123", spline(cells).T, strict=True))

    expected = fit(case.spec, by_hand(rows) | {"y": rows["y"]})
    np.testing.assert_allclose(
        predictions(model, new), predictions(expected, by_hand(new)), rtol=1e-5, atol=1e-6
    )


@pytest.mark.parametrize("case", CLASSIFIERS)
def test_labels_may_be_of_any_json_type(case):
    rows, new = case.rows(), case.new_rows()
    expected = predictions(fit(case.spec, rows), new)
    for labels in (["high", "low", "mid"], [-1.5, 0.25, 7.5], [-1, 2, 10], [False, True]):
        if len(labels) >= case.n_classes:
            model = fit(case.spec, without(rows, "y") | {"y": np.array(labels)[rows["y"]]})
            assert repr(model.target.classes) == repr(tuple(labels[: case.n_classes]))
            np.testing.assert_allclose(predictions(model, new), expected, atol=1e-9)
