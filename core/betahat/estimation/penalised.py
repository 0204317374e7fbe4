"""A penalised fit, from the user's penalty or its tuning to the solver's answer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Generic

import numpy as np

from betahat import progress
from betahat.arrays import Floats
from betahat.batch import Batch
from betahat.blocks import Blocks, mapped
from betahat.design.design import Design
from betahat.estimation.equivalents import Arguments, Equivalents
from betahat.estimation.likelihood import not_converged
from betahat.losses import GlmLoss, Loss
from betahat.notices import Notice
from betahat.predictors import Predictor
from betahat.results import AppliedPenalty, Fit, HeldOut, Statistics
from betahat.selection.path import Path
from betahat.selection.tuning import tune
from betahat.selection.validation import P, Setting
from betahat.solvers.penalised import Solution


@dataclass(frozen=True)
class Shrunk(Generic[P]):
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
        standardize, has_offset = (
            self.setting.penalisation.standardize,
            bool(design.encoder.offsets),
        )
        return Equivalents(strength, design.size.weight, design.intercept, standardize, has_offset)

    def fit(
        self,
        predictor: Predictor,
        glmnet: Arguments | None = None,
        sklearn: Arguments | None = None,
    ) -> Fit:
        """What all penalised types report, for each to add to."""
        solution, setting, path = self.solution, self.setting, self.path
        statistics = Statistics(converged=solution.converged)
        if self.design.examined:
            strength = self.equivalents.strength
            statistics["effective_df"] = self.problem.effective_df(solution, strength)
        if solution.optimum is not None:
            statistics["iterations"] = solution.optimum.iterations
        if path is not None and setting.is_kernel:
            path = replace(path, coefficients=None)
        return Fit(
            predictor,
            statistics,
            penalty=AppliedPenalty(self.value, setting.l1_ratio, setting.gamma, glmnet, sklearn),
            path=path,
            held_out=self.held_out,
            notices=self.notices + (() if solution.converged else (not_converged(),)),
        )


def shrink(design: Design, settings: Sequence[Setting[P]], loss: Loss) -> Shrunk[P]:
    penalisation = settings[0].penalisation
    if (tuning := penalisation.tuning) is None:
        [setting], [value] = settings, penalisation.values
        return shrink_at(design, setting, value)

    with progress.stage(0, 0.9):
        tuned = tune(design, settings, loss, tuning)
    winner, problem, validation = tuned.winner, tuned.problem, tuned.validation
    setting, values = winner.setting, winner.values
    with progress.stage(0.9, 1):
        solutions = problem.solve(setting.strengths(problem, values))
    chosen = winner.best if tuning.rule == "min" else winner.one_se
    coefficients = np.array([solution.coefficients for solution in solutions])
    path = Path(values, coefficients, *winner.curve, winner.best, winner.one_se, tuned.trials)

    def held_out() -> Blocks[tuple[Batch, Floats]]:
        assert isinstance(loss, GlmLoss)
        etas = validation.held_out(setting, values[chosen])
        return mapped(etas, lambda block: (block[0], loss.mean(block[1]).mu))

    value, solution = float(values[chosen]), solutions[chosen]
    return Shrunk(design, setting, problem, value, solution, path, held_out, tuned.notices)


def shrink_at(design: Design, setting: Setting[P], value: float) -> Shrunk[P]:
    problem = setting.pose(design)
    [solution] = problem.solve(setting.strengths(problem, [value]))
    return Shrunk(design, setting, problem, value, solution)
