"""The groups of fields that several specs share. Validation fills in the defaults that apply."""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar, Self, get_args

from pydantic import Field, model_validator

from betahat.estimation.classes import Labelling
from betahat.estimation.kernel_space import KernelSpace
from betahat.inference.sandwich import CovarianceKind, Inference
from betahat.kernels import KernelName
from betahat.model import Model
from betahat.penalties import Convention, Habits, Penalisation, Rule, Tuning
from betahat.protocols import Estimator
from betahat.selection.folds import MOST_FOLDS
from betahat_service.schemas.base import Label, Level, Probability, Request

PenaltyValue = Annotated[float, Field(ge=0, le=1e150)]
Positive = Annotated[float, Field(ge=1e-150, le=1e150)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]
FoldCount = Annotated[int, Field(ge=2, le=MOST_FOLDS)]
DEFAULT_FOLDS = 10


class Spec(Request):
    type: str

    # The contract tests run these. They suit a positive target, or one of two or three classes.
    examples: ClassVar[tuple[dict[str, Any], ...]]
    random_examples: ClassVar[tuple[dict[str, Any], ...]] = ()  # tuned, or drawing rows at random

    @abstractmethod
    def estimator(self) -> Estimator: ...

    def resolved(self, model: Model) -> dict[str, Any]:
        """With every default filled in, and null for what does not apply."""
        spec = self.model_dump() | model.fit.settled
        return spec | {"intercept": model.intercept} if "intercept" in spec else spec


class InterceptFields(Spec):
    intercept: bool = True
    """Whether to fit an intercept, which is never penalised. A formula can remove it too."""


class InferenceFields(InterceptFields):
    level: Level | None = None
    """Of the coefficients' confidence intervals. Default: 0.95."""
    covariance: CovarianceKind | None = None
    """`hc0` to `hc3` allow for unequal variance, `cluster` for groups. Default: `classical`."""
    cluster: str | None = None
    """With `covariance: cluster`: the column that groups the rows."""

    @property
    def has_inference(self) -> bool:
        return True

    @model_validator(mode="after")
    def _settle_inference(self) -> Self:
        if (self.covariance == "cluster") != (self.cluster is not None):
            raise ValueError('needs both `covariance` "cluster" and a `cluster` column, or neither')
        if self.has_inference:
            self.level, self.covariance = self.level or 0.95, self.covariance or "classical"
        elif self.covariance in (None, "classical"):
            self.level = self.covariance = None
        else:
            raise ValueError("has a penalty, and so no standard errors. Remove it, or `covariance`")
        return self

    def inference(self) -> Inference:
        return Inference(self.level or 0.95, self.covariance or "classical", self.cluster)


