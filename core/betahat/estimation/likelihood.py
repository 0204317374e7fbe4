"""Unpenalised maximum likelihood with its inference, for any loss."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import LinAlgError, block_diag, cholesky, null_space, solve_triangular

from betahat import progress
from betahat.arrays import Bools, Floats, row_kronecker, row_norms
from betahat.batch import Batch, affine, with_ones
from betahat.blocks import mapped, total
from betahat.design.design import Design
from betahat.errors import OptionError
from betahat.inference.coefficients import Covariance
from betahat.inference.diagnostics import Diagnostics
from betahat.inference.examination import examine
from betahat.inference.influence import WorkingModel
from betahat.inference.sandwich import Inference, Scores, sandwich, working_scores
from betahat.losses import GlmLoss, Loss, residuals
from betahat.notices import Notice
from betahat.results import Statistics
from betahat.solvers import newton, separation
from betahat.solvers.newton import Objective, Optimum
from betahat.solvers.triangle import Triangle, factor


@dataclass(frozen=True)
class Orthonormal:
    """A design with its columns made orthonormal, so that their condition cannot hurt Newton."""

    design: Design
    triangle: Triangle
    basis: Floats  # θ·basisᵀ are the coefficients
    objective: Objective

    @classmethod
    def of(cls, design: Design, loss: Loss) -> "Orthonormal":
        count = loss.outputs * (design.width + 1)
        design.limits.require_memory(
            10 * count**2,
            f"An unpenalised fit of {count:,} coefficients",
            "Use fewer features, or a `penalty` with an `l1_ratio` of 1.",
        )
        triangle = Triangle.of(factor(design.batches, design.intercept))
        basis = triangle.root() * np.sqrt(design.size.weight)
        rotated = mapped(design.batches, lambda batch: replace(batch, x=affine(batch.x, basis)))
        rotated = design.limits.keep(rotated, design.size.rows * triangle.rank)
        objective = Objective(rotated, design.size.weight, loss, design.limits)
        return cls(design, triangle, basis, objective)

    def under(self, loss: Loss) -> "Orthonormal":
        return replace(self, objective=replace(self.objective, loss=loss))

    def maximise(self, start: Floats | None = None) -> Optimum:
        point = self.objective.start() if start is None else self.objective.at(start)
        return newton.minimise(self.objective, point)


@dataclass(frozen=True)
class Estimate:
    coefficients: Floats  # a row an output; 0 where aliased
    reported: Floats  # the same, with NaN there
    covariance: Covariance
    statistics: Statistics
    diagnostics: Diagnostics
    notices: tuple[Notice, ...]


def maximum_likelihood(design: Design, loss: Loss, inference: Inference) -> Estimate:
    with progress.stage(0, 0.2):
        problem = Orthonormal.of(design, loss)
    with progress.stage(0.2, 0.7):
        optimum = problem.maximise()
    return infer(problem, optimum, inference)


def infer(
    problem: Orthonormal, optimum: Optimum, inference: Inference, extra_parameters: int = 0
) -> Estimate:
    design, triangle, loss = problem.design, problem.triangle, problem.objective.loss
    coefficients = optimum.point.theta @ problem.basis.T
    deviance = max(2 * design.size.weight * optimum.point.loss, 0)
    df_residual = design.size.observations * loss.outputs - optimum.point.theta.size
    upper, bread, diverging = _inverse_information(problem, optimum)

    model, dispersion, covariance = None, 1.0, bread
    if isinstance(loss, GlmLoss):
        model = WorkingModel(loss, coefficients[0], bread.root, 1, deviance, df_residual)
        if loss.family.estimates_dispersion:
            dispersion = _pearson(design, model) / df_residual if df_residual > 0 else np.nan
            model = replace(model, dispersion=dispersion)
            bread = replace(bread, unknown=bread.unknown | (df_residual <= 0), df=df_residual)
            covariance = replace(bread, root=bread.root * np.sqrt(dispersion))
    if inference.covariance != "classical":
        if model is None and inference.needs_leverage:
            raise OptionError(
                "With over two classes a row has no one leverage. Use `hc0`, `hc1` or `cluster`.",
                "model.covariance",
            )
        scores = working_scores(model) if model else _class_scores(loss, coefficients, bread.root)
        covariance = sandwich(design, inference, bread, scores)

    trusted = optimum.converged and not bread.unknown.any()
    if model is not None and trusted:
        triangle = replace(triangle, upper=upper @ triangle.upper)
    diagnostics, notices = examine(design, inference, triangle, model if trusted else None)

    log_likelihood = -deviance / 2 if model is None else _log_likelihood(design, model)
    estimated = extra_parameters + (model is not None and model.loss.family.estimates_dispersion)
    statistics = Statistics(
        df_model=loss.outputs * (triangle.rank - design.intercept),
        df_residual=df_residual,
        deviance=deviance,
        null_deviance=null_deviance(problem.objective, design.intercept),
        dispersion=dispersion,
        iterations=optimum.iterations,
        converged=optimum.converged and not diverging.any(),
    )
    statistics |= criteria(log_likelihood, optimum.point.theta.size + estimated, design)
    failures = list(_separation(design, diverging.reshape(coefficients.shape)))
    if not failures and not optimum.converged:
        failures.append(not_converged())
    reported = np.where(triangle.kept, coefficients, np.nan)
    return Estimate(
        coefficients, reported, covariance, statistics, diagnostics, (*failures, *notices)
    )


def criteria(log_likelihood: float, parameters: int, design: Design) -> Statistics:
    return Statistics(
        log_likelihood=log_likelihood,
        aic=2 * parameters - 2 * log_likelihood,
        bic=np.log(design.size.observations) * parameters - 2 * log_likelihood,
    )


def null_deviance(objective: Objective, intercept: bool) -> float:
    try:
        return 2 * objective.weight * newton.fit_constant(objective, intercept).loss
    except OptionError:  # without an intercept, the link may allow no model at all
        return np.nan


def not_converged() -> Notice:
    return Notice(
        "not_converged",
        "The fit stopped short of its optimum, so its figures are not to be trusted. The optimum "
        "may lie where a mean leaves its range: use the default link, or a (larger) penalty.",
    )


def _inverse_information(
    problem: Orthonormal, optimum: Optimum
) -> tuple[Floats, Covariance, Bools]:
    """The information's Cholesky factor in θ, its inverse, and the coefficients that diverge.

    Under separation, the inverse is over the directions that have a finite estimate.
    """
    objective, point = problem.objective, optimum.point
    to_coefficients: Floats = block_diag(*[problem.basis] * objective.loss.outputs)
    information = objective.hessian(point.theta, slice(None), expected=True)
    finite = np.eye(len(information))
    diverging = np.zeros(len(to_coefficients), np.bool_)
    if len(information) and not separation.is_certainly_finite(objective, point, information):
        free = separation.undetermined_directions(objective)
        if free.size:
            diverging = row_norms(to_coefficients @ free) > 1e-6 * row_norms(to_coefficients)
            finite = null_space(free.T)
    try:
        upper = cholesky(finite.T @ information @ finite, check_finite=False)
    except LinAlgError:  # a mean has reached the edge of its range
        nothing = np.zeros((len(diverging), 0))
        return finite, Covariance(nothing, ~np.zeros_like(diverging), np.inf), diverging
    inverse = solve_triangular(upper, np.eye(len(upper)), check_finite=False)
    root = to_coefficients @ (finite @ inverse) / np.sqrt(objective.weight)
    return upper, Covariance(root, diverging, np.inf), diverging


def _pearson(design: Design, model: WorkingModel) -> float:
    def chi_squared(batch: Batch) -> tuple[float]:
        mean = model.loss.mean(affine(batch.x, model.coefficients) + batch.offset)
        variance = model.loss.family.variance(mean.mu, mean.rest)
        return (float(batch.weights @ (residuals(batch.y, mean) ** 2 / variance)),)

    return total(design.batches, chi_squared)[0]


def _log_likelihood(design: Design, model: WorkingModel) -> float:
    def share(batch: Batch) -> tuple[float]:
        mu = model.loss.mean(affine(batch.x, model.coefficients) + batch.offset).mu
        return (model.loss.family.log_likelihood(batch, mu, model.deviance, design.size),)

    return total(design.batches, share)[0]


def _class_scores(loss: Loss, coefficients: Floats, root: Floats) -> Callable[[Batch], Scores]:
    def scores(batch: Batch) -> Scores:
        _, slopes = loss.evaluate(batch.y, affine(batch.x, coefficients.T))
        directions = row_kronecker(slopes, with_ones(batch.x)) @ root
        return Scores(directions, batch.weights / batch.copies, np.zeros(len(slopes)))

    return scores


def _separation(design: Design, diverging: Bools) -> Iterator[Notice]:
    if diverging.any():
        names, columns = design.name(np.logical_or.reduce(diverging))
        yield Notice(
            "separation",
            f"The features predict some rows perfectly, so no finite estimate exists for {names}: "
            "the values shown are only where the fit stopped, and have no standard errors. Add a "
            "`penalty`, merge rare levels, or remove a feature that gives the target away.",
            columns,
        )
