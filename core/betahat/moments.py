"""Weighted means and cross-products of [x, y], merged over blocks without cancellation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from betahat.arrays import Floats, beside, empty_beside
from betahat.batch import Batch, Batches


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
        shifted = empty_beside(x, width + 2)
        np.subtract(x, shift[:-1], out=shifted[:, :width])
        shifted[:, -2], shifted[:, -1] = y - shift[-1], 1
        if (weights != 1).any():
            shifted *= np.sqrt(weights)[:, None]
        products = shifted.T @ shifted
        rounding = products[-1, :-1] / weight  # what the shift missed of the mean
        scatter = products[:-1, :-1] - np.outer(rounding, weight * rounding)
        return cls(weight, shift + rounding, scatter)

    def merge(self, other: "Moments") -> "Moments":
        share, gap = other.weight / (self.weight + other.weight), other.mean - self.mean
        scatter = np.outer(gap, self.weight * share * gap)
        scatter += self.scatter
        scatter += other.scatter
        return Moments(self.weight + other.weight, self.mean + share * gap, scatter)

    def products(self, *, centred: bool) -> Floats:
        return (
            self.scatter if centred else self.scatter + np.outer(self.mean, self.weight * self.mean)
        )

    def spread(self) -> "Spread":
        return Spread(self.weight, self.mean, self.scatter.diagonal())


@dataclass(frozen=True)
class Piled:
    """Moments of many small batches. Rows wait until they outweigh a merge, which costs width²."""

    summed: tuple[Moments, ...]  # none or one
    waiting: Sequence[Batch]

    @classmethod
    def of(cls, batches: Sequence[Batch], summed: tuple[Moments, ...] = ()) -> "Piled":
        if batches and sum(len(batch.y) for batch in batches) > 2 * batches[0].x.shape[1]:
            summed, batches = (*summed, Moments.of_batch(Batch.join(batches))), ()
        return cls((reduce(Moments.merge, summed),) if summed else (), batches)

    def merge(self, other: "Piled") -> "Piled":
        return Piled.of([*self.waiting, *other.waiting], self.summed + other.summed)

    def moments(self) -> Moments:
        last = [Moments.of_batch(Batch.join(self.waiting))] if self.waiting else []
        return reduce(Moments.merge, [*self.summed, *last])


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
        values, weights = beside(batch.x, last=[batch.y - batch.offset]), batch.weights
        weight = weights.sum()
        mean = weights @ values / weight
        values -= mean
        rounding = weights @ values / weight
        values *= values
        return cls(weight, mean + rounding, weights @ values - weight * rounding**2)

    def _merge(self, other: "Spread") -> "Spread":
        share, gap = other.weight / (self.weight + other.weight), other.mean - self.mean
        squares = self.squares + other.squares + self.weight * share * gap**2
        return Spread(self.weight + other.weight, self.mean + share * gap, squares)

    @property
    def deviation(self) -> Floats:
        """Population standard deviations: exactly 0 where a column varies only by rounding."""
        deviation = np.sqrt(np.maximum(self.squares, 0) / self.weight)
        return np.where(deviation > 1e-14 * np.abs(self.mean), deviation, 0)
