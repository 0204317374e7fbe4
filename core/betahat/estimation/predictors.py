"""Fitted functions from design columns to predictions, which the model types share.

Code that wants more than predictions asks whether a predictor has that capability.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial, reduce
from typing import Literal, Protocol, TypeAlias, runtime_checkable

import numpy as np
from scipy.special import expit, log_expit, log_softmax, softmax

from betahat.data.arrays import Floats
from betahat.data.blocks import spans
from betahat.data.matrix import DesignMatrix
from betahat.encoding.kernels import KernelFeatures
from betahat.errors import UnavailableError
from betahat.inference.covariance import Covariance
from betahat.likelihoods.links import LINKS, LinkName
from betahat.state import stored

IntervalKind: TypeAlias = Literal["confidence", "prediction"]

_CALL_COST = 200  # a Python call, shared among some hundred rows
_KERNEL_CELLS = 2**18  # of kernel values at a time, which then stay in the processor's cache


class Predictor(Protocol):
    @property
    def cost(self) -> int:
        """Roughly how many multiplications a row takes."""

    def __call__(self, x: DesignMatrix, offset: Floats) -> Floats:
        """A number a row, or a row of class probabilities."""


@runtime_checkable
class GivesIntervals(Protocol):
    def interval(
        self, x: DesignMatrix, offset: Floats, weights: Floats, kind: IntervalKind, level: float
    ) -> tuple[Floats, Floats]: ...


@runtime_checkable
class Explains(Protocol):
    @property
    def coefficients(self) -> Floats:
        """Of the one linear predictor, intercept first."""


@runtime_checkable
class HasMembers(Protocol):
    @property
    def members(self) -> tuple[Predictor, ...]:
        """It predicts their plain average."""


def shares(predictor: Predictor) -> Iterator[tuple[float, Predictor]]:
    """The predictors that have no members, through any nesting, each with its part in the whole."""
    if not isinstance(predictor, HasMembers):
        yield 1.0, predictor
        return
    for member in predictor.members:
        yield from ((share / len(predictor.members), own) for share, own in shares(member))


def links_of(predictor: Predictor) -> set[str]:
    """Of a regression, or of its members."""
    return {own.link if isinstance(own, Linear) else "identity" for _, own in shares(predictor)}


def no_intervals() -> UnavailableError:
    return UnavailableError(
        "This model has no standard errors, and so no exact intervals. Fit `ols`, or a plain `glm` "
        "or `logistic` of two classes. With `conformal`, any regression has prediction intervals.",
        "interval",
    )


@stored("linear")
class Linear:
    """A mean through a link."""

    coefficients: Floats
    link: LinkName = "identity"
    covariance: Covariance | None = None
    sigma: float | None = None  # where new rows are normal about the mean

    @property
    def cost(self) -> int:
        return len(self.coefficients)

    def __call__(self, x: DesignMatrix, offset: Floats) -> Floats:
        return LINKS[self.link].inverse(x.times(self.coefficients) + offset)

    def interval(
        self, x: DesignMatrix, offset: Floats, weights: Floats, kind: IntervalKind, level: float
    ) -> tuple[Floats, Floats]:
        if self.covariance is None:
            raise no_intervals()
        if self.covariance.lacking[0]:  # of the intercept, which every row uses
            raise UnavailableError(
                "This model's coefficients lack standard errors, so it has no intervals. Mend "
                "what its warnings name, or send more rows, and fit again.",
                "interval",
            )
        error = self.covariance.errors_of(x)
        if kind == "prediction":
            if self.sigma is None:
                raise UnavailableError(
                    'Only `ols` has exact prediction intervals. Ask for "confidence", or fit a '
                    "regression with `conformal`.",
                    "interval",
                )
            error = np.hypot(error, self.sigma / np.sqrt(weights))
        eta = x.times(self.coefficients) + offset
        half_width = self.covariance.critical(level) * error
        return LINKS[self.link].image(eta, half_width)


@stored("log_odds")
class LogOdds:
    """Two classes. Its intervals are those of the positive class's probability."""

    odds: Linear
    positive: int

    @property
    def cost(self) -> int:
        return self.odds.cost

    @property
    def coefficients(self) -> Floats:
        return self.odds.coefficients

    def __call__(self, x: DesignMatrix, offset: Floats) -> Floats:
        odds = self.by_class(x, offset)
        return np.where(np.isfinite(odds), expit(odds), np.nan)

    def by_class(self, x: DesignMatrix, offset: Floats) -> Floats:
        eta = x.times(self.coefficients) + offset
        return eta[:, None] * ((-1.0, 1.0) if self.positive else (1.0, -1.0))

    def interval(
        self, x: DesignMatrix, offset: Floats, weights: Floats, kind: IntervalKind, level: float
    ) -> tuple[Floats, Floats]:
        return self.odds.interval(x, offset, weights, kind, level)


