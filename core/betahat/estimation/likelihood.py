"""Unpenalised maximum likelihood with its inference, for any loss."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat import progress
from betahat.data.arrays import Bools, Floats
from betahat.data.batch import Batch
from betahat.data.summaries import known, summed, together
from betahat.design.design import Design
from betahat.diagnostics.design_checks import aliased_notices
from betahat.errors import OptionError, quote
from betahat.estimation.absorbed_likelihood import AbsorbedLikelihood, absorbed_notices
from betahat.estimation.orthonormal import Likelihood, orthonormal
from betahat.estimation.predictors import Predictor
from betahat.estimation.problems import admit_coded
from betahat.estimation.results import Fit, Statistics
from betahat.estimation.unpenalised import ClassModel, Examination
from betahat.inference.coefficients import Coefficients
from betahat.inference.covariance import Covariance, covariance_of
from betahat.inference.estimability import Aliasing, Undetermined
from betahat.inference.information import Information
from betahat.inference.sandwich import Inference
from betahat.inference.working_model import WorkingModel, pearson_dispersion
from betahat.likelihoods.losses import GlmLoss, Loss
from betahat.notices import Notice
from betahat.solvers import newton
from betahat.solvers.newton import Optimum
from betahat.solvers.objective import Objective

_FIRTH_ADVICE = " Or set `model.firth: true`, which gives finite estimates with standard errors."


@dataclass(frozen=True)
class Estimate:
    coefficients: Floats  # a row an output; 0 where aliased
    reported: Floats  # the same, with NaN there
    covariance: Covariance
    statistics: Statistics
    notices: tuple[Notice, ...]
    level: float
    unidentified: Bools
    undetermined: tuple[Undetermined, ...]
    examine: Callable[[Fit], Awaitable[Fit]]
    finish: Callable[[Fit], Fit] | None = None  # puts back any absorbed factors

    def fit(self, predictor: Predictor, coefficients: Coefficients) -> Fit:
        """With the model type's own reading of the estimates."""
        fit = Fit(
            predictor,
            self.statistics,
            replace(
                coefficients,
                covariance=self.covariance,
                level=self.level,
                unidentified=self.unidentified,
            ),
            notices=self.notices,
            examine=self.examine,
            undetermined=self.undetermined,
        )
        return fit if self.finish is None else self.finish(fit)


def admit_unpenalised(design: Design, outputs: int) -> None:
    if design.encoder.keeps_codes and outputs == 1:
        admit_coded(design)
        return
    count = outputs * (design.width + 1)
    design.limits.require_memory(
        10 * count**2,
        f"An unpenalised fit of {count:,} coefficients",
        "Use fewer features, or a `penalty` with an `l1_ratio` of 1.",
    )


def maximum_likelihood(
    design: Design, loss: Loss, inference: Inference, check: Awaitable[Any] | None = None
) -> Estimate:
    with progress.stage(0, 0.2, passes=1):
        problem = build_problem(design, loss, inference, check)
    with progress.stage(0.2, 1):
        return infer(problem, problem.maximise(), inference)


def build_problem(
    design: Design, loss: Loss, inference: Inference, check: Awaitable[Any] | None
) -> Likelihood | AbsorbedLikelihood:
    if design.encoder.n_absorbed:
        assert isinstance(loss, GlmLoss)
        return AbsorbedLikelihood.of(design, loss, check or known(None), inference.clusters)
    return orthonormal(design, loss, check)


def _infer_absorbed(
    problem: AbsorbedLikelihood, optimum: Optimum, inference: Inference, with_theta: bool
) -> Estimate:
    within, plain, found = problem.profiled(optimum)
    estimate = infer(plain, found, inference, with_theta=with_theta)
    loss, separated = problem.objective.loss, problem.separated_levels(optimum)
    assert isinstance(loss, GlmLoss)
    notices = absorbed_notices(problem.design, loss, separated=bool(separated))
    df_model = estimate.statistics["df_model"] + within.design.absorbed.rank - 1

    def finish(fit: Fit) -> Fit:
        fit = within.lifted(fit)

        async def examine(own: Fit) -> Fit:
            assert fit.examine is not None
            own, null = await together(fit.examine(own), null_deviance(problem.objective, True))
            return replace(own, statistics=own.statistics | Statistics(null_deviance=null))

        return replace(
            fit,
            statistics=fit.statistics | Statistics(df_model=df_model),
            notices=(*fit.notices, *notices),
            undetermined=(*fit.undetermined, *separated),
            examine=examine,
        )

    return replace(estimate, finish=finish)


