"""Weighted means and cross-products of [x, y], merged over blocks without cancellation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from betahat.data.arrays import Floats, Ints, Sparse
from betahat.data.batch import Batch
from betahat.data.coded_matrix import CodedMatrix, coded
from betahat.data.matrix import DesignMatrix
from betahat.data.summaries import Summary


@dataclass(frozen=True)
class Moments:
    """The last column is the target, less its offset."""

    weight: float
    mean: Floats
    scatter: Floats  # Σ w·(v − mean)(v − mean)ᵀ

    @classmethod
    def summary(cls) -> "Summary[Batch, Moments]":
        return Summary(cls.of_batch, cls.merge)

    @classmethod
    def of_batch(cls, batch: Batch) -> "Moments":
        x, y, weights = batch.x, batch.y - batch.offset, batch.weights
        weight, shift = weights.sum(), _means(x, y, weights)
        x, y = x.standardised(shift[:-1]), y - shift[-1]
        gram, with_y = x.gram(weights), x.transposed_times(weights * y)
        scatter = np.empty_like(gram)
        scatter[:-1, :-1] = gram[1:, 1:]
        scatter[-1] = scatter[:, -1] = np.append(with_y[1:], weights @ y**2)
        rounding = np.append(gram[0, 1:], with_y[0]) / weight  # what the shift missed of the mean
        scatter -= np.outer(rounding, weight * rounding)
        return cls(weight, shift + rounding, scatter)

    def merge(self, other: "Moments") -> "Moments":
        share, gap = other.weight / (self.weight + other.weight), other.mean - self.mean
        scatter = np.outer(gap, self.weight * share * gap)
        scatter += self.scatter
        scatter += other.scatter
        return Moments(self.weight + other.weight, self.mean + share * gap, scatter)

    def of_columns(self, columns: Ints) -> "Moments":
        """Some of x, and y."""
        kept = np.append(columns, -1)
        return Moments(self.weight, self.mean[kept], self.scatter[np.ix_(kept, kept)])

    def products(self, *, centred: bool) -> Floats:
        return (
            self.scatter if centred else self.scatter + np.outer(self.mean, self.weight * self.mean)
        )

    def diagonal(self) -> "ColumnMoments":
        return ColumnMoments(self.weight, self.mean, self.scatter.diagonal())


@dataclass(frozen=True)
class BufferedMoments:
    """Moments of many small batches. Rows wait until they outweigh a merge, which costs width²."""

    summed: tuple[Moments, ...]  # none or one
    waiting: Sequence[Batch]

    @classmethod
    def of(cls, batches: Sequence[Batch], summed: tuple[Moments, ...] = ()) -> "BufferedMoments":
        if batches and sum(len(batch.y) for batch in batches) > 2 * batches[0].x.width:
            summed, batches = (*summed, Moments.of_batch(Batch.join(batches))), ()
        return cls((reduce(Moments.merge, summed),) if summed else (), batches)

    def merge(self, other: "BufferedMoments") -> "BufferedMoments":
        return BufferedMoments.of([*self.waiting, *other.waiting], self.summed + other.summed)

    def moments(self) -> Moments:
        last = [Moments.of_batch(Batch.join(self.waiting))] if self.waiting else []
        return reduce(Moments.merge, [*self.summed, *last])


@dataclass(frozen=True)
class ColumnMoments:
    """The diagonal of `Moments`, for designs too wide for the whole."""

    weight: float
    mean: Floats
    squares: Floats

    @classmethod
    def summary(cls) -> "Summary[Batch, ColumnMoments]":
        return Summary(cls._of_batch, cls._merge)

    @classmethod
    def _of_batch(cls, batch: Batch) -> "ColumnMoments":
        x, y, weights = batch.x, batch.y - batch.offset, batch.weights
        weight, shift = weights.sum(), _means(x, y, weights)
        x, y = x.standardised(shift[:-1]), y - shift[-1]
        squares = np.append(x.column_squares(weights)[1:], weights @ y**2)
        rounding = _means(x, y, weights)
        return cls(weight, shift + rounding, squares - weight * rounding**2)

    def _merge(self, other: "ColumnMoments") -> "ColumnMoments":
        share, gap = other.weight / (self.weight + other.weight), other.mean - self.mean
        squares = self.squares + other.squares + self.weight * share * gap**2
        return ColumnMoments(self.weight + other.weight, self.mean + share * gap, squares)

    def y_scale(self, *, intercept: bool) -> float:
        """The root mean square of y about the intercept, or else about 0."""
        return float(np.hypot(self.deviation[-1], 0 if intercept else self.mean[-1]))

    def null_squares(self, *, intercept: bool) -> float:
        """The residual sum of squares of a model without features."""
        return self.weight * self.y_scale(intercept=intercept) ** 2

    @property
    def deviation(self) -> Floats:
        """Population standard deviations: exactly 0 where a column varies only by rounding."""
        deviation = np.sqrt(np.maximum(self.squares, 0) / self.weight)
        return np.where(deviation > 1e-14 * np.abs(self.mean), deviation, 0)


def _means(x: DesignMatrix, y: Floats, weights: Floats) -> Floats:
    sums = x.transposed_times(weights)
    return np.append(sums[1:], weights @ y) / float(sums[0])


@dataclass(frozen=True)
class SparseMoments:
    """Of coded columns: the products of [X, y − offset], after a shift of the numbers and of y."""

    gram: Sparse
    shift: Floats
    least_weight: float
    pattern: CodedMatrix  # with no rows

    @classmethod
    def summary(cls, means: Floats) -> "Summary[Batch, SparseMoments]":
        """`means` are those of x and y, or zeros for a model without an intercept."""

        def of_batch(batch: Batch) -> SparseMoments:
            x, weights = with_target(batch, np.append(0, means)), batch.weights
            shift = np.zeros(x.codes.width)
            shift[x.places] = means[x.places - 1]
            least = weights.min(initial=np.inf, where=weights > 0)
            return cls(x.sparse_gram(weights), shift, least, x.take(np.arange(0)))

        def merge(a: SparseMoments, b: SparseMoments) -> SparseMoments:
            least = min(a.least_weight, b.least_weight)
            return replace(a, gram=a.gram + b.gram, least_weight=least)

        return Summary(of_batch, merge)

    @cached_property
    def sums(self) -> Floats:
        return np.asarray(self.gram[[0]].toarray()[0])

    @cached_property
    def lengths(self) -> Floats:
        """Of the columns as they were before the shift."""
        squares = self.gram.diagonal() + self.shift * (2 * self.sums + self.shift * self.sums[0])
        return np.asarray(np.sqrt(np.maximum(squares, 0)))

    def unshifted(self, combinations: Floats) -> Floats:
        """The same combinations, of the columns as they were."""
        result = combinations.copy()
        result[0] -= self.shift @ combinations
        return result


def with_target(batch: Batch, shift: Floats) -> CodedMatrix:
    """[X, y − offset], with the `shift` taken off the numbers and y."""
    x = coded(batch.x)
    places = np.append(x.places, x.codes.width)
    numbers = np.empty((len(x), len(places)), order="F")
    np.subtract(x.numbers, shift[x.places], out=numbers[:, :-1])
    numbers[:, -1] = batch.y - batch.offset - shift[-1]
    return CodedMatrix(replace(x.codes, width=x.codes.width + 1), numbers, places)
