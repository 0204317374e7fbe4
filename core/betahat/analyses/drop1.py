"""Tests each term by a fit without it, as R's `drop1` does."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from scipy.special import chdtrc, fdtrc

from betahat import progress
from betahat.analyses.candidates import check_effort
from betahat.data.limits import Limits
from betahat.data.table import Table
from betahat.design.absorbed_rows import learn_informative
from betahat.design.design import Design
from betahat.design.reduced import droppable_terms, without_term
from betahat.design.roles import Roles
from betahat.errors import InputError, OptionError, quote
from betahat.estimation.results import Estimator, Fit
from betahat.estimation.unpenalised import require_observations
from betahat.inference.covariance import Test
from betahat.inference.sandwich import Inference
from betahat.likelihoods.families import Family
from betahat.notices import Notice, about_predictions


@runtime_checkable
class HasInference(Protocol):
    @property
    def inference(self) -> Inference: ...


@runtime_checkable
class EstimatesFamily(Protocol):
    def under(self, family: Family) -> Estimator:
        """With nothing of the family left to estimate."""


class Deletion(NamedTuple):
    term: str
    df: int  # the rank that it adds to the others
    deviance: float  # without it
    test: Test


@dataclass(frozen=True)
class Deletions:
    n_rows: int
    test: str
    deviance: float  # with every term
    df_residual: float
    dispersion: float
    deletions: Sequence[Deletion]
    notices: Sequence[Notice]


@np.errstate(all="ignore")
def drop1(estimator: Estimator, table: Table, roles: Roles, limits: Limits) -> Deletions:
    if not (estimator.needs.is_unpenalised and isinstance(estimator, HasInference)):
        raise OptionError(
            "These tests hold only for `ols`, and for `glm` or `logistic` without a penalty, and "
            "not with `bounds`, `monotone` or `firth`. For any other model, `compare` candidates "
            "with and without the term.",
            "model",
        )
    with progress.stage(0, 0.1, passes=2):
        learned = learn_informative(table, roles, estimator.needs, limits)
    design = learned.design
    if design.encoder.shrunk:
        raise OptionError(
            f"Without a term, {quote(design.encoder.shrunk[0].label)} would choose another "
            "strength, so the two fits would not be nested. Fit the model and read the "
            "`term_tests` of its diagnostics, or `compare` candidates with and without the term.",
            "formula",
        )
    if not (terms := droppable_terms(design.encoder)):
        raise OptionError("The model has no term to drop. Give it at least one.", "formula")
    check_effort(1 + len(terms), limits, "Use fewer terms.")
    estimator.admit(design)
    with progress.stage(0.1, first := 0.1 + 0.9 / (1 + len(terms))):
        whole = estimator.fit(design)
    require_observations(design, round(whole.statistics["df_model"]) + design.intercept)
    notices = [*learned.notices, *whole.notices, *_robust_errors_ignored(estimator.inference)]
    # Deviances under different θ do not compare, so the whole model's is held, as in R.
    held = estimator.under(whole.family) if isinstance(estimator, EstimatesFamily) else estimator

    def without(term: int) -> Deletion:
        label = design.encoder.term_labels[term]
        try:
            fit = held.fit(without_term(design, term))
        except InputError as error:
            raise type(error)(f"Without {quote(label)}: {error.message}", error.location) from None
        told = {"aliased", *(notice.code for notice in notices)}
        new = (notice for notice in fit.notices if notice.code not in told)
        notices.extend(about_predictions(new, f"Without {quote(label)}"))
        df = round(fit.statistics["df_residual"] - whole.statistics["df_residual"])
        deviance = fit.statistics["deviance"]
        return Deletion(label, df, deviance, _test(design, whole, deviance, df))

    with progress.stage(first, 1):
        deletions = progress.each(without, terms)
    return Deletions(
        n_rows=design.size.rows,
        test="F" if _is_least_squares(whole) else "LRT",
        deviance=whole.statistics["deviance"],
        df_residual=whole.statistics["df_residual"],
        dispersion=whole.statistics["dispersion"],
        deletions=deletions,
        notices=notices,
    )


def _is_least_squares(fit: Fit) -> bool:
    return "f_statistic" in fit.statistics


def _test(design: Design, whole: Fit, deviance: float, df: int) -> Test:
    """None if the term adds nothing, or the whole model leaves no spread to measure it by."""
    figures = whole.statistics
    if not (df and figures["dispersion"] > 0):
        return Test()
    rise = np.float64(max(deviance - figures["deviance"], 0))
    statistic = float(rise / figures["dispersion"])
    if _is_least_squares(whole):
        return Test(statistic / df, float(fdtrc(df, figures["df_residual"], statistic / df)))
    if not design.classes and whole.family.name == "gaussian":  # each fit has its own variance
        statistic = float(design.size.observations * np.log1p(rise / figures["deviance"]))
    return Test(statistic, float(chdtrc(df, statistic)))


def _robust_errors_ignored(inference: Inference) -> list[Notice]:
    if inference.covariance == "classical":
        return []
    message = (
        f"These tests take the rows as independent, with the family's variance, so they ignore "
        f"`covariance: {inference.covariance}`. For tests that use it, fit the model and read the "
        "`term_tests` of its diagnostics."
    )
    return [Notice("covariance_ignored", message)]
