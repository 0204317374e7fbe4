"""What the classifiers share: two classes through the logit, more through the softmax."""

from dataclasses import dataclass, replace

import numpy as np

from betahat.data.arrays import Floats
from betahat.data.batch import Batch
from betahat.data.blocks import mapped
from betahat.data.summaries import through
from betahat.data.table import Label, Names
from betahat.design.design import Design
from betahat.encoding.levels import spell
from betahat.errors import OptionError, quote, quote_some
from betahat.estimation.predictors import Linear, LogOdds, Predictor, Softmax
from betahat.estimation.results import Decision, Fit
from betahat.inference.coefficients import Coefficients
from betahat.inference.covariance import Covariance
from betahat.likelihoods.families import Binomial
from betahat.likelihoods.losses import GlmLoss, Loss, SoftmaxLoss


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
            design = replace(design, batches=mapped(design.batches, _flipped))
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

    def labelled(self, fit: Fit) -> Fit:
        """With its decision, and ready to be examined on rows whose classes are in their order."""
        fit, examine = replace(fit, decision=self.decision, settled=self.settled), fit.examine
        if examine is None or self.decision.positive:
            return fit

        async def examine_flipped(fit: Fit) -> Fit:
            fit = await through(_flipped, examine(fit))
            return replace(fit, notable_rows=fit.notable_rows and _flipped(fit.notable_rows))

        return replace(fit, examine=examine_flipped)

    def coefficients(self, estimates: Floats) -> Coefficients:
        labels = None if self.are_two else self.design.classes[1 if self.baseline else 0 :]
        return Coefficients(estimates, self.design.intercept, labels, are_log_ratios=True)

    def predictor(self, coefficients: Floats, covariance: Covariance | None = None) -> Predictor:
        if self.are_two:
            return LogOdds(Linear(coefficients[0], "logit", covariance), self.decision.positive)
        return Softmax(np.pad(coefficients, [(int(self.baseline), 0), (0, 0)]).T.copy())


def _flipped(batch: Batch) -> Batch:
    return replace(batch, y=1 - batch.y)
