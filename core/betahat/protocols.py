"""What a model type is. Its `fit` gives a predictor, whose capabilities are in `predictors`."""

from typing import Protocol, runtime_checkable

from betahat.design.design import Design
from betahat.design.roles import Needs
from betahat.results import Fit


class Estimator(Protocol):
    """A model type with its options."""

    @property
    def needs(self) -> Needs: ...

    def admit(self, design: Design) -> None:
        """Refuses at once a fit that would pass the design's limits."""

    def fit(self, design: Design) -> Fit: ...


@runtime_checkable
class FitsSeveral(Protocol):
    @property
    def n_fits(self) -> int: ...


def n_fits(estimator: Estimator) -> int:
    return estimator.n_fits if isinstance(estimator, FitsSeveral) else 1
