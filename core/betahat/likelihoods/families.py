"""Families: how the variance of the target depends on its mean, and what follows from that."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import ClassVar, Protocol

import numpy as np
from scipy.special import betaln, gammaln, xlogy

from betahat.data.arrays import Floats, Ints
from betahat.data.batch import Batch, Size
from betahat.errors import DataError, quote
from betahat.state import stored


@dataclass(frozen=True)
class Support:
    """The targets that a family allows. Its mean lies strictly between the ends."""

    low: float
    high: float
    closed: bool
    words: str

    def inside(self, mu: Floats) -> Floats:
        """Moves a mean that was rounded onto an end just off it."""
        return np.clip(mu, self.low + 1e-290, np.nextafter(self.high, 0))

    def require(self, y: Floats, rows: Ints, target: str, family: str) -> None:
        inside = (y >= self.low) & (y <= self.high) if self.closed else y > self.low
        if not inside.all():
            at = inside.argmin()
            raise DataError(
                f"The target {quote(target)} is {y[at]:g} in row {rows[at]}, but under the "
                f"{family} family it must be {self.words}. Mend the row, or choose another family."
            )


_REAL = Support(-np.inf, np.inf, False, "a number")
_COUNT = Support(0, np.inf, True, "0 or more")
_POSITIVE = Support(0, np.inf, False, "above 0")


class Family(Protocol):
    """`rest` is 1 − μ to full precision. Only the binomial needs it."""

    name: ClassVar[str]
    estimates_dispersion: ClassVar[bool]

    @property
    def support(self) -> Support: ...

    def variance(self, mu: Floats, rest: Floats) -> Floats: ...

    def variance_slope(self, mu: Floats) -> Floats: ...

    def deviance(self, y: Floats, mu: Floats, rest: Floats) -> Floats:
        """Each row's unit deviance."""

    def log_likelihood(self, batch: Batch, mu: Floats, deviance: float, size: Size) -> float:
        """The batch's share as R counts it, given the whole fit's deviance. NaN if undefined."""


class PowerFamily:
    """A family whose variance is μ to a power."""

    power: float

    def variance(self, mu: Floats, rest: Floats) -> Floats:
        return mu**self.power

    def variance_slope(self, mu: Floats) -> Floats:
        return self.power * mu ** (self.power - 1) if self.power else np.zeros_like(mu)


def _log_ratio(y: Floats, mu: Floats, difference: Floats | None = None) -> Floats:
    """y·log(y/μ), which is 0 at y = 0 and keeps its digits where y is near μ."""
    excess = (y - mu if difference is None else difference) / mu
    logs = np.log(y / mu + (y == 0))
    near = np.nonzero(np.abs(excess) < 0.25)
    logs[near] = np.log1p(excess[near])
    return np.asarray(y * logs)


@stored("gaussian")
class Gaussian(PowerFamily):
    name: ClassVar = "gaussian"
    estimates_dispersion: ClassVar = True
    power = 0
    support = _REAL

    def deviance(self, y: Floats, mu: Floats, rest: Floats) -> Floats:
        return (y - mu) ** 2

    def log_likelihood(self, batch: Batch, mu: Floats, deviance: float, size: Size) -> float:
        variances = deviance / size.observations * batch.frequencies / batch.weights
        return float(batch.frequencies @ (np.log(2 * np.pi * variances) + 1) / -2)


@stored("binomial")
class Binomial:
    name: ClassVar = "binomial"
    estimates_dispersion: ClassVar = False
    support = Support(0, 1, True, "a proportion from 0 to 1, with the trials as `weights`")

    def variance(self, mu: Floats, rest: Floats) -> Floats:
        return mu * rest

    def variance_slope(self, mu: Floats) -> Floats:
        return 1 - 2 * mu

    def deviance(self, y: Floats, mu: Floats, rest: Floats) -> Floats:
        if not (y * (1 - y)).any():  # yes or no: one logarithm serves
            return -2 * np.log(np.where(y > 0, mu, rest))
        return 2 * (_log_ratio(y, mu) + _log_ratio(1 - y, rest))

    def log_likelihood(self, batch: Batch, mu: Floats, deviance: float, size: Size) -> float:
        trials = batch.weights / batch.frequencies
        share = deviance / 2 * batch.weights.sum() / size.weight
        if not (batch.y * (1 - batch.y)).any():  # yes or no: the saturated model is certain
            return float(-share)
        hits = np.where(trials % 1, trials * batch.y, np.round(trials * batch.y))
        misses = trials - hits
        ways = -np.log1p(trials) - betaln(hits + 1, misses + 1)
        # The saturated model's likelihood, less half the deviance, needs no 1 − μ.
        saturated = ways + xlogy(hits, batch.y) + xlogy(misses, 1 - batch.y)
        return float(batch.frequencies @ saturated - share)


