"""What a model type is. Its `fit` gives a predictor, whose capabilities are in `predictors`."""

from typing import Protocol

from betahat.design.design import Design
from betahat.design.roles import Needs
from betahat.results import Fit


class Estimator(Protocol):
    """A model type with its options."""

    @property
    def needs(self) -> Needs: ...

    def fit(self, design: Design) -> Fit: ...
