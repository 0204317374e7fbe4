"""From a table and its roles to a design, in passes over row blocks."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf

import numpy as np

from betahat.arrays import Bools, Floats
from betahat.batch import Batch, Size
from betahat.blocks import Blocks, block_rows, mapped, spans, total
from betahat.design.census import Census, Gaps, Weighted, read_weights
from betahat.design.design import Design
from betahat.design.encoder import INTERCEPT, Encoder, Part, code_terms
from betahat.design.inputs import Inputs
from betahat.design.levels import Levels, labelled, similar_levels
from betahat.design.roles import Casting, Needs, Roles, cast
from betahat.design.screening import refuse_undefined
from betahat.design.target import Target, check_classes, holds_classes, learn_target
from betahat.design.terms import columns_of, label_of
from betahat.design.transforms import Learner, Rows, undefined
from betahat.design.variables import Factor
from betahat.errors import DataError, LimitError, OptionError, quote, quote_some
from betahat.limits import Limits
from betahat.notices import Notice
from betahat.table import Frame, Table

# Between these sizes, sums of squares neither overflow nor vanish.
_SMALLEST, _LARGEST = 1e-145, 1e145


@dataclass(frozen=True)
class Learned:
    design: Design
    n_dropped: int
    weights: str | None
    inputs_ordered: bool  # whether the user chose the inputs' order
    notices: Sequence[Notice]


def learn_design(table: Table, roles: Roles, needs: Needs, limits: Limits) -> Learned:
    casting, rows, gaps, empty = _cast_and_look(table, roles, needs, limits)
    rows = _without_gaps(rows, casting, gaps, roles)
    census = Census.of(rows, _most_levels(casting, gaps, needs, limits))
    for position, name in enumerate(casting.features):
        if position in census.tallies and name not in casting.categorical:
            census.tallies[position].refuse_disguises(name)

    deciles = census.deciles(rows)
    inputs = census.inputs(
        [*casting.features, *casting.offsets],
        0,
        gaps,
        deciles,
        imputable=set(casting.features).difference(columns_of(casting.formula.offsets)),
        too_many_levels="Merge its rare levels, or leave it out.",
    )
    responses = census.inputs(
        casting.responses,
        casting.response_start,
        gaps,
        deciles,
        imputable=(),
        too_many_levels="A regression needs numbers as its target, and a classifier few classes.",
    )
    groups = {
        name: census.tallies[position].levels(name, "")
        for position, name in enumerate(needs.groups, casting.group_start)
    }

    def learner(columns: Inputs, start: int) -> Learner:
        def code(block: Weighted) -> Rows:
            return Rows(block.frame.rows, _coded(columns, block.frame, start), block.copies)

        return Learner(columns, mapped(rows, code), casting.base_levels, limits)

    response = casting.formula.response
    target = learn_target(response, needs.task, learner(responses, casting.response_start))
    encoder = _learn_encoder(casting, learner(inputs, 0))
    batches = rows.flat_map(lambda block: _batches(block, casting, encoder, target, groups))
    batches = limits.keep(batches, census.n_rows * (encoder.width + len(casting.columns)))
    design = Design(
        batches,
        Size.of(batches),
        encoder,
        target,
        casting.formula.intercept,
        {name: levels.labels for name, levels in groups.items()},
        limits,
    )
    _check_values(design)

    n_dropped = gaps.n_rows - census.n_rows
    implied = [name for name in inputs.names if name in casting.formula.implied]
    notices = [
        *_drop_notices(casting, gaps, n_dropped, roles),
        *_input_notices(casting, design, empty),
    ]
    return Learned(design, n_dropped, casting.weights, table.ordered or len(implied) < 2, notices)


def _cast_and_look(
    table: Table, roles: Roles, needs: Needs, limits: Limits, empty: Sequence[str] = ()
) -> tuple[Casting, Blocks[Weighted], Gaps, Sequence[str]]:
    """Reads the rows of positive weight. A default feature that turns out empty is cast out."""
    casting = cast(table, roles, needs, limits, empty)
    _check_width(len(casting.formula.terms), limits)

    def weigh(frame: Frame) -> list[Weighted]:
        ones = np.ones(len(frame.rows))
        if casting.weights is None:
            return [Weighted(frame, ones, ones)]
        weights = read_weights(frame, casting.weights)
        copies = weights if roles.weight_kind == "frequency" else ones
        return Weighted(frame, weights, copies).where(weights != 0)

    rows = table.read(casting.columns).flat_map(weigh)
    gaps = Gaps.of(rows)
    hollow = [casting.columns[at] for at in np.flatnonzero(gaps.n_missing == gaps.n_rows)]
    if not hollow:
        return casting, rows, gaps, empty
    if named := [name for name in hollow if empty or name not in casting.formula.implied]:
        raise DataError(f"Column {quote(named[0])} has no values. Fill it, or do not use it.")
    return _cast_and_look(table, roles, needs, limits, hollow)


def _without_gaps(
    rows: Blocks[Weighted], casting: Casting, gaps: Gaps, roles: Roles
) -> Blocks[Weighted]:
    """The rows that the `missing` policy keeps."""
    required = _required(casting, gaps, roles)
    if not required:
        return rows
    if roles.missing == "error":
        first = min(required, key=lambda position: gaps.first_missing[position])
        raise DataError(
            f"Column {quote(casting.columns[first])} has no value in row "
            f'{gaps.first_missing[first]}. Fill it, or set `missing` to "drop" or "impute".'
        )

    def complete(block: Weighted) -> Bools:
        return np.asarray(~np.isnan(block.frame.cells[:, required]).any(axis=1))

    if not total(rows, lambda block: (complete(block).sum(),))[0]:
        worst = casting.columns[max(required, key=lambda position: gaps.n_missing[position])]
        raise DataError(
            f"Every row has a missing value, most often in {quote(worst)}. Leave out the columns "
            'with the most gaps, or set `missing` to "impute".'
        )
    return rows.flat_map(lambda block: block.where(complete(block)))


def _required(casting: Casting, gaps: Gaps, roles: Roles) -> list[int]:
    """The positions of the columns that have gaps which are not imputed."""
    in_offsets = set(columns_of(casting.formula.offsets))
    imputed = len(casting.features) if roles.missing == "impute" else 0
    positions: list[int] = np.flatnonzero(gaps.n_missing).tolist()
    return [at for at in positions if at >= imputed or casting.features[at] in in_offsets]


def _most_levels(casting: Casting, gaps: Gaps, needs: Needs, limits: Limits) -> dict[int, float]:
    """The categorical columns by position, each with its limit. Clusters have none."""
    positions = {at for at, name in enumerate(casting.features) if name in casting.categorical}
    if holds_classes(casting.formula.response, needs.task):
        positions.add(casting.response_start)
    groups = range(casting.group_start, casting.group_start + len(casting.groups))
    return dict.fromkeys(positions | gaps.text, limits.levels) | dict.fromkeys(groups, inf)


def _coded(inputs: Inputs, frame: Frame, start: int) -> Floats:
    """Training cells in the model's coding. Any gap that is left in them is to be imputed."""
    cells = inputs.code(frame.columns(start, start + len(inputs.names)))
    return np.where(np.isnan(cells), inputs.typical, cells) if inputs.n_missing.any() else cells