@stored("poisson")
class Poisson(PowerFamily):
    name: ClassVar = "poisson"
    estimates_dispersion: ClassVar = False
    power = 1
    support = _COUNT

    def deviance(self, y: Floats, mu: Floats, rest: Floats) -> Floats:
        return 2 * (_log_ratio(y, mu) - (y - mu))

    def log_likelihood(self, batch: Batch, mu: Floats, deviance: float, size: Size) -> float:
        y = np.where(batch.y == np.rint(batch.y), batch.y, np.nan)
        return float(batch.weights @ (xlogy(y, mu) - mu - gammaln(y + 1)))


@stored("gamma")
class Gamma(PowerFamily):
    name: ClassVar = "gamma"
    estimates_dispersion: ClassVar = True
    power = 2
    support = _POSITIVE

    def deviance(self, y: Floats, mu: Floats, rest: Floats) -> Floats:
        return 2 * ((y - mu) / mu - _log_ratio(y, mu) / y)

    def log_likelihood(self, batch: Batch, mu: Floats, deviance: float, size: Size) -> float:
        shape = np.divide(size.weight, deviance)
        scaled = shape * batch.y / mu
        densities = shape * np.log(scaled) - scaled - np.log(batch.y) - gammaln(shape)
        return float(batch.weights @ densities)


@stored("inverse_gaussian")
class InverseGaussian(PowerFamily):
    name: ClassVar = "inverse_gaussian"
    estimates_dispersion: ClassVar = True
    power = 3
    support = _POSITIVE

    def deviance(self, y: Floats, mu: Floats, rest: Floats) -> Floats:
        return ((y - mu) / mu) ** 2 / y

    def log_likelihood(self, batch: Batch, mu: Floats, deviance: float, size: Size) -> float:
        dispersion = deviance / size.weight
        return float(
            batch.weights @ (np.log(2 * np.pi * dispersion) + 3 * np.log(batch.y) + 1) / -2
        )


@stored("negative_binomial")
class NegativeBinomial:
    theta: float
    name: ClassVar = "negative_binomial"
    estimates_dispersion: ClassVar = False
    support = _COUNT

    def variance(self, mu: Floats, rest: Floats) -> Floats:
        return mu + mu**2 / self.theta

    def variance_slope(self, mu: Floats) -> Floats:
        return 1 + 2 * mu / self.theta

    def deviance(self, y: Floats, mu: Floats, rest: Floats) -> Floats:
        # A large θ would swallow the digits of y − μ, were it added first.
        shifted = _log_ratio(y + self.theta, mu + self.theta, y - mu)
        return 2 * (_log_ratio(y, mu) - shifted)

    def log_likelihood(self, batch: Batch, mu: Floats, deviance: float, size: Size) -> float:
        y, theta = batch.y, self.theta
        ways = -np.log(y + theta) - betaln(theta, y + 1)
        densities = ways + xlogy(y, mu / (mu + theta)) - theta * np.log1p(mu / theta)
        return float(batch.weights @ densities)


@stored("tweedie")
class Tweedie(PowerFamily):
    """For a power of 1 or more."""

    power: float
    name: ClassVar = "tweedie"
    estimates_dispersion: ClassVar = True

    @property
    def support(self) -> Support:
        return _COUNT if self.power < 2 else _POSITIVE

    def deviance(self, y: Floats, mu: Floats, rest: Floats) -> Floats:
        # 2·(y·(yᵃ − μᵃ)/a − (yᵇ − μᵇ)/b), through expm1 so that powers near 1 and 2 keep digits.
        a, b = 1 - self.power, 2 - self.power
        ratio = y / mu
        log_ratio = np.log(np.where(y > 0, ratio, 1))
        second = np.where(y > 0, _box_cox(log_ratio, b), -1 / (b or 1))
        shape = ratio * _box_cox(log_ratio, a) - second
        return 2 * mu**b * shape

    def log_likelihood(self, batch: Batch, mu: Floats, deviance: float, size: Size) -> float:
        return np.nan  # the density has no closed form, and R gives none either


def _box_cox(log_value: Floats, power: float) -> Floats:
    return np.expm1(power * log_value) / power if power else log_value


def unit_deviation(family: Family, mu: Floats, weights: Floats) -> Floats:
    """The standard deviation of a target with this mean and weight, at a dispersion of 1."""
    mu = family.support.inside(mu)
    return np.sqrt(family.variance(mu, 1 - mu) / weights)


def shared_family(families: Sequence[Family]) -> Family:
    """What measures the errors of several fits together, whatever their order.

    One kind of family gives the mean of its variance's parameter: the power, or 1/θ.
    """
    if len({family.name for family in families}) > 1:
        return Gaussian()
    powers = [family.power for family in families if isinstance(family, Tweedie)]
    if len(set(powers)) > 1:
        return Tweedie(fmean(powers))
    thetas = [family.theta for family in families if isinstance(family, NegativeBinomial)]
    if len(set(thetas)) > 1:
        return NegativeBinomial(1 / fmean(1 / theta for theta in thetas))
    return families[0]
