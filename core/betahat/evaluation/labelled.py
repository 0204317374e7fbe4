"""A stored model's predictions for a table's rows, beside the targets that the table gives."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from betahat.data.arrays import Bools, Floats
from betahat.data.table import Frame, Table, match_columns
from betahat.design.usable_rows import require_exposures
from betahat.encoding.encoder import Encoder
from betahat.encoding.expressions import Apply, Cell, Combine, Expression, undefined
from betahat.encoding.inputs import Target
from betahat.encoding.levels import UNSEEN, labelled
from betahat.encoding.screening import FLAG_CODES, FlagCode, Policies, Policy, Screened, count_flags
from betahat.errors import DataError, quote, quote_some
from betahat.estimation.predictors import links_of, log_probabilities
from betahat.estimation.results import Fit
from betahat.likelihoods.families import Family, Gaussian
from betahat.likelihoods.links import LINKS_OF_RATES
from betahat.pipeline.flags import flag_columns
from betahat.pipeline.model import Model
from betahat.pipeline.original_scale import OriginalScale
from betahat.pipeline.predict import finite, predict_frame
from betahat.pipeline.scored import Scored

_FAULTS: dict[FlagCode, str] = {
    "missing_value": "has no value",
    "unseen_level": "has an unseen level",
    "undefined": "leaves a term undefined",
}


def policies_as_fitted(model: Model, on_unusable: Policy | None) -> Policies:
    """Unless told otherwise, treats missing values as the fit did, and refuses an unseen level."""
    as_fitted: Policy = "null" if model.missing == "drop" else "error"
    missing: Policy = "impute" if model.imputes else on_unusable or as_fitted
    return Policies(missing, on_unusable or "error", "error" if missing == "error" else "null")


class Exposure(NamedTuple):
    """What the predictions are about proportional to."""

    label: str
    expression: Expression

    @classmethod
    def of(cls, encoder: Encoder, target: Target, fit: Fit) -> "Exposure | None":
        links = links_of(fit.predictor)
        if target.classes or links <= LINKS_OF_RATES:
            return cls.among_offsets(encoder, multiply=links == {"log"})
        return None

    @classmethod
    def among_offsets(cls, encoder: Encoder, *, multiply: bool) -> "Exposure | None":
        """Of several logarithms the last, as the role's own is. Offsets that `multiply` the mean
        by their exponential are the logarithm of an exposure, whatever they look like."""
        for label, offset in reversed(encoder.offsets):
            match offset:
                case Apply("log", Cell(position) as cell):
                    return cls(encoder.inputs.names[position], cell)
                case Apply("log", operand):
                    return cls(label.removeprefix("log(").removesuffix(")"), operand)
        if not (encoder.offsets and multiply):
            return None
        labels, offsets = zip(*encoder.offsets, strict=True)
        total = Combine(offsets, ("+",) * (len(offsets) - 1))
        return cls(f"exp({' + '.join(labels)})", Apply("exp", total))

    def __call__(self, screened: Screened) -> Floats:
        return self.expression(screened.cells).copy()  # or it might keep all the cells alive


class Labelled(NamedTuple):
    """Of some rows, those that have a target and a prediction."""

    is_used: Bools
    scored: Scored | None
    flags: Counter[tuple[int, int]]  # rows, by the column's position and the code's


@dataclass(frozen=True)
class TableScorer:
    """Reads frames of the `columns`: the model's inputs, then those of its target."""

    model: Model
    policies: Policies
    nulls: bool  # whether to give up the rows that the fit leaves open
    scale: OriginalScale | None

    @property
    def family(self) -> Family:
        return self.model.fit.family if self.scale is None else Gaussian()

    @property
    def exposure(self) -> Exposure | None:
        model = self.model
        if self.scale is None:
            return Exposure.of(model.encoder, model.target, model.fit)
        is_natural = self.scale.log_base == 1
        return Exposure.among_offsets(model.encoder, multiply=True) if is_natural else None

    def columns(self, table: Table) -> list[str]:
        names = self.model.encoder.inputs.names + self.model.target.inputs.names
        return list(match_columns(table, names))

    def __call__(self, frame: Frame, weights: Floats) -> Labelled:
        model, width = self.model, len(self.model.encoder.inputs.names)
        y = self._target(frame.columns(width, frame.cells.shape[1]))
        is_used = ~np.isnan(y + weights)
        if not is_used.any():
            return Labelled(is_used, None, Counter())
        features, y, weights = frame.columns(0, width).take(is_used), y[is_used], weights[is_used]
        screened, predicted = predict_frame(model, features, self.policies, nulls=self.nulls)
        if self.scale is not None:
            y = self.scale.undo(y)
            predicted = finite(self.scale.mean(predicted), features, screened)
        scored = Scored(y, predicted, weights)
        if model.classes:
            logs = log_probabilities(model.fit.predictor, screened.x, screened.offset, predicted)
            scored = replace(scored, logs=logs)
        if (exposure := self.exposure) is not None:
            scored = replace(scored, exposure=exposure(screened))
        is_used[is_used] = screened.usable
        usable = scored.take(screened.usable) if is_used.any() else None
        return Labelled(is_used, usable, count_flags(screened.flags))

    def _target(self, frame: Frame) -> Floats:
        """NaN where it is missing."""
        target = self.model.target
        cells = target.inputs.code(frame)
        for row, position in np.argwhere((cells == UNSEEN) & target.inputs.categorical)[:1]:
            name = target.inputs.names[position]
            labels, codes = labelled(frame, int(position))
            label, levels = labels[int(codes[row])], target.inputs.levels[name]
            raise DataError(
                f"Row {frame.rows[row]} has {quote(label)} in {quote(name)}, and the model knows "
                f"only {quote_some(levels.labels)}. {levels.hint(label)} Mend or remove the row."
            )
        y, present = target.expression(cells), ~np.isnan(cells).any(axis=1)
        if (wrong := present & ~np.isfinite(y)).any():
            raise undefined(target.label, frame.rows[wrong.argmax()])
        if not target.classes:
            family = self.model.fit.family
            family.support.require(y[present], frame.rows[present], target.label, family.name)
        return np.where(present, y, np.nan)


def check_exposures(model: Model, table: Table) -> None:
    """For when a term has turned out undefined: if an exposure is why, that says more."""
    for _, offset in model.encoder.offsets:
        match offset:
            case Apply("log", Cell(position)):
                name = match_columns(table, model.encoder.inputs.names)[position]
                require_exposures(table.read([name]), 0, name, table)


def no_usable_rows(
    model: Model,
    n_sent: int,
    flags: Counter[tuple[int, int]],
    weights: str | None,
    needed: Sequence[str],
) -> DataError:
    """Why none of the rows sent, whose weight is not 0, was used. `needed` are any targets."""
    if weights is not None and not n_sent:
        return DataError(f"Every weight in {quote(weights)} is 0. Give some rows more.")
    names, causes = flag_columns(model), []
    for (position, code), count in flags.most_common():
        if fault := _FAULTS.get(FLAG_CODES[code]):
            causes.append(f"{quote(names[position])} {fault} in {count:,} of {n_sent:,}")
    columns = [*needed, *([] if weights is None else [weights])]
    values = f"a value of {'each of ' * (len(columns) > 1)}{quote_some(columns)}"
    if not causes:
        return DataError(f"No row has {values}. Send some that do, with the model's inputs.")
    wanted = f"both {values} and usable inputs" if columns else "usable inputs"
    return DataError(f"No row has {wanted}: {', '.join(causes[:5])}. Mend those cells.")
