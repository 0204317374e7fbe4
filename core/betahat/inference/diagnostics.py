"""The checks of a model's assumptions, as the model keeps them."""

from betahat.arrays import Floats, Ints
from betahat.inference.influence import WorkingModel
from betahat.state import stored


@stored("influential")
class Influential:
    """The rows with the largest Cook's distances, largest first."""

    cooks_distance: Floats
    rows: Ints
    leverage: Floats
    studentized: Floats
    remote_rows: Ints  # those of the highest leverage


@stored("diagnostics")
class Diagnostics:
    vif: Floats  # by design column; NaN where aliased
    condition_number: float
    tests: dict[str, tuple[float, float]]  # by name: the statistic and its p-value
    # Absent where rows have no single residual, or the fit has no finite optimum.
    influential: Influential | None = None
    working: WorkingModel | None = None