class TuningSpec(Request):
    """How penalties are compared. `ridge` and `kernel_ridge` default to exact leave-one-out."""

    folds: FoldCount | None = None
    """How many folds, stratified for classes. Default: 10."""
    fold_column: str | None = None
    """Or else a column that says which fold each row is in."""
    seed: Seed = 0
    """Of the random folds."""
    rule: Rule = "min"
    """`one_se` takes the strongest penalty within one standard error of the best."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.folds is not None and self.fold_column is not None:
            raise ValueError("takes `folds` or `fold_column`, but not both")
        return self


class PenaltyFields(InterceptFields):
    penalty: PenaltyValue | None = None
    """Its strength, read by `convention`. Without it, it is tuned."""
    penalties: Annotated[list[Positive], Field(min_length=1, max_length=500)] | None = None
    """The strengths to tune over. Default: a grid made from the table."""
    standardize: bool | None = None
    """Penalise as if features had unit variance. Default: true under `standard` and `glmnet`."""
    convention: Convention | None = None
    """Whose scale `penalty` is on. Default: `standard`, but `glmnet` for `elastic_net`."""
    tuning: TuningSpec | None = None
    """How to tune."""

    habits: ClassVar[Habits]
    conventions: ClassVar[tuple[Convention, ...]] = get_args(Convention)  # the default first
    leaves_one_out: ClassVar[bool] = False

    @property
    def is_penalised(self) -> bool:
        return True

    @property
    def searches(self) -> bool:
        """Whether an option other than the penalty is to be tuned."""
        return False

    @property
    def l1_shares(self) -> tuple[float, ...]:
        return (0,)

    @model_validator(mode="after")
    def _settle_penalty(self) -> Self:
        if self.penalty is not None and self.penalties is not None:
            raise ValueError("takes `penalty` or `penalties`, but not both")
        tuned = self.penalty is None or self.searches
        if self.tuning is not None and not tuned:
            raise ValueError("has a `penalty`, and so nothing to tune. Remove it, or `tuning`")
        if not self.is_penalised:
            self.standardize = self.convention = None
            return self
        self.convention = self.convention or self.conventions[0]
        if self.convention not in self.conventions:
            raise ValueError(f"takes only these as `convention`: {', '.join(self.conventions)}")
        if self.standardize is None:
            self.standardize = self.convention in ("standard", "glmnet")
        if tuned:
            self.tuning = self.tuning or TuningSpec()
            if self.tuning.fold_column is None and not self.leaves_one_out:
                self.tuning.folds = self.tuning.folds or DEFAULT_FOLDS
        return self

    def penalisation(self) -> Penalisation:
        assert self.convention is not None
        return Penalisation(
            tuple(self.penalties or ()) if self.penalty is None else (self.penalty,),
            self.l1_shares,
            bool(self.standardize),
            self.convention,
            self.habits,
            None if self.tuning is None else Tuning(**self.tuning.model_dump()),
        )


class LikelihoodFields(InferenceFields, PenaltyFields):
    """For the types that are unpenalised unless a penalty is asked for."""

    penalty: PenaltyValue | None = None
    """Read by `convention`. Tuned if only `l1_ratio`, `penalties` or `tuning` is given."""
    l1_ratio: Probability | None = None
    """The share of the penalty that is L1. Default: 0."""

    @property
    def is_penalised(self) -> bool:
        if self.penalty is not None:
            return self.penalty > 0
        return any(field is not None for field in (self.l1_ratio, self.penalties, self.tuning))

    @property
    def has_inference(self) -> bool:
        return not self.is_penalised

    @property
    def l1_shares(self) -> tuple[float, ...]:
        return (self.l1_ratio or 0.0,)

    @model_validator(mode="after")
    def _settle_l1_ratio(self) -> Self:
        self.l1_ratio = self.l1_shares[0] if self.is_penalised else None
        return self

    def any_penalisation(self) -> Penalisation | None:
        return self.penalisation() if self.is_penalised else None


class KernelFields(PenaltyFields):
    kernel: KernelName = "rbf"
    """As scikit-learn defines it."""
    gamma: Positive | None = None
    """For all but the linear kernel. Default: 1 over the number of design columns."""
    gammas: Annotated[list[Positive], Field(min_length=1, max_length=50)] | None = None
    """Or else the values of gamma to tune over."""
    degree: Annotated[int, Field(ge=1, le=20)] | None = None
    """For the polynomial kernel. Default: 3."""
    coef0: PenaltyValue | None = None
    """For the polynomial kernel. Default: 1."""
    landmarks: Annotated[int, Field(ge=1, le=10**6)] | None = None
    """Fits on the functions that so many random rows span (Nyström). Default: the exact fit."""
    seed: Seed | None = None
    """Of the landmarks. Default: 0."""

    conventions = ("standard", "sklearn", "mean_loss", "sum_loss")

    @property
    def searches(self) -> bool:
        return self.gammas is not None

    @model_validator(mode="after")
    def _settle_kernel(self) -> Self:
        if self.penalty == 0:
            raise ValueError("needs a `penalty` above 0")
        if self.gammas is not None and (self.gamma is not None or self.kernel == "linear"):
            raise ValueError("takes `gammas` only without `gamma`, and not for the linear kernel")
        space, polynomial = self.space(), self.kernel == "polynomial"
        self.degree, self.coef0 = (space.degree, space.coef0) if polynomial else (None, None)
        self.gamma = None if self.kernel == "linear" else self.gamma
        self.seed = space.seed if self.landmarks else None
        return self

    def space(self) -> KernelSpace:
        return KernelSpace(
            self.kernel,
            tuple(dict.fromkeys(self.gammas or ())) if self.gamma is None else (self.gamma,),
            self.degree or 3,
            1.0 if self.coef0 is None else self.coef0,
            self.landmarks,
            self.seed or 0,
        )


class ClassFields(Spec):
    positive_class: Label = None
    """Of two classes, the one whose log-odds are modelled. Default: the last."""
    threshold: Probability | None = None
    """The probability from which the positive class is predicted. Default: 0.5."""

    def labelling(self) -> Labelling:
        return Labelling(self.positive_class, self.threshold)
