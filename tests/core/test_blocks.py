"""Passes over row blocks give what one pass over all the rows would."""

import numpy as np
import pytest

from betahat.blocks import LocalBlocks, gather, mapped, spans, top, total
from betahat.errors import DataError

SCORES = np.array([3.0, 9, 1, 9, 7, np.nan, 7, 2])


@pytest.fixture(params=[1, 3, 8])
def blocks(request):
    return LocalBlocks(lambda: (np.arange(8)[span] for span in spans(8, request.param)))


def test_sums_and_stacks_keep_every_row_in_order(blocks):
    assert total(blocks, lambda rows: (len(rows), rows.sum())) == (8, 28)
    assert gather(blocks, lambda rows: (rows,))[0].tolist() == list(range(8))


def test_of_equal_scores_the_earlier_row_wins(blocks):
    assert top(blocks, lambda rows: (SCORES[rows], rows), 3)[1].tolist() == [1, 3, 4]


def test_cached_blocks_are_computed_once(blocks):
    seen = []
    cached = mapped(blocks, seen.extend).cached()
    for _ in range(2):
        total(cached, lambda _: (1,))
    assert seen == list(range(8))


def test_no_rows_at_all_are_refused(blocks):
    with pytest.raises(DataError, match="no usable rows"):
        total(blocks.flat_map(lambda _: ()), lambda _: (1,))
