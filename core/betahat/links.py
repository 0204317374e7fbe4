"""Links: from the linear predictor η to the mean μ, with the derivatives that Newton needs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri

from betahat.arrays import Floats

LinkName: TypeAlias = Literal["identity", "log", "logit", "probit", "cloglog", "inverse", "sqrt"]


class Mean(NamedTuple):
    mu: Floats
    rest: Floats  # 1 − μ, kept apart because a probability near 1 has lost its digits
    slope: Floats  # dμ/dη
    bend: Floats  # d²μ/dη²


@dataclass(frozen=True)
class Link:
    forward: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Floats]
    mean: Callable[[Floats], Mean]  # for fitting: NaN where η is not allowed
    limits: tuple[float, float] = (-np.inf, np.inf)  # what μ approaches as η runs to ∓∞
    parted_at_zero: bool = False  # whether the inverse is monotone only on each side of η = 0

    def image(self, eta: Floats, reach: Floats) -> tuple[Floats, Floats]:
        """The means of the interval η ± reach."""
        ends = np.array([eta - reach, eta + reach])
        if self.parted_at_zero:
            ends = np.where(ends * eta > 0, ends, 0 * eta)
        low, high = np.sort(self.inverse(ends), axis=0)
        return low, high


def _identity(eta: Floats) -> Mean:
    return Mean(eta, 1 - eta, np.ones_like(eta), np.zeros_like(eta))


# The clips stop just short of where μ or 1 − μ would underflow to zero.


def _log(eta: Floats) -> Mean:
    mu = np.exp(np.maximum(eta, -700))
    return Mean(mu, 1 - mu, mu, mu)


def _logit(eta: Floats) -> Mean:
    odds = np.exp(np.clip(eta, -700, 700))
    rest = 1 / (1 + odds)
    mu = odds * rest
    return Mean(mu, rest, mu * rest, mu * rest * (rest - mu))


def _probit(eta: Floats) -> Mean:
    eta = np.clip(eta, -37, 37)
    density = np.exp(-(eta**2) / 2) / np.sqrt(2 * np.pi)
    return Mean(ndtr(eta), ndtr(-eta), density, -eta * density)


def _cloglog(eta: Floats) -> Mean:
    hazard = np.exp(np.clip(eta, -700, 6.5))
    rest = np.exp(-hazard)
    return Mean(-np.expm1(-hazard), rest, hazard * rest, hazard * rest * (1 - hazard))


def _inverse(eta: Floats) -> Mean:
    mu = 1 / eta
    return Mean(mu, 1 - mu, -(mu**2), 2 * mu**3)


def _sqrt(eta: Floats) -> Mean:
    mu = np.where(eta > 0, eta**2, np.nan)
    return Mean(mu, 1 - mu, 2 * eta, np.full_like(eta, 2))


LINKS: dict[LinkName, Link] = {
    "identity": Link(lambda mu: mu, lambda eta: eta, _identity),
    "log": Link(np.log, np.exp, _log, (0, np.inf)),
    "logit": Link(logit, expit, _logit, (0, 1)),
    "probit": Link(ndtri, ndtr, _probit, (0, 1)),
    "cloglog": Link(
        lambda mu: np.log(-np.log1p(-mu)), lambda eta: -np.expm1(-np.exp(eta)), _cloglog, (0, 1)
    ),
    "inverse": Link(np.reciprocal, np.reciprocal, _inverse, parted_at_zero=True),
    "sqrt": Link(np.sqrt, np.square, _sqrt, parted_at_zero=True),
}
