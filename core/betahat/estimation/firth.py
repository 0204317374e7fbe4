"""Firth's bias reduction, whose estimates are finite even under separation."""

from collections.abc import Awaitable
from dataclasses import replace
from typing import Any

import numpy as np

from betahat import progress
from betahat.design.design import Design
from betahat.errors import OptionError
from betahat.estimation.likelihood import Estimate, infer
from betahat.estimation.orthonormal import CodedOrthonormal, Likelihood, orthonormal
from betahat.estimation.results import Fit, Statistics
from betahat.estimation.smoothing import refuse_smooths
from betahat.inference.information import FittedRows, Information, working_factor
from betahat.inference.sandwich import Inference
from betahat.likelihoods.losses import Loss
from betahat.solvers import firth
from betahat.solvers.cholesky import damped_factor
from betahat.solvers.newton import Optimum
from betahat.solvers.objective import Objective

_SLIGHT = 1.0  # a score statistic of the plain likelihood, at Firth's estimates


def admit_firth(design: Design) -> None:
    refuse_smooths(design, "Firth's fit")
    if len(design.classes) > 2:
        raise OptionError(
            f"`firth` is for two classes, and the target has {len(design.classes)}. Model one "
            "class against the rest, or give a `penalty`.",
            "model.firth",
        )


def firth_estimate(
    design: Design, loss: Loss, inference: Inference, check: Awaitable[Any] | None = None
) -> Estimate:
    with progress.stage(0, 0.1, passes=1):
        problem = orthonormal(design, loss, check)
    with progress.stage(0.1, 1):
        optimum = firth.minimise(problem.objective, problem.objective.start().theta)
    estimate = infer(problem, optimum, inference, information=_information(problem, optimum))
    [gradient] = optimum.point.gradient
    inverse = firth.inverse_curvature(problem.objective, optimum.point)
    score_statistic = design.size.weight * gradient @ inverse.root.solve(gradient)

    async def examine(fit: Fit) -> Fit:
        fit = await estimate.examine(fit)
        if design.intercept:
            null = _null_deviance(problem.objective)
            fit = replace(fit, statistics=fit.statistics | Statistics(null_deviance=null))
        return fit if score_statistic < _SLIGHT else _without_curves(fit)

    return replace(estimate, examine=examine)


def _without_curves(fit: Fit) -> Fit:
    """What the adjustment leaves in the residuals would pass for a curve that the model missed."""
    assert fit.diagnostics is not None
    tests = {name: test for name, test in fit.diagnostics.tests.items() if name != "reset"}
    notices = tuple(notice for notice in fit.notices if notice.code != "nonlinearity")
    return replace(fit, diagnostics=replace(fit.diagnostics, tests=tests), notices=notices)


def _information(problem: Likelihood, optimum: Optimum) -> Information:
    """Nothing diverges, so nothing is searched for."""
    none = np.zeros(problem.design.width + 1, np.bool_)
    if isinstance(problem, CodedOrthonormal):
        rows = FittedRows.of(problem.objective, problem.coefficients(optimum)[0])
        factor, _ = working_factor(problem.design, problem.r_factor, rows)
        return Information(factor.basis, none, factor.rank == problem.r_factor.rank, factor, ())
    prior, hessian = problem.r_factor, optimum.point.hessian
    assert hessian is not None
    upper = damped_factor(hessian, 0)[0] if len(hessian) else hessian
    working = replace(prior, upper=upper @ prior.upper)
    return Information(working.root(), none, True, working, ())


def _null_deviance(objective: Objective) -> float:
    """Of Firth's fit of the intercept alone, as in brglm2."""
    objective = objective.without_features()
    constant = objective.targets.best_constant(objective.loss)
    with progress.stage(0, 0):
        start = objective.start().theta if constant is None else constant[None]
        return 2 * objective.size.weight * firth.minimise(objective, start).point.loss
