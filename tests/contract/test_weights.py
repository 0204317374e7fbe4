"""Every model type honours weights."""

import numpy as np
import pytest

from tests.contract.cases import DETERMINISTIC, FORMULA, N_ROWS, taken
from tests.contract.outcomes import assert_same_model
from tests.fitting import fit

pytestmark = pytest.mark.parametrize("case", DETERMINISTIC)


@pytest.mark.parametrize("kind", ["precision", "frequency"])
def test_weight_zero_equals_deleting_the_row(case, kind):
    rows = case.rows() | {"w": np.random.default_rng(0).integers(1, 4, N_ROWS)}
    rows["w"][:9] = 0
    rows["city"][0], rows["b"][1], rows["a"][2] = "Bodø", 1e6, np.nan
    model, expected = (
        fit(case.spec, table, formula=FORMULA, weights="w", weight_kind=kind)
        for table in (rows, taken(rows, slice(9, None)))
    )
    assert_same_model(model, expected, case.new_rows())
    assert (model.n_rows, model.n_dropped) == (N_ROWS - 9, 0)


def test_frequency_weight_k_equals_k_copies(case):
    rows, counts = case.rows(), np.random.default_rng(0).integers(1, 4, N_ROWS)
    rows["a"][:5] = np.nan
    roles = {"formula": FORMULA, "missing": "impute"}
    model = fit(case.spec, rows | {"w": counts}, weights="w", weight_kind="frequency", **roles)
    copies = fit(case.spec, taken(rows, np.repeat(np.arange(N_ROWS), counts)), **roles)
    assert_same_model(model, copies, case.new_rows())
