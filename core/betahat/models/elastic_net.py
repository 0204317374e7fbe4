"""Penalised least squares. Ridge and the lasso are its two ends."""

from dataclasses import dataclass

import numpy as np

from betahat.design.design import Design
from betahat.design.roles import Needs
from betahat.estimation.equivalents import Arguments, Equivalents
from betahat.estimation.penalised import shrink, squared_error_problem
from betahat.inference.coefficients import Coefficients
from betahat.penalties import Habits, Penalisation
from betahat.predictors import Linear
from betahat.results import AppliedPenalty, Fit

RIDGE = Habits(squared_error=True, sklearn_sums=True, glmnet_scales=True)
LASSO = Habits(squared_error=True)
ELASTIC_NET = Habits(squared_error=True, glmnet_scales=True)


@dataclass(frozen=True)
class ElasticNet:
    intercept: bool
    penalisation: Penalisation

    @property
    def needs(self) -> Needs:
        return Needs("regression", self.intercept)

    def fit(self, design: Design) -> Fit:
        shrunk = shrink(design, self.penalisation, squared_error_problem)
        # glmnet divides y by its root mean square about the intercept, or about 0 without one.
        y_mean, y_deviation = shrunk.spread.mean[-1], shrunk.spread.deviation[-1]
        y_scale = float(y_deviation if design.intercept else np.hypot(y_deviation, y_mean))
        penalty = AppliedPenalty(
            self.penalisation.value,
            self.penalisation.l1_ratio,
            shrunk.equivalents.glmnet("gaussian", y_scale) if y_scale else None,
            self._sklearn(shrunk.equivalents),
        )
        return Fit(
            Linear(shrunk.coefficients[0]),
            shrunk.statistics,
            Coefficients(shrunk.coefficients, design.intercept),
            penalty,
            notices=shrunk.notices,
        )

    def _sklearn(self, same: Equivalents) -> Arguments | None:
        """For the estimator of the same name: Ridge, Lasso or ElasticNet."""
        if self.penalisation.habits == RIDGE:
            return same.sklearn_linear(alpha=same.total * same.weight)
        if self.penalisation.habits == LASSO:
            return same.sklearn_linear(alpha=same.total)
        return same.sklearn_linear(alpha=same.total, l1_ratio=same.l1_share)
