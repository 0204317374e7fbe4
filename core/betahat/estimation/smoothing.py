"""Fits whose terms bring penalties of their own: smooths and random intercepts."""

from collections.abc import Awaitable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import LinAlgError

from betahat import progress
from betahat.data.batch import Batch
from betahat.data.blocks import mapped
from betahat.data.summaries import total
from betahat.design.design import Design
from betahat.errors import DataError, OptionError, quote
from betahat.estimation.mixed_columns import FreeFit, MixedColumns, without_columns
from betahat.estimation.posterior import Posterior
from betahat.estimation.results import Fit
from betahat.inference.sandwich import Inference
from betahat.likelihoods.families import Family, NegativeBinomial
from betahat.likelihoods.links import LinkName
from betahat.likelihoods.losses import GlmLoss
from betahat.notices import Notice
from betahat.solvers.laplace import Laplace, Maximum

_LEAST_THETA = 1e-4
_LARGEST_THETA = 1e6  # times the mean: the variance is then Poisson's to six digits


def has_smooths(design: Design) -> bool:
    return bool(design.encoder.shrunk)


def refuse_smooths(design: Design, what: str) -> None:
    """For every fit but those that call `fit_smooths`. `what` names it, as a sentence's subject."""
    if has_smooths(design):
        raise OptionError(
            f"{what} cannot have `s()` or `(1 | g)` terms, which choose penalties of their own. "
            "They are for `ols`, and for a plain `glm` or `logistic` of two classes. Fit one of "
            "those, or write `ns(x, 4)` for a curve and `g` for a factor.",
            "formula",
        )


def fit_smooths(
    design: Design,
    family: Family | None,
    link: LinkName,
    inference: Inference,
    check: Awaitable[Any] | None = None,
) -> Fit:
    """No `family` is a negative binomial whose θ is to be estimated.

    The first pass runs any `check` of the target. Of two classes, y is 1 for the positive.
    """
    loss = GlmLoss(family or NegativeBinomial(1), link)
    with progress.stage(0, 0.2, passes=2):
        free = FreeFit.of(design, loss, check)
    _require_residuals(design, free, loss)
    movable = without_columns(free.design, free.factor, free.held)
    columns = MixedColumns.of(design, free.narrowing, movable, free.coefficients)
    laplace = _build_problem(design, free, columns)
    notices: list[Notice] = []
    try:
        with progress.stage(0.2, 0.95):
            if family is None:
                laplace, maximum, notices = _with_theta(design, laplace)
            else:
                maximum = laplace.maximise()
        _refuse_idle_levels(design, free, maximum)
        posterior = Posterior.of(design, free, columns, laplace, maximum)
    except LinAlgError:
        raise DataError(
            "The rows carry too little information to weigh the smooths against: some means run "
            "off to the end of their range, or some weights dwarf the rest. Use the default "
            "link, fewer knots, or fewer terms."
        ) from None
    return posterior.fit(inference, notices, theta_is_estimated=family is None)


def _build_problem(design: Design, free: FreeFit, columns: MixedColumns) -> Laplace:
    shrunk, others = design.encoder.shrunk, columns.width - columns.n_own
    design.limits.require_memory(
        8 * others * columns.width + 3 * len(shrunk) * columns.width,
        f"Choosing the strengths of {others:,} columns"
        + f" beside {columns.n_own:,} levels of one term" * bool(columns.n_own),
        "Only the longest factor is nearly free. Merge the others' levels with lump(), or use "
        "fewer knots.",
    )
    floats = design.size.rows * (columns.n_numbers + 1)
    batches = design.limits.keep_beside(mapped(design.batches, columns), floats)
    objective, places = replace(free.objective, batches=batches, basis=None), columns.places()
    blocks = [places[own.penalised] for own in shrunk]
    n_free = free.factor.rank
    return Laplace(objective, blocks, columns.width, columns.n_own, columns.n_numbers, n_free)


def _require_residuals(design: Design, free: FreeFit, loss: GlmLoss) -> None:
    """A dispersion must be told apart from what the terms explain."""
    if not loss.family.estimates_dispersion:
        return
    n = design.size.observations
    if n <= free.factor.rank + 1:
        raise DataError(
            f"The {n:,.12g} observations leave nothing to choose the strengths by, beside "
            f"{free.factor.rank:,} free coefficients. Use fewer terms, or more rows."
        )
    for own in design.encoder.shrunk:
        if not own.is_smooth and own.columns.stop - own.columns.start > n:
            raise DataError(
                f"{quote(own.label)} has a level for each observation, so its variance cannot be "
                "told from the errors'. Remove it, or group the rows more coarsely."
            )


def _refuse_idle_levels(design: Design, free: FreeFit, maximum: Maximum) -> None:
    for own, is_idle in zip(design.encoder.shrunk, maximum.allowed.is_idle, strict=True):
        if is_idle and not own.is_smooth and not free.separated:
            raise OptionError(
                f"The other terms already give each level of {quote(own.label)} an effect of its "
                "own, so nothing is left to show how the levels vary. Keep either the random "
                "intercept or those terms.",
                "formula",
            )


def _with_theta(design: Design, laplace: Laplace) -> tuple[Laplace, Maximum, list[Notice]]:
    """θ maximises the restricted likelihood too, as in mgcv's `nb()`.

    The best θ for the fitted means would be too large, since those have taken up some noise.
    """
    from scipy.optimize import minimize_scalar  # slow to import, and seldom needed

    tried: list[tuple[float, Laplace, Maximum]] = []  # the best so far

    def criterion(log_theta: float) -> float:
        loss = GlmLoss(NegativeBinomial(float(np.exp(log_theta))), laplace.loss.link)
        own = laplace.under(loss)
        with progress.stage(0, 0):
            found = own.maximise(tried[0][2] if tried else None)
        problem = found.trial.problem

        def share(batch: Batch) -> tuple[float]:
            mu = loss.mean(batch.x.times(problem.theta) + batch.offset).mu
            return (loss.family.log_likelihood(batch, mu, 2 * problem.loss, design.size),)

        # The whole likelihood in the place of the deviance, which leaves out a part with θ in it.
        value = found.trial.value - problem.loss - total(own.objective.batches, share)[0]
        if not tried or value < tried[0][0]:
            tried[:] = [(value, own, found)]
        return value

    targets = laplace.objective.targets
    ends = np.log([_LEAST_THETA, _LARGEST_THETA * max(1, targets.indicators[0] / targets.weight)])
    best = minimize_scalar(criterion, bounds=tuple(ends), method="bounded", options={"xatol": 1e-3})
    runs_off = criterion(ends[1]) < best.fun + 1e-4
    _, chosen, maximum = tried[0]
    message = (
        "The estimate of `theta` runs to infinity: the terms leave the counts no more varied than "
        "Poisson's. Use `model.family: poisson`, which gives this fit."
    )
    notice = Notice("not_converged", message, design.target.inputs.names)
    return chosen, maximum, [notice] if runs_off else []
