"""Ordinary least squares, with the statistics of R's `summary.lm`."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import fdtrc

from betahat import progress
from betahat.blocks import total
from betahat.design.design import Design
from betahat.design.roles import Needs
from betahat.estimation.likelihood import criteria
from betahat.families import Gaussian
from betahat.inference.coefficients import Coefficients, Covariance
from betahat.inference.examination import examine
from betahat.inference.influence import WorkingModel
from betahat.inference.sandwich import Inference, sandwich, working_scores
from betahat.losses import GlmLoss
from betahat.predictors import Linear
from betahat.results import Fit, Statistics
from betahat.solvers.least_squares import LeastSquares, least_squares


@dataclass(frozen=True)
class Ols:
    intercept: bool
    inference: Inference

    @property
    def needs(self) -> Needs:
        return Needs("regression", self.intercept, self.inference.groups)

    def admit(self, design: Design) -> None:
        width = design.width + 1
        design.limits.require_memory(
            12 * width * min(width, design.size.rows),
            f"Least squares on {width:,} columns",
            "Use fewer features, or `lasso`.",
        )

    def fit(self, design: Design) -> Fit:
        width = design.width + 1
        with progress.stage(0, 0.2, passes=1):
            solved = least_squares(design.batches, design.intercept, design.size.rows, width)
        df = design.df_residual(solved.triangle.rank)
        variance = solved.rss / df if df > 0 else np.nan
        loss = GlmLoss(Gaussian(), "identity")
        model = WorkingModel(loss, solved.coefficients, solved.root, variance, solved.rss, df)

        bread = Covariance(solved.root, np.full(width, df <= 0), df)
        if self.inference.covariance == "classical" or df <= 0:
            covariance = replace(bread, root=solved.root * np.sqrt(variance))
        else:
            covariance = sandwich(design, self.inference, bread, working_scores(model))
        with progress.stage(0.2, 1, passes=10):
            diagnostics, notices = examine(design, self.inference, solved.triangle, model)
        estimates = np.where(solved.triangle.kept, solved.coefficients, np.nan)[None]
        return Fit(
            Linear(solved.coefficients, "identity", covariance, np.sqrt(variance)),
            _statistics(design, solved, model),
            Coefficients(estimates, design.intercept, None, covariance, self.inference.level),
            diagnostics=diagnostics,
            notices=tuple(notices),
        )


def _statistics(design: Design, solved: LeastSquares, model: WorkingModel) -> Statistics:
    size, rss, df = design.size, np.float64(solved.rss), model.df_residual
    explained = solved.triangle.projection[int(design.intercept) :]
    mss = np.float64(explained @ explained)
    if mss <= 1e-28 * np.sum(solved.triangle.projection**2):  # only rounding: y is constant
        mss = np.float64(0)
    f = mss / len(explained) / model.dispersion
    (log_likelihood,) = total(
        design.batches, lambda b: (model.loss.family.log_likelihood(b, b.y, rss, size),)
    )
    return Statistics(
        r_squared=mss / (mss + rss),
        adj_r_squared=1 - model.dispersion * (df + len(explained)) / (mss + rss),
        sigma=np.sqrt(model.dispersion),
        f_statistic=f,
        f_p_value=float(fdtrc(len(explained), df, f)) if np.isfinite(f) else np.nan,
        df_model=len(explained),
        df_residual=df,
        deviance=rss,
        null_deviance=mss + rss,
        dispersion=model.dispersion,
    ) | criteria(log_likelihood, solved.triangle.rank + 1, design)
