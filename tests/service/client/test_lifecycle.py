"""The commands that refit, promote, move and watch a model."""

import json

import pytest

from tests.service.client.test_commands import betahat, rows, server  # noqa: F401

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("files")]


@pytest.fixture
def files(tmp_path):
    """The noise grows with x. Later, x is larger and the slope is 3."""
    for name, slope, first in (("old", 2, 1), ("new", 3, 201), ("held", 3, 202)):
        xs = range(first, first + 400, 2)
        lines = (f"{x},{x % 3}+,{slope * x + (x - first) * (x % 7 - 3) / 9}" for x in xs)
        (tmp_path / f"{name}.csv").write_text("\n".join(["x,rooms,y", *lines]))


def answer(run, *arguments):
    return json.loads(run(*arguments, "--json").stdout)


def test_refit_promote_and_roll_back(betahat):  # noqa: F811
    first = answer(betahat, "fit", "old.csv", "y ~ x + rooms", "--name", "rent")
    betahat("alias", "rent@live", "1")
    second = answer(betahat, "refit", "rent@live", "new.csv")
    assert (second["version"], second["parent"]) == (2, first["id"])
    assert second["coefficients"][1]["estimate"] == pytest.approx(3, abs=0.05)

    promoted = betahat("alias", "rent@live", "2", "--require", "held.csv", "--note", "June")
    assert "It was 1.\nOn 200 rows its mse is" in promoted.stdout
    refused = betahat("alias", "rent@live", "1", "--require", "held.csv", status=1)
    assert "The alias was not moved." in refused.stderr
    assert "is version 2" in betahat("alias", "rent@live", "1", "--expect", "1", status=1).stderr
    assert "--require" in betahat("alias", "rent@live", "1", "--tolerance", "1", status=1).stderr
    betahat("alias", "rent@live", "1", "--expect", "2")
    lines = [line[1:] for line in rows(betahat("history", "rent").stdout)[1:]]
    assert lines == [["live", "2", "1"], ["live", "1", "2", "June"], ["live", "NA", "1"]]


def test_a_refit_changes_its_recipe_as_told(betahat):  # noqa: F811
    told = betahat("fit", "old.csv", "y ~ x", "--subset", "x > 20", "--name", "noisy").stderr
    assert "(refit --fix heteroscedasticity)" in told
    assert "Only the rows with x > 20" in betahat("refit", "noisy@1", "new.csv").stderr
    flags = ("--fix", "heteroscedasticity", "--unset", "subset", "--set", "model.level=0.9")
    model = answer(betahat, "refit", "noisy@1", "old.csv", *flags)
    assert model["recipe"]["model"] == {"type": "ols", "covariance": "hc3", "level": 0.9}
    assert model["n_rows"] == 200
    unknown = betahat("refit", "noisy@1", "old.csv", "--fix", "outlier", status=1)
    assert "Those that it has: heteroscedasticity" in unknown.stderr


def test_a_fit_shows_its_smooths_and_random_intercepts(betahat):  # noqa: F811
    lines = rows(betahat("fit", "old.csv", "y ~ s(x, k = 5) + (1 | rooms)").stdout)
    assert lines[lines.index(["term", "edf", "k"]) + 1][-1] == "5"
    assert lines[lines.index(["term", "n_levels", "std_dev", "edf"]) + 1][-3] == "3"


def test_a_tagged_model_moves_as_a_bundle(betahat):  # noqa: F811
    model = answer(betahat, "fit", "old.csv", "y ~ x")
    betahat("tag", model["id"], "review=a=b", "draft=yes")
    assert rows(betahat("tag", model["id"], "draft=").stdout)[1:] == [["review", "a=b"]]
    assert [own["id"] for own in answer(betahat, "models", "--tag", "review:a=b")["items"]] == [
        model["id"]
    ]
    betahat("export", model["id"], "--format", "bundle", "-o", "rent.betahat")
    moved = answer(betahat, "import", "rent.betahat", "--name", "moved")
    assert (moved["name"], moved["coefficients"]) == ("moved", model["coefficients"])
    assert "bundle" in betahat("import", "old.csv", status=1).stderr


def test_drift_names_the_input_that_moved(betahat):  # noqa: F811
    betahat("fit", "old.csv", "y ~ rooms + x", "--name", "watched")
    assert "show no drift" in betahat("drift", "watched", "old.csv").stdout
    lines = rows(betahat("drift", "watched", "new.csv").stdout)
    assert " ".join(lines[0]) == "The 200 rows have drifted."
    assert [line[:2] for line in lines[4:6]] == [["x", "true"], ["rooms", "false"]]
    assert betahat("drift", "watched", "--since", "2020-01-01").stdout.startswith("No rows.")
    assert "--subset" in betahat("drift", "watched", "new.csv", "--since", "2020", status=1).stderr
