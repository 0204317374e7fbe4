"""The rows that a fit uses: those of positive weight that the `missing` policy keeps."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from betahat.data.blocks import Blocks, mapped
from betahat.data.limits import Limits
from betahat.data.table import Frame, Table
from betahat.design.column_statistics import ColumnStatistics, Gaps, Weighted, read_weights
from betahat.design.date_columns import learn_dates, learn_times, with_times_read
from betahat.design.resolved_roles import ResolvedRoles, resolve_roles
from betahat.design.roles import Needs, Roles
from betahat.design.subset import narrowed
from betahat.encoding.dates import DateColumn, with_dates_read
from betahat.errors import DataError, quote, quote_some
from betahat.formula.nodes import Call, Name
from betahat.notices import Notice

FLOATS_A_GROUP = 50  # its label and counts, as Python objects

_Found: TypeAlias = tuple[Gaps, ColumnStatistics | None]


@dataclass(frozen=True)
class UsableRows:
    resolved: ResolvedRoles
    blocks: Blocks[Weighted]
    gaps: Gaps  # of all rows of positive weight
    statistics: ColumnStatistics
    notices: Sequence[Notice]
    dates: Mapping[str, DateColumn]  # which the blocks hold in seconds
    time_spellings: Mapping[str, str]  # likewise, of the columns that put the rows in order

    @property
    def n_dropped(self) -> int:
        return self.gaps.n_rows - self.statistics.size.rows


def usable_rows(table: Table, roles: Roles, needs: Needs, limits: Limits) -> UsableRows:
    """One pass, or two if a column turns out to be empty. The spelling of dates takes another."""
    resolved = resolve_roles(table, roles, needs, limits)
    dates = learn_dates(table, resolved.formula.nodes, roles.date_format)
    times = learn_times(table, list(resolved.times.values()), roles.date_format)
    blocks, gaps, statistics = _survey(table, resolved, dates, times, limits)
    if empty := _empty_columns(resolved, gaps):  # they are no features, unless they were named
        implied = resolved.formula.implied.intersection(empty)
        resolved = resolve_roles(table, roles, needs, limits, implied)
        blocks, gaps, statistics = _survey(table, resolved, dates, times, limits)
        for name in _empty_columns(resolved, gaps):
            raise DataError(f"Column {quote(name)} has no values. Fill it, or do not use it.")

    gappy = [at for at in resolved.required if gaps.n_missing[at]]
    if gappy and roles.missing == "error":
        first = min(gappy, key=lambda position: gaps.first_missing[position])
        raise DataError(
            f"Column {quote(resolved.columns[first])} has no value in row "
            f'{gaps.first_missing[first]}. Fill it, or set `missing` to "drop" or "impute".'
        )
    if statistics is None:
        worst = max(gappy, key=lambda position: gaps.n_missing[position])
        raise DataError(
            f"Every row has a missing value, most often in {quote(resolved.columns[worst])}. Leave "
            'out the columns with the most gaps, or set `missing` to "impute".'
        )
    notices = [
        *_dropped([resolved.columns[at] for at in gappy], statistics.size.rows, gaps.n_rows),
        *left_out(
            resolved.unnamed,
            "no header. To use such a column, name it in `features` or the formula",
        ),
        *left_out(empty, "no values. Fill or remove such columns"),
    ]
    complete = blocks.flat_map(lambda block: _complete(block, gappy))
    usable = UsableRows(resolved, complete, gaps, statistics, notices, dates, times)
    _check_exposures(usable, table)
    return usable


def _check_exposures(usable: UsableRows, table: Table) -> None:
    """An offset's logarithm needs positive values. Only a refusal takes a pass."""
    for offset in usable.resolved.formula.offsets:
        match offset:
            case Call("log", (Name(name),)) if name not in usable.dates:
                at = usable.resolved.columns.index(name)
                if at not in usable.gaps.text and usable.statistics.lowest[at] <= 0:
                    frames = mapped(usable.blocks, lambda block: block.frame)
                    require_exposures(frames, at, name, table)


def most_groups(limits: Limits) -> int:
    return limits.memory_bytes // (8 * FLOATS_A_GROUP)


