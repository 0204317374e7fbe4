"""The rows that a fit uses: those of positive weight that the `missing` policy keeps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from betahat.arrays import Bools
from betahat.blocks import Blocks, total
from betahat.design.census import Gaps, Weighted, read_weights
from betahat.design.roles import Casting, Needs, Roles, cast
from betahat.errors import DataError, quote, quote_some
from betahat.limits import Limits
from betahat.notices import Notice
from betahat.table import Frame, Table


@dataclass(frozen=True)
class UsableRows:
    casting: Casting
    blocks: Blocks[Weighted]
    gaps: Gaps  # of all rows of positive weight
    n_dropped: int
    notices: Sequence[Notice]


def usable_rows(table: Table, roles: Roles, needs: Needs, limits: Limits) -> UsableRows:
    casting = cast(table, roles, needs, limits)
    blocks, gaps = _weighted(table, casting, roles, limits)
    if empty := _empty_columns(casting, gaps):  # they are no features, unless they were named
        casting = cast(table, roles, needs, limits, casting.formula.implied.intersection(empty))
        blocks, gaps = _weighted(table, casting, roles, limits)
        for name in _empty_columns(casting, gaps):
            raise DataError(f"Column {quote(name)} has no values. Fill it, or do not use it.")

    imputed = casting.imputable if roles.missing == "impute" else ()
    gappy = {
        position: name
        for position, name in enumerate(casting.columns)
        if gaps.n_missing[position] and position not in imputed
    }
    n_dropped = 0
    if gappy:
        if roles.missing == "error":
            first = min(gappy, key=lambda position: gaps.first_missing[position])
            raise DataError(
                f"Column {quote(gappy[first])} has no value in row {gaps.first_missing[first]}. "
                'Fill it, or set `missing` to "drop" or "impute".'
            )
        blocks, n_dropped = _complete(blocks, gappy, gaps)
    notices = _notices(casting, empty, list(gappy.values()), n_dropped, gaps.n_rows)
    return UsableRows(casting, blocks, gaps, n_dropped, list(notices))


def _weighted(
    table: Table, casting: Casting, roles: Roles, limits: Limits
) -> tuple[Blocks[Weighted], Gaps]:
    def weigh(frame: Frame) -> Weighted:
        ones = np.ones(len(frame.rows))
        weights = ones if casting.weights is None else read_weights(frame, casting.weights)
        return Weighted(frame, weights, weights if roles.weight_kind == "frequency" else ones)

    frames = limits.keep(table.read(casting.columns), 2 * table.n_rows * len(casting.columns))
    if casting.weights is not None:
        name, alone = casting.weights, table.read([casting.weights])
        if not total(alone, lambda frame: (read_weights(frame, name).any(),))[0]:
            raise DataError(f"Every weight in {quote(name)} is 0. Give some rows more.", "weights")
    blocks = frames.flat_map(lambda frame: (block := weigh(frame)).where(block.weights != 0))
    return blocks, Gaps.of(blocks)


def _empty_columns(casting: Casting, gaps: Gaps) -> list[str]:
    return [casting.columns[at] for at in np.flatnonzero(gaps.n_missing == gaps.n_rows)]


def _complete(
    blocks: Blocks[Weighted], gappy: dict[int, str], gaps: Gaps
) -> tuple[Blocks[Weighted], int]:
    """The rows that have no gap in these columns, and the number of the others."""

    def is_complete(block: Weighted) -> Bools:
        return np.asarray(~np.isnan(block.frame.cells[:, list(gappy)]).any(axis=1))

    (n_complete,) = total(blocks, lambda block: (int(is_complete(block).sum()),))
    if not n_complete:
        worst = max(gappy, key=lambda position: gaps.n_missing[position])
        raise DataError(
            f"Every row has a missing value, most often in {quote(gappy[worst])}. Leave out the "
            'columns with the most gaps, or set `missing` to "impute".'
        )
    return blocks.flat_map(lambda block: block.where(is_complete(block))), gaps.n_rows - n_complete


def _notices(
    casting: Casting, empty: Sequence[str], gappy: Sequence[str], n_dropped: int, n_rows: int
) -> Iterator[Notice]:
    if n_dropped:
        columns = tuple(dict.fromkeys(gappy))
        yield Notice(
            "rows_dropped",
            f"{n_dropped:,} of {n_rows:,} rows were dropped for a missing value in "
            f"{quote_some(columns)}. If they differ from the rest, fill the gaps; "
            "`missing: impute` does so for features.",
            columns,
        )
    yield from left_out(
        casting.unnamed, "no header. To use such a column, name it in `features` or the formula"
    )
    yield from left_out(empty, "no values. Fill or remove such columns")


def left_out(columns: Sequence[str], for_having: str) -> Iterator[Notice]:
    if columns:
        message = f"Left out {quote_some(columns)}, for having {for_having}."
        yield Notice("ignored_columns", message, tuple(columns))
