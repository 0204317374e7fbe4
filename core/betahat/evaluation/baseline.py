"""Two stored models on the same rows, and the error of the difference in their mean losses."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from typing import NamedTuple

import numpy as np

from betahat.data.arrays import Floats, Ints
from betahat.data.summaries import summed
from betahat.data.table import Frame, Table, loosely
from betahat.encoding.levels import UNSEEN
from betahat.errors import DataError, InputError, OptionError, quote, quote_some
from betahat.estimation.results import Decision
from betahat.evaluation.labelled import TableScorer
from betahat.evaluation.metrics import ComparisonLoss
from betahat.inference.coefficients import WaldTable, wald_table
from betahat.pipeline.scored import Scored

_ROUNDING = 1e-9  # of the mean loss: one model, fitted in two ways, differs from itself by less
_FEW_DECIDING = 10
_HEAVY_KURTOSIS = 20  # with normal errors, the differences have one of about 9


class UnscoredError(DataError):
    """The baseline cannot be scored on the table."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"For the baseline: {cause}", "baseline")
        self.cause = cause

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return UnscoredError, (self.cause,)


class Paired(NamedTuple):
    """The rows that both models can score."""

    baseline: Scored  # by this model's classes, weights and exposure
    losses: Floats  # a row of this model's, and one of the baseline's
    clusters: Ints | None
    relative: Floats | None  # on the original scale: see `Baseline._relative`


@dataclass(frozen=True)
class Baseline:
    own: TableScorer
    other: TableScorer
    sets_the_loss: bool  # its power or theta, and not this model's

    def __post_init__(self) -> None:
        own, other = self.own.model, self.other.model
        if {*map(loosely, own.target.inputs.names)} != {*map(loosely, other.target.inputs.names)}:
            raise self._another_target("Choose a baseline with the same target.")
        if bool(own.classes) != bool(other.classes):
            kinds = ["a classifier" if model.classes else "a regression" for model in (own, other)]
            raise OptionError(
                f"This model is {kinds[0]} and the baseline {kinds[1]}, so their losses do not "
                "compare. Choose a baseline of the same kind.",
                "baseline",
            )
        if own.classes and sorted(self._places.tolist()) != list(range(len(other.classes))):
            raise OptionError(
                f"This model has the classes {quote_some(own.classes)}, and the baseline "
                f"{quote_some(other.classes)}. Choose a baseline with the same classes.",
                "baseline",
            )

    @cached_property
    def _places(self) -> Ints:
        """Of this model's classes, among the baseline's."""
        own, other = self.own.model, self.other.model
        for levels in other.target.inputs.levels.values():
            if levels.labels == other.classes:  # which match as a cell would: 1 is "1"
                codes = np.arange(len(own.classes), dtype=np.float64)
                return levels.recode(own.classes, codes).astype(np.int64)
        places = {label: at for at, label in enumerate(other.classes)}
        return np.array([places.get(label, UNSEEN) for label in own.classes], np.int64)

    @cached_property
    def loss(self) -> ComparisonLoss:
        families = [self.other.family, self.own.family]
        families = families if self.sets_the_loss else families[::-1]
        return ComparisonLoss.shared(families, classifies=bool(self.own.model.classes))

    def decision(self, own: Decision, threshold: float | None) -> Decision:
        """The baseline's own threshold unless one is given, for this model's positive class."""
        other = self.other.model.fit.decision
        if threshold is not None or len(self.own.model.classes) != 2:
            return own
        is_alike = self._places[own.positive] == other.positive
        return Decision(own.positive, other.threshold if is_alike else 1 - other.threshold)

    def columns(self, table: Table) -> list[str]:
        with _blaming_the_baseline():
            return self.other.columns(table)

    def pair(self, frame: Frame, own: Scored) -> Paired | None:
        """`frame` has the baseline's columns, for the rows of `own`."""
        with _blaming_the_baseline():
            is_used, other, _ = self.other(frame, own.weights)
        if other is None:
            return None
        own = own.take(is_used)
        if other.logs is not None:
            y = self._places.argsort()[other.y.astype(np.intp)].astype(np.float64)
            predicted, logs = other.predicted[:, self._places], other.logs[:, self._places]
            other = replace(other, y=y, predicted=predicted, logs=logs)
        if not np.allclose(other.y, own.y, rtol=1e-9, atol=1e-12 * np.abs(own.y).max()):
            raise self._another_target(
                "Choose a baseline with the same left side. If they differ by a logarithm, set "
                "`original_scale`."
            )
        other = replace(other, y=own.y, exposure=own.exposure)
        losses = np.array([self.loss(own), self.loss(other)])
        return Paired(other, losses, own.groups, self._relative(own, other))

    def _relative(self, own: Scored, other: Scored) -> Floats | None:
        """Two rows whose product is the difference of the squared errors, if a logarithm is undone.

        For predictions a and b of size s, (y − a)² − (y − b)² = 2(b − a)·s × (y − (a + b)/2)/s.
        The first is known before y is, and a model of log y says that the second is alike in all.
        """
        if (scale := self.own.scale or self.other.scale) is None:
            return None
        a, b = own.predicted, other.predicted
        size = (np.abs(a + scale.shift) + np.abs(b + scale.shift)) / 2
        return np.array([2 * (b - a) * size, (own.y - (a + b) / 2) / size])

    def _another_target(self, remedy: str) -> OptionError:
        own, other = self.own.model.target.label, self.other.model.target.label
        whose = " learned from other rows" * (own == other)
        return OptionError(
            f"This model predicts {quote(own)}, and the baseline {quote(other)}{whose}. {remedy}",
            "baseline",
        )


