"""The arguments with which glmnet and scikit-learn give the same penalised fit.

scikit-learn's estimators do not standardise. Where the fit did, `standardize` stands among their
arguments: it means a StandardScaler in front, and makes a call that forgets one fail.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

from betahat.penalties import Strength

Arguments: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Equivalents:
    strength: Strength
    weight: float
    intercept: bool
    standardize: bool
    has_offset: bool

    def glmnet(self, family: str, y_scale: float = 1) -> Arguments:
        l1, l2 = self.strength.l1, self.strength.l2 * y_scale
        return {
            "family": family,
            "alpha": l1 / (l1 + l2) if l1 else 0.0,
            "lambda": l1 + l2,
            "standardize": self.standardize,
            "intercept": self.intercept,
        }

    def sklearn(self, **arguments: Any) -> Arguments | None:
        if self.has_offset:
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
