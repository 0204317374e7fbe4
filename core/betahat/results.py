"""What a model type hands back from a fit."""

from collections.abc import Callable
from dataclasses import field
from typing import Any, TypeAlias, TypedDict

from betahat.arrays import Floats
from betahat.batch import Batch
from betahat.blocks import Blocks
from betahat.families import Family, Gaussian
from betahat.inference.coefficients import Coefficients
from betahat.inference.diagnostics import Diagnostics
from betahat.notices import Notice
from betahat.predictors import Predictor
from betahat.selection.path import Path
from betahat.state import stored

# Makes each training row's prediction by a fit that did not see it.
HeldOut: TypeAlias = Callable[[], Blocks[tuple[Batch, Floats]]]


class Statistics(TypedDict, total=False):
    """Those that apply. One that is undefined is NaN or infinite."""

    r_squared: float
    adj_r_squared: float
    sigma: float
    f_statistic: float
    f_p_value: float
    df_model: float
    df_residual: float
    log_likelihood: float
    aic: float
    bic: float
    deviance: float
    null_deviance: float
    dispersion: float
    theta: float
    effective_df: float
    iterations: int
    converged: bool


@stored("applied_penalty")
class AppliedPenalty:
    value: float
    l1_ratio: float
    gamma: float | None
    glmnet: dict[str, Any] | None  # that tool's arguments for the same fit
    sklearn: dict[str, Any] | None


@stored("decision")
class Decision:
    """Of two classes, the positive is predicted from this probability on."""

    positive: int = 1
    threshold: float = 0.5


@stored("fit")
class Fit:
    predictor: Predictor
    statistics: Statistics
    coefficients: Coefficients | None = None
    penalty: AppliedPenalty | None = None
    diagnostics: Diagnostics | None = None
    path: Path | None = None
    held_out: HeldOut | None = None  # on the folds of its tuning; dropped before it is stored
    family: Family = field(default_factory=Gaussian)  # measures a regression's errors
    decision: Decision = field(default_factory=Decision)
    notices: tuple[Notice, ...] = ()
    settled: dict[str, Any] = field(default_factory=dict)  # defaults that depended on the table
