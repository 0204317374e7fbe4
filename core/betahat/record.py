"""What a model keeps of its training rows, so that it can be shown after they are gone.

Its size is bounded, however many rows there were.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from betahat.arrays import Floats, Ints
from betahat.batch import Batch
from betahat.blocks import Blocks, gather, mapped, top, total
from betahat.design.design import Design
from betahat.design.samples import Sample
from betahat.draws import uniform
from betahat.metrics import Scored, confusion_matrix
from betahat.results import Fit
from betahat.state import stored

_SAMPLE_ROWS = 1_000
_SAMPLE_CELLS = 200_000
_EXTREME_ROWS = 10  # by each measure
_SCORE_BINS = 400
_SCORE_STEP = 0.05  # in log odds, so that a rare class's small probabilities are told apart
BIN_SCORES = expit((np.arange(_SCORE_BINS) - (_SCORE_BINS - 1) / 2) * _SCORE_STEP)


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


@dataclass(frozen=True, slots=True)
class Fitted:
    batch: Batch
    scored: Scored
    residuals: Floats  # deviance residuals; for least squares, the weighted ones


def fitted_rows(design: Design, fit: Fit) -> Blocks[Fitted]:
    def score(batch: Batch) -> Fitted:
        scored = Scored(batch.y, fit.predictor(batch.x, batch.offset), batch.weights)
        if design.classes:
            deviances = -2 * np.log(np.maximum(scored.own_probability, 1e-300))
            signs = np.where((batch.y == fit.decision.positive) | (len(design.classes) > 2), 1, -1)
        else:
            mu = fit.family.support.inside(scored.predicted)
            deviances, signs = fit.family.deviance(batch.y, mu, 1 - mu), np.sign(batch.y - mu)
        sizes = np.sqrt(np.maximum(deviances, 0) * batch.weights / batch.copies)
        return Fitted(batch, scored, signs * sizes)

    floats = design.size.rows * (design.width + len(design.classes) + 2)
    return design.limits.keep_beside(mapped(design.batches, score), floats)


def record(design: Design, fit: Fit, fitted: Blocks[Fitted], *, keep_sample: bool) -> Record:
    residuals = Sample(mapped(fitted, lambda block: (block.residuals, block.batch.copies)))
    quartiles = residuals.quantiles(np.linspace(0, 1, 5))
    sample = extremes = None
    if keep_sample:
        width = len(design.encoder.inputs.names) + len(design.classes)
        count = min(_SAMPLE_ROWS, max(_SAMPLE_CELLS // max(width, 1), 10))
        _, drawn = top(fitted, lambda b: (uniform(b.batch.rows, 0), b.batch.rows), count)
        sample, extremes = _keep(fitted, drawn), _keep(fitted, _extreme(fit, fitted))
    kept = Record(quartiles, design.spread.deviation[:-1], sample, extremes)
    if not design.classes:
        return kept
    scored = mapped(fitted, lambda block: block.scored)
    confusion, (counts,) = confusion_matrix(scored, fit.decision), total(scored, _score_counts)
    return replace(kept, confusion=confusion, score_counts=counts)


def _extreme(fit: Fit, fitted: Blocks[Fitted]) -> Ints:
    _, rows = top(fitted, lambda b: (np.abs(b.residuals), b.batch.rows), _EXTREME_ROWS)
    if fit.diagnostics is None or fit.diagnostics.influential is None:
        return rows
    influential = fit.diagnostics.influential
    return np.concatenate([rows, influential.rows, influential.remote_rows])


def _keep(fitted: Blocks[Fitted], rows: Ints) -> KeptRows:
    def select(block: Fitted) -> tuple[Ints, Floats, Floats, Floats, Floats, Floats]:
        chosen = np.flatnonzero(np.isin(block.batch.rows, rows))
        batch, predicted, residuals = block.batch, block.scored.predicted, block.residuals
        return (
            batch.rows[chosen],
            batch.cells[chosen],
            batch.y[chosen],
            batch.weights[chosen],
            predicted[chosen],
            residuals[chosen],
        )

    return KeptRows(*gather(fitted, select))


def _score_counts(block: Scored) -> tuple[Floats]:
    classes = np.arange(block.predicted.shape[1])
    steps = logit(np.minimum(block.predicted, 1)) / _SCORE_STEP + _SCORE_BINS / 2
    bins = np.clip(steps, 0, _SCORE_BINS - 1).astype(np.intp)
    cells = (2 * classes + (block.y[:, None] == classes)) * _SCORE_BINS + bins
    weights = np.repeat(block.weights, len(classes))
    counts = np.bincount(cells.ravel(), weights, 2 * len(classes) * _SCORE_BINS)
    return (counts.reshape(len(classes), 2, _SCORE_BINS).astype(np.float64),)
