"""The coefficient table, and the covariance that it comes from."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import svd
from scipy.special import chdtrc, fdtrc, stdtr, stdtrit

from betahat.arrays import Bools, Floats, Ints, row_norms
from betahat.state import stored
from betahat.table import Label


class Test(NamedTuple):
    statistic: float = np.nan
    p_value: float = np.nan


@stored("covariance")
class Covariance:
    """Kept as a root, so that a variance is a sum of squares and loses nothing to cancellation."""

    root: Floats  # a row a coefficient, class by class: the covariance is root·rootᵀ
    unknown: Bools  # the coefficients that have an estimate, but no standard error
    df: float  # of Student's t; infinite for the normal

    @cached_property
    def complete(self) -> bool:
        return not self.unknown.any()

    def std_errors(self) -> Floats:
        return np.where(self.unknown, np.nan, row_norms(self.root))

    def matrix(self, among: Bools) -> Floats:
        root = np.where(self.unknown[:, None], np.nan, self.root)[among]
        return root @ root.T

    def critical(self, level: float) -> float:
        return -float(stdtrit(self.df, (1 - level) / 2))

    def wald(self, estimates: Floats, among: Ints) -> Test:
        """That these coefficients are all zero: F where the dispersion is estimated, else χ²."""
        errors = row_norms(self.root[among])
        if not len(among) or self.unknown[among].any() or not errors.all():
            return Test()
        left, values, _ = svd(self.root[among] / errors[:, None], full_matrices=False)
        if np.count_nonzero(values > 1e-11) < len(among):  # as with fewer clusters than terms
            return Test()
        chi_squared = float(np.sum(((estimates[among] / errors) @ left / values) ** 2))
        if np.isinf(self.df):
            return Test(chi_squared, float(chdtrc(len(among), chi_squared)))
        f = chi_squared / len(among)
        return Test(f, float(fdtrc(len(among), self.df, f)))


class Columns(NamedTuple):
    """Each in the shape of the estimates, and NaN where it is undefined."""

    estimate: Floats
    std_error: Floats
    statistic: Floats
    p_value: Floats
    conf_low: Floats
    conf_high: Floats


@stored("coefficients")
class Coefficients:
    estimates: Floats  # a row a class, or one row; intercept first; NaN where aliased
    intercept: bool  # whether the first column is an estimate at all
    classes: tuple[Label, ...] | None = None
    covariance: Covariance | None = None
    level: float = 0.95
    are_log_ratios: bool = False  # whether their exponentials are odds or rate ratios

    def table(self) -> Columns:
        estimates = self.estimates
        if self.covariance is None:
            return Columns(estimates, *np.full((5, *estimates.shape), np.nan))
        errors = self.covariance.std_errors().reshape(estimates.shape)
        errors[np.isnan(estimates)] = np.nan
        statistics = np.divide(
            estimates, errors, out=np.full_like(errors, np.nan), where=errors > 0
        )
        p_values = 2 * np.asarray(stdtr(self.covariance.df, -np.abs(statistics)), np.float64)
        reach = self.covariance.critical(self.level) * errors
        return Columns(
            estimates, errors, statistics, p_values, estimates - reach, estimates + reach
        )