@contextmanager
def _blaming_the_baseline() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise UnscoredError(error.message) from None


class Difference(NamedTuple):
    n_rows: int
    losses: Floats  # the means: this model's, and the baseline's
    columns: WaldTable  # of the first less the second
    n_deciding: int | None  # if so few rows or clusters hold most of its variance


async def difference(
    n_clusters: int | None, weights_are_frequencies: bool, level: float
) -> Difference:
    """Over `Paired` blocks. With n observations, each of weight w and with the difference d,

    the variance of the weighted mean d̄ is n/(n − 1) · Σ w²(d − d̄)² / (Σ w)². With clusters,
    n counts those, and each one's w·(d − d̄) are summed before they are squared.

    On the original scale of a logarithm, a few large errors hold most of that sum. A table that
    happens to lack them has a wrong mean and a small variance at once. So there the interval and
    the test take its average with a pooled variance, in which every row's relative error counts.
    """

    def sums(block: Paired) -> tuple[int, float, Floats, Floats]:
        weights, (own, other) = block.baseline.weights, block.losses
        relative = np.zeros(2) if block.relative is None else block.relative**2 @ weights
        return len(weights), weights.sum(), np.array([own, other, own - other]) @ weights, relative

    n_rows, weight, totals, relative_squares = await summed(sums)
    means = totals / weight

    def by_row(block: Paired) -> tuple[float, float]:
        weights, (own, other) = block.baseline.weights, block.losses
        frequencies = weights if weights_are_frequencies else np.ones(len(weights))
        squares = (weights / frequencies / weight * (own - other - means[2])) ** 2
        return frequencies @ squares, frequencies @ squares**2

    def by_cluster(block: Paired) -> tuple[Floats, Ints]:
        assert block.clusters is not None
        assert n_clusters is not None
        shares, (own, other) = block.baseline.weights / weight, block.losses
        sums = np.bincount(block.clusters, shares * (own - other - means[2]), n_clusters)
        return sums.astype(np.float64), np.bincount(block.clusters, minlength=n_clusters)

    if n_clusters is None:
        squares, fourth_powers = await summed(by_row)
        n = weight if weights_are_frequencies else n_rows
    else:
        parts, sizes = await summed(by_cluster)
        squares, fourth_powers = np.sum(parts**2), np.sum(parts**4)
        n = int(np.count_nonzero(sizes))
    variance = for_test = squares * n / (n - 1) if n > 1 else np.nan
    if n_clusters is None and relative_squares.all():
        for_test = (variance + np.prod(relative_squares / weight) / n) / 2
    if abs(means[2]) + np.sqrt(squares * n) <= _ROUNDING * means[0] < np.inf:
        none = wald_table(np.zeros(1), np.zeros(1), n - 1, level)
        return Difference(n_rows, means[[0, 0]], none, None)
    columns = wald_table(means[2:], np.sqrt([for_test]), n - 1, level)
    effective = squares**2 / fourth_powers  # k, if k of them held it all in equal parts
    are_few = effective < min(_FEW_DECIDING, n / _HEAVY_KURTOSIS)
    return Difference(
        n_rows,
        means[:2],
        columns._replace(std_error=np.sqrt([variance])),
        ceil(effective) if are_few else None,
    )
