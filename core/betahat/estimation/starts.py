"""Starts that spare Newton's method most of its steps.

A long table starts from a fit to a sample. With m rows for each coefficient, the sample's optimum
leaves a Newton decrement of about 1/m. Each step squares that, so three or four are left to take on
the whole table. Le Cam's one-step estimator rests on the same fact (van der Vaart, Asymptotic
Statistics, section 5.7).

A level whose targets all lie at one end of the means' range, such as a postcode with no claims, has
no finite estimate. Each step would take it only one unit further out, so it starts far out.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from betahat import progress
from betahat.data.arrays import Floats
from betahat.data.batch import Batch, Size
from betahat.data.blocks import LocalBlocks, block_rows
from betahat.data.draws import PILOT, uniform
from betahat.data.limits import Limits
from betahat.data.summaries import Summary, listed, summed
from betahat.design.design import Design
from betahat.errors import OptionError
from betahat.likelihoods.losses import GlmLoss
from betahat.solvers import newton
from betahat.solvers.hessians import Hessians
from betahat.solvers.objective import Point, TargetSums

_SHARE = 1 / 16
_FEWEST_ROWS, _MOST_ROWS = 50, 5_000  # for each entry of θ
_CLOSE = newton.Tolerance(1e-5, 1e-5)  # which is well within what the sample misses
_FLATTEST = 1e-3

_FAR = 1e-14  # the share of its room that a mean starts with


async def draw_sample(size: Size, entries: int, limits: Limits) -> Batch | None:
    """None if the table is too short to gain from one."""
    rows = min(_SHARE * size.rows, _MOST_ROWS * entries)
    if rows < max(_FEWEST_ROWS * entries, 1_000) or not limits.fits(10 * rows * entries):
        return None

    def drawn(batch: Batch) -> Batch:
        bare = replace(batch, cells=batch.cells[:, :0])
        return bare.take(uniform(batch.rows, PILOT) < rows / size.rows)

    return Batch.join(await listed(drawn))


def pilot(hessians: Hessians, sample: Batch, entries: int) -> Point | None:
    """Also gives `hessians` the sample's. None where the sample cannot stand for the table."""
    whole = hessians.objective
    batches = LocalBlocks(lambda: sample.split(block_rows(entries)), come_from_memory=True)
    size, targets = Size.of(sample.weights, sample.frequencies), TargetSums.summary(whole.loss)
    part = replace(whole, batches=batches, size=size, targets=targets.of_block(sample))
    try:
        with progress.stage(0, 0):
            own = Hessians(part, entries)
            found = newton.minimise(own, part.start(own.ahead), tolerance=_CLOSE)
    except OptionError:
        return None
    fitted = part.at(found.point.theta, "observed")
    assert fitted.hessian is not None
    # In orthonormal columns, a flat direction is one that the sample lacks or separates along.
    curvatures = np.linalg.eigvalsh(np.nan_to_num(fitted.hessian))
    if not curvatures[0] > _FLATTEST * curvatures[-1]:
        return None
    point = whole.at(fitted.theta, hessians.ahead)
    if not point.loss < 2 * fitted.loss:  # it missed some wild rows
        return None
    hessians.guess(fitted.hessian)
    return point


def edge_counts(loss: GlmLoss) -> Summary[Batch, tuple[Floats]]:
    """By column of X: the sum of its rows' sides (−1, 0 or 1), and the number of them."""

    def sums(batch: Batch) -> tuple[Floats]:
        sides = loss.runs_off(batch.y)
        return (batch.x.transposed_times(np.array([sides, np.ones(len(sides))]).T),)

    return summed(sums)


def head_start(design: Design, loss: GlmLoss, counts: Floats, mean: float) -> Floats:
    """Coefficients that take those levels nearly all the way. `mean` is that of the target."""
    coefficients, (low, high) = np.zeros(design.width + 1), loss.mean_range
    with np.errstate(all="ignore"):
        means = np.array([low + _FAR * (mean - low), mean, high - _FAR * (high - mean)])
        etas = loss.link_of(means)
    distances = etas - etas[1]
    if not low < mean < high or loss.link == "inverse":
        return coefficients

    def distance(of_levels: Floats) -> Floats:
        sides, n_rows = of_levels.T
        return np.where(np.abs(sides) == n_rows, distances[1 + np.sign(sides).astype(int)], 0)

    for columns, has_base in _level_terms(design):
        coefficients[columns] += distance(counts[columns])
        if has_base and design.intercept:
            base = distance(counts[0] - counts[columns].sum(axis=0))
            coefficients[0] += base
            coefficients[columns] -= base
    return coefficients


def _level_terms(design: Design) -> Iterator[tuple[slice, bool]]:
    """The columns of each term of factors alone, and whether its other rows are one base level."""
    for layout, span in zip(design.encoder.layouts, design.encoder.spans, strict=True):
        if not layout.numbers:
            has_base = len(layout.members) == 1 and layout.members[0].drops_base
            yield slice(span.start + 1, span.stop + 1), has_base
