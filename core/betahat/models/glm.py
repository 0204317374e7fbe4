"""Generalised linear models, plain or penalised."""

from dataclasses import dataclass, replace

import numpy as np

from betahat.arrays import Floats
from betahat.blocks import collect
from betahat.design.design import Design
from betahat.design.roles import Needs
from betahat.estimation.equivalents import Arguments, Equivalents
from betahat.estimation.likelihood import (
    Estimate,
    Orthonormal,
    admit_unpenalised,
    infer,
    maximum_likelihood,
)
from betahat.estimation.penalised import Shrunk, shrink, shrink_at
from betahat.estimation.penalised_likelihood import admit_penalised, glm_fit, glm_settings
from betahat.estimation.theta import estimate_theta
from betahat.families import Family, NegativeBinomial, Poisson, PowerFamily, Tweedie
from betahat.inference.coefficients import Coefficients
from betahat.inference.sandwich import Inference
from betahat.links import LinkName
from betahat.losses import GlmLoss
from betahat.notices import Notice
from betahat.penalties import Habits, Penalisation
from betahat.predictors import Linear
from betahat.results import Fit, Statistics
from betahat.solvers.newton import Optimum
from betahat.solvers.penalised_glm import GlmProblem

GLM = Habits()


@dataclass(frozen=True)
class Glm:
    intercept: bool
    inference: Inference
    penalisation: Penalisation | None
    family: Family | None  # None for a negative binomial whose θ is to be estimated
    link: LinkName

    @property
    def needs(self) -> Needs:
        return Needs("regression", self.intercept, (self.penalisation or self.inference).groups)

    def admit(self, design: Design) -> None:
        if self.penalisation is None:
            admit_unpenalised(design, 1)
        else:
            admit_penalised(design, self.penalisation, 1)

    def fit(self, design: Design) -> Fit:
        family, target = self.family or NegativeBinomial(1), design.target.label
        collect(design.batches, lambda b: family.support.require(b.y, b.rows, target, family.name))
        if self.penalisation is None:
            fit = self._fit_plain(design)
        else:
            fit = self._fit_penalised(design, self.penalisation)
        if isinstance(fit.family, NegativeBinomial):
            return replace(fit, statistics=fit.statistics | Statistics(theta=fit.family.theta))
        return fit

    def _fit_plain(self, design: Design) -> Fit:
        notices: list[Notice] = []
        if (family := self.family) is None:
            family, estimate, notices = self._with_theta(design)
        else:
            estimate = maximum_likelihood(design, GlmLoss(family, self.link), self.inference)
        normal = family.name == "gaussian" and self.link == "identity"
        sigma = np.sqrt(estimate.statistics["dispersion"]) if normal else None
        fit = Fit(
            Linear(estimate.coefficients[0], self.link, estimate.covariance, sigma),
            estimate.statistics,
            replace(
                self._coefficients(design, estimate.reported),
                covariance=estimate.covariance,
                level=self.inference.level,
            ),
            diagnostics=estimate.diagnostics,
            family=family,
            notices=estimate.notices,
        )
        return _with_theta_notices(fit, notices)

    def _with_theta(self, design: Design) -> tuple[Family, Estimate, list[Notice]]:
        problem = Orthonormal.of(design, GlmLoss(Poisson(), self.link))

        def maximise(family: NegativeBinomial, last: Optimum | None) -> tuple[Optimum, Floats]:
            start = None if last is None else last.point.theta
            optimum = problem.under(GlmLoss(family, self.link)).maximise(start)
            steps = optimum.iterations + (last.iterations if last else 0)
            return replace(optimum, iterations=steps), problem.basis @ optimum.point.theta[0]

        family, optimum, notices = estimate_theta(design, self.link, maximise)
        final = problem.under(GlmLoss(family, self.link))
        return family, infer(final, optimum, self.inference, extra_parameters=1), notices

    def _fit_penalised(self, design: Design, penalisation: Penalisation) -> Fit:
        def under(family: Family) -> Shrunk[GlmProblem]:
            loss = GlmLoss(family, self.link)
            return shrink(design, glm_settings(penalisation, loss), loss)

        notices: list[Notice] = []
        if (family := self.family) is None:
            # Deviances under different θ do not compare, so θ is found at one penalty, then held.
            family, notices = self._theta_at(under(NegativeBinomial(1)))
        shrunk = under(family)
        fit = glm_fit(
            shrunk,
            Linear(shrunk.coefficients[0], self.link),
            shrunk.equivalents.glmnet(_r_family(family, self.link)),
            _tweedie_regressor(shrunk.equivalents, family, self.link),
        )
        coefficients = self._coefficients(design, shrunk.coefficients)
        return _with_theta_notices(replace(fit, coefficients=coefficients, family=family), notices)

    def _theta_at(self, pilot: Shrunk[GlmProblem]) -> tuple[Family, list[Notice]]:
        penalisation = replace(pilot.setting.penalisation, l1_ratios=(pilot.setting.l1_ratio,))

        def solve(family: NegativeBinomial, _last: object) -> tuple[bool, Floats]:
            [setting] = glm_settings(penalisation, GlmLoss(family, self.link))
            return True, shrink_at(pilot.design, setting, pilot.value).coefficients[0]

        family, _, notices = estimate_theta(pilot.design, self.link, solve)
        return family, notices

    def _coefficients(self, design: Design, estimates: Floats) -> Coefficients:
        ratios = self.link in ("log", "logit")
        return Coefficients(estimates, design.intercept, are_log_ratios=ratios)


def _with_theta_notices(fit: Fit, notices: list[Notice]) -> Fit:
    """There are some only if θ did not settle, and then neither did the fit."""
    if not notices:
        return fit
    statistics = fit.statistics | Statistics(converged=False)
    return replace(fit, statistics=statistics, notices=(*notices, *fit.notices))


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
