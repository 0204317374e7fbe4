"""A penalised linear fit, from the user's penalty to the solver's answer."""

from collections.abc import Callable
from dataclasses import dataclass

from betahat.arrays import Floats
from betahat.design.design import Design
from betahat.estimation.equivalents import Equivalents
from betahat.estimation.likelihood import not_converged
from betahat.losses import Loss
from betahat.notices import Notice
from betahat.penalties import Penalisation
from betahat.results import Statistics
from betahat.solvers.elastic_net import ElasticNetProblem
from betahat.solvers.moments import Moments, Spread
from betahat.solvers.penalised import Problem
from betahat.solvers.penalised_glm import GlmProblem
from betahat.solvers.ridge import RidgeProblem


@dataclass(frozen=True)
class Shrunk:
    coefficients: Floats  # a row an output, intercept first
    spread: Spread
    equivalents: Equivalents
    statistics: Statistics
    notices: tuple[Notice, ...]


def squared_error_problem(design: Design, penalisation: Penalisation) -> Problem:
    rows, width = design.size.rows, design.width
    wide, ridge = width > rows, not penalisation.l1_ratio
    design.limits.require_memory(
        (7 if ridge else 4) * min(rows, width) * width,
        f"A penalised fit of {rows:,} rows and {width:,} columns",
        "Use fewer features.",
    )
    options = {"intercept": design.intercept, "standardize": penalisation.standardize}
    if ridge:
        return RidgeProblem.of(design.batches, wide=wide, **options)
    if wide:
        return ElasticNetProblem.wide(design.batches, design.limits, **options)
    return ElasticNetProblem.tall(Moments.of(design.batches), **options)


def glm_problem(design: Design, penalisation: Penalisation, loss: Loss) -> GlmProblem:
    if not penalisation.l1_ratio:
        rank = min(design.size.rows, design.width)
        design.limits.require_memory(
            6 * max((rank * loss.outputs) ** 2, rank * design.width),
            f"An L2 fit of {design.width * loss.outputs:,} coefficients",
            "Use fewer features, or an `l1_ratio` of 1.",
        )
    return GlmProblem.of(
        design.batches,
        design.size,
        loss,
        design.limits,
        intercept=design.intercept,
        standardize=penalisation.standardize,
        sparse=penalisation.l1_ratio > 0,
    )


def shrink(
    design: Design, penalisation: Penalisation, pose: Callable[[Design, Penalisation], Problem]
) -> Shrunk:
    problem = pose(design, penalisation)
    strength = penalisation.strength(design.size.weight, problem.spread.deviation[-1])
    [solution] = problem.solve([strength])
    statistics = Statistics(
        effective_df=problem.effective_df(solution, strength), converged=solution.converged
    )
    if isinstance(problem, GlmProblem) and solution.iterations is not None:
        statistics["iterations"] = solution.iterations
        statistics["null_deviance"] = 2 * design.size.weight * problem.empty.loss
    equivalents = Equivalents(
        strength,
        design.size.weight,
        design.intercept,
        penalisation.standardize,
        has_offset=bool(design.encoder.offsets),
    )
    notices = () if solution.converged else (not_converged(),)
    return Shrunk(solution.coefficients, problem.spread, equivalents, statistics, notices)
