"""What a model keeps of its training rows, so that it can be shown after they are gone.

Its size does not grow with their number.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from math import prod

import numpy as np
from scipy.special import expit, logit

from betahat.data.arrays import Floats, Ints
from betahat.data.batch import Batch, best_rows
from betahat.data.draws import uniform
from betahat.data.limits import Limits
from betahat.data.matrix import DenseMatrix
from betahat.data.quantiles import Values, quantiles
from betahat.data.summaries import highest, listed, summed, together
from betahat.design.design import Design
from betahat.drift.profile import Profile
from betahat.encoding.encoder import Encoder, Term
from betahat.encoding.variables import Factor
from betahat.estimation.predictors import Predictor
from betahat.estimation.results import Decision
from betahat.likelihoods.families import Family
from betahat.pipeline.scored import Scored, confusion_of
from betahat.state import stored

_SAMPLE_ROWS = 1_000
_SAMPLE_CELLS = 200_000
_EXTREME_ROWS = 10  # by each measure
_SCORE_BINS = 400
_SCORE_STEP = 0.05  # in log odds, so that a rare class's small probabilities are told apart
BIN_SCORES = expit((np.arange(_SCORE_BINS) - (_SCORE_BINS - 1) / 2) * _SCORE_STEP)


@stored("tally")
class LevelTotals:
    """How much of the table lies in each level of a factor, or each cell of several.

    Each array has an axis for each factor, by its levels.
    """

    parts: tuple[int, ...]
    n_rows: Ints
    weight: Floats | None
    exposure: Floats | None  # a frequency weight repeats a row's; a precision does not add to it


def factors_of(encoder: Encoder, term: Term) -> dict[int, Factor]:
    """By part."""
    variables = {at: encoder.parts[at].variable for at in term.parts}
    return {at: own for at, own in variables.items() if isinstance(own, Factor)}


async def tallies(encoder: Encoder, *, weighted: bool) -> tuple[LevelTotals, ...]:
    """Over batches: one for each set of factors that a term has."""
    factors: dict[int, Factor] = {}
    shapes: dict[tuple[int, ...], list[int]] = {}
    for term, span in zip(encoder.terms, encoder.spans, strict=True):
        # A factor of one level leaves its interactions no columns, however many cells they have.
        if (own := factors_of(encoder, term)) and (span.start < span.stop or len(term.parts) == 1):
            factors |= own
            shapes[tuple(own)] = [len(factor.levels) for factor in own.values()]
    if not shapes:
        return ()
    exposure, readers = encoder.exposure, {at: _reader(own) for at, own in factors.items()}

    def of_batch(batch: Batch) -> tuple[Floats, ...]:
        amounts: list[Floats | None] = [None, batch.weights] if weighted else [None]
        if exposure is not None:
            amounts.append(batch.frequencies * batch.cells[:, exposure])
        levels = {at: read(batch.cells) for at, read in readers.items()}
        sums = []
        for parts, shape in shapes.items():
            cells = levels[parts[0]]
            for at, size in zip(parts[1:], shape[1:], strict=True):
                cells = cells * size + levels[at]
            sums.append(np.array([np.bincount(cells, own, prod(shape)) for own in amounts], float))
        return tuple(sums)

    return tuple(
        LevelTotals(
            parts,
            n_rows=sums[0].astype(np.int64).reshape(shape),
            weight=sums[1].reshape(shape) if weighted else None,
            exposure=None if exposure is None else sums[-1].reshape(shape),
        )
        for (parts, shape), sums in zip(shapes.items(), await summed(of_batch), strict=True)
    )


def _reader(factor: Factor) -> Callable[[Floats], Ints]:
    """Of training rows' levels. None is unseen, so a code needs no check: that halves the cost."""
    if not factor.counts_from_zero:
        return factor
    operand, ranks = factor.operand, factor.ranks
    return lambda cells: ranks.take(operand(cells).astype(np.intp))


@stored("kept_rows")
class KeptRows:
    rows: Ints
    cells: Floats  # the inputs, in the model's coding
    y: Floats
    weights: Floats
    fitted: Floats
    residuals: Floats


