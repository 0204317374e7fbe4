"""The coefficient table, and Wald's tests of terms."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.special import stdtr

from betahat.data.arrays import Bools, Floats
from betahat.data.table import Label
from betahat.encoding.encoder import Encoder
from betahat.inference.covariance import Covariance, Test, critical_value
from betahat.inference.estimability import Undetermined
from betahat.state import stored


class WaldTable(NamedTuple):
    """Each in the shape of the estimates, and NaN where it is undefined."""

    estimate: Floats
    std_error: Floats
    statistic: Floats
    p_value: Floats
    conf_low: Floats
    conf_high: Floats


def wald_table(
    estimates: Floats, errors: Floats, df: float, level: float, tested: Floats | float = 0.0
) -> WaldTable:
    """By Student's t, or the normal if `df` is infinite. The tests are of the value `tested`."""
    statistics = np.divide(
        estimates - tested, errors, out=np.full_like(errors, np.nan), where=errors > 0
    )
    p_values = 2 * np.asarray(stdtr(df, -np.abs(statistics)), np.float64)
    half_width = critical_value(df, level) * errors
    return WaldTable(
        estimates, errors, statistics, p_values, estimates - half_width, estimates + half_width
    )


@stored("coefficients")
class Coefficients:
    estimates: Floats  # a row a class, or one row; intercept first; NaN where aliased
    intercept: bool  # whether the first column is an estimate at all
    classes: tuple[Label, ...] | None = None
    covariance: Covariance | None = None
    level: float = 0.95
    are_log_ratios: bool = False  # whether their exponentials are odds or rate ratios
    # By column: dropped, or with a value that depends on which was. None if that is not known.
    unidentified: Bools | None = None

    def identified(self) -> list[bool | None]:
        """By column. Format 1 did not keep which others an aliased one takes with it."""
        if self.unidentified is not None:
            return list((~self.unidentified).tolist())
        dropped = np.isnan(self.estimates[0])
        dropped[0] &= self.intercept
        others = None if dropped.any() else True
        return [False if own else others for own in dropped.tolist()]

    def arbitrary(self) -> Bools:
        """The columns that have estimates, but ones that are not identified."""
        estimated = ~np.isnan(self.estimates[0])
        return np.asarray(estimated & (False if self.unidentified is None else self.unidentified))

    def table(self) -> WaldTable:
        estimates = self.estimates
        if self.covariance is None:
            return WaldTable(estimates, *np.full((5, *estimates.shape), np.nan))
        errors = self.covariance.std_errors().reshape(estimates.shape)
        errors[np.isnan(estimates)] = np.nan
        return wald_table(estimates, errors, self.covariance.df, self.level)


def term_tests(
    encoder: Encoder, coefficients: Coefficients, undetermined: Sequence[Undetermined]
) -> Iterator[tuple[str, int, Test]]:
    """Each term's label, degrees of freedom and test. With several classes, it spans them all.

    Each is given all the others, as in `car::Anova` of type III.
    Under aliasing, it tests what the term adds to the others, as a fit without it would.
    """
    assert coefficients.covariance is not None
    estimates = coefficients.estimates
    places = np.arange(estimates.size).reshape(estimates.shape)
    aliased = [found for found in undetermined if found.cause == "not_estimable"]
    known, is_estimated = np.nan_to_num(estimates.ravel()), ~np.isnan(estimates[0])
    for label, span in zip(encoder.regressors.term_labels, encoder.regressors.spans, strict=True):
        columns = 1 + span.start + np.flatnonzero(is_estimated[1:][span])
        left_open = [found.within(columns, span) for found in aliased]
        directions = np.hstack([np.empty((len(columns), 0)), *left_open])
        directions = block_diag(*[directions] * len(estimates))
        yield label, *coefficients.covariance.wald(known, places[:, columns].ravel(), directions)
