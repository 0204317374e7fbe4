"""The penalty that a solver takes, and the five conventions for reading the user's.

Each convention is reduced to the one objective: mean loss + l1·‖β‖₁ + (l2/2)·‖β‖². `Equivalents`
goes the other way, to the arguments of glmnet and of scikit-learn.
"""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from betahat.data.arrays import Floats, Ints
from betahat.likelihoods.regions import Region, Shape

Convention: TypeAlias = Literal["standard", "glmnet", "sklearn", "mean_loss", "sum_loss"]
Rule: TypeAlias = Literal["min", "one_se"]

Arguments: TypeAlias = dict[str, Any]

_MOST_LISTED = 1_000  # columns, for each of which glmnet's arguments have a value
_GLMNET_INFINITY = 9.9e35  # its own stand-in, which JSON can hold


@dataclass(frozen=True)
class Penalty:
    """Σ l1·|β| + ½·Σ l2·β², with a strength for each coefficient.

    It is added to the mean loss, and β are the solver's own coefficients, intercept and all.
    Outside any `region`, which a solver never leaves, the penalty is infinite.
    """

    l1: Floats
    l2: Floats
    region: Region | None = None

    @classmethod
    def zero(cls, size: int, region: Region | None = None) -> "Penalty":
        return cls(np.zeros(size), np.zeros(size), region)

    def __call__(self, beta: Floats) -> float:
        return float(self.l1 @ np.abs(beta) + (self.l2 * beta) @ beta / 2)

    def change(self, beta: Floats, step: Floats) -> float:
        """Without the rounding of a difference of two sums."""
        # |β + s| − |β| is the larger of ±(β + s) − |β|, and one of those is ±s exactly.
        size, halfway = np.abs(beta), beta + step / 2
        growth = np.maximum(step + (beta - size), -step - (beta + size))
        return float(self.l1 @ growth + (self.l2 * step) @ halfway)

    def on(self, columns: Ints) -> "Penalty":
        return Penalty(self.l1[columns], self.l2[columns], self.region and self.region.on(columns))

    def allowed(self, beta: Floats) -> Floats:
        """The nearest that lie in the region."""
        if self.region is None:
            return beta
        return self.region.nearest(beta.ravel()).reshape(beta.shape)


class Strength(NamedTuple):
    l1: float
    l2: float


@dataclass(frozen=True)
class PenaltyScaling:
    """How the other tools treat one model type."""

    squared_error: bool = False  # textbooks leave the ½ off it, which halves every penalty
    sklearn_sums: bool = False  # scikit-learn sums its loss, and does not average it
    glmnet_scales: bool = False  # glmnet standardises y first, which rescales L2 but not L1


@dataclass(frozen=True)
class Tuning:
    """With neither `folds` nor a column, each row is left out in turn."""

    folds: int | None = None
    fold_column: str | None = None
    seed: int = 0
    rule: Rule = "min"
    group_column: str | None = None
    time_column: str | None = None


@dataclass(frozen=True)
class Penalisation:
    """Without `tuning`, there is one value and one ratio. No values ask for an automatic grid."""

    values: tuple[float, ...]
    l1_ratios: tuple[float, ...]
    standardize: bool
    convention: Convention
    scaling: PenaltyScaling
    tuning: Tuning | None = None

    def strength(self, value: float, l1_ratio: float, weight: float, y_scale: float) -> Strength:
        l1, l2 = value * l1_ratio, value * (1 - l1_ratio)
        convention, scaling = self.convention, self.scaling
        if convention == "glmnet" and scaling.glmnet_scales:
            l2 /= y_scale or 1
        if convention in ("mean_loss", "sum_loss"):
            l1, l2 = (l1 / 2, l2) if scaling.squared_error else (l1, 2 * l2)
        if convention == "sum_loss" or (convention == "sklearn" and scaling.sklearn_sums):
            l1, l2 = l1 / weight, l2 / weight
        return Strength(float(l1), float(l2))


@dataclass(frozen=True)
class Equivalents:
    """The arguments with which glmnet and scikit-learn give the same fit.

    scikit-learn's estimators do not standardise. Where the fit did, `standardize` stands among the
    arguments: it means a StandardScaler in front, and makes a call that forgets one fail.
    """

    strength: Strength
    weight: float
    intercept: bool
    standardize: bool
    has_offset: bool
    shape: Shape | None = None

    def glmnet(self, family: str, y_scale: float = 1) -> Arguments | None:
        l1, l2 = self.strength.l1, self.strength.l2 * y_scale
        arguments: Arguments = {
            "family": family,
            "alpha": l1 / (l1 + l2) if l1 else 0.0,
            "lambda": l1 + l2,
            "standardize": self.standardize,
            "intercept": self.intercept,
        }
        if self.shape is None:
            return arguments
        factors, region = self.shape.factors[1:], self.shape.region
        holds_zero = (region.lower <= 0).all() and (region.upper >= 0).all()
        if region.chains or not holds_zero or len(factors) > _MOST_LISTED:
            return None
        if (factors != 1).any():  # glmnet scales them to average 1
            arguments["lambda"] *= float(factors.mean())
            arguments["penalty.factor"] = tuple(factors.tolist())
        for name, limits in (("lower.limits", region.lower), ("upper.limits", region.upper)):
            if np.isfinite(limits).any():
                finite = limits[1:].clip(-_GLMNET_INFINITY, _GLMNET_INFINITY)
                arguments[name] = tuple(finite.tolist())
        return arguments

    def sklearn(self, **arguments: Any) -> Arguments | None:
        if self.has_offset or self.shape is not None:
            return None
        return arguments | ({"standardize": True} if self.standardize else {})

    def sklearn_linear(self, **arguments: Any) -> Arguments | None:
        return self.sklearn(**arguments, fit_intercept=self.intercept)

    @property
    def total(self) -> float:
        return self.strength.l1 + self.strength.l2

    @property
    def l1_share(self) -> float:
        return self.strength.l1 / self.total if self.total else 0.0
