"""Generalised linear models, plain or penalised."""

from collections.abc import Awaitable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from betahat.data.arrays import Floats
from betahat.data.summaries import listed, together
from betahat.design.constraints import Constraints
from betahat.design.design import Design
from betahat.design.roles import Needs
from betahat.estimation.constrained import admit_constraints, fit_constrained, without_absorption
from betahat.estimation.firth import admit_firth, firth_estimate
from betahat.estimation.likelihood import (
    Estimate,
    admit_unpenalised,
    build_problem,
    infer,
    maximum_likelihood,
)
from betahat.estimation.penalised import (
    AnyGlm,
    PenalisedFit,
    admit_penalised,
    fit_at,
    fit_penalised,
    glm_fit,
    settings_under,
)
from betahat.estimation.predictors import Linear
from betahat.estimation.results import Fit, Statistics
from betahat.estimation.smoothing import fit_smooths, has_smooths
from betahat.estimation.theta import estimate_theta
from betahat.inference.coefficients import Coefficients
from betahat.inference.sandwich import Inference
from betahat.likelihoods.families import Family, NegativeBinomial, Poisson, PowerFamily, Tweedie
from betahat.likelihoods.links import LinkName
from betahat.likelihoods.losses import GlmLoss
from betahat.likelihoods.penalties import Arguments, Equivalents, Penalisation, PenaltyScaling
from betahat.notices import Notice
from betahat.solvers.newton import Optimum

GLM = PenaltyScaling()