@stored("record")
class Record:
    residual_quartiles: Floats  # with the extremes: five values
    deviations: Floats  # of the design columns
    sample: KeptRows | None  # uniform over the rows
    extremes: KeptRows | None  # apart, because they would bias the sample
    confusion: Floats | None = None
    # By class, whether a row is of it, and the nearest of `BIN_SCORES`: the rows' weight.
    score_counts: Floats | None = None
    log_smearing: float | None = None  # of a logarithm: see `original_scale`
    smearing_variance: float = 0.0
    term_means: Floats | None = None  # of each term's part of the one linear predictor
    tallies: tuple[LevelTotals, ...] = ()
    profile: Profile | None = None


@dataclass(frozen=True, slots=True)
class Fitted:
    batch: Batch
    scored: Scored
    residuals: Floats  # deviance residuals; for least squares, the weighted ones


@dataclass(frozen=True)
class Scorer:
    """What it takes of a fit to score its training rows, which a pass may send to a worker."""

    predictor: Predictor
    family: Family
    decision: Decision

    def __call__(self, batch: Batch) -> Fitted:
        predicted = self.predictor(batch.x, batch.offset)
        scored = Scored(batch.y, predicted, batch.weights)
        if predicted.ndim > 1:
            deviances = -2 * np.log(np.maximum(scored.own_probability, 1e-300))
            signs = np.where((batch.y == self.decision.positive) | (predicted.shape[1] > 2), 1, -1)
        else:
            mu = self.family.support.inside(predicted)
            deviances, signs = self.family.deviance(batch.y, mu, 1 - mu), np.sign(batch.y - mu)
        sizes = np.sqrt(np.maximum(deviances, 0) * batch.weights / batch.frequencies)
        return Fitted(batch, scored, signs * sizes)

    def kept(self, encoder: Encoder, batches: Iterable[Batch]) -> KeptRows:
        """Each of their rows once, in the table's order."""
        batch = Batch.join([replace(own, x=encoder.encode(own.cells).x) for own in batches])
        fitted = self(batch.take(np.unique(batch.rows, return_index=True)[1]))
        batch, predicted = fitted.batch, fitted.scored.predicted
        return KeptRows(
            batch.rows, batch.cells, batch.y, batch.weights, predicted, fitted.residuals
        )


async def residual_quartiles(limits: Limits, sample: Iterable[Fitted] | None) -> Floats:
    """Over `Fitted` blocks, like the two that follow. A `sample` of them saves passes."""

    def values(block: Fitted) -> Values:
        return block.residuals, block.batch.frequencies

    guide = None
    if sample is not None:
        residuals, frequencies = map(np.concatenate, zip(*map(values, sample), strict=True))
        guide = residuals, frequencies
    return await quantiles(values, np.linspace(0, 1, 5), limits, guide)


async def rows_to_keep(design: Design) -> tuple[Batch, Batch]:
    """A uniform sample, and the rows with the largest residuals. Neither has its design matrix."""
    width = len(design.encoder.inputs.names) + len(design.classes)
    count = min(_SAMPLE_ROWS, max(_SAMPLE_CELLS // max(width, 1), 10))

    # The rows with the highest draws are all above this, but for a chance of 1e-12.
    least_draw = 1 - (count + 8 * np.sqrt(count) + 30) / design.size.rows

    def bare(block: Fitted) -> Batch:
        return replace(block.batch, x=DenseMatrix(block.batch.cells[:, :0]))

    drawn, extremes = await together(
        listed(lambda block: bare(block).take(uniform(block.batch.rows, 0) > least_draw)),
        best_rows(lambda block: (np.abs(block.residuals), bare(block)), _EXTREME_ROWS),
    )
    candidates = Batch.join(drawn)
    return candidates.take(highest(uniform(candidates.rows, 0), count)), extremes


async def class_counts(decision: Decision) -> tuple[Floats, Floats]:
    """The confusion matrix, and `Record.score_counts`."""
    return await summed(lambda b: (confusion_of(b.scored, decision), _score_counts(b.scored)))


def _score_counts(block: Scored) -> Floats:
    classes = np.arange(block.predicted.shape[1])
    steps = logit(np.minimum(block.predicted, 1)) / _SCORE_STEP + _SCORE_BINS / 2
    bins = np.clip(steps, 0, _SCORE_BINS - 1).astype(np.intp)
    cells = (2 * classes + (block.y[:, None] == classes)) * _SCORE_BINS + bins
    weights = np.repeat(block.weights, len(classes))
    counts = np.bincount(cells.ravel(), weights, 2 * len(classes) * _SCORE_BINS)
    return counts.reshape(len(classes), 2, _SCORE_BINS).astype(np.float64)
