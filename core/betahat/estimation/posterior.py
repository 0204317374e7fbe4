"""A fit with smooths, from its maximum: the Bayesian covariance, the edf and the statistics.

A penalty is a normal prior, so the coefficients have the covariance φ·(XᵀWX + Λ)⁻¹, with the
expected weights. Its intervals allow for the bias of shrinkage on average along a curve (Wood,
Generalized Additive Models, 2nd edition, section 6.10). It takes the strengths as known.
"""

from dataclasses import dataclass, replace
from itertools import compress, starmap

import numpy as np

from betahat.data.arrays import Floats
from betahat.data.batch import Batch
from betahat.data.summaries import known, together, total
from betahat.design.design import Design
from betahat.diagnostics.examination import FreePart, ResidualDiagnostics
from betahat.encoding.encoder import Shrunk
from betahat.errors import DataError, quote_some
from betahat.estimation.likelihood import at_boundary, not_converged, null_deviance
from betahat.estimation.mixed_columns import FreeFit, MixedColumns
from betahat.estimation.predictors import Linear
from betahat.estimation.results import Fit, Shrinkage, Statistics
from betahat.estimation.unpenalised import Examination
from betahat.inference.coefficients import Coefficients
from betahat.inference.covariance import Covariance, covariance_of
from betahat.inference.sandwich import Inference
from betahat.inference.working_model import WorkingModel
from betahat.notices import Notice
from betahat.solvers.block_factor import Factorisation
from betahat.solvers.laplace import Laplace, Maximum

_NO_FREEDOM = 0.01  # a strength stops short of 0, so the edf stop short of the observations