def infer(
    problem: Likelihood | AbsorbedLikelihood,
    optimum: Optimum,
    inference: Inference,
    *,
    with_theta: bool = False,
    information: Information | None = None,
) -> Estimate:
    """`with_theta` says that a θ was estimated outside the loss. It counts in the criteria.

    An optimum that is not the likelihood's own comes with its `information`.
    """
    if isinstance(problem, AbsorbedLikelihood):
        return _infer_absorbed(problem, optimum, inference, with_theta)
    design, r_factor, loss = problem.design, problem.r_factor, problem.objective.loss
    coefficients, n_parameters = problem.coefficients(optimum), optimum.point.theta.size
    deviance = max(2 * design.size.weight * optimum.point.loss, 0)
    df_residual = (design.free_observations - r_factor.rank) * loss.outputs
    information = information or problem.information(optimum)
    separates = bool(information.diverging.any())
    is_interior = optimum.converged and information.is_interior
    converged = is_interior or (optimum.at_boundary and not separates)
    bread = covariance_of(information.root, information.diverging, np.inf, information.diverging)

    model: WorkingModel | ClassModel = ClassModel(loss, coefficients, bread.root, deviance)
    dispersion = 1.0
    if isinstance(loss, GlmLoss):
        model = working_model(problem, optimum, information)
        dispersion = model.dispersion
        if loss.family.estimates_dispersion:
            n_parameters += 1
            bread = replace(bread if df_residual > 0 else bread.without_errors(), df=df_residual)
    elif inference.needs_leverage:
        raise OptionError(
            "With over two classes a row has no one leverage. Use `hc0` or `hc1`.",
            "model.covariance",
        )
    # Wald's errors need a maximum with room around it, if only in the directions that are finite.
    if optimum.at_boundary or not (converged or separates) or not information.root.shape[1]:
        bread = bread.without_errors()

    aliasing, notices = Aliasing.of(design, r_factor), []
    if separates:
        notices.append(_separation(design, loss, information.diverging.reshape(coefficients.shape)))
    elif not converged:
        notices.append(not_converged())
    if optimum.at_boundary:
        notices.append(at_boundary(design))

    examination = Examination(
        design=design,
        inference=inference,
        model=model,
        prior=r_factor,
        working=information.working if is_interior else None,
        bread=None if inference.covariance == "classical" else bread,
        n_parameters=n_parameters + with_theta,
        theta_is_estimated=with_theta,
    )

    async def examine(fit: Fit) -> Fit:
        work = together(examination(fit), null_deviance(problem.objective, design.intercept))
        # The shared pass is over codes, which several classes have had to expand.
        fit, null = design.ask(work) if design.is_expanded else await work
        return replace(fit, statistics=fit.statistics | Statistics(null_deviance=null))

    return Estimate(
        coefficients=coefficients,
        reported=np.where(r_factor.kept, coefficients, np.nan),
        covariance=bread.scaled(np.sqrt(dispersion)),
        statistics=Statistics(
            df_model=loss.outputs * (r_factor.rank - design.intercept),
            df_residual=df_residual,
            deviance=deviance,
            dispersion=dispersion,
            iterations=optimum.iterations,
            converged=converged,
        ),
        notices=(*notices, *aliased_notices(design, aliasing)),
        level=inference.level,
        unidentified=aliasing.unidentified,
        undetermined=aliasing.undetermined + information.separated,
        examine=examine,
    )


def working_model(problem: Likelihood, optimum: Optimum, information: Information) -> WorkingModel:
    design, loss, point = problem.design, problem.objective.loss, optimum.point
    assert isinstance(loss, GlmLoss)
    deviance = max(2 * design.size.weight * point.loss, 0)
    df = design.free_observations - problem.r_factor.rank
    model = WorkingModel(loss, problem.coefficients(optimum)[0], information.root, 1, deviance, df)
    if loss.family.estimates_dispersion:
        dispersion = pearson_dispersion(design.batches, loss, model.coefficients, df)
        return replace(model, dispersion=dispersion)
    return model


async def null_deviance(objective: Objective, intercept: bool) -> float:
    """NaN where the link allows no such model."""
    loss = objective.loss
    try:
        constant = newton.best_constant(objective, intercept)
    except OptionError:
        return np.nan

    def deviance(batch: Batch) -> tuple[float]:
        losses, _ = loss.evaluate(batch.y, constant + batch.offset[:, None])
        return (2 * float(batch.weights @ losses),)

    (null,) = await summed(deviance)
    return null if np.isfinite(null) else np.nan


def not_converged() -> Notice:
    return Notice(
        "not_converged",
        "The fit stopped short of its optimum, so its figures are not to be trusted. Some mean "
        "may be running off to the end of its range, or a cell may be wildly out of scale. Check "
        "the columns' ranges, and use the default link or a (larger) penalty.",
    )


def at_boundary(design: Design) -> Notice:
    return Notice(
        "at_boundary",
        f"The best fit has the mean of {quote(design.target.label)} at the end of its range in "
        "some rows. Standard errors do not hold there, and a new row beyond those may be predicted "
        "out of range. A link that cannot reach the end avoids both: `log`, or for a proportion "
        "`logit`.",
        design.target.inputs.names,
    )


def _separation(design: Design, loss: Loss, diverging: Bools) -> Notice:
    names, columns = design.name(np.logical_or.reduce(diverging))
    penalty = "add a `penalty`, " * design.takes_a_penalty
    is_plain = design.is_fitted_plainly and not design.absorbed.rank
    suits_firth = is_plain and isinstance(loss, GlmLoss) and loss.is_canonical
    firth = _FIRTH_ADVICE if suits_firth else ""
    return Notice(
        "separation",
        f"The features predict some rows perfectly, so no finite estimate exists for {names}: the "
        "values shown are only where the fit stopped, and have no standard errors. Merge rare "
        f"levels, {penalty}or remove a feature that gives the target away." + firth,
        columns,
    )
