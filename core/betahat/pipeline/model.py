"""A whole model, encoder and all, as it is stored."""

from betahat.data.table import Label
from betahat.design.roles import MissingPolicy, WeightKind, fills_gaps
from betahat.encoding.encoder import Encoder
from betahat.encoding.inputs import Target, spellings_of
from betahat.encoding.screening import Policies, Policy
from betahat.estimation.results import Fit

# No field names its stored class, and whoever opens a model must know them all.
from betahat.inference import face_covariance  # noqa: F401
from betahat.notices import Notice
from betahat.pipeline.record import Record
from betahat.selection.conformal import Conformal
from betahat.state import stored


@stored("model")
class Model:
    encoder: Encoder
    target: Target
    intercept: bool
    fit: Fit
    record: Record
    conformal: Conformal | None
    n_rows: int
    n_observations: float  # the rows, each counted by its frequency weight
    n_dropped: int
    missing: MissingPolicy
    weights: str | None
    weight_kind: WeightKind
    inputs_ordered: bool
    table_notices: tuple[Notice, ...]

    @property
    def classes(self) -> tuple[Label, ...]:
        return self.target.classes or ()

    @property
    def positive_class(self) -> Label | None:
        return self.classes[self.fit.decision.positive] if len(self.classes) == 2 else None

    @property
    def date_spellings(self) -> dict[str, str]:
        return spellings_of(self.encoder.inputs, self.target.inputs)

    @property
    def imputes(self) -> bool:
        return fills_gaps(self.missing)

    def policies(self, on_unusable: Policy) -> Policies:
        """For new rows. A model that filled gaps in training goes on filling them."""
        return Policies("impute" if self.imputes else on_unusable, on_unusable, on_unusable)

    @property
    def is_gaussian(self) -> bool:
        return not self.classes and self.fit.family.name == "gaussian"

    @property
    def notices(self) -> tuple[Notice, ...]:
        return self.table_notices + self.fit.notices