def _survey(
    table: Table,
    resolved: ResolvedRoles,
    dates: Mapping[str, DateColumn],
    times: Mapping[str, str],
    limits: Limits,
) -> tuple[Blocks[Weighted], Gaps, ColumnStatistics | None]:
    """The rows of positive weight, their gaps, and the statistics of those that are complete."""
    most_levels: dict[int, float] = dict.fromkeys(resolved.with_levels, limits.levels)
    if resolved.has_classes:
        most_levels[resolved.response_start] = limits.classes
    most_levels |= dict.fromkeys(resolved.group_positions, most_groups(limits))

    def weigh(frame: Frame) -> Weighted:
        ones = np.ones(len(frame.rows))
        weights = ones if resolved.weights is None else read_weights(frame, resolved.weights)
        return Weighted(frame, weights, weights if resolved.weight_kind == "frequency" else ones)

    def of_frame(frame: Frame) -> _Found:
        block = weigh(frame)
        block = block if block.weights.all() else block.take(block.weights != 0)
        gaps = Gaps.of(block.frame)
        levels = dict.fromkeys(frame.labels, limits.levels) | most_levels
        for position, twin in resolved.twins.items():
            if twin in levels and resolved.columns[twin] not in dates:  # one tally serves both
                del levels[position]
        gappy = [at for at in np.flatnonzero(gaps.n_missing).tolist() if at in resolved.required]
        complete = _complete(block, gappy) if gaps.n_rows else []
        return gaps, ColumnStatistics.of(complete[0], levels) if complete else None

    def merge(left: _Found, right: _Found) -> _Found:
        a, b = left[1], right[1]
        return left[0].merge(right[0]), a.merge(b) if a and b else a or b

    frames, modelled = table.read(resolved.columns), resolved.columns[: resolved.group_start]
    if dated := [(at, name, dates[name]) for at, name in enumerate(modelled) if name in dates]:
        frames = mapped(frames, lambda frame: with_dates_read(frame, dated))
    ordering = ((at, resolved.columns[at]) for at in resolved.time_positions.values())
    if timed := [(at, name, times[name]) for at, name in ordering if name in times]:
        frames = mapped(frames, lambda frame: with_times_read(frame, timed))
    frames = limits.keep(frames, 2 * table.n_rows * len(resolved.columns))
    gaps, statistics = frames.reduce(of_frame, merge)
    if not gaps.n_rows:
        message = f"Every weight in {quote(resolved.columns[-1])} is 0. Give some rows more."
        raise DataError(message, "weights")
    blocks = frames.flat_map(lambda frame: (block := weigh(frame)).where(block.weights != 0))
    return blocks, gaps, statistics


def _complete(block: Weighted, columns: list[int]) -> list[Weighted]:
    if not columns:
        return [block]
    return block.where(np.asarray(~np.isnan(block.frame.cells[:, columns]).any(axis=1)))


def _empty_columns(resolved: ResolvedRoles, gaps: Gaps) -> list[str]:
    return [resolved.columns[at] for at in np.flatnonzero(gaps.n_missing == gaps.n_rows)]


def _dropped(gappy: Sequence[str], n_used: int, n_rows: int) -> Iterator[Notice]:
    if n_used < n_rows:
        columns = tuple(dict.fromkeys(gappy))
        yield Notice(
            "rows_dropped",
            f"{n_rows - n_used:,} of {n_rows:,} rows were dropped for a missing value in "
            f"{quote_some(columns)}. If they differ from the rest, fill the gaps; "
            "`missing: impute` does so for features.",
            columns,
        )


def left_out(columns: Sequence[str], for_having: str) -> Iterator[Notice]:
    if columns:
        message = f"Left out {quote_some(columns)}, for having {for_having}."
        yield Notice("ignored_columns", message, tuple(columns))


def require_exposures(frames: Blocks[Frame], position: int, name: str, table: Table) -> None:
    """Refuses those that have no logarithm, with the `subset` that leaves them out.

    It takes a pass, so it is for when a fault is known. `frames` are rows of `table`.
    """

    def of_frame(frame: Frame) -> tuple[int, int, float, bool]:
        cells = frame.cells[:, position]
        rows = frame.rows[cells <= 0]
        return len(cells), len(rows), rows[0] if len(rows) else np.inf, bool((cells < 0).any())

    n_rows, count, first, has_negative = frames.reduce(
        of_frame, lambda a, b: (a[0] + b[0], a[1] + b[1], min(a[2], b[2]), a[3] or b[3])
    )
    if count:
        subset = json.dumps(narrowed(table, f"{Name(name)} > 0"), ensure_ascii=False)
        raise DataError(
            f"An exposure must be positive, but {quote(name)} is 0{' or less' * has_negative} in "
            f"{count:,} of {n_rows:,} rows, first in row {first}. Mend them, or leave them out "
            f'with `"subset": {subset}`.'
        )
