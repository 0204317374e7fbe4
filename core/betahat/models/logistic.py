"""Logistic regression of two or more classes, plain or penalised."""

from dataclasses import dataclass
from functools import partial

from betahat.design.design import Design
from betahat.design.roles import Needs
from betahat.estimation.classes import Classes
from betahat.estimation.likelihood import maximum_likelihood
from betahat.estimation.penalised import glm_problem, shrink
from betahat.inference.coefficients import Coefficients
from betahat.inference.sandwich import Inference
from betahat.penalties import Habits, Penalisation
from betahat.results import AppliedPenalty, Fit
from betahat.table import Label

LOGISTIC = Habits(sklearn_sums=True)


@dataclass(frozen=True)
class Logistic:
    intercept: bool
    inference: Inference
    penalisation: Penalisation | None
    positive_class: Label | None
    threshold: float | None

    @property
    def needs(self) -> Needs:
        return Needs("classification", self.intercept, self.inference.groups)

    def fit(self, design: Design) -> Fit:
        plain = self.penalisation is None
        classes = Classes.of(design, self.positive_class, self.threshold, baseline=plain)
        if self.penalisation is None:
            return self._fit_plain(classes)
        return _fit_penalised(classes, self.penalisation)

    def _fit_plain(self, classes: Classes) -> Fit:
        estimate = maximum_likelihood(classes.design, classes.loss, self.inference)
        coefficients = Coefficients(
            estimate.reported,
            classes.design.intercept,
            classes.with_coefficients,
            estimate.covariance,
            self.inference.level,
            are_log_ratios=True,
        )
        return Fit(
            classes.predictor(estimate.coefficients, estimate.covariance),
            estimate.statistics,
            coefficients,
            diagnostics=estimate.diagnostics,
            decision=classes.decision,
            notices=estimate.notices,
            settled=classes.settled,
        )


def _fit_penalised(classes: Classes, penalisation: Penalisation) -> Fit:
    shrunk = shrink(classes.design, penalisation, partial(glm_problem, loss=classes.loss))
    estimates, same = shrunk.coefficients, shrunk.equivalents
    if not classes.are_two:  # a shift of every intercept changes nothing, so centre them
        estimates[:, 0] -= estimates[:, 0].mean()
    penalty = AppliedPenalty(
        penalisation.value,
        penalisation.l1_ratio,
        same.glmnet("binomial" if classes.are_two else "multinomial"),
        same.sklearn_linear(
            C=1 / (same.total * same.weight),
            l1_ratio=same.l1_share,
            solver="saga" if same.l1_share else "lbfgs",
        ),
    )
    intercept, labels = classes.design.intercept, classes.with_coefficients
    return Fit(
        classes.predictor(estimates),
        shrunk.statistics,
        Coefficients(estimates, intercept, labels, are_log_ratios=True),
        penalty,
        decision=classes.decision,
        notices=shrunk.notices,
        settled=classes.settled,
    )
