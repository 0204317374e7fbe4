"""Logistic regression of two or more classes, plain or penalised."""

from dataclasses import dataclass, replace

import numpy as np

from betahat.design.design import Design
from betahat.design.roles import Needs
from betahat.estimation.classes import Classes, Labelling, outputs_of
from betahat.estimation.likelihood import admit_unpenalised, maximum_likelihood
from betahat.estimation.penalised import shrink
from betahat.estimation.penalised_likelihood import admit_penalised, glm_fit, glm_settings
from betahat.inference.sandwich import Inference
from betahat.penalties import Habits, Penalisation
from betahat.results import Fit

LOGISTIC = Habits(sklearn_sums=True)


@dataclass(frozen=True)
class Logistic:
    intercept: bool
    inference: Inference
    penalisation: Penalisation | None
    labelling: Labelling

    @property
    def needs(self) -> Needs:
        return Needs("classification", self.intercept, (self.penalisation or self.inference).groups)

    def admit(self, design: Design) -> None:
        if self.penalisation is None:
            admit_unpenalised(design, outputs_of(design, baseline=True))
        else:
            admit_penalised(design, self.penalisation, outputs_of(design, baseline=False))

    def fit(self, design: Design) -> Fit:
        classes = Classes.of(design, self.labelling, baseline=self.penalisation is None)
        if self.penalisation is None:
            fit = _fit_plain(classes, self.inference)
        else:
            fit = _fit_penalised(classes, self.penalisation)
        return replace(fit, decision=classes.decision, settled=classes.settled)


def _fit_plain(classes: Classes, inference: Inference) -> Fit:
    estimate = maximum_likelihood(classes.design, classes.loss, inference)
    coefficients = classes.coefficients(estimate.reported)
    return Fit(
        classes.predictor(estimate.coefficients, estimate.covariance),
        estimate.statistics,
        replace(coefficients, covariance=estimate.covariance, level=inference.level),
        diagnostics=estimate.diagnostics,
        notices=estimate.notices,
    )


def _fit_penalised(classes: Classes, penalisation: Penalisation) -> Fit:
    shrunk = shrink(classes.design, glm_settings(penalisation, classes.loss), classes.loss)
    same = shrunk.equivalents
    glmnet = same.glmnet("binomial" if classes.are_two else "multinomial")
    sklearn = same.sklearn_linear(
        C=float(np.reciprocal(same.total * same.weight)),
        l1_ratio=same.l1_share,
        solver="saga" if same.l1_share else "lbfgs",
    )
    fit = glm_fit(shrunk, classes.predictor(shrunk.coefficients), glmnet, sklearn)
    return replace(fit, coefficients=classes.coefficients(shrunk.coefficients))
