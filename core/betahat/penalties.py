"""The five conventions for reading a penalty, each reduced to the one objective

mean loss + l1·‖β‖₁ + (l2/2)·‖β‖²
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

Convention: TypeAlias = Literal["standard", "glmnet", "sklearn", "mean_loss", "sum_loss"]
Rule: TypeAlias = Literal["min", "one_se"]


class Strength(NamedTuple):
    l1: float
    l2: float


@dataclass(frozen=True)
class Habits:
    """How the other tools treat one model type."""

    squared_error: bool = False  # textbooks leave the ½ off it, which halves every penalty
    sklearn_sums: bool = False  # scikit-learn sums its loss, and does not average it
    glmnet_scales: bool = False  # glmnet standardises y first, which rescales L2 but not L1


@dataclass(frozen=True)
class Tuning:
    """With neither `folds` nor `fold_column`, each row is left out in turn."""

    folds: int | None = None
    fold_column: str | None = None
    seed: int = 0
    rule: Rule = "min"


@dataclass(frozen=True)
class Penalisation:
    """Without `tuning`, there is one value and one ratio. No values ask for an automatic grid."""

    values: tuple[float, ...]
    l1_ratios: tuple[float, ...]
    standardize: bool
    convention: Convention
    habits: Habits
    tuning: Tuning | None = None

    @property
    def groups(self) -> tuple[str, ...]:
        column = None if self.tuning is None else self.tuning.fold_column
        return () if column is None else (column,)

    def strength(
        self, value: float, l1_ratio: float, weight: float, y_deviation: float
    ) -> Strength:
        l1, l2 = value * l1_ratio, value * (1 - l1_ratio)
        convention, habits = self.convention, self.habits
        if convention == "glmnet" and habits.glmnet_scales:
            l2 /= y_deviation or 1
        if convention in ("mean_loss", "sum_loss"):
            l1, l2 = (l1 / 2, l2) if habits.squared_error else (l1, 2 * l2)
        if convention == "sum_loss" or (convention == "sklearn" and habits.sklearn_sums):
            l1, l2 = l1 / weight, l2 / weight
        return Strength(float(l1), float(l2))
