"""Weighted measures of how well predictions match a target."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from betahat.arrays import Floats, Ints, tally_by
from betahat.blocks import Blocks, gather, mapped, total
from betahat.design.samples import Sample
from betahat.families import Family
from betahat.results import Decision

_SMALLEST_PROBABILITY = np.finfo(float).eps  # as scikit-learn clips it


@dataclass(frozen=True, slots=True)
class Scored:
    y: Floats  # a number, or a class's position
    predicted: Floats  # a number a row, or a row of probabilities
    weights: Floats

    @property
    def own_probability(self) -> Floats:
        return self.predicted[np.arange(len(self.y)), self.y.astype(np.intp)]


def regression_metrics(scored: Blocks[Scored], family: Family) -> dict[str, float]:
    def sums(block: Scored) -> tuple[Floats]:
        y, mu = block.y, block.predicted
        values = [np.ones(len(y)), y, (y - mu) ** 2, np.abs(y - mu), family.deviance(y, mu, 1 - mu)]
        return (np.array(values) @ block.weights,)

    (totals,) = total(scored, sums)
    _, mean, mse, mae, deviance = totals / totals[0]
    variance = total(scored, lambda b: (b.weights @ (b.y - mean) ** 2,))[0] / totals[0]
    return {
        "mse": mse,
        "rmse": np.sqrt(mse),
        "mae": mae,
        "r_squared": 1 - mse / variance if variance > (1e-14 * mean) ** 2 else np.nan,
        "mean_deviance": deviance,
    }


def decide(probabilities: Floats, decision: Decision) -> Ints:
    """Each row's predicted class, by position."""
    if probabilities.shape[1] > 2:
        return np.asarray(probabilities.argmax(axis=1))
    positive = decision.positive
    return np.where(probabilities[:, positive] >= decision.threshold, positive, 1 - positive)


def confusion_matrix(scored: Blocks[Scored], decision: Decision) -> Floats:
    """The weight of each true class (a row) that was predicted as each class."""

    def counts(block: Scored) -> tuple[Floats]:
        k = block.predicted.shape[1]
        cells = k * block.y.astype(np.intp) + decide(block.predicted, decision)
        return (np.bincount(cells, block.weights, k * k).reshape(k, k).astype(np.float64),)

    return total(scored, counts)[0]


def mean_losses(scored: Blocks[Scored]) -> dict[str, float]:
    def sums(block: Scored) -> tuple[Floats]:
        own, k = block.own_probability, block.predicted.shape[1]
        squares = np.square(block.predicted - np.eye(k)[block.y.astype(np.intp)]).sum(axis=1)
        log_loss = -np.log(np.maximum(own, _SMALLEST_PROBABILITY))
        # Of two classes, only one's squared error counts.
        return (
            np.array([np.ones(len(own)), log_loss, squares / (2 if k == 2 else 1)]) @ block.weights,
        )

    (totals,) = total(scored, sums)
    return {"log_loss": totals[1] / totals[0], "brier": totals[2] / totals[0]}


def area_under_curve(scored: Blocks[Scored], present: Ints, slices: int) -> float:
    """With over two classes, the mean of each against the rest, of those that are `present`.

    It needs the rows in order, so it takes them in slices by score, a pass each.
    """

    def against_rest(position: int) -> float:
        scores = Sample(mapped(scored, lambda b: (b.predicted[:, position], np.ones(len(b.y)))))
        cuts = scores.quantiles(np.arange(1, slices) / slices) if slices > 1 else np.empty(0)
        area = all_hits = all_others = 0.0
        for low, high in pairwise([-np.inf, *np.unique(cuts), np.inf]):
            hits, others = tally_by(*gather(scored, partial(_by_score, position, low, high)))[1].T
            area += float(hits @ (all_others + np.cumsum(others) - others / 2))
            all_hits, all_others = all_hits + hits.sum(), all_others + others.sum()
        return area / (all_hits * all_others)

    return float(np.mean([against_rest(position) for position in present]))


def _by_score(position: int, low: float, high: float, block: Scored) -> tuple[Floats, Floats]:
    """The distinct scores in a slice, with the weight of the class and of the others at each."""
    scores = block.predicted[:, position]
    inside = (scores > low) & (scores <= high)
    is_hit, weights = block.y[inside] == position, block.weights[inside]
    return tally_by(scores[inside], np.column_stack([weights * is_hit, weights * ~is_hit]))


def classification_metrics(
    scored: Blocks[Scored], decision: Decision, slices: int = 1
) -> tuple[dict[str, float], Floats]:
    """Only one in `slices` of the rows is in memory at a time."""
    confusion = confusion_matrix(scored, decision)
    present, auc = np.flatnonzero(confusion.sum(axis=1)), np.nan
    if len(present) > 1:
        auc = area_under_curve(scored, present[1:] if len(confusion) == 2 else present, slices)
    accuracy = float(confusion.trace() / confusion.sum())
    return {"accuracy": accuracy, **mean_losses(scored), "auc": auc}, confusion
