"""Covariances that hold under unequal variance, in clusters or in a series, as in R's `sandwich`.

With bread = root·rootᵀ and the scores s in the basis of `root`, the covariance is
root·(Σ s·sᵀ)·rootᵀ.
"""

from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
from scipy.linalg import eigh

from betahat.data.block_root import BlockRoot, Bordered, Root, root_row_norms, unrotated_gram
from betahat.data.summaries import summed
from betahat.design.design import Design
from betahat.design.roles import Blocking, Needs, Task
from betahat.errors import OptionError, quote
from betahat.inference.clusters import cluster_meat, two_way_meat
from betahat.inference.covariance import BlockCovariance, Covariance, IndefiniteCovariance
from betahat.inference.newey_west import default_lags, newey_west_meat
from betahat.inference.scores import MOST_WHOLE, Meat, RowScores
from betahat.inference.working_model import FULL_LEVERAGE
from betahat.likelihoods.losses import GlmLoss

CovarianceKind: TypeAlias = Literal["classical", "hc0", "hc1", "hc2", "hc3", "cluster", "hac"]

_LEVERAGE_POWERS = {"hc2": 1, "hc3": 2}
_ROUNDING = 1e-9, 1e-6  # in an error: from rows in their basis, and from sums by codes
_NO_SCORE = 1e-6  # of a typical residual
_NEGATIVE = 1e-9  # of the largest eigenvalue: more than rounding leaves of one that is 0


@dataclass(frozen=True)
class Inference:
    level: float = 0.95
    covariance: CovarianceKind = "classical"
    clusters: tuple[str, ...] = ()  # one column or two
    lags: int | None = None
    time_column: str | None = None

    def needs(self, task: Task, intercept: bool, loss: GlmLoss) -> Needs:
        needs = Needs(task, intercept, self.clusters, loss)
        return needs.blocked_by(Blocking.of(None, self.time_column))

    def admit(self, design: Design) -> None:
        encoder = design.encoder
        if encoder.shrunk and self.covariance != "classical":
            raise OptionError(
                f"`{self.covariance}` errors do not allow for the shrinkage of "
                f"{quote(encoder.shrunk[0].label)}. Leave `covariance` out: a random intercept "
                "already allows for its clusters. Or write ns(x, 4) for a curve, and absorb a "
                "factor, as in `y ~ x | firm`.",
                "model.covariance",
            )
        if self.needs_leverage and encoder.n_absorbed:
            raise OptionError(
                f"`{self.covariance}` needs each row's leverage, which absorbed factors do not "
                "give. Use `hc1` or `cluster`, or add the factors to the terms with +.",
                "model.covariance",
            )
        if self.clusters[1:] and encoder.regressors.keeps_codes and design.width >= MOST_WHOLE:
            raise OptionError(
                f"Two-way errors take up to {MOST_WHOLE:,} coefficients, and these factors make "
                f"{design.width + 1:,}. Absorb the long ones, as in `y ~ x | firm`.",
                "model.clusters",
            )
        if self.covariance == "hac" and design.size.has_frequencies:
            raise OptionError(
                "`hac` needs each observation's own place in the series, which a frequency weight "
                'does not give. Send a row for each, or set `weight_kind` to "precision".',
                "model.covariance",
            )
        if self.lags is not None and self.lags >= design.size.rows:
            raise OptionError(
                f"`lags` is {self.lags:,}, and the series has only {design.size.rows:,} rows. "
                f"Lower it, or leave it out for {default_lags(design.size.rows)}.",
                "model.lags",
            )

    @property
    def needs_leverage(self) -> bool:
        return self.covariance in _LEVERAGE_POWERS

    def lags_in(self, design: Design) -> int:
        return default_lags(design.size.rows) if self.lags is None else self.lags


async def sandwich(
    design: Design, inference: Inference, bread: Covariance, root: Root, rank: int, deviance: float
) -> Covariance:
    """Over `RowScores`. `bread` is the classical covariance at dispersion 1, with this `root`.

    `rank` counts the coefficients, for the correction of small samples.
    """
    n, df, pinned = design.size.observations, bread.df, None
    if n <= rank:  # no residual is free to vary
        return bread.without_errors()
    if columns := inference.clusters:
        fewest = min(len(design.groups[column]) for column in columns)
        correction, df = (n - 1) / (n - rank), df if np.isinf(df) else fewest - 1
        if columns[1:]:
            meat: Meat = await two_way_meat(design, columns, root)
        else:
            meat = await cluster_meat(design, columns[0], root)
            correction *= fewest / (fewest - 1)
        # If the terms only tell clusters apart, each one's scores add up to 0 but for rounding.
        if _largest(meat) < _NO_SCORE * np.sqrt(deviance / n):
            return bread.without_errors()
    elif inference.covariance == "hac":
        meat = await newey_west_meat(design, inference.lags_in(design), inference.time_column, root)
        correction = n / (n - rank)
    else:
        meat, pinned = await _row_meat(root, _LEVERAGE_POWERS.get(inference.covariance, 0))
        correction = n / (n - rank) if inference.covariance == "hc1" else 1

    covariance, errors = _around(bread, meat, is_difference=len(columns) > 1), root_row_norms(root)
    # No score moves the mean of a lone row or cluster, but its error is unknown rather than 0.
    rounding = _ROUNDING[isinstance(root, BlockRoot)]
    unknown = bread.unknown | ~(covariance.std_errors() >= rounding * _largest(meat) * errors)
    if pinned is not None and _largest(pinned):
        unknown |= _around(bread, pinned).std_errors() > max(1e-6, 10 * rounding) * errors
    return replace(covariance.scaled(np.sqrt(correction)), unknown=unknown, df=df)


def _largest(meat: Meat) -> float:
    """About the root of its largest eigenvalue."""
    parts = [meat.own, meat.corner] if isinstance(meat, Bordered) else [meat]
    return float(np.sqrt(max(part.diagonal().max(initial=0) for part in parts)))


def _around(bread: Covariance, meat: Meat, *, is_difference: bool = False) -> Covariance:
    root: Root = bread.basis if isinstance(bread, BlockCovariance) else bread.root
    if isinstance(meat, Bordered):
        assert isinstance(bread, BlockCovariance)
        if root.shape[1] > MOST_WHOLE:
            return bread.around(meat)
        meat = meat.dense()
    values, vectors = eigh(meat, check_finite=False)
    sizes = np.sqrt(np.where(values > 1e-14 * values.max(initial=0), values, 0))
    positive = root @ (vectors * sizes), bread.unknown, bread.df, bread.diverging
    negative = values < -_NEGATIVE * values.max(initial=0)
    if not (is_difference and negative.any()):
        return Covariance(*positive)
    excess = root @ (vectors[:, negative] * np.sqrt(-values[negative]))
    return IndefiniteCovariance(*positive, excess)


async def _row_meat(root: Root, power: int) -> tuple[Meat, Meat | None]:
    """Σ s·sᵀ/(1 − h)^power, and the projection on the rows for which that is 0/0."""

    def products(scores: RowScores) -> tuple[Any, Any]:
        batch, directions, scales, sizes, leverage = scores
        exact = (leverage >= FULL_LEVERAGE) & (power > 0)
        variances = np.where(exact, 0, (scales * sizes) ** 2 / (1 - leverage) ** power)
        pinned = unrotated_gram(directions.take(exact), scales[exact] ** 2) if power else 0
        return unrotated_gram(directions, batch.frequencies * variances), pinned

    meat, pinned = await summed(products)
    if isinstance(root, BlockRoot):
        return root.of_formed.around(meat), root.of_formed.around(pinned) if power else None
    return meat, pinned if power else None
