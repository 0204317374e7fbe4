"""Penalised least squares. Ridge and the lasso are its two ends."""

from dataclasses import dataclass, replace

import numpy as np

from betahat.design.design import Design
from betahat.design.roles import Needs
from betahat.estimation.equivalents import Arguments, Equivalents
from betahat.estimation.penalised import shrink
from betahat.families import Gaussian
from betahat.inference.coefficients import Coefficients
from betahat.losses import GlmLoss
from betahat.moments import Moments
from betahat.penalties import Habits, Penalisation
from betahat.predictors import Linear
from betahat.results import Fit
from betahat.selection.validation import Setting
from betahat.solvers.elastic_net import ElasticNetProblem
from betahat.solvers.penalised import Problem
from betahat.solvers.ridge import RidgeProblem

RIDGE = Habits(squared_error=True, sklearn_sums=True, glmnet_scales=True)
LASSO = Habits(squared_error=True)
ELASTIC_NET = Habits(squared_error=True, glmnet_scales=True)


@dataclass(frozen=True)
class ElasticNet:
    intercept: bool
    penalisation: Penalisation

    @property
    def needs(self) -> Needs:
        return Needs("regression", self.intercept, self.penalisation.groups)

    def admit(self, design: Design) -> None:
        rows, width = design.size.rows, design.width
        copies = 4 if all(self.penalisation.l1_ratios) else 7
        design.limits.require_memory(
            width * (copies * min(rows, width) + (300 if self.penalisation.tuning else 0)),
            f"A penalised fit of {rows:,} rows and {width:,} columns",
            "Use fewer features.",
        )

    def fit(self, design: Design) -> Fit:
        settings = [self.setting(design, ratio) for ratio in self.penalisation.l1_ratios]
        shrunk = shrink(design, settings, GlmLoss(Gaussian(), "identity"))
        # glmnet divides y by its root mean square about the intercept, or about 0 without one.
        spread, same = shrunk.problem.spread, shrunk.equivalents
        y_scale = float(np.hypot(spread.deviation[-1], 0 if design.intercept else spread.mean[-1]))
        glmnet = same.glmnet("gaussian", y_scale) if y_scale else None
        fit = shrunk.fit(Linear(shrunk.coefficients[0]), glmnet, self._sklearn(same))
        return replace(fit, coefficients=Coefficients(shrunk.coefficients, design.intercept))

    def setting(self, whole: Design, l1_ratio: float) -> Setting[Problem]:
        wide = whole.width > whole.size.rows
        options = {"intercept": whole.intercept, "standardize": self.penalisation.standardize}

        def tall(moments: Moments) -> Problem:
            return ElasticNetProblem.tall(moments, **options)

        def pose(design: Design) -> Problem:
            if not l1_ratio:
                return RidgeProblem.of(design.batches, wide=wide, **options)
            if wide:
                return ElasticNetProblem.wide(design.batches, design.limits, **options)
            return tall(Moments.of(design.batches))

        return Setting(self.penalisation, l1_ratio, pose, tall if l1_ratio and not wide else None)

    def _sklearn(self, same: Equivalents) -> Arguments | None:
        """For the estimator of the same name: Ridge, Lasso or ElasticNet."""
        if self.penalisation.habits == RIDGE:
            return same.sklearn_linear(alpha=same.total * same.weight)
        if self.penalisation.habits == LASSO:
            return same.sklearn_linear(alpha=same.total)
        return same.sklearn_linear(alpha=same.total, l1_ratio=same.l1_share)