@dataclass(frozen=True)
class Glm:
    intercept: bool
    inference: Inference
    penalisation: Penalisation | None
    family: Family | None  # None for a negative binomial whose θ is to be estimated
    link: LinkName
    constraints: Constraints = field(default_factory=Constraints)
    firth: bool = False

    @property
    def needs(self) -> Needs:
        if self.penalisation is not None:
            return Needs.of_penalised("regression", self.intercept, self.penalisation.tuning)
        loss = GlmLoss(self.family or Poisson(), self.link)
        needs = self.inference.needs("regression", self.intercept, loss)
        return without_absorption(needs, self.constraints or self.firth)

    def admit(self, design: Design) -> None:
        admit_constraints(design, self.constraints)
        if self.firth:
            admit_firth(design)
        if self.penalisation is None:
            self.inference.admit(design)
            admit_unpenalised(design, 1)
        else:
            admit_penalised(design, self.penalisation, 1)

    def under(self, family: Family) -> "Glm":
        return replace(self, family=family)

    def fit(self, design: Design) -> Fit:
        family, target = self.family or NegativeBinomial(1), design.target.label
        check: Awaitable[Any] = listed(
            lambda b: family.support.require(b.y, b.rows, target, family.name)
        )
        if has_smooths(design):
            fit = fit_smooths(design, self.family, self.link, self.inference, check)
        elif self.penalisation is None and self.constraints:
            design.ask(together(check, design.column_moments()))
            fit = fit_constrained(design, self.constraints, self.family, self.link, self._fit_plain)
        elif self.penalisation is None:
            fit = self._fit_plain(design, check)
        else:
            design.ask(together(check, design.column_moments()))
            fit = self._fit_penalised(design, self.penalisation)
        if isinstance(fit.family, NegativeBinomial):
            return replace(fit, statistics=fit.statistics | Statistics(theta=fit.family.theta))
        return fit

    def _fit_plain(self, design: Design, check: Awaitable[Any] | None = None) -> Fit:
        notices: list[Notice] = []
        if (family := self.family) is None:
            family, estimate, notices = self._with_theta(design, check)
        else:
            estimator = firth_estimate if self.firth else maximum_likelihood
            estimate = estimator(design, GlmLoss(family, self.link), self.inference, check)
        is_normal = GlmLoss(family, self.link).is_least_squares
        sigma = np.sqrt(estimate.statistics["dispersion"]) if is_normal else None
        predictor = Linear(estimate.coefficients[0], self.link, estimate.covariance, sigma)
        fit = estimate.fit(predictor, self._coefficients(design, estimate.reported))
        return _with_theta_notices(replace(fit, family=family), notices)

    def _with_theta(
        self, design: Design, check: Awaitable[Any] | None
    ) -> tuple[Family, Estimate, list[Notice]]:
        problem = build_problem(design, GlmLoss(Poisson(), self.link), self.inference, check)

        def maximise(family: NegativeBinomial, last: Optimum | None) -> tuple[Optimum, Floats]:
            start = None if last is None else last.point.theta
            optimum = problem.under(GlmLoss(family, self.link)).maximise(start)
            steps = optimum.iterations + (last.iterations if last else 0)
            return replace(optimum, iterations=steps), problem.coefficients(optimum)[0]

        family, optimum, notices = estimate_theta(design, self.link, maximise)
        final = problem.under(GlmLoss(family, self.link))
        return family, infer(final, optimum, self.inference, with_theta=True), notices

    def _fit_penalised(self, design: Design, penalisation: Penalisation) -> Fit:
        def under(family: Family) -> PenalisedFit[AnyGlm]:
            loss = GlmLoss(family, self.link)
            settings = settings_under(design, penalisation, loss, self.constraints)
            return fit_penalised(design, settings, loss)

        notices: list[Notice] = []
        if (family := self.family) is None:
            # Deviances under different θ do not compare, so θ is found at one penalty, then held.
            family, notices = self._theta_at(under(NegativeBinomial(1)))
        penalised = under(family)
        fit = glm_fit(
            penalised,
            Linear(penalised.coefficients[0], self.link),
            penalised.equivalents.glmnet(_r_family(family, self.link)),
            _tweedie_regressor(penalised.equivalents, family, self.link),
            with_theta=self.family is None,
        )
        coefficients = self._coefficients(design, penalised.coefficients)
        return _with_theta_notices(replace(fit, coefficients=coefficients, family=family), notices)

    def _theta_at(self, pilot: PenalisedFit[AnyGlm]) -> tuple[Family, list[Notice]]:
        penalisation = replace(pilot.setting.penalisation, l1_ratios=(pilot.setting.l1_ratio,))

        def solve(family: NegativeBinomial, _last: object) -> tuple[bool, Floats]:
            loss = GlmLoss(family, self.link)
            [setting] = settings_under(pilot.design, penalisation, loss, self.constraints)
            return True, fit_at(pilot.design, setting, pilot.value).coefficients[0]

        family, _, notices = estimate_theta(pilot.design, self.link, solve)
        return family, notices

    def _coefficients(self, design: Design, estimates: Floats) -> Coefficients:
        ratios = self.link in ("log", "logit")
        return Coefficients(estimates, design.intercept, are_log_ratios=ratios)


def _with_theta_notices(fit: Fit, notices: list[Notice]) -> Fit:
    """There are some only if θ did not settle. That explains any other want of convergence."""
    if not notices:
        return fit
    others = (notice for notice in fit.notices if notice.code != "not_converged")
    statistics = fit.statistics | Statistics(converged=False)
    return replace(fit, statistics=statistics, notices=(*notices, *others))


def _r_family(family: Family, link: LinkName) -> str:
    """A name that glmnet knows, or else the R call that makes the family."""
    if (family.name, link) in (("binomial", "logit"), ("poisson", "log")):
        return family.name
    if isinstance(family, NegativeBinomial):
        return f'MASS::negative.binomial({family.theta!r}, link = "{link}")'
    if isinstance(family, Tweedie):
        link_power = {"identity": 1, "log": 0, "inverse": -1, "sqrt": 0.5}[link]
        return f"statmod::tweedie(var.power = {family.power!r}, link.power = {link_power})"
    name = {"gamma": "Gamma", "inverse_gaussian": "inverse.gaussian"}.get(family.name, family.name)
    return f'{name}(link = "{link}")'


def _tweedie_regressor(same: Equivalents, family: Family, link: LinkName) -> Arguments | None:
    if not isinstance(family, PowerFamily) or link not in ("identity", "log") or same.l1_share:
        return None
    return same.sklearn_linear(alpha=same.total, power=family.power, link=link)