def _learn_encoder(casting: Casting, learner: Learner) -> Encoder:
    formula, inputs = casting.formula, learner.inputs
    for node in formula.variables:
        if not any(True for _ in columns_of([node])):
            raise node.place.fault(f"{quote(str(node))} reads no column. Remove it.")
    parts = tuple(
        Part(
            label_of(node),
            tuple(inputs.positions[name] for name in dict.fromkeys(columns_of([node]))),
            learner.variable(node),
        )
        for node in formula.variables
    )
    offsets = tuple((label_of(node), learner.expression(node)) for node in formula.offsets)
    encoder = Encoder(inputs, parts, code_terms(formula.terms, parts, formula.intercept), offsets)

    _check_width(encoder.width, learner.limits)
    if not encoder.width and not formula.intercept:
        raise OptionError("The model has no terms and no intercept. Give it at least one.")
    factors = {inputs.names[i] for p in parts if isinstance(p.variable, Factor) for i in p.reads}
    for name in casting.base_levels.keys() - factors:
        raise OptionError(
            f"Column {quote(name)} has a base level, but is not a categorical feature. List it in "
            "`categorical`, or remove it from `base_levels`.",
            "base_levels",
        )
    [(name, count)] = Counter([INTERCEPT, *encoder.column_names]).most_common(1)
    if count > 1:
        raise DataError(f"Two coefficients would be named {quote(name)}. Rename that column.")
    return encoder


