"""Penalised fits of any loss on the design's own columns, for `logistic` and `glm`."""

from dataclasses import replace
from functools import partial

from betahat.design.design import Design
from betahat.errors import quote
from betahat.estimation.equivalents import Arguments
from betahat.estimation.penalised import Shrunk
from betahat.losses import Loss
from betahat.notices import Notice
from betahat.penalties import Penalisation
from betahat.predictors import Predictor
from betahat.results import Fit, Statistics
from betahat.selection.validation import Setting
from betahat.solvers.penalised_glm import GlmProblem


def admit_penalised(design: Design, penalisation: Penalisation, outputs: int) -> None:
    """With L1, the nonzero coefficients set the size, and they are checked as they come."""
    floats = design.width * outputs * (1 if penalisation.tuning is None else 300)
    if not all(penalisation.l1_ratios):
        rank = min(design.size.rows, design.width)
        floats += 6 * max((rank * outputs) ** 2, rank * design.width)
    design.limits.require_memory(
        floats,
        f"A penalised fit of {design.width * outputs:,} coefficients",
        "Use fewer features, or an `l1_ratio` of 1 and a given `penalty`.",
    )


def glm_settings(penalisation: Penalisation, loss: Loss) -> list[Setting[GlmProblem]]:
    def pose(design: Design, *, sparse: bool) -> GlmProblem:
        return GlmProblem.of(
            design.batches,
            design.size,
            loss,
            design.limits,
            intercept=design.intercept,
            standardize=penalisation.standardize,
            sparse=sparse,
        )

    return [Setting(penalisation, r, partial(pose, sparse=r > 0)) for r in penalisation.l1_ratios]


def glm_fit(
    shrunk: Shrunk[GlmProblem], predictor: Predictor, glmnet: Arguments, sklearn: Arguments | None
) -> Fit:
    fit = shrunk.fit(predictor, glmnet, sklearn)
    if shrunk.problem.at_edge:
        target = shrunk.design.target
        message = (
            f"{quote(target.label)} is at the same end of its range in every row, so the intercept "
            "has no finite estimate, whatever the penalty. Send rows in which it varies."
        )
        fit = replace(fit, notices=(Notice("separation", message, target.inputs.names),))
    null_deviance = 2 * shrunk.design.size.weight * shrunk.problem.empty.loss
    return replace(fit, statistics=fit.statistics | Statistics(null_deviance=null_deviance))
