"""What tuning tried, as the model keeps it."""

from betahat.arrays import Floats
from betahat.state import stored


@stored("trial")
class Trial:
    """The best penalty at one setting of the other options."""

    l1_ratio: float
    gamma: float | None
    penalty: float
    cv_error: float


@stored("path")
class Path:
    """At the setting that won."""

    penalties: Floats  # descending
    coefficients: Floats | None  # by penalty, class and term, intercept first; None for a kernel
    cv_error: Floats
    cv_std_error: Floats
    best: int
    one_se: int  # the strongest penalty within a standard error of the best
    trials: tuple[Trial, ...]