@stored("softmax")
class Softmax:
    by_class: Floats  # a column a class, intercept first

    @property
    def cost(self) -> int:
        return self.by_class.size

    def __call__(self, x: DesignMatrix, offset: Floats) -> Floats:
        return softmax(x.times(self.by_class), axis=1)


@stored("kernel_machine")
class KernelMachine:
    features: KernelFeatures
    head: Predictor

    @property
    def cost(self) -> int:
        rows, width = self.features.anchors.shape
        return int(rows * (width + 20)) + self.head.cost  # an exponential costs some twenty

    def __call__(self, x: DesignMatrix, offset: Floats) -> Floats:
        return self.through(self.head, x, offset)

    def through(
        self, head: Callable[[DesignMatrix, Floats], Floats], x: DesignMatrix, offset: Floats
    ) -> Floats:
        step = max(_KERNEL_CELLS // max(self.features.anchors.shape), 16)
        parts = [head(self.features(x.take(rows)), offset[rows]) for rows in spans(len(x), step)]
        return np.concatenate(parts)


@stored("average")
class Average:
    members: tuple[Predictor, ...]

    @cached_property
    def cost(self) -> int:
        return sum(member.cost + _CALL_COST for member in self.members)

    def __call__(self, x: DesignMatrix, offset: Floats) -> Floats:
        return reduce(np.add, (member(x, offset) for member in self.members)) / len(self.members)


def linear_part(predictor: Predictor) -> Linear:
    """Of a fit that has one linear predictor."""
    linear = predictor.odds if isinstance(predictor, LogOdds) else predictor
    assert isinstance(linear, Linear)
    return linear


def with_coefficients(predictor: Predictor, coefficients: Floats) -> Predictor:
    linear = replace(linear_part(predictor), coefficients=coefficients)
    return replace(predictor, odds=linear) if isinstance(predictor, LogOdds) else linear


def with_covariance(predictor: Predictor, covariance: Covariance | None) -> Predictor:
    """One that has no place for a covariance stays as it is."""
    if isinstance(predictor, LogOdds):
        return replace(predictor, odds=replace(predictor.odds, covariance=covariance))
    return replace(predictor, covariance=covariance) if isinstance(predictor, Linear) else predictor


def log_probabilities(
    predictor: Predictor, x: DesignMatrix, offset: Floats, known: Floats
) -> Floats:
    """The logarithms of the `known` probabilities, also of those that have underflowed."""
    logs = np.log(known)
    if len(far := np.flatnonzero((known < np.finfo(float).tiny).any(axis=1))):
        logs[far] = _logs(predictor, x.take(far), offset[far])
    return logs


def _logs(predictor: Predictor, x: DesignMatrix, offset: Floats) -> Floats:
    match predictor:
        case LogOdds():
            return np.asarray(log_expit(predictor.by_class(x, offset)))
        case Softmax():
            return np.asarray(log_softmax(x.times(predictor.by_class), axis=1))
        case KernelMachine():
            return predictor.through(partial(_logs, predictor.head), x, offset)
    assert isinstance(predictor, Average)
    each = (_logs(member, x, offset) for member in predictor.members)
    return np.asarray(reduce(np.logaddexp, each) - np.log(len(predictor.members)))
