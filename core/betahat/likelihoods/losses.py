"""What the Newton solver minimises: half the unit deviance, as a function of linear predictors.

η has a row for each table row and a column for each of the loss's outputs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations_with_replacement
from typing import Protocol

import numpy as np
from scipy.special import log_softmax, softmax

from betahat.data.arrays import Floats, every, gram, row_kronecker
from betahat.data.batch import Batch
from betahat.data.blocks import block_rows, spans
from betahat.data.coded_matrix import CodedMatrix
from betahat.likelihoods.families import Family
from betahat.likelihoods.links import LINKS, LinkName, Mean
from betahat.state import stored

_LEAST_LOG = 680  # so that a row that is certain still has a curvature above 0
_ROUNDING = 8 * np.finfo(float).eps
_SMALL_COUNT = 100  # a row's loss is rounded in proportion to its count
_LOGS_OF_COUNTS = np.log(np.maximum(np.arange(_SMALL_COUNT), 1))


class Loss(Protocol):
    @property
    def outputs(self) -> int: ...

    @property
    def is_canonical(self) -> bool:
        """Whether its observed curvature is the expected one."""

    def evaluate(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        """Each row's loss, which is not finite where η is not allowed, and its slopes in η."""

    def hessian(
        self, batch: Batch, eta: Floats, slopes: Floats | None = None, *, expected: bool
    ) -> Floats:
        """In the coefficients of `batch.x`, output by output. Always positive semidefinite.

        Here and below, the `slopes` at η may spare work if they are at hand.
        """

    def curvature_times(
        self, y: Floats, eta: Floats, slopes: Floats | None = None
    ) -> Callable[[Floats], Floats]:
        """From a change in each row's η to that in its slopes. Always positive semidefinite."""

    def indicators(self, y: Floats) -> Floats:
        """The targets as columns whose means the model predicts."""

    def link_of(self, means: Floats) -> Floats:
        """A finite η for each row of such means, as a start."""

    def margins(self, y: Floats, eta: Floats) -> Floats:
        """Linear in η. Running off along η never raises a row's loss iff none is negative."""


