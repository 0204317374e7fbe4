"""Random combinations of terms, options and routes get the same answer by any way, or a 422.

COMBINATIONS=1000:2000 runs those seeds in the place of the quick set.
"""

import json
import os
from functools import cache
from random import Random
from unittest.mock import patch

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from betahat.data.limits import Limits
from betahat_service.storage.artifacts import Artifact
from betahat_service.storage.files import LocalFile
from betahat_service.tasks.bundles import bundle
from betahat_service.tasks.models import fit_model
from betahat_service.tasks.workspace import Workspace
from tests.coded import with_codes
from tests.contract import consistency
from tests.contract.combinations import Combination
from tests.contract.questions import answer, assert_same, noted, questions, replies
from tests.server import ok

pytestmark = pytest.mark.slow

# Between them, these have each kind of term and each option.
SEEDS = (22, 24, 35, 36, 45, 49, 52, 64, 70, 95, 216, 218, 250, 324)
if ends := os.environ.get("COMBINATIONS"):
    SEEDS = range(*map(int, ends.split(":")))
# The estimates are then only where the solver stopped.
UNSETTLED = {"separation", "not_converged", "at_boundary"}
NEVER_REFUSED = ("predict", "evaluate", "drift")


@cache
def fitted(client, seed):
    case = Combination.of(seed)
    return answer(client.post("/v1/models", json=case.recipe | {"columns": case.rows}), 201)


def codes(model):
    return {warning["code"] for warning in model["warnings"]}


def streamed_coded_and_bundled(client, case, folder):
    """A server neither streams nor codes so small a table. So it is fitted here, and imported."""
    (body := folder / "body").write_text(json.dumps(case.recipe | {"columns": case.rows}))
    with (
        with_codes(),
        patch.object(Limits, "keep", lambda _, blocks, floats: blocks),
        patch("betahat_service.tables.memory_table.block_rows", return_value=131),
    ):
        new = fit_model(body, Workspace(folder, None, None, None), Limits())
    model = Artifact("m_1", LocalFile(new.artifact), new.checksum).load().model
    return ok(client.post("/v1/models/import", content=bundle(model, new.description)), 201)


def in_two_datasets(client, columns):
    whole, ids = pa.table(columns), []
    for half in (whole.slice(0, len(whole) // 2), whole.slice(len(whole) // 2)):
        pq.write_table(half, file := pa.BufferOutputStream())
        ids.append(ok(client.post("/v1/datasets", content=file.getvalue().to_pybytes()), 201)["id"])
    return {"dataset_ids": ids}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_combination_agrees_by_every_way_or_is_refused(client, seed, tmp_path):
    case, draw = Combination.of(seed), Random(seed)
    with noted(case.recipe):
        if "refused" in (model := fitted(client, seed)):
            return
        asked, new_rows = questions(seed, model), {"columns": case.new_rows}
        expected, is_settled = replies(client, model, asked, new_rows), not UNSETTLED & codes(model)
        for name, reply in expected.items():
            assert name not in NEVER_REFUSED or "refused" not in reply, reply

        def agrees(twin, rows):
            found = replies(client, twin, asked, rows)
            assert codes(twin) == codes(model)
            if is_settled:
                assert_same(found, expected, 2e-3 if case.has_smooths else 1e-4)

        agrees(twin := streamed_coded_and_bundled(client, case, tmp_path), new_rows)
        if draw.random() < 0.3:
            rows = in_two_datasets(client, case.rows)
            refit = ok(client.post(f"/v1/models/{twin['id']}/refit", json=rows), 201)
            agrees(refit, in_two_datasets(client, case.new_rows))

        pages = ["summary", *["coefficients?format=csv"] * bool(model["coefficients"])]
        consistency.pages_show_numbers(client, twin, pages + ["report"] * (draw.random() < 0.1))
        consistency.sql_predicts_alike(client, twin, case, draw.choice(["sqlite", "duckdb"]))
        consistency.fixes_mend(client, model, case)
        consistency.the_constraints_hold(model)
        if is_settled:
            consistency.a_hypothesis_is_its_coefficients_test(expected)
            consistency.an_effect_is_the_mean_change(client, model, case)
            consistency.the_training_rows_have_not_drifted(client, model, case)
            consistency.a_frequency_is_so_many_rows(client, model, case)
            consistency.analyses_fit_the_same_model(client, model, case)


def test_few_combinations_are_refused_or_unsettled(client):
    """Else the test above would pass with little to compare."""
    models = [fitted(client, seed) for seed in SEEDS]
    refusals = [model["refused"] for model in models if "refused" in model]
    assert len(refusals) <= 0.15 * len(models), refusals
    settled = [own for own in models if "refused" not in own and not UNSETTLED & codes(own)]
    assert len(settled) >= 0.7 * len(models)
