"""What the Newton solver minimises: half the unit deviance, as a function of linear predictors.

η has a row for each table row and a column for each of the loss's outputs.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import log_softmax, softmax

from betahat.arrays import Floats, gram, row_kronecker
from betahat.batch import Batch
from betahat.blocks import block_rows, spans
from betahat.families import Family
from betahat.links import LINKS, LinkName, Mean
from betahat.state import stored


class Loss(Protocol):
    @property
    def outputs(self) -> int: ...

    def evaluate(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        """Each row's loss, which is not finite where η is not allowed, and its slopes in η."""

    def hessian(self, batch: Batch, eta: Floats, *, expected: bool) -> Floats:
        """In the coefficients of `batch.x`, output by output. Always positive semidefinite."""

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
    def is_logistic(self) -> bool:
        return self.link == "logit" and self.family.name == "binomial"

    def deviance(self, y: Floats, mean: Mean) -> Floats:
        deviance = self.family.deviance(y, mean.mu, mean.rest)
        if not np.any(mean.raised):
            return deviance
        # That far out, a deviance is flat or else linear in the logarithm of what was raised.
        variance = self.family.variance(mean.mu, mean.rest)
        rate = np.abs(residuals(y, mean)) * (np.minimum(mean.mu, mean.rest) / variance)
        return deviance + np.where(mean.raised, 2 * rate * mean.raised, 0)

    def evaluate(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        if self.is_logistic and not (y * (1 - y)).any():
            return _yes_or_no(y, eta[:, 0])
        mean, support = self.mean(eta[:, 0]), self.family.support
        allowed = (mean.mu > support.low) & (mean.rest > 1 - support.high)
        losses = np.where(allowed, self.deviance(y, mean) / 2, np.inf)
        ratio = mean.slope / self.family.variance(mean.mu, mean.rest)
        return losses, (-residuals(y, mean) * ratio)[:, None]

    def curvature(self, y: Floats, eta: Floats, *, expected: bool) -> Floats:
        mean = self.mean(eta)
        variance = self.family.variance(mean.mu, mean.rest)
        ratio = mean.slope / variance
        fisher = ratio * mean.slope
        if expected or self.is_logistic:
            return fisher
        ratio_slope = mean.bend / variance - ratio * (ratio * self.family.variance_slope(mean.mu))
        return fisher - residuals(y, mean) * ratio_slope

    def hessian(self, batch: Batch, eta: Floats, *, expected: bool) -> Floats:
        curvature = self.curvature(batch.y, eta[:, 0], expected=expected)
        convex = gram(batch.x, batch.weights * np.maximum(curvature, 0))
        if not (concave := curvature <= 0).any():
            return convex
        # The observed curvature converges quadratically under any link, but a badly fitted row's
        # can be negative. If such rows outweigh the rest, they get a little of the expected one.
        x, weights = batch.x[concave], batch.weights[concave]
        observed = convex - gram(x, weights * -curvature[concave])
        if _is_positive_definite(observed):
            return observed
        floor = self.curvature(batch.y[concave], eta[concave, 0], expected=True) / 100
        return convex + gram(x, weights * floor)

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
        low, high = LINKS[self.link].limits
        return np.column_stack([eta[:, 0] * (y > low), -eta[:, 0] * (y < high)])


def _yes_or_no(y: Floats, eta: Floats) -> tuple[Floats, Floats]:
    """With m = ±η against the row's class, the loss is log(1 + eᵐ) and its slope ±eᵐ/(1 + eᵐ)."""
    signs = 1 - 2 * y
    against = signs * eta
    odds = np.exp(np.minimum(against, 40))  # from there on, 1 + eᵐ is eᵐ
    return np.maximum(np.log1p(odds), against), (signs * odds / (1 + odds))[:, None]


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

    @property
    def outputs(self) -> int:
        return self.n_classes - self.baseline

    def every_class(self, eta: Floats) -> Floats:
        return np.column_stack([np.zeros(len(eta)), eta]) if self.baseline else eta

    def evaluate(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        own = np.arange(len(y)), y.astype(np.intp)
        logs = log_softmax(self.every_class(eta), axis=1)
        slopes = np.exp(logs)
        slopes[own] = 0
        slopes[own] = -slopes.sum(axis=1)  # p − 1, without the cancellation
        return -logs[own], slopes[:, self.baseline :]

    def hessian(self, batch: Batch, eta: Floats, *, expected: bool) -> Floats:
        """Block (k, l) is Xᵀ·diag(w·pₖ·(δₖₗ − pₗ))·X."""
        x, every = batch.x, softmax(self.every_class(eta), axis=1)
        others = (every @ (1 - np.eye(self.n_classes)))[:, self.baseline :]
        p, width = every[:, self.baseline :], x.shape[1]
        hessian = np.zeros((self.outputs * width,) * 2)
        for rows in spans(len(x), block_rows(len(hessian))):
            hessian -= gram(row_kronecker(p[rows], x[rows]), batch.weights[rows])
        for k, block in enumerate(spans(len(hessian), max(width, 1))):
            hessian[block, block] = gram(x, batch.weights * p[:, k] * others[:, k])
        return hessian

    def indicators(self, y: Floats) -> Floats:
        return np.eye(self.n_classes)[y.astype(np.intp)]

    def link_of(self, means: Floats) -> Floats:
        logs: Floats = np.log(np.maximum(means, 1e-12))
        return logs[:, 1:] - logs[:, :1] if self.baseline else logs - logs.mean(1, keepdims=True)

    def margins(self, y: Floats, eta: Floats) -> Floats:
        eta = self.every_class(eta)
        return np.take_along_axis(eta, y.astype(np.intp)[:, None], axis=1) - eta
