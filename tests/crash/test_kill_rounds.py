"""A few of the rounds that `benchmarks.crashes` runs a hundred of."""

from tests.crash.kill_rounds import kill_rounds


def test_kills_at_random_moments_lose_no_acknowledged_write(tmp_path):
    tally = kill_rounds(tmp_path / "data", rounds=3, seed=0)
    assert {"fit", "keyed_fit", "delete_model", "move_alias", "fit_job"} <= set(tally.acknowledged)
    assert tally.unanswered
