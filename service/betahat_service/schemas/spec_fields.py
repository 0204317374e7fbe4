"""The groups of fields that several specs share. Validation fills in the defaults that apply."""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar, Self, get_args

from pydantic import Field, model_validator

from betahat.estimation.kernel_space import KernelOptions
from betahat.inference.sandwich import CovarianceKind, Inference
from betahat.kernels import KernelName
from betahat.model import Model
from betahat.penalties import Convention, Habits, Penalisation
from betahat.protocols import Estimator
from betahat_service.schemas.base import Level, Probability, Request

PenaltyValue = Annotated[float, Field(ge=0, le=1e150)]
Positive = Annotated[float, Field(ge=1e-150, le=1e150)]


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


class PenaltyFields(InterceptFields):
    penalty: PenaltyValue | None = None
    """Its strength, read by `convention`."""
    standardize: bool | None = None
    """Penalise as if features had unit variance. Default: true under `standard` and `glmnet`."""
    convention: Convention | None = None
    """Whose scale `penalty` is on. Default: `standard`, but `glmnet` for `elastic_net`."""

    habits: ClassVar[Habits]
    conventions: ClassVar[tuple[Convention, ...]] = get_args(Convention)  # the default first

    @property
    def is_penalised(self) -> bool:
        return True

    @property
    def l1_share(self) -> float:
        return 0

    @model_validator(mode="after")
    def _settle_penalty(self) -> Self:
        if not self.is_penalised:
            self.standardize = self.convention = None
            return self
        if self.penalty is None:
            raise ValueError("needs a `penalty`")
        self.convention = self.convention or self.conventions[0]
        if self.convention not in self.conventions:
            raise ValueError(f"takes only these as `convention`: {', '.join(self.conventions)}")
        if self.standardize is None:
            self.standardize = self.convention in ("standard", "glmnet")
        return self

    def penalisation(self) -> Penalisation:
        assert self.penalty is not None
        assert self.convention is not None
        standardize = bool(self.standardize)
        return Penalisation(self.penalty, self.l1_share, standardize, self.convention, self.habits)


class LikelihoodFields(InferenceFields, PenaltyFields):
    """For the types that are unpenalised unless a penalty is asked for."""

    l1_ratio: Probability | None = None
    """The share of the penalty that is L1. Default: 0."""

    @property
    def is_penalised(self) -> bool:
        return self.l1_ratio is not None if self.penalty is None else self.penalty > 0

    @property
    def has_inference(self) -> bool:
        return not self.is_penalised

    @property
    def l1_share(self) -> float:
        return self.l1_ratio or 0

    @model_validator(mode="after")
    def _settle_l1_ratio(self) -> Self:
        self.l1_ratio = self.l1_share if self.is_penalised else None
        return self

    def any_penalisation(self) -> Penalisation | None:
        return self.penalisation() if self.is_penalised else None


class KernelFields(PenaltyFields):
    kernel: KernelName = "rbf"
    """As scikit-learn defines it."""
    gamma: Positive | None = None
    """For all but the linear kernel. Default: 1 over the number of design columns."""
    degree: Annotated[int, Field(ge=1, le=20)] | None = None
    """For the polynomial kernel. Default: 3."""
    coef0: PenaltyValue | None = None
    """For the polynomial kernel. Default: 1."""

    conventions = ("standard", "sklearn", "mean_loss", "sum_loss")

    @model_validator(mode="after")
    def _settle_kernel(self) -> Self:
        if self.penalty == 0:
            raise ValueError("needs a `penalty` above 0")
        options, polynomial = self.kernel_options(), self.kernel == "polynomial"
        self.degree, self.coef0 = (options.degree, options.coef0) if polynomial else (None, None)
        self.gamma = None if self.kernel == "linear" else self.gamma
        return self

    def kernel_options(self) -> KernelOptions:
        coef0 = 1.0 if self.coef0 is None else self.coef0
        return KernelOptions(self.kernel, self.gamma, self.degree or 3, coef0)
