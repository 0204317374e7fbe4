"""One spec a model type. `_Types` is the table of them."""

from typing import Annotated, Literal, Self, get_args

from pydantic import Field, RootModel, model_validator

from betahat import families
from betahat.links import LinkName
from betahat.models.elastic_net import ELASTIC_NET, LASSO, RIDGE, ElasticNet
from betahat.models.glm import GLM, Glm
from betahat.models.kernel_ridge import KERNEL_RIDGE, KernelRidge
from betahat.models.logistic import LOGISTIC, Logistic
from betahat.models.ols import Ols
from betahat_service.schemas.base import Label, Probability
from betahat_service.schemas.spec_fields import (
    InferenceFields,
    KernelFields,
    LikelihoodFields,
    PenaltyFields,
    Spec,
)


class OlsSpec(InferenceFields):
    """Ordinary least squares."""

    type: Literal["ols"]

    examples = ({"type": "ols"}, {"type": "ols", "covariance": "hc3"})

    def estimator(self) -> Ols:
        return Ols(self.intercept, self.inference())


class _PenalisedSquares(PenaltyFields):
    def estimator(self) -> ElasticNet:
        return ElasticNet(self.intercept, self.penalisation())


class RidgeSpec(_PenalisedSquares):
    """Least squares with an L2 penalty."""

    type: Literal["ridge"]

    habits = RIDGE
    examples = ({"type": "ridge", "penalty": 0.1},)


class LassoSpec(_PenalisedSquares):
    """Least squares with an L1 penalty, which sets some coefficients to exactly 0."""

    type: Literal["lasso"]

    habits = LASSO
    examples = ({"type": "lasso", "penalty": 0.05},)

    @property
    def l1_share(self) -> float:
        return 1


class ElasticNetSpec(_PenalisedSquares):
    """Least squares with both penalties."""

    type: Literal["elastic_net"]
    l1_ratio: Probability = 0.5
    """The share of the penalty that is L1."""

    habits = ELASTIC_NET
    examples = ({"type": "elastic_net", "penalty": 0.05},)
    conventions = ("glmnet", "standard", "sklearn", "mean_loss", "sum_loss")

    @property
    def l1_share(self) -> float:
        return self.l1_ratio


class LogisticSpec(LikelihoodFields):
    """Logistic regression of two or more classes."""

    type: Literal["logistic"]
    positive_class: Label = None
    """Of two classes, the one whose log-odds are modelled. Default: the last."""
    threshold: Probability | None = None
    """The probability from which the positive class is predicted. Default: 0.5."""

    habits = LOGISTIC
    examples = ({"type": "logistic"}, {"type": "logistic", "penalty": 0.02, "l1_ratio": 0.5})

    def estimator(self) -> Logistic:
        return Logistic(
            self.intercept,
            self.inference(),
            self.any_penalisation(),
            self.positive_class,
            self.threshold,
        )


class GlmSpec(LikelihoodFields):
    """A generalised linear model."""

    type: Literal["glm"]
    family: Literal[
        "gaussian",
        "binomial",
        "poisson",
        "gamma",
        "inverse_gaussian",
        "negative_binomial",
        "tweedie",
    ] = "gaussian"
    """A `binomial` target is a proportion, with the trials as `weights`."""
    link: LinkName | None = None
    """Default: `identity` for `gaussian`, `logit` for `binomial`, else `log`."""
    theta: Annotated[float, Field(ge=1e-10, le=1e15)] | None = None
    """For `negative_binomial`, whose variance is μ + μ²/θ. Estimated if absent."""
    power: Annotated[float, Field(ge=1, le=10)] | None = None
    """For `tweedie`, whose variance is μ to this power. From 1 to 2, it allows exact zeros."""

    habits = GLM
    examples = (
        {"type": "glm", "family": "gamma"},
        {"type": "glm", "family": "poisson", "penalty": 0.05, "l1_ratio": 0.5},
    )
    conventions = ("standard", "glmnet", "sklearn")

    @model_validator(mode="after")
    def _settle_family(self) -> Self:
        if self.theta is not None and self.family != "negative_binomial":
            raise ValueError('takes `theta` only with `family` "negative_binomial"')
        if (self.power is not None) != (self.family == "tweedie"):
            raise ValueError('needs both `family` "tweedie" and a `power`, such as 1.5, or neither')
        self.link = self._link
        if self.link in ("logit", "probit", "cloglog") and self.family != "binomial":
            raise ValueError(f'takes the `link` "{self.link}" only with `family` "binomial"')
        return self

    @property
    def _link(self) -> LinkName:
        defaults: dict[str, LinkName] = {"gaussian": "identity", "binomial": "logit"}
        return self.link or defaults.get(self.family, "log")

    def estimator(self) -> Glm:
        by_name: dict[str, families.Family | None] = {
            "gaussian": families.Gaussian(),
            "binomial": families.Binomial(),
            "poisson": families.Poisson(),
            "gamma": families.Gamma(),
            "inverse_gaussian": families.InverseGaussian(),
            "negative_binomial": families.NegativeBinomial(self.theta) if self.theta else None,
            "tweedie": families.Tweedie(self.power) if self.power else None,
        }
        family = by_name[self.family]
        return Glm(self.intercept, self.inference(), self.any_penalisation(), family, self._link)


class KernelRidgeSpec(KernelFields):
    """Ridge regression in the feature space of a kernel."""

    type: Literal["kernel_ridge"]

    habits = KERNEL_RIDGE
    examples = ({"type": "kernel_ridge", "penalty": 0.01},)

    def estimator(self) -> KernelRidge:
        return KernelRidge(self.intercept, self.penalisation(), self.kernel_options())


_Types = OlsSpec | RidgeSpec | LassoSpec | ElasticNetSpec | LogisticSpec | GlmSpec | KernelRidgeSpec


class ModelSpec(RootModel[Annotated[_Types, Field(discriminator="type")]]):
    """The type of model, and its options."""


TYPES: dict[str, type[Spec]] = {
    get_args(spec.model_fields["type"].annotation)[0]: spec for spec in get_args(_Types)
}