@stored("glm_loss")
class GlmLoss:
    family: Family
    link: LinkName
    outputs = 1

    def mean(self, eta: Floats) -> Mean:
        return LINKS[self.link].mean(eta)

    @property
    def is_least_squares(self) -> bool:
        return self.link == "identity" and self.family.name == "gaussian"

    @property
    def is_logistic(self) -> bool:
        return self.link == "logit" and self.family.name == "binomial"

    @property
    def is_log_linear(self) -> bool:
        return self.link == "log" and self.family.name == "poisson"

    @property
    def is_canonical(self) -> bool:
        return self.is_logistic or self.is_log_linear

    def deviance(self, y: Floats, mean: Mean) -> Floats:
        deviance = self.family.deviance(y, mean.mu, mean.rest)
        if not np.any(mean.raised):
            return deviance
        # That far out, a deviance is flat or else linear in the logarithm of what was raised.
        variance = self.family.variance(mean.mu, mean.rest)
        rate = np.abs(residuals(y, mean)) * (np.minimum(mean.mu, mean.rest) / variance)
        return deviance + np.where(mean.raised, 2 * rate * mean.raised, 0)

    def pearson_squares(self, batch: Batch, eta: Floats) -> float:
        """The batch's part of Pearson's χ²."""
        mean = self.mean(eta)
        variance = self.family.variance(mean.mu, mean.rest)
        return float(batch.weights @ (residuals(batch.y, mean) ** 2 / variance))

    def rounding_squares(self, batch: Batch, eta: Floats, intercept: float) -> float:
        """The most of that χ² which rounding may leave of an exact fit."""
        mean = self.mean(eta)
        sizes = np.abs(batch.y) + np.abs(mean.slope) * (np.abs(eta) + abs(intercept))
        variance = self.family.variance(mean.mu, mean.rest)
        return float(batch.weights @ ((_ROUNDING * sizes) ** 2 / variance))

    def evaluate(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        if self.is_logistic and not np.count_nonzero(y * (1 - y)):
            return _yes_or_no(y, eta[:, 0])
        if self.is_log_linear and y.max(initial=0) < _SMALL_COUNT:
            return _small_counts(y, eta[:, 0])
        mean, support = self.mean(eta[:, 0]), self.family.support
        allowed = (mean.mu > support.low) & (mean.rest > 1 - support.high)
        losses = np.where(allowed, self.deviance(y, mean) / 2, np.inf)
        ratio = mean.slope / self.family.variance(mean.mu, mean.rest)
        return losses, (-residuals(y, mean) * ratio)[:, None]

    def curvature(self, y: Floats, eta: Floats, *, expected: bool) -> Floats:
        if self.is_logistic:
            odds = np.exp(np.maximum(-np.abs(eta), -_LEAST_LOG))
            return np.asarray(odds / np.square(1 + odds))
        if self.is_log_linear:
            return np.exp(np.maximum(eta, -_LEAST_LOG))
        mean = self.mean(eta)
        variance = self.family.variance(mean.mu, mean.rest)
        ratio = mean.slope / variance
        fisher = ratio * mean.slope
        if expected:
            return fisher
        ratio_slope = mean.bend / variance - ratio * (ratio * self.family.variance_slope(mean.mu))
        return fisher - residuals(y, mean) * ratio_slope

    def _from_slopes(self, y: Floats, eta: Floats, slopes: Floats) -> Floats:
        """A canonical link's curvature is the variance of μ = y + slope, unless that μ is lost."""
        variance = y + slopes
        if self.is_logistic:
            variance *= (1 - y) - slopes
        is_positive = variance.min(initial=1) > np.exp(-_LEAST_LOG)
        return variance if is_positive else self.curvature(y, eta, expected=True)

    def hessian(
        self, batch: Batch, eta: Floats, slopes: Floats | None = None, *, expected: bool
    ) -> Floats:
        if self.is_canonical and slopes is not None:
            return batch.x.gram(batch.weights * self._from_slopes(batch.y, eta[:, 0], slopes[:, 0]))
        curvature = self.curvature(batch.y, eta[:, 0], expected=expected)
        convex = batch.x.gram(batch.weights * np.maximum(curvature, 0))
        if not np.count_nonzero(concave := curvature <= 0):
            return convex
        # The observed curvature converges quadratically under any link, but a badly fitted row's
        # can be negative. If such rows outweigh the rest, they get a little of the expected one.
        x, weights = batch.x.take(concave), batch.weights[concave]
        observed = convex - x.gram(weights * -curvature[concave])
        if _is_positive_definite(observed):
            return observed
        floor = self.curvature(batch.y[concave], eta[concave, 0], expected=True) / 100
        return convex + x.gram(weights * floor)

    def curvature_times(
        self, y: Floats, eta: Floats, slopes: Floats | None = None
    ) -> Callable[[Floats], Floats]:
        if self.is_canonical and slopes is not None:
            return partial(np.multiply, self._from_slopes(y, eta[:, 0], slopes[:, 0])[:, None])
        observed = self.curvature(y, eta[:, 0], expected=False)
        if not (observed > 0).all():
            observed = np.maximum(observed, self.curvature(y, eta[:, 0], expected=True) / 100)
        return partial(np.multiply, observed[:, None])

    def indicators(self, y: Floats) -> Floats:
        return y[:, None]

    @property
    def mean_range(self) -> tuple[float, float]:
        """What both the link and the family allow."""
        (low, high), support = LINKS[self.link].limits, self.family.support
        return max(low, support.low), min(high, support.high)

    def room(self, mean: Mean) -> Floats:
        """How far μ is from the nearer end of its range."""
        low, high = self.mean_range
        return np.minimum(mean.mu - low, mean.rest - (1 - high))

    def link_of(self, means: Floats) -> Floats:
        low, high = self.mean_range
        inside = np.where(means <= low, 0.1, np.where(means >= high, 0.9, means))
        return LINKS[self.link].forward(inside)

    def margins(self, y: Floats, eta: Floats) -> Floats:
        if self.link == "inverse" and self.family.support.closed:  # μ falls to 0 as η rises
            return np.column_stack([eta[:, 0], -eta[:, 0] * (y > 0)])
        low, high = LINKS[self.link].limits
        return np.column_stack([eta[:, 0] * (y > low), -eta[:, 0] * (y < high)])

    def runs_off(self, y: Floats) -> Floats:
        """−1 or 1 where a row fits ever better as η runs off that way, and else 0."""
        if self.link in ("identity", "sqrt"):
            return np.zeros(len(y))
        return self.margins(y, np.ones((len(y), 1))) @ np.ones(2)


def _yes_or_no(y: Floats, eta: Floats) -> tuple[Floats, Floats]:
    """With m = ±η against the row's class, the loss is log(1 + eᵐ) and its slope ±eᵐ/(1 + eᵐ)."""
    signs = 1 - 2 * y
    against = signs * eta
    odds = np.exp(np.minimum(against, 40))  # from there on, 1 + eᵐ is eᵐ
    return np.maximum(np.log1p(odds), against), (signs * odds / (1 + odds))[:, None]


def _small_counts(y: Floats, eta: Floats) -> tuple[Floats, Floats]:
    """Under Poisson's log link the slope is μ − y, and the loss that plus y·(log y − η)."""
    slopes, counts = np.exp(eta) - y, y.astype(np.intp)
    logs = _LOGS_OF_COUNTS.take(counts) if every(counts == y) else np.log(y + (y == 0))
    return slopes + y * (logs - eta), slopes[:, None]


def _is_positive_definite(matrix: Floats) -> bool:
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return False
    return True


def residuals(y: Floats, mean: Mean) -> Floats:
    """y − μ, with its digits also where both are near 1."""
    return np.where(y == 1, mean.rest, y - mean.mu)


@dataclass(frozen=True)
class SoftmaxLoss:
    """Cross-entropy over several classes. With a `baseline`, the first class's η is 0."""

    n_classes: int
    baseline: bool
    is_canonical = True

    @property
    def outputs(self) -> int:
        return self.n_classes - self.baseline

    @property
    def modelled(self) -> slice:
        """The classes that have an η of their own."""
        return slice(1 if self.baseline else 0, None)

    def every_class(self, eta: Floats) -> Floats:
        return np.column_stack([np.zeros(len(eta)), eta]) if self.baseline else eta

    def evaluate(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        own = np.arange(len(y)), y.astype(np.intp)
        logs = log_softmax(self.every_class(eta), axis=1)
        slopes = np.exp(logs)
        slopes[own] = 0
        slopes[own] = -slopes.sum(axis=1)  # p − 1, without the cancellation
        return -logs[own], slopes[:, self.modelled]

    def hessian(
        self, batch: Batch, eta: Floats, slopes: Floats | None = None, *, expected: bool
    ) -> Floats:
        """Block (k, l) is Xᵀ·diag(w·pₖ·(δₖₗ − pₗ))·X."""
        every = softmax(self.every_class(eta), axis=1)
        others = (every @ (1 - np.eye(self.n_classes)))[:, self.modelled]
        p = every[:, self.modelled]
        if isinstance(batch.x, CodedMatrix):
            blocks = [[np.empty(0)] * self.outputs for _ in range(self.outputs)]
            for k, j in combinations_with_replacement(range(self.outputs), 2):
                block = batch.x.gram(
                    batch.weights * p[:, k] * (p[:, j] if k != j else others[:, k])
                )
                blocks[k][j] = blocks[j][k] = block if k == j else -block
            return np.block(blocks)
        x = batch.x.dense(with_ones=True)
        width = x.shape[1]
        hessian = np.zeros((self.outputs * width,) * 2)
        for rows in spans(len(x), block_rows(len(hessian))):
            hessian -= gram(row_kronecker(p[rows], x[rows]), batch.weights[rows])
        for k, own in enumerate(spans(len(hessian), max(width, 1))):
            hessian[own, own] = batch.x.gram(batch.weights * p[:, k] * others[:, k])
        return hessian

    def curvature_times(
        self, y: Floats, eta: Floats, slopes: Floats | None = None
    ) -> Callable[[Floats], Floats]:
        p = softmax(self.every_class(eta), axis=1)[:, self.modelled]
        return lambda change: p * (change - np.sum(p * change, axis=1, keepdims=True))

    def indicators(self, y: Floats) -> Floats:
        return np.eye(self.n_classes)[y.astype(np.intp)]

    def link_of(self, means: Floats) -> Floats:
        logs: Floats = np.log(np.maximum(means, 1e-12))
        return logs[:, 1:] - logs[:, :1] if self.baseline else logs - logs.mean(1, keepdims=True)

    def margins(self, y: Floats, eta: Floats) -> Floats:
        eta = self.every_class(eta)
        return np.take_along_axis(eta, y.astype(np.intp)[:, None], axis=1) - eta
