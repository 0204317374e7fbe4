"""Weighted means and cross-products of [x, y], merged over blocks without cancellation."""

from dataclasses import dataclass

import numpy as np

from betahat.arrays import Floats
from betahat.batch import Batch, Batches
from betahat.blocks import spans

_CACHED_ROWS = 1024  # a shifted copy of this many rows stays in the processor's cache


@dataclass(frozen=True)
class Moments:
    """The last column is the target, less its offset."""

    weight: float
    mean: Floats
    scatter: Floats  # Σ w·(v − mean)(v − mean)ᵀ

    @classmethod
    def of(cls, batches: Batches) -> "Moments":
        return batches.reduce(cls.of_batch, cls.merge)

    @classmethod
    def of_batch(cls, batch: Batch) -> "Moments":
        x, y, weights = batch.x, batch.y - batch.offset, batch.weights
        weight, width = weights.sum(), x.shape[1]
        shift = np.append(weights @ x, weights @ y) / weight
        roots = None if (weights == 1).all() else np.sqrt(weights)[:, None]
        buffer = np.empty((min(len(y), _CACHED_ROWS), width + 2))
        products = np.zeros((width + 2, width + 2))
        for rows in spans(len(y), _CACHED_ROWS):
            shifted = buffer[: len(y[rows])]
            np.subtract(x[rows], shift[:-1], out=shifted[:, :width])
            shifted[:, -2], shifted[:, -1] = y[rows] - shift[-1], 1
            if roots is not None:
                shifted *= roots[rows]
            products += shifted.T @ shifted
        rounding = products[-1, :-1] / weight  # what the shift missed of the mean
        scatter = products[:-1, :-1] - np.outer(rounding, weight * rounding)
        return cls(weight, shift + rounding, scatter)

    def merge(self, other: "Moments") -> "Moments":
        share, gap = other.weight / (self.weight + other.weight), other.mean - self.mean
        scatter = self.scatter + other.scatter + np.outer(gap, self.weight * share * gap)
        return Moments(self.weight + other.weight, self.mean + share * gap, scatter)

    def products(self, *, centred: bool) -> Floats:
        return (
            self.scatter if centred else self.scatter + np.outer(self.mean, self.weight * self.mean)
        )

    def spread(self) -> "Spread":
        return Spread(self.weight, self.mean, self.scatter.diagonal())


@dataclass(frozen=True)
class Spread:
    """The diagonal of `Moments`, for designs too wide for the whole."""

    weight: float
    mean: Floats
    squares: Floats

    @classmethod
    def of(cls, batches: Batches) -> "Spread":
        return batches.reduce(cls._of_batch, cls._merge)

    @classmethod
    def _of_batch(cls, batch: Batch) -> "Spread":
        values, weights = np.column_stack([batch.x, batch.y - batch.offset]), batch.weights
        weight = weights.sum()
        mean = weights @ values / weight
        values -= mean
        rounding = weights @ values / weight
        return cls(weight, mean + rounding, weights @ (values * values) - weight * rounding**2)

    def _merge(self, other: "Spread") -> "Spread":
        share, gap = other.weight / (self.weight + other.weight), other.mean - self.mean
        squares = self.squares + other.squares + self.weight * share * gap**2
        return Spread(self.weight + other.weight, self.mean + share * gap, squares)

    @property
    def deviation(self) -> Floats:
        """Population standard deviations: exactly 0 where a column varies only by rounding."""
        deviation = np.sqrt(np.maximum(self.squares, 0) / self.weight)
        return np.where(deviation > 1e-14 * np.abs(self.mean), deviation, 0)
