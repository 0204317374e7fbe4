"""A penalised fit, from the user's penalty or its tuning to the solver's answer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Generic, TypeAlias

import numpy as np

from betahat import progress
from betahat.data.arrays import Floats
from betahat.data.batch import Batch
from betahat.data.blocks import Blocks, mapped
from betahat.design.constraints import Constraints
from betahat.design.design import Design
from betahat.errors import quote
from betahat.estimation.likelihood import at_boundary, not_converged
from betahat.estimation.penalised_checks import separation_by_free_terms, with_residual_checks
from betahat.estimation.predictors import Predictor
from betahat.estimation.problems import shaped_glm
from betahat.estimation.results import AppliedPenalty, Fit, HeldOut, Statistics
from betahat.estimation.smoothing import refuse_smooths
from betahat.likelihoods.losses import GlmLoss, Loss
from betahat.likelihoods.penalties import Arguments, Equivalents, Penalisation
from betahat.notices import Notice
from betahat.selection.tuning import Path, tune
from betahat.selection.validation import P, Setting
from betahat.solvers.penalised import Solution
from betahat.solvers.penalised_glm import GlmProblem
from betahat.solvers.shaped_glm import ShapedGlm

AnyGlm: TypeAlias = GlmProblem | ShapedGlm


@dataclass(frozen=True)
class PenalisedFit(Generic[P]):
    design: Design
    setting: Setting[P]
    problem: P
    value: float
    solution: Solution
    path: Path | None = None
    held_out: HeldOut | None = None
    notices: tuple[Notice, ...] = ()

    @property
    def coefficients(self) -> Floats:
        return self.solution.coefficients

    @property
    def equivalents(self) -> Equivalents:
        design = self.design
        [strength] = self.setting.strengths(self.problem, [self.value])
        standardize = self.setting.penalisation.standardize
        has_offset = bool(design.encoder.offsets)
        return Equivalents(
            strength,
            design.size.weight,
            design.intercept,
            standardize,
            has_offset,
            self.setting.shape,
        )

    def fit(
        self,
        predictor: Predictor,
        glmnet: Arguments | None = None,
        sklearn: Arguments | None = None,
    ) -> Fit:
        """What all penalised types report, for each to add to."""
        solution, setting, path = self.solution, self.setting, self.path
        statistics = Statistics(converged=solution.converged)
        if solution.optimum is not None:
            statistics["iterations"] = solution.optimum.iterations
        if path is not None and setting.is_kernel:
            path = replace(path, coefficients=None)
        notices = list(self.notices)
        if solution.optimum is not None and solution.optimum.at_boundary:
            notices.append(at_boundary(self.design))
        if not solution.converged:
            notices.append(not_converged())
        return Fit(
            predictor,
            statistics,
            penalty=AppliedPenalty(self.value, setting.l1_ratio, setting.gamma, glmnet, sklearn),
            path=path,
            held_out=self.held_out,
            notices=tuple(notices),
            examine=self._with_effective_df,
        )

    async def _with_effective_df(self, fit: Fit) -> Fit:
        df = self.problem.effective_df(self.solution, self.equivalents.strength)
        return replace(fit, statistics=fit.statistics | Statistics(effective_df=df))


def fit_penalised(design: Design, settings: Sequence[Setting[P]], loss: Loss) -> PenalisedFit[P]:
    penalisation = settings[0].penalisation
    if (tuning := penalisation.tuning) is None:
        [setting], [value] = settings, penalisation.values
        return fit_at(design, setting, value)

    with progress.stage(0, 0.9):
        tuned = tune(design, settings, loss, tuning)
    winner, problem, validation = tuned.winner, tuned.problem, tuned.validation
    setting, values = winner.setting, winner.values
    with progress.stage(0.9, 1):
        solutions = problem.solve(setting.strengths(problem, values))
    chosen = winner.best if tuning.rule == "min" else winner.one_se
    coefficients = np.array([solution.coefficients for solution in solutions])
    path = Path(values, coefficients, *winner.curve[:2], winner.best, winner.one_se, tuned.trials)

    def held_out() -> Blocks[tuple[Batch, Floats]]:
        assert isinstance(loss, GlmLoss)
        etas = validation.held_out(setting, values[chosen])
        return mapped(etas, lambda block: (block[0], loss.mean(block[1]).mu))

    value, solution = float(values[chosen]), solutions[chosen]
    return PenalisedFit(design, setting, problem, value, solution, path, held_out, tuned.notices)


def fit_at(design: Design, setting: Setting[P], value: float) -> PenalisedFit[P]:
    problem = setting.build(design)
    [solution] = problem.solve(setting.strengths(problem, [value]))
    return PenalisedFit(design, setting, problem, value, solution)


def admit_penalised(design: Design, penalisation: Penalisation, outputs: int) -> None:
    """With L1, the nonzero coefficients set the size, and they are checked as they come."""
    refuse_smooths(design, "A penalised fit")
    floats = design.width * outputs * (1 if penalisation.tuning is None else 300)
    if not all(penalisation.l1_ratios) and not (design.has_many_levels and outputs == 1):
        rank = min(design.size.rows, design.width)
        floats += 6 * max((rank * outputs) ** 2, rank * design.width)
    design.limits.require_memory(
        floats,
        f"A penalised fit of {design.width * outputs:,} coefficients",
        "Use fewer features, or an `l1_ratio` of 1 and a given `penalty`.",
    )


def glm_settings(penalisation: Penalisation, loss: Loss) -> list[Setting[AnyGlm]]:
    def build(design: Design, *, has_l1: bool) -> GlmProblem:
        is_sparse = design.has_many_levels and loss.outputs == 1
        return GlmProblem.of(
            design.batches,
            design.size,
            design.ask(design.column_moments()),
            loss,
            design.limits,
            intercept=design.intercept,
            standardize=penalisation.standardize,
            has_l1=has_l1,
            pattern=design.encoder.pattern if is_sparse else None,
        )

    return [Setting(penalisation, r, partial(build, has_l1=r > 0)) for r in penalisation.l1_ratios]


def settings_under(
    whole: Design, penalisation: Penalisation, loss: Loss, constraints: Constraints
) -> Sequence[Setting[AnyGlm]]:
    if not constraints:
        return glm_settings(penalisation, loss)
    shape, standardize = constraints.shape(whole), penalisation.standardize
    build = partial(shaped_glm, shape=shape, loss=loss, standardize=standardize)
    return [
        Setting(penalisation, ratio, partial(build, has_l1=ratio > 0), shape=shape)
        for ratio in penalisation.l1_ratios
    ]


def glm_fit(
    penalised: PenalisedFit[AnyGlm],
    predictor: Predictor,
    glmnet: Arguments | None,
    sklearn: Arguments | None,
    *,
    with_theta: bool = False,
) -> Fit:
    fit = penalised.fit(predictor, glmnet, sklearn)
    if penalised.problem.at_edge:
        target = penalised.design.target
        message = (
            f"{quote(target.label)} is at the same end of its range in every row, so the intercept "
            "has no finite estimate, whatever the penalty. Send rows in which it varies."
        )
        fit = replace(fit, notices=(Notice("separation", message, target.inputs.names),))
    else:
        if (shape := penalised.setting.shape) is not None:
            loss = penalised.problem.objective.loss
            found = separation_by_free_terms(penalised.design, shape, loss, penalised.coefficients)
            fit = replace(fit, notices=(*found, *fit.notices))
        fit = with_residual_checks(
            fit,
            penalised.design,
            penalised.problem.objective.loss,
            penalised.coefficients,
            with_theta,
        )
    null_deviance = 2 * penalised.design.size.weight * penalised.problem.empty.loss
    return replace(fit, statistics=fit.statistics | Statistics(null_deviance=null_deviance))
