"""Fitted functions from design columns to predictions, which the model types share.

Code that wants more than predictions asks whether a predictor has that capability.
"""

from collections.abc import Iterator
from functools import cached_property, reduce
from typing import Literal, Protocol, TypeAlias, runtime_checkable

import numpy as np
from scipy.special import expit, softmax

from betahat.arrays import Floats, row_norms
from betahat.batch import affine
from betahat.blocks import spans
from betahat.errors import UnavailableError
from betahat.inference.coefficients import Covariance
from betahat.kernels import KernelFeatures
from betahat.links import LINKS, LinkName
from betahat.state import stored

IntervalKind: TypeAlias = Literal["confidence", "prediction"]

_CALL_COST = 200  # a Python call, shared among some hundred rows
_KERNEL_CELLS = 2**18  # of kernel values at a time, which then stay in the processor's cache


class Predictor(Protocol):
    @property
    def cost(self) -> int:
        """Roughly how many multiplications a row takes."""

    def __call__(self, x: Floats, offset: Floats) -> Floats:
        """A number a row, or a row of class probabilities."""


@runtime_checkable
class GivesIntervals(Protocol):
    def interval(
        self, x: Floats, offset: Floats, weights: Floats, kind: IntervalKind, level: float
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

    def __call__(self, x: Floats, offset: Floats) -> Floats:
        return LINKS[self.link].inverse(affine(x, self.coefficients) + offset)

    def interval(
        self, x: Floats, offset: Floats, weights: Floats, kind: IntervalKind, level: float
    ) -> tuple[Floats, Floats]:
        if self.covariance is None:
            raise no_intervals()
        if not self.covariance.complete:
            raise UnavailableError(
                "Some of this model's coefficients have no standard error, so it has no intervals. "
                "Mend what its warnings name, or send more rows, and fit again.",
                "interval",
            )
        error = row_norms(affine(x, self.covariance.root))
        if kind == "prediction":
            if self.sigma is None:
                raise UnavailableError(
                    'Only `ols` has exact prediction intervals. Ask for "confidence", or fit a '
                    "regression with `conformal`.",
                    "interval",
                )
            error = np.hypot(error, self.sigma / np.sqrt(weights))
        eta, reach = affine(x, self.coefficients) + offset, self.covariance.critical(level) * error
        return LINKS[self.link].image(eta, reach)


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

    def __call__(self, x: Floats, offset: Floats) -> Floats:
        eta = affine(x, self.coefficients) + offset
        signs = (-1.0, 1.0) if self.positive else (1.0, -1.0)
        return np.where(np.isfinite(eta)[:, None], expit(eta[:, None] * signs), np.nan)

    def interval(
        self, x: Floats, offset: Floats, weights: Floats, kind: IntervalKind, level: float
    ) -> tuple[Floats, Floats]:
        return self.odds.interval(x, offset, weights, kind, level)


@stored("softmax")
class Softmax:
    by_class: Floats  # a column a class, intercept first

    @property
    def cost(self) -> int:
        return self.by_class.size

    def __call__(self, x: Floats, offset: Floats) -> Floats:
        return softmax(affine(x, self.by_class), axis=1)


@stored("kernel_machine")
class KernelMachine:
    features: KernelFeatures
    head: Predictor

    @property
    def cost(self) -> int:
        rows, width = self.features.anchors.shape
        return int(rows * (width + 20)) + self.head.cost  # an exponential costs some twenty

    def __call__(self, x: Floats, offset: Floats) -> Floats:
        step = max(_KERNEL_CELLS // len(self.features.anchors), 16)
        parts = [self.head(self.features(x[rows]), offset[rows]) for rows in spans(len(x), step)]
        return np.concatenate(parts)


@stored("average")
class Average:
    members: tuple[Predictor, ...]

    @cached_property
    def cost(self) -> int:
        return sum(member.cost + _CALL_COST for member in self.members)

    def __call__(self, x: Floats, offset: Floats) -> Floats:
        return reduce(np.add, (member(x, offset) for member in self.members)) / len(self.members)
