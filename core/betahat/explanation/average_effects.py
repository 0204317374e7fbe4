"""The average, over a table's rows, of what a change in an input does to the prediction.

As in the R package marginaleffects, the rows count as fixed, and errors are by the delta method.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from betahat import progress
from betahat.data.arrays import Floats, Ints, take_rows
from betahat.data.blocks import Blocks, block_rows
from betahat.data.limits import Limits
from betahat.data.table import Frame, Label, Table, match_columns
from betahat.design.column_statistics import read_weights
from betahat.encoding.screening import Policy, count_flags, screen
from betahat.errors import OptionError, UndefinedError
from betahat.estimation.predictors import linear_part
from betahat.evaluation.groups import Groups
from betahat.evaluation.labelled import check_exposures, no_usable_rows, policies_as_fitted
from betahat.explanation.changes import Change, Contrasts, LeftOut, Slope, changes_of
from betahat.explanation.responses import Response, Scale
from betahat.explanation.row_effects import Averaged, Rows, Sums
from betahat.inference.coefficients import wald_table
from betahat.pipeline.model import Model
from betahat.pipeline.original_scale import OriginalScale
from betahat.pipeline.predict import weights_column

MOST_EFFECTS = 20_000
_COPIES = 4  # of the Jacobians, as blocks' sums are merged


@dataclass(frozen=True)
class EffectOptions:
    inputs: Sequence[str] | None = None
    between: Mapping[str, Sequence[Label]] = field(default_factory=dict)
    by: str | None = None
    scale: Scale = "response"
    original_scale: bool = False
    level: float | None = None
    on_unusable: Policy | None = None


class Effect(NamedTuple):
    input: str
    contrast: str | None
    group: Label | None
    class_label: Label | None
    n_rows: int
    figures: tuple[float, ...]  # as a coefficient's `WaldTable`
    flags: list[str]
    base: str | None
    term: str | None


@dataclass(frozen=True)
class AverageEffects:
    n_rows: int
    n_dropped: int
    weights: str | None
    effects: list[Effect]
    left_out: list[LeftOut]
    flags: Counter[tuple[int, int]]  # of the rows, as in an evaluation


class _Totals(NamedTuple):
    n_sent: int
    flags: Counter[tuple[int, int]]
    n_rows: Ints  # by group, like the next
    weights: Floats
    effects: list[Sums]  # none for a block without usable rows

    def merge(self, other: "_Totals") -> "_Totals":
        effects = list(map(Sums.merge, self.effects, other.effects))
        return _Totals(
            self.n_sent + other.n_sent,
            self.flags + other.flags,
            self.n_rows + other.n_rows,
            self.weights + other.weights,
            effects or self.effects or other.effects,
        )


@np.errstate(all="ignore")
def average_effects(
    model: Model, table: Table, options: EffectOptions, limits: Limits
) -> AverageEffects:
    """One pass, and one more with `by`."""
    if options.original_scale and options.scale == "link":
        raise OptionError("Give `original_scale` or the `scale` of the link, not both.", "scale")
    changes, left_out = changes_of(model.encoder, options.inputs, options.between)
    scale = OriginalScale.of(model) if options.original_scale else None
    response = Response.of(model.fit.predictor, options.scale, scale)
    with progress.stage(0, 0.05):
        groups = None if options.by is None else Groups.of(table, options.by)
    coefficients = model.fit.coefficients
    has_errors = bool(response and coefficients and coefficients.covariance)
    averaged = Averaged(model, response, scale, has_errors, groups.count if groups else 1)
    _admit(averaged, changes, len(groups.levels.labels) if groups else 1, limits)

    weights = weights_column(model, table)
    with progress.stage(0.05, 1, passes=1):
        try:
            blocks = _summed(averaged, changes, table, groups, weights, options.on_unusable)
            totals = blocks.reduce(lambda block: block, _Totals.merge)
        except UndefinedError:
            check_exposures(model, table)
            raise
    if not (n_rows := int(totals.n_rows.sum())):
        raise no_usable_rows(model, totals.n_sent, totals.flags, weights, needed=())
    labels = groups.labels if groups else [None]
    effects = list(_effects(averaged, changes, totals, labels, options))
    return AverageEffects(n_rows, totals.n_sent - n_rows, weights, effects, left_out, totals.flags)


def _admit(averaged: Averaged, changes: Sequence[Change], n_groups: int, limits: Limits) -> None:
    model = averaged.model
    n_outcomes = len(model.classes) if len(model.classes) > 2 else 1
    count = n_outcomes * sum(len(_contrasts(change)) for change in changes)
    if count * n_groups > MOST_EFFECTS:
        raise OptionError(
            f"That would be {count * n_groups:,} effects"
            f"{f', {count:,} in each of {n_groups:,} groups' * (n_groups > 1)}, and the limit is "
            f"{MOST_EFFECTS:,}. Choose fewer `inputs`, two levels in `between`, or fewer groups.",
            "by" if n_groups > 1 else "inputs",
        )
    if averaged.wants_jacobian:
        floats = _COPIES * count * averaged.n_groups * n_outcomes * (model.encoder.width + 1)
        limits.require_memory(floats, "Finding these effects' errors", "Choose fewer `inputs`.")


def _contrasts(change: Change) -> Sequence[str | None]:
    return [None] if isinstance(change, Slope) else change.labels


def _summed(
    averaged: Averaged,
    changes: Sequence[Change],
    table: Table,
    groups: Groups | None,
    weights: str | None,
    on_unusable: Policy | None,
) -> Blocks[_Totals]:
    model, count = averaged.model, averaged.n_groups
    encoder, policies = model.encoder, policies_as_fitted(model, on_unusable)
    width = len(encoder.inputs.names)

    @np.errstate(all="ignore")
    def of_frame(frame: Frame) -> _Totals:
        row_weights = np.ones(len(frame.rows)) if weights is None else read_weights(frame, weights)
        n_sent = int(np.count_nonzero(row_weights))
        if not (is_used := row_weights > 0).all():
            frame, row_weights = frame.take(is_used), row_weights[is_used]
        screened = screen(encoder, frame.columns(0, width), policies)
        members = np.zeros(len(row_weights), np.int64)
        if groups:
            members = groups(frame.columns(width, width + 1))
        cells = np.zeros((len(members), width + 1), order="F")
        cells[:, :width] = screened.cells
        kept = slice(None) if screened.unusable is None else screened.usable
        x, members, row_weights = screened.x.take(kept), members[kept], row_weights[kept]
        rows = Rows(
            averaged, x, screened.offset[kept], take_rows(cells, kept), row_weights, members
        )
        effects = [sums for change in changes if len(x) for sums in rows.effects(change)]
        n_rows = np.bincount(members, minlength=count)
        totals = np.bincount(members, row_weights, count).astype(np.float64)
        return _Totals(n_sent, count_flags(screened.flags), n_rows, totals, effects)

    dense = encoder.width if averaged.response is None else encoder.row_floats
    gradients = len(model.classes) ** 2 if averaged.wants_jacobian else len(model.classes)
    most_rows = block_rows(2 * dense + gradients)
    others = [*([groups.column] if groups else []), *([] if weights is None else [weights])]
    frames = table.read([*match_columns(table, encoder.inputs.names), *others])
    return frames.flat_map(lambda frame: map(of_frame, frame.split(most_rows)))


def _effects(
    averaged: Averaged,
    changes: Sequence[Change],
    totals: _Totals,
    groups: Sequence[Label | None],
    options: EffectOptions,
) -> Iterator[Effect]:
    model, present = averaged.model, np.flatnonzero(totals.n_rows)
    table, weights = model.fit.coefficients, totals.weights[present, None]
    df = table.covariance.df if table and table.covariance else np.inf
    level = options.level or (table.level if table else 0.95)
    is_curved = not (averaged.response and averaged.response.is_linear)
    named = [(change, contrast) for change in changes for contrast in _contrasts(change)]
    for (change, contrast), sums in zip(named, totals.effects, strict=True):
        estimates, doubts = sums.values[present] / weights, sums.doubts[present]
        errors = np.full(estimates.shape, np.nan)
        if averaged.wants_jacobian:
            errors = _errors(model, sums.jacobian[present]) / weights
            errors[sums.is_decided[present]] = np.nan
        if averaged.scale is not None:  # every effect is in proportion to that factor
            errors = np.hypot(errors, estimates * np.sqrt(averaged.scale.smearing_variance))
        is_open = doubts[:, :1]
        is_separated = doubts[:, 1:] | (sums.at_limits[present] > 0)
        is_undefined = ~np.isfinite(estimates) & ~is_open
        is_explained = is_open | is_separated | is_undefined
        lacks_error = np.isnan(errors) & averaged.wants_jacobian & ~is_explained
        estimates[is_open | is_undefined], errors[is_explained] = np.nan, np.nan
        is_offset = not (
            change.derivatives if isinstance(change, Slope) else change.varied.columns.size
        )
        tested = np.nan if is_offset else 0.0  # a test would only say that the means are not 0
        figures = np.stack(wald_table(estimates, errors, df, level, tested), axis=-1).tolist()
        of_levels = (
            (change.base_label, change.term) if isinstance(change, Contrasts) else (None, None)
        )
        classes = model.classes[-estimates.shape[1] :] if len(model.classes) > 2 else [None]
        for row, group in enumerate(present.tolist()):
            for at, label in enumerate(classes):
                causes = {
                    "not_estimable": is_open[row, 0],
                    "separated": is_separated[row, at],
                    "undefined": is_undefined[row, at],
                    "no_interval": lacks_error[row, at],
                    "offset": is_offset,
                    "steps": isinstance(change, Slope) and change.has_steps,
                    "binary": isinstance(change, Slope) and change.is_binary and is_curved,
                    "extrapolation": isinstance(change, Contrasts) and change.is_extrapolation,
                }
                flags = [flag for flag, applies in causes.items() if applies]
                n_rows, own = int(totals.n_rows[group]), tuple(figures[row][at])
                yield Effect(
                    change.input, contrast, groups[group], label, n_rows, own, flags, *of_levels
                )


def _errors(model: Model, jacobian: Floats) -> Floats:
    """By group and outcome. Absorbed levels, and the constant among them, have no covariance."""
    assert model.fit.coefficients is not None
    covariance, width = model.fit.coefficients.covariance, model.encoder.regressors.width + 1
    if model.encoder.shrunk:  # whose coefficients the table leaves out
        covariance, width = linear_part(model.fit.predictor).covariance, model.encoder.width + 1
    assert covariance is not None
    rows = jacobian[..., :width].reshape(jacobian.shape[0] * jacobian.shape[1], -1)
    among = np.flatnonzero(rows.any(axis=0))
    errors = covariance.of_combinations(among, rows[:, among]).std_errors()
    errors = errors.reshape(jacobian.shape[:2])
    if model.encoder.n_absorbed:
        errors[jacobian[..., width:].any(axis=(2, 3))] = np.nan
    return errors
