"""Ordinary least squares, with the statistics of R's `summary.lm`."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import fdtrc

from betahat import progress
from betahat.design.constraints import Constraints
from betahat.design.design import Design
from betahat.design.roles import Needs
from betahat.diagnostics.design_checks import aliased_notices
from betahat.estimation.constrained import admit_constraints, fit_constrained, without_absorption
from betahat.estimation.predictors import Linear
from betahat.estimation.problems import admit_coded, factorise_codes
from betahat.estimation.results import Fit, Statistics
from betahat.estimation.smoothing import fit_smooths, has_smooths
from betahat.estimation.unpenalised import Examination
from betahat.estimation.within import Within
from betahat.inference.coefficients import Coefficients
from betahat.inference.covariance import covariance_of
from betahat.inference.estimability import Aliasing
from betahat.inference.sandwich import Inference
from betahat.inference.working_model import WorkingModel
from betahat.likelihoods.families import Gaussian
from betahat.likelihoods.losses import GlmLoss
from betahat.solvers.least_squares import Solved, least_squares, solved_by


@dataclass(frozen=True)
class Ols:
    intercept: bool
    inference: Inference
    constraints: Constraints = field(default_factory=Constraints)

    @property
    def needs(self) -> Needs:
        needs = self.inference.needs("regression", self.intercept, GlmLoss(Gaussian(), "identity"))
        return without_absorption(needs, self.constraints)

    def admit(self, design: Design) -> None:
        self.inference.admit(design)
        admit_constraints(design, self.constraints)
        if design.encoder.keeps_codes:
            admit_coded(design)
            return
        width = design.width + 1
        design.limits.require_memory(
            12 * width * min(width, design.size.rows),
            f"Least squares on {width:,} columns",
            "Use fewer features, or `lasso`.",
        )

    def fit(self, design: Design) -> Fit:
        if has_smooths(design):
            return fit_smooths(design, Gaussian(), "identity", self.inference)
        if self.constraints:
            plain = self._fit_columns
            return fit_constrained(design, self.constraints, Gaussian(), "identity", plain)
        if not design.encoder.n_absorbed:
            return self._fit_columns(design)
        with progress.stage(0, 0.9, passes=3):
            columns = design.ask(design.column_moments())
            within = Within.of(design, columns, self.inference.clusters)
        with progress.stage(0.9, 1):
            fit = self._fit_columns(within.design)
        part = fit.statistics
        df_model = part["df_model"] + within.design.absorbed.rank - 1
        mss = max(columns.squares[-1] - part["deviance"], 0) * bool(columns.deviation[-1])
        statistics = _statistics(mss, df_model, part["deviance"], part["df_residual"])
        statistics["within_r_squared"] = part["r_squared"]
        return within.lifted(replace(fit, statistics=statistics))

    def _fit_columns(self, design: Design) -> Fit:
        with progress.stage(0, 1, passes=1):
            solved = _solve(design)
        r_factor, aliasing = solved.r_factor, Aliasing.of(design, solved.r_factor)
        df = design.free_observations - r_factor.rank
        model = WorkingModel.of_least_squares(solved, df)
        sigma = np.sqrt(model.dispersion)

        bread = covariance_of(solved.root, np.full(design.width + 1, df <= 0), df)
        covariance = bread.scaled(sigma)
        is_robust = self.inference.covariance != "classical" and df > 0
        # Less is only rounding: y is constant.
        mss = r_factor.mss if r_factor.mss > 1e-28 * r_factor.target_length**2 else 0
        return Fit(
            Linear(solved.coefficients, "identity", covariance, sigma),
            _statistics(mss, r_factor.rank - design.intercept, solved.rss, df),
            Coefficients(
                np.where(r_factor.kept, solved.coefficients, np.nan)[None],
                design.intercept,
                covariance=covariance,
                level=self.inference.level,
                unidentified=aliasing.unidentified,
            ),
            notices=tuple(aliased_notices(design, aliasing)),
            undetermined=aliasing.undetermined,
            examine=Examination(
                design=design,
                inference=self.inference,
                model=model,
                prior=r_factor,
                working=r_factor,
                bread=bread if is_robust else None,
                n_parameters=r_factor.rank + 1,
            ),
        )


def _solve(design: Design) -> Solved:
    if design.encoder.keeps_codes:
        return solved_by(design.ask(factorise_codes(design)))
    moments, order = design.ask(design.moments()), design.column_order
    return least_squares(design.batches, design.intercept, design.size.rows, moments, order)


def _statistics(mss: float, df_model: float, rss: float, df: float) -> Statistics:
    mss, rss = np.float64(mss), np.float64(rss)
    dispersion = rss / df if df > 0 else np.nan
    f = mss / df_model / dispersion
    return Statistics(
        r_squared=mss / (mss + rss),
        adj_r_squared=1 - dispersion * (df + df_model) / (mss + rss),
        sigma=np.sqrt(dispersion),
        f_statistic=f,
        f_p_value=float(fdtrc(df_model, df, f)) if np.isfinite(f) else np.nan,
        df_model=df_model,
        df_residual=df,
        deviance=rss,
        null_deviance=mss + rss,
        dispersion=dispersion,
    )