def _check_width(width: int, limits: Limits) -> None:
    if width > limits.design_columns:
        raise LimitError(
            f"The model has over {limits.design_columns:,} design columns, the limit "
            "(BETAHAT_MAX_DESIGN_COLUMNS). Use fewer features, levels or interactions."
        )


def _batches(
    block: Weighted, casting: Casting, encoder: Encoder, target: Target, groups: dict[str, Levels]
) -> Iterator[Batch]:
    frame = block.frame
    cells = _coded(encoder.inputs, frame, 0)
    y = target.expression(_coded(target.inputs, frame, casting.response_start))
    if not (finite := np.isfinite(y)).all():
        raise undefined(target.label, frame.rows[finite.argmin()])
    codes = {
        name: levels.recode(*labelled(frame, position)).astype(np.int64)
        for position, (name, levels) in enumerate(groups.items(), casting.group_start)
    }
    no_x, no_offset = cells[:, :0], np.zeros(len(y))
    whole = Batch(frame.rows, no_x, y, block.weights, block.copies, no_offset, codes, cells)
    for span in spans(len(y), block_rows(encoder.width)):
        batch = whole.take(span)
        encoded = encoder.encode(batch.cells)
        refuse_undefined(encoder, encoded, batch.cells, batch.rows)
        yield replace(batch, x=encoded.x, offset=encoded.offset)


def _check_values(design: Design) -> None:
    def largest(batch: Batch) -> Floats:
        sizes = np.maximum(batch.x.max(axis=0), -batch.x.min(axis=0))
        others = [np.abs(values).max() for values in (batch.y, batch.offset, batch.weights)]
        return np.append(sizes, others)

    sizes = design.batches.reduce(largest, lambda a, b: np.maximum(a, b))
    sizes, weighted = sizes[:-1], sizes[:-1] * np.sqrt(sizes[-1])
    large = np.maximum(sizes, weighted) > _LARGEST
    small = (sizes > 0) & (np.minimum(sizes, weighted) < _SMALLEST)
    for at in np.flatnonzero(large | small):
        name = [*design.encoder.column_names, design.target.label, "offset"][at]
        raise DataError(
            f"The values of {quote(name)} reach {sizes[at]:.3g}: their squares "
            f"{'overflow' if large[at] else 'vanish'} in 64-bit arithmetic. Change its units."
        )
    if classes := design.classes:
        (rows,) = total(
            design.batches, lambda b: (np.bincount(b.y.astype(np.intp), minlength=len(classes)),)
        )
        check_classes(design.target, rows)


def _drop_notices(casting: Casting, gaps: Gaps, n_dropped: int, roles: Roles) -> Iterator[Notice]:
    if n_dropped:
        gappy = tuple(dict.fromkeys(casting.columns[at] for at in _required(casting, gaps, roles)))
        yield Notice(
            "rows_dropped",
            f"{n_dropped:,} of {gaps.n_rows:,} rows were dropped for a missing value in "
            f"{quote_some(gappy)}. If they differ from the rest, fill the gaps; `missing: impute` "
            "does so for features.",
            gappy,
        )


def _input_notices(casting: Casting, design: Design, empty: Sequence[str]) -> Iterator[Notice]:
    encoder = design.encoder
    flat = [
        label
        for label, span in zip(encoder.term_labels, encoder.spans, strict=True)
        if span.start == span.stop
    ]
    for columns, reason in (
        (casting.unnamed, "no header. To use such a column, name it in `features` or the formula"),
        (empty, "no values. Fill or remove such columns"),
        (flat, "only one level in the rows used. Send rows of other levels, or remove the term"),
    ):
        if columns:
            message = f"Left out {quote_some(columns)}, for having {reason}."
            yield Notice("ignored_columns", message, tuple(columns))
    for inputs in (encoder.inputs, design.target.inputs):
        for name, levels in inputs.levels.items():
            if notice := similar_levels(name, levels.labels):
                yield notice
