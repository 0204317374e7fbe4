"""Weighted measures of how well predictions match a target."""

from dataclasses import dataclass

import numpy as np

from betahat.arrays import Floats, Ints
from betahat.blocks import Blocks, gather, total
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


def area_under_curve(scored: Blocks[Scored]) -> float:
    """With over two classes, the mean of each against the rest, of those that occur."""
    y, probabilities, weights = gather(scored, lambda b: (b.y, b.predicted, b.weights))
    present = np.unique(y).astype(np.intp)
    if len(present) < 2:
        return np.nan

    def against_rest(position: int) -> float:
        _, ranks = np.unique(probabilities[:, position], return_inverse=True)
        hits = np.bincount(ranks, weights * (y == position))
        others = np.bincount(ranks, weights * (y != position))
        return float(hits @ (np.cumsum(others) - others / 2) / (hits.sum() * others.sum()))

    judged = present[1:] if probabilities.shape[1] == 2 else present
    return float(np.mean([against_rest(position) for position in judged]))


def classification_metrics(
    scored: Blocks[Scored], decision: Decision
) -> tuple[dict[str, float], Floats]:
    confusion = confusion_matrix(scored, decision)
    accuracy = float(confusion.trace() / confusion.sum())
    return {"accuracy": accuracy, **mean_losses(scored), "auc": area_under_curve(scored)}, confusion
