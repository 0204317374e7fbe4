"""Checks a penalised fit, by way of unpenalised fits to some of its terms.

Its own residuals hold what the penalty shrank away, which the tests would take for a fault. And a
penalty keeps every estimate finite, but for those of the terms that it leaves free.
"""

from dataclasses import replace
from typing import TypeAlias

import numpy as np

from betahat import progress
from betahat.data.arrays import Floats
from betahat.data.summaries import through
from betahat.design.design import Design
from betahat.design.reduced import with_terms
from betahat.diagnostics.examination import ResidualDiagnostics
from betahat.diagnostics.warnings import residual_notices
from betahat.errors import OptionError
from betahat.estimation.constrained import FaceModel
from betahat.estimation.likelihood import working_model
from betahat.estimation.orthonormal import orthonormal
from betahat.estimation.problems import factorise
from betahat.estimation.results import Fit
from betahat.inference.working_model import WorkingModel
from betahat.likelihoods.losses import GlmLoss, Loss, SoftmaxLoss
from betahat.likelihoods.regions import Shape
from betahat.notices import Notice
from betahat.solvers.block_factor import Factorisation
from betahat.solvers.least_squares import solved_by

_MOST_COLUMNS = 200  # the check costs their square, and would soon outweigh a sparse fit
_ROWS_A_COLUMN = 2
_WORST_CONDITION = 1e5  # at which the moments still give a warning all the digits that it needs

# The model, and the design's factors under the prior weights and under the working ones.
_Refit: TypeAlias = tuple[WorkingModel, Factorisation, Factorisation]


def with_residual_checks(
    fit: Fit, design: Design, loss: Loss, coefficients: Floats, with_theta: bool = False
) -> Fit:
    """Of all the terms or, if they are too many, of those in use. Else the fit stays unchecked."""
    if not design.checks_residuals:
        return fit
    most, before = min(_MOST_COLUMNS, design.size.observations / _ROWS_A_COLUMN), fit.examine
    encoder, terms = design.encoder, np.arange(len(design.encoder.terms))
    if design.width > most:
        terms = np.unique(encoder.term_of_column[coefficients[0, 1:] != 0])
    narrow, columns = with_terms(design, terms)
    has_room = design.limits.fits(12 * (len(columns) + 1) ** 2)
    if not isinstance(loss, GlmLoss) or len(columns) > most or not has_room:
        return fit

    async def examine(fit: Fit) -> Fit:
        fit = await before(fit) if before else fit
        if moments := design.known_moments:
            await narrow.adopt(moments.of_columns(columns))
        with progress.stage(0, 0):
            if (refit := _unpenalised(narrow, loss)) is None:
                return fit
        model = refit[0]
        notices = await through(
            lambda batch: model.rows(batch.with_columns(columns)),
            _notices(narrow, refit, with_theta),
        )
        if notices is None:
            return fit
        return replace(fit, notices=(*fit.notices, *notices), residuals_checked=True)

    return replace(fit, examine=examine)


async def _notices(design: Design, refit: _Refit, with_theta: bool) -> list[Notice] | None:
    found = await ResidualDiagnostics.measure(design, *refit)
    return None if found is None else await residual_notices(found, None, with_theta)


def _unpenalised(design: Design, loss: GlmLoss) -> _Refit | None:
    """None if such a fit has no optimum with room around it."""
    if loss.is_least_squares:
        r_factor = design.ask(factorise(design, _WORST_CONDITION))
        df = design.size.observations - r_factor.rank
        return WorkingModel.of_least_squares(solved_by(r_factor), df), r_factor, r_factor
    problem = orthonormal(design, loss)
    try:
        optimum = problem.maximise()
    except OptionError:
        return None
    information = problem.information(optimum)
    if not (optimum.converged and information.is_interior and information.working):
        return None
    model = working_model(problem, optimum, information)
    return model, problem.r_factor, information.working


def separation_by_free_terms(
    design: Design, shape: Shape, loss: Loss, coefficients: Floats
) -> list[Notice]:
    """Whether they separate does not depend on what the other terms add, so those are left out."""
    is_bounded = np.isfinite([shape.region.lower, shape.region.upper]).all(axis=0)
    face = shape.region.face(coefficients[0])
    face = replace(face, held=face.held | is_bounded | (shape.factors > 0))
    if face.held[1:].all():
        return []
    if isinstance(loss, GlmLoss) and (
        loss.link in ("identity", "sqrt") or not loss.family.support.closed
    ):
        return []
    left = FaceModel.of(design, face, np.zeros(len(face.held))).design
    terms = np.unique(design.encoder.term_of_column[~face.held[1:]])
    narrow, columns = with_terms(left, terms)
    with progress.stage(1, 1):
        own = replace(loss, baseline=True) if isinstance(loss, SoftmaxLoss) else loss
        problem = orthonormal(narrow, own)
        diverging = problem.information(problem.maximise()).diverging.reshape(own.outputs, -1)
    marked = np.zeros(len(face.held), np.bool_)
    marked[np.append(0, 1 + columns)] = diverging.any(axis=0)
    if not marked.any():
        return []
    names, inputs = design.name(marked[face.leaders])
    message = (
        "The terms that `penalty_factors` frees predict some rows perfectly, so no finite "
        f"estimate exists for {names}: the values shown are only where the fit stopped. Give "
        "those terms a factor above 0, or merge rare levels."
    )
    return [Notice("separation", message, inputs)]
