"""Each row's residuals and influence, through the weighted least squares that a GLM is locally.

All figures are those of one copy of a row, so that frequency weights equal copies.
"""

from dataclasses import dataclass

import numpy as np

from betahat.data.arrays import Floats
from betahat.data.batch import Batch, Batches
from betahat.data.block_root import Root, rotated
from betahat.data.matrix import Columns
from betahat.data.summaries import total
from betahat.likelihoods.families import Gaussian
from betahat.likelihoods.losses import GlmLoss, residuals
from betahat.solvers.least_squares import Solved
from betahat.state import stored

FULL_LEVERAGE = 1 - 1e-10  # such a row is fitted exactly, so its residual says nothing


@dataclass(frozen=True, slots=True)
class WorkingRows:
    batch: Batch
    q: Columns  # the design in the basis where Σ frequency·(roots·q)(roots·q)ᵀ = I
    roots: Floats  # of the working weights
    eta: Floats
    mu: Floats
    target: Floats  # on the scale of the Pearson residuals
    pearson: Floats
    deviance: Floats  # signed, as a residual
    leverage: Floats

    @property
    def slack(self) -> Floats:
        """1 − leverage, or NaN for a row that is fitted exactly."""
        return np.where(self.leverage < FULL_LEVERAGE, 1 - self.leverage, np.nan)


@stored("working_model")
class WorkingModel:
    loss: GlmLoss
    coefficients: Floats
    root: Root  # root·rootᵀ is the inverse of the information, at dispersion 1
    dispersion: float
    deviance: float
    df_residual: float
    edf: float | None = None  # under a penalty, which the information then includes

    @classmethod
    def of_least_squares(cls, solved: Solved, df: float) -> "WorkingModel":
        loss, variance = GlmLoss(Gaussian(), "identity"), solved.rss / df if df > 0 else np.nan
        return cls(loss, solved.coefficients, solved.root, variance, solved.rss, df)

    @property
    def rank(self) -> float:
        """The sum of the leverages."""
        return self.root.shape[1] if self.edf is None else self.edf

    def rows(self, batch: Batch) -> WorkingRows:
        family, prior = self.loss.family, batch.weights / batch.frequencies
        eta = batch.x.times(self.coefficients) + batch.offset
        mean = self.loss.mean(eta)
        precision = np.sqrt(prior / family.variance(mean.mu, mean.rest))
        roots, raw = precision * mean.slope, residuals(batch.y, mean)
        deviances = prior * np.maximum(self.loss.deviance(batch.y, mean), 0)
        q = rotated(batch.x, self.root)
        leverage = np.minimum(q.row_squares() * roots**2, 1)
        target, pearson = batch.y * precision, raw * precision
        deviance = np.sign(raw) * np.sqrt(deviances)
        return WorkingRows(batch, q, roots, eta, mean.mu, target, pearson, deviance, leverage)

    def cooks_distance(self, rows: WorkingRows) -> Floats:
        shift = (rows.pearson / rows.slack) ** 2 * rows.leverage
        return shift / (self.dispersion * self.rank)

    def deletion_residual(self, rows: WorkingRows) -> Floats:
        """The signed root of about how much the deviance falls without the row (Williams, 1987)."""
        fall = rows.deviance**2 + rows.leverage * rows.pearson**2 / rows.slack
        return np.copysign(np.sqrt(fall), rows.deviance)

    def studentized(self, rows: WorkingRows) -> Floats:
        """As R's `rstudent`, which scales all but the binomial and Poisson families."""
        if self.loss.family.name in ("binomial", "poisson"):
            return self.deletion_residual(rows)
        scale = self._scale_without(rows, rows.deviance, self.deviance)
        return self.deletion_residual(rows) / scale

    def outlier_score(self, rows: WorkingRows) -> Floats:
        """The studentized residual's size, on a scale that does not make ordinary rows look odd."""
        family, scale = self.loss.family, self._scale_without(rows, rows.deviance, self.deviance)
        if not family.estimates_dispersion:
            scale = np.maximum(scale, 1)
        elif family.support.closed:  # many exact zeros put the mean deviance below the dispersion
            chi_squared = self.dispersion * self.df_residual
            scale = np.maximum(scale, self._scale_without(rows, rows.pearson, chi_squared))
        sizes: Floats = np.nan_to_num(np.abs(self.deletion_residual(rows)) / scale)
        return sizes

    def _scale_without(self, rows: WorkingRows, own: Floats, squares: float) -> Floats:
        """For each row, the root mean square of the others' residuals, were it left out."""
        rest = np.maximum(squares - own**2 / rows.slack, 1e-15 * squares)
        scale: Floats = np.sqrt(rest / (self.df_residual - 1 if self.df_residual > 1 else np.nan))
        return scale


def pearson_dispersion(batches: Batches, loss: GlmLoss, coefficients: Floats, df: float) -> float:
    """Takes a pass. It is 0 for an exact fit, whose tests would otherwise be of rounding."""

    def squares(batch: Batch) -> tuple[float, float]:
        eta = batch.x.times(coefficients) + batch.offset
        return loss.pearson_squares(batch, eta), loss.rounding_squares(batch, eta, coefficients[0])

    chi_squared, rounding = total(batches, squares)
    return (0.0 if chi_squared < rounding else chi_squared / df) if df > 0 else np.nan
