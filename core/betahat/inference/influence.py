"""Each row's residuals and influence, through the weighted least squares that a GLM is locally.

All figures are those of one copy of a row, so that frequency weights equal copies.
"""

from dataclasses import dataclass

import numpy as np

from betahat.arrays import Floats
from betahat.batch import Batch, affine
from betahat.losses import GlmLoss, residuals
from betahat.state import stored

FULL_LEVERAGE = 1 - 1e-10  # such a row is fitted exactly, so its residual says nothing


@dataclass(frozen=True, slots=True)
class WorkingRows:
    batch: Batch
    q: Floats  # the design in the basis where Σ copies·(roots·q)(roots·q)ᵀ = I
    roots: Floats  # of the working weights
    eta: Floats
    target: Floats  # on the scale of the Pearson residuals
    pearson: Floats
    deviance: Floats  # signed, as a residual
    leverage: Floats


@stored("working_model")
class WorkingModel:
    loss: GlmLoss
    coefficients: Floats
    root: Floats  # root·rootᵀ is the inverse of the information, at dispersion 1
    dispersion: float
    deviance: float
    df_residual: float

    @property
    def rank(self) -> int:
        return int(self.root.shape[1])

    def rows(self, batch: Batch) -> WorkingRows:
        family, prior = self.loss.family, batch.weights / batch.copies
        eta = affine(batch.x, self.coefficients) + batch.offset
        mean = self.loss.mean(eta)
        precision = np.sqrt(prior / family.variance(mean.mu, mean.rest))
        roots, raw = precision * mean.slope, residuals(batch.y, mean)
        deviances = prior * np.maximum(self.loss.deviance(batch.y, mean), 0)
        q = affine(batch.x, self.root)
        leverage = np.minimum(np.einsum("ij,ij->i", q, q) * roots**2, 1)
        target, pearson = batch.y * precision, raw * precision
        deviance = np.sign(raw) * np.sqrt(deviances)
        return WorkingRows(batch, q, roots, eta, target, pearson, deviance, leverage)

    def cooks_distance(self, rows: WorkingRows) -> Floats:
        shift = (rows.pearson / _slack(rows)) ** 2 * rows.leverage
        return shift / (self.dispersion * self.rank)

    def deletion_residual(self, rows: WorkingRows) -> Floats:
        """The signed root of about how much the deviance falls without the row (Williams, 1987)."""
        fall = rows.deviance**2 + rows.leverage * rows.pearson**2 / _slack(rows)
        return np.copysign(np.sqrt(fall), rows.deviance)

    def studentized(self, rows: WorkingRows) -> Floats:
        """As R's `rstudent`, which scales all but the binomial and Poisson families."""
        if self.loss.family.name in ("binomial", "poisson"):
            return self.deletion_residual(rows)
        return self.deletion_residual(rows) / self._scale_without(
            rows, rows.deviance, self.deviance
        )

    def surprise(self, rows: WorkingRows) -> Floats:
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
        rest = np.maximum(squares - own**2 / _slack(rows), 1e-15 * squares)
        scale: Floats = np.sqrt(rest / (self.df_residual - 1 if self.df_residual > 1 else np.nan))
        return scale


def _slack(rows: WorkingRows) -> Floats:
    return np.where(rows.leverage < FULL_LEVERAGE, 1 - rows.leverage, np.nan)