@dataclass(frozen=True)
class Posterior:
    design: Design
    free: FreeFit
    model: WorkingModel
    shrinkage: tuple[Shrinkage, ...]
    fitted: tuple[float, float]  # the mean of X·β, and its standard deviation
    rounds: int
    converged: bool
    at_boundary: bool
    separating: tuple[Shrunk, ...]

    @classmethod
    def of(
        cls, design: Design, free: FreeFit, columns: MixedColumns, laplace: Laplace, found: Maximum
    ) -> "Posterior":
        trial, loss, size = found.trial, laplace.loss, design.size
        beta = columns.coefficients(trial.theta)
        if not (loss.is_canonical or loss.is_least_squares):
            trial = laplace.quadratic(trial.theta, trial.problem.df, expected=True).at(trial.rho)

        def sums(batch: Batch) -> tuple[float, float, float, Floats]:
            fitted, weights = batch.x.times(beta), batch.weights
            eta, centred = fitted + batch.offset, fitted - beta[0]
            deviance = weights @ np.maximum(loss.deviance(batch.y, loss.mean(eta)), 0)
            moments = np.array([weights @ centred, weights @ centred**2]) / size.weight
            pearson = rounding = 0.0
            if loss.family.estimates_dispersion:
                pearson = loss.pearson_squares(batch, eta)
                rounding = loss.rounding_squares(batch, eta, beta[0])
            return float(deviance), pearson, rounding, moments

        deviance, pearson, rounding, (mean, square) = total(design.batches, sums)
        edf = free.factor.rank + float(trial.edf.sum())
        df = size.observations - edf
        if loss.family.estimates_dispersion and df < _NO_FREEDOM:
            raise DataError(
                f"The fit passes through all {size.observations:,.12g} observations, which leaves "
                "nothing to estimate the dispersion by. Use fewer knots or terms, or more rows."
            )
        pearson = 0.0 if pearson < rounding else pearson
        dispersion = pearson / df if loss.family.estimates_dispersion else 1.0
        # A curve that separates the rows takes its strength to 0, and the deviance with it.
        runs_off = (trial.rho <= found.allowed.lowest) & ~found.allowed.is_idle
        runs_off &= not loss.family.estimates_dispersion and deviance < size.least_weight
        root = columns.root(trial.inverse.root)
        is_kept = free.narrowing.padded(free.factor.kept, design.width)
        lines = np.array(
            [own.is_smooth * is_kept[own.columns.start] for own in design.encoder.shrunk]
        )
        # At the end of its range a strength stands for infinity.
        variances = np.where(trial.rho < found.allowed.highest, dispersion / np.exp(trial.rho), 0)
        test_dfs = lines + list(map(len, laplace.blocks)) - trial.squares.sum(axis=1)
        figures = np.column_stack([lines + np.maximum(trial.edf, 0), np.sqrt(variances), test_dfs])
        shrinkage = starmap(Shrinkage, figures.tolist())
        return cls(
            design,
            free,
            WorkingModel(loss, beta, root, dispersion, deviance, df, edf),
            tuple(shrinkage),
            (beta[0] + mean, np.sqrt(max(square - mean**2, 0))),
            found.rounds,
            found.converged and not runs_off.any(),
            found.at_boundary,
            tuple(compress(design.encoder.shrunk, runs_off)),
        )

    def fit(self, inference: Inference, of_theta: list[Notice], *, theta_is_estimated: bool) -> Fit:
        design, free, model, covariance = self.design, self.free, self.model, self._covariance()
        count = design.encoder.regressors.width + 1
        notices = [*of_theta, *free.notices]
        if self.separating:
            notices.insert(0, self._separation())
        elif not (self.converged or of_theta or free.separated):
            notices.insert(0, not_converged())
        if self.at_boundary:
            notices.insert(0, at_boundary(design))
        sigma = np.sqrt(model.dispersion) if model.loss.is_least_squares else None

        async def examine(fit: Fit) -> Fit:
            return await self._examined(fit, inference, theta_is_estimated)

        return Fit(
            Linear(model.coefficients, model.loss.link, covariance, sigma),
            self._statistics(converged=self.converged and not (of_theta or free.separated)),
            Coefficients(
                np.where(free.factor.kept[:count], model.coefficients[:count], np.nan)[None],
                design.intercept,
                covariance=covariance.of_first(count),
                level=inference.level,
                are_log_ratios=model.loss.link in ("log", "logit"),
                unidentified=free.aliasing.unidentified[:count],
            ),
            family=model.loss.family,
            notices=tuple(notices),
            undetermined=free.undetermined,
            shrinkage=self.shrinkage,
            examine=examine,
        )

    def _separation(self) -> Notice:
        return Notice(
            "separation",
            f"{quote_some([own.label for own in self.separating])} can predict every row "
            "perfectly, so no finite estimate exists: the values shown are only where the fit "
            "stopped, and have no standard errors. Remove a feature that gives the target away, or "
            "write ns(x, 4) for a curve and set `model.firth: true`.",
        )

    def _covariance(self) -> Covariance:
        model, free = self.model, self.free
        diverging = free.narrowing.padded(free.diverging, self.design.width) > 0
        df = model.df_residual if model.loss.family.estimates_dispersion else np.inf
        covariance = covariance_of(model.root, diverging, df, diverging)
        if self.at_boundary or self.separating or not (self.converged or free.separated):
            covariance = covariance.without_errors()
        return covariance.scaled(np.sqrt(model.dispersion))

    def _statistics(self, *, converged: bool) -> Statistics:
        model, design, free = self.model, self.design, self.free.design
        statistics = Statistics(
            df_model=model.rank - design.intercept,
            df_residual=model.df_residual,
            effective_df=model.rank,
            deviance=model.deviance,
            dispersion=model.dispersion,
            iterations=self.rounds,
            converged=converged,
        )
        if not model.loss.is_least_squares:
            return statistics
        moments = free.ask(free.column_moments())
        null = np.float64(moments.null_squares(intercept=design.intercept)) or np.nan
        df_null = design.size.observations - design.intercept
        return statistics | Statistics(
            r_squared=1 - model.deviance / null,
            adj_r_squared=1 - model.dispersion * df_null / null,
            sigma=np.sqrt(model.dispersion),
            null_deviance=np.nan_to_num(null),
        )

    async def _examined(self, fit: Fit, inference: Inference, with_theta: bool) -> Fit:
        design, free, model = self.design, self.free, self.model
        is_interior = self.converged and not (self.at_boundary or free.separated)
        examination = _Examination(
            design=free.design,
            inference=inference,
            model=model,
            prior=free.factor,
            working=free.factor if is_interior else None,
            bread=None,
            n_parameters=model.loss.family.estimates_dispersion + with_theta,
            theta_is_estimated=with_theta,
            whole=design,
            part=FreePart(free.design, free.narrowing, self.fitted),
        )
        fit, null = await together(
            examination(fit),
            known(fit.statistics["null_deviance"])
            if model.loss.is_least_squares
            else null_deviance(replace(free.objective, loss=model.loss), design.intercept),
        )
        statistics = fit.statistics | Statistics(
            null_deviance=null,
            aic=fit.statistics["aic"] + 2 * model.rank,
            bic=fit.statistics["bic"] + np.log(design.size.observations) * model.rank,
        )
        assert fit.diagnostics is not None
        vif = fit.diagnostics.vif[: design.encoder.regressors.width]
        return replace(fit, statistics=statistics, diagnostics=replace(fit.diagnostics, vif=vif))


@dataclass(frozen=True, kw_only=True)
class _Examination(Examination):
    """The free columns are checked as any design is, and the residuals are the whole fit's."""

    whole: Design
    part: FreePart

    async def _measure(
        self, model: WorkingModel, working: Factorisation
    ) -> ResidualDiagnostics | None:
        return await ResidualDiagnostics.measure(
            self.whole, model, self.prior, working, free=self.part
        )
