"""What is left to do for an unpenalised fit once its coefficients are known."""

from collections.abc import Awaitable
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from betahat.data.arrays import Floats, row_kronecker
from betahat.data.batch import Batch
from betahat.data.matrix import DenseMatrix
from betahat.data.summaries import all_together, known, summed, through, together
from betahat.design.design import Design
from betahat.diagnostics.design_checks import (
    cluster_notices,
    collinearity_notices,
    indefinite_notices,
)
from betahat.diagnostics.examination import Diagnostics, ResidualDiagnostics
from betahat.diagnostics.warnings import residual_notices
from betahat.errors import DataError, roughly
from betahat.estimation.predictors import with_covariance
from betahat.estimation.problems import factorise
from betahat.estimation.results import Fit, Statistics
from betahat.inference.covariance import Covariance
from betahat.inference.estimability import Aliasing
from betahat.inference.sandwich import Inference, sandwich
from betahat.inference.scores import RowScores
from betahat.inference.working_model import WorkingModel, WorkingRows
from betahat.likelihoods.losses import Loss
from betahat.solvers.block_factor import Factorisation


@dataclass(frozen=True)
class ClassModel:
    """Stands in for a working model, which more than two classes do not have."""

    loss: Loss
    coefficients: Floats
    root: Floats
    deviance: float

    def scores(self, batch: Batch) -> RowScores:
        _, slopes = self.loss.evaluate(batch.y, batch.x.times(self.coefficients.T))
        directions = row_kronecker(slopes, batch.x.dense(with_ones=True)) @ self.root
        ones, sizes = np.ones(len(slopes)), batch.weights / batch.frequencies
        return RowScores(batch, DenseMatrix(directions, has_ones=False), ones, sizes, 0 * ones)


@dataclass(frozen=True)
class Examination:
    """Robust errors, the likelihood and the diagnostics share a pass. A curve takes one more."""

    design: Design
    inference: Inference
    model: WorkingModel | ClassModel
    prior: Factorisation  # of the design under the prior weights
    working: Factorisation | None  # and under the working ones, if the optimum has room around it
    bread: Covariance | None  # the covariance at dispersion 1, if a sandwich is to replace it
    n_parameters: int
    theta_is_estimated: bool = False

    async def __call__(self, fit: Fit) -> Fit:
        design = self.design
        require_observations(design, self.prior.rank + design.absorbed.rank)
        clusters, kept = self.inference.clusters, self.prior.kept
        (covariance, log_likelihood, fit), of_clusters = await together(
            self._from_rows(fit),
            all_together(cluster_notices(design, own, kept) for own in clusters),
        )

        n_parameters = self.n_parameters + design.absorbed.rank
        criteria = Statistics(
            log_likelihood=log_likelihood,
            aic=2 * n_parameters - 2 * log_likelihood,
            bic=np.log(design.size.observations) * n_parameters - 2 * log_likelihood,
        )
        notices = (*fit.notices, *chain.from_iterable(of_clusters))
        fit = replace(fit, statistics=fit.statistics | criteria, notices=notices)
        if self.inference.covariance == "hac":
            fit = replace(fit, settled=fit.settled | {"lags": self.inference.lags_in(design)})
        if covariance is None or fit.coefficients is None:
            return fit
        coefficients = replace(fit.coefficients, covariance=covariance)
        predictor = with_covariance(fit.predictor, covariance)
        notices = (*fit.notices, *indefinite_notices(design, self.inference, covariance))
        return replace(fit, predictor=predictor, coefficients=coefficients, notices=notices)

    async def _from_rows(self, fit: Fit) -> tuple[Covariance | None, float, Fit]:
        """Any sandwich, the log-likelihood, and the fit with its diagnostics."""
        if isinstance(model := self.model, ClassModel):
            covariance = await through(model.scores, self._sandwich())
            return covariance, -model.deviance / 2, self._with_diagnostics(fit, None)
        # An exact fit's scores are only rounding.
        scored = known(None) if model.dispersion == 0 else through(RowScores.of, self._sandwich())
        work = together(scored, _log_likelihood(self.design, model), self._checked(fit, model))
        return await through(model.rows, work)

    def _sandwich(self) -> Awaitable[Covariance | None]:
        if self.bread is None:
            return known(None)
        # Coefficients that diverge count too, as their rows do.
        outputs = self.model.loss.outputs if isinstance(self.model, ClassModel) else 1
        rank = outputs * self.prior.rank + self.design.absorbed.in_sandwich
        model = self.model
        return sandwich(self.design, self.inference, self.bread, model.root, rank, model.deviance)

    async def _checked(self, fit: Fit, model: WorkingModel) -> Fit:
        found = None
        if self.working is not None and self.design.checks_residuals:
            found = await self._measure(model, self.working)
        if found is not None:
            notices = await residual_notices(found, self.inference, self.theta_is_estimated)
            fit = replace(fit, notices=(*fit.notices, *notices))
        return self._with_diagnostics(fit, found)

    async def _measure(
        self, model: WorkingModel, working: Factorisation
    ) -> ResidualDiagnostics | None:
        clusters = self.inference.clusters
        return await ResidualDiagnostics.measure(self.design, model, self.prior, working, clusters)

    def _with_diagnostics(self, fit: Fit, found: ResidualDiagnostics | None) -> Fit:
        factor = self.working or self.prior
        diagnostics = Diagnostics(factor.variance_inflation(), factor.condition_number(), {})
        notices = (*fit.notices, *collinearity_notices(self.design, self.prior))
        if found is None:
            return replace(fit, diagnostics=diagnostics, notices=notices)
        tests, influential, extremes = found.tests(), found.influential(), found.extremes
        return replace(
            fit,
            diagnostics=replace(
                diagnostics, tests=tests, influential=influential, working=found.model
            ),
            notices=notices,
            residuals_checked=True,
            notable_rows=Batch.join([extremes.by_cooks_distance.batch, extremes.by_leverage.batch]),
        )


def require_observations(design: Design, rank: int) -> None:
    """Only frequency weights below 1 can make them too few."""
    if design.size.observations < rank:
        raise DataError(
            f"The frequency weights sum to {roughly(design.size.observations)}, which is fewer "
            f"observations than the {rank:,} coefficients. Give counts, or set `weight_kind` to "
            '"precision".',
            "weights",
        )


async def _log_likelihood(design: Design, model: WorkingModel) -> float:
    family, deviance, size = model.loss.family, model.deviance, design.size

    def share(rows: WorkingRows) -> tuple[float]:
        return (family.log_likelihood(rows.batch, rows.mu, deviance, size),)

    return (await summed(share))[0]


def with_aliasing(fit: Fit, design: Design) -> Fit:
    """For the types that drop no aliased column, but share an effect among them all.

    With more columns than rows, such a fit is asked for as a way to shrink, and is left so.
    """
    if design.width >= design.size.rows or fit.coefficients is None:
        return fit
    design = replace(design, based_parts=frozenset())
    aliasing = Aliasing.of(design, design.ask(factorise(design)))
    coefficients = replace(fit.coefficients, unidentified=aliasing.unidentified)
    return replace(fit, coefficients=coefficients, undetermined=aliasing.undetermined)
