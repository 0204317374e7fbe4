"""What the classifiers share: two classes through the logit, more through the softmax."""

from dataclasses import dataclass, replace

import numpy as np

from betahat.arrays import Floats
from betahat.blocks import mapped
from betahat.design.design import Design
from betahat.design.levels import spell
from betahat.design.names import Names
from betahat.errors import OptionError, quote, quote_some
from betahat.families import Binomial
from betahat.inference.coefficients import Coefficients, Covariance
from betahat.losses import GlmLoss, Loss, SoftmaxLoss
from betahat.predictors import Linear, LogOdds, Predictor, Softmax
from betahat.results import Decision
from betahat.table import Label


@dataclass(frozen=True)
class Labelling:
    """What the user said of two classes, if anything."""

    positive: Label | None = None
    threshold: float | None = None


def outputs_of(design: Design, *, baseline: bool) -> int:
    return 1 if len(design.classes) == 2 else len(design.classes) - baseline


@dataclass(frozen=True)
class Classes:
    """A classification posed as a loss. Of two classes, y is 1 for the positive."""

    design: Design
    decision: Decision
    baseline: bool  # whether the first of several classes has no coefficients of its own

    @classmethod
    def of(cls, design: Design, labelling: Labelling, *, baseline: bool) -> "Classes":
        classes, positive, threshold = design.classes, labelling.positive, labelling.threshold
        if len(classes) > 2:
            for field, given in (
                ("model.positive_class", positive is not None),
                ("model.threshold", threshold is not None),
                ("offset", bool(design.encoder.offsets)),
            ):
                if given:
                    raise OptionError(
                        f"`{field}` is for two classes, and the target has {len(classes)}. "
                        "Leave it out.",
                        field,
                    )
            return cls(design, Decision(), baseline)

        index = (
            1 if positive is None else Names(list(map(spell, classes))).position(spell(positive))
        )
        if index is None:
            assert positive is not None
            raise OptionError(
                f"`positive_class` is {quote(positive)}, but the classes are "
                f"{quote_some(classes)}. Choose one of them.",
                "model.positive_class",
            )
        if index == 0:
            flipped = mapped(design.batches, lambda batch: replace(batch, y=1 - batch.y))
            design = replace(design, batches=flipped)
        return cls(design, Decision(index, 0.5 if threshold is None else threshold), baseline)

    @property
    def are_two(self) -> bool:
        return len(self.design.classes) == 2

    @property
    def loss(self) -> Loss:
        if self.are_two:
            return GlmLoss(Binomial(), "logit")
        return SoftmaxLoss(len(self.design.classes), self.baseline)

    @property
    def settled(self) -> dict[str, Label]:
        if not self.are_two:
            return {}
        positive = self.design.classes[self.decision.positive]
        return {"positive_class": positive, "threshold": self.decision.threshold}

    def coefficients(self, estimates: Floats) -> Coefficients:
        labels = None if self.are_two else self.design.classes[self.baseline :]
        return Coefficients(estimates, self.design.intercept, labels, are_log_ratios=True)

    def predictor(self, coefficients: Floats, covariance: Covariance | None = None) -> Predictor:
        if self.are_two:
            return LogOdds(Linear(coefficients[0], "logit", covariance), self.decision.positive)
        return Softmax(np.pad(coefficients, [(int(self.baseline), 0), (0, 0)]).T.copy())
