"""A start for Newton's method on a long table, from a fit to a sample of its rows."""

from dataclasses import replace

import numpy as np

from betahat import progress
from betahat.batch import Batch
from betahat.blocks import LocalBlocks, block_rows, collect
from betahat.draws import PILOT, uniform
from betahat.errors import OptionError
from betahat.solvers import newton
from betahat.solvers.hessians import Hessians
from betahat.solvers.objective import Point

_SHARE = 1 / 16
_FEWEST_ROWS, _MOST_ROWS = 50, 1_000  # for each entry of θ
_CLOSE = 1e-5  # of the loss, which is well within what the sample misses
_FLATTEST = 1e-3


def pilot(hessians: Hessians, entries: int) -> Point | None:
    """Also gives `hessians` the sample's. None where the sample cannot stand for the table."""
    whole = hessians.objective
    rows = min(_SHARE * whole.rows, _MOST_ROWS * entries)
    if rows < max(_FEWEST_ROWS * entries, 1_000) or not whole.limits.fits(10 * rows * entries):
        return None

    def drawn(batch: Batch) -> Batch:
        bare = replace(batch, cells=batch.cells[:, :0])
        return bare.take(uniform(batch.rows, PILOT) < rows / whole.rows)

    sample = Batch.join(collect(whole.batches, drawn))
    batches = LocalBlocks(lambda: sample.split(block_rows(entries)), come_from_memory=True)
    part = replace(whole, batches=batches, rows=len(sample.y), weight=sample.weights.sum())
    try:
        with progress.stage(0, 0):
            theta = newton.minimise(
                Hessians(part, entries), part.start(), tolerance=_CLOSE
            ).point.theta
    except OptionError:
        return None
    # In orthonormal columns, a flat direction is one that the sample lacks or separates along.
    curvatures = np.linalg.eigvalsh(np.nan_to_num(hessian := part.hessian(theta)))
    if not curvatures[0] > _FLATTEST * curvatures[-1]:
        return None
    point = whole.at(theta)
    if not point.loss < 2 * part.at(theta).loss:  # it missed some wild rows
        return None
    hessians.guess(hessian)
    return point
