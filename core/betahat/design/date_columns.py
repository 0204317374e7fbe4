"""Finds the columns that hold dates, and the one spelling that fits each.

A formula reads them through functions such as `month()`. A `time_column` puts the rows in order,
and may hold numbers instead, but never levels.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from betahat.data.arrays import Bools, Floats
from betahat.data.summaries import total
from betahat.data.table import Frame, Table
from betahat.encoding.dates import (
    CALENDAR,
    ISO,
    LAST_SHORT_YEAR,
    DateColumn,
    pieces_of,
    seconds_in,
    seconds_of,
    texts_in,
)
from betahat.errors import DataError, quote, quote_some
from betahat.formula.nodes import Call, Chain, Literal, Name, Node

DateFormat: TypeAlias = str | Mapping[str, str] | None  # for all the columns, or by column

_ORDERS = ("<", "<=", ">", ">=")
# In a formula == is not among them: it compares a level, unless the column is a date already.
DATE_TESTS = (*_ORDERS, "%in%")
_DAYS = [
    *(
        mark.join(order.replace("Y", year).split())
        for mark in ("/", "-", ".", ". ")
        for order in ("%d %m %Y", "%m %d %Y", "%Y %m %d")
        for year in "Yy"
    ),
    *(f"%d{mark}%b{mark}%{year}" for mark in (" ", "-", "/", "") for year in "Yy"),
    *("%d %b, %Y", "%d. %b %Y", "%b %d, %Y", "%b %d %Y", "%b-%d-%Y", "%Y-%b-%d", "%Y %b %d"),
]
_SPELLINGS = [
    *_DAYS,
    *(f"%a{mark}{day}" for mark in (", ", " ") for day in _DAYS),
    *("%Y%m%d", "%Y%m%dT%H%M%S", "%a %b %d %H:%M:%S %Y", "%Y年%m月%d日"),
    *("%Y-%m", "%Y/%m", "%m/%Y", "%m-%Y", "%b %Y", "%b-%Y", "%Y %b", "%Y-%b"),
]
_FIRST_TRIED = 50
_FIRST_DOUBTFUL_YEAR = 2040  # of two digits: it may be a year of birth

_ZONE = re.compile(r"\d:\d\d[\d:.,]* *(?:[AP]M)? *(?:UTC|GMT)?([+-])(\d\d?):?(\d\d)? *$", re.I)


class _Cell(NamedTuple):
    row: int
    text: str


class _Findings(NamedTuple):
    """Of the cells that are not in ISO 8601."""

    first: _Cell | None
    misfits: dict[str, _Cell]  # by spelling, the first that it does not fit
    of_doubtful_century: dict[str, _Cell]

    def merge(self, later: "_Findings") -> "_Findings":
        return _Findings(
            self.first or later.first,
            later.misfits | self.misfits,
            later.of_doubtful_century | self.of_doubtful_century,
        )


def date_uses(
    nodes: Iterable[Node], tests: Collection[str] = DATE_TESTS
) -> Iterator[tuple[str, str]]:
    """Each column that is read as a date, with the function, or the test against dates."""
    for node in nodes:
        match node:
            case Call(function, (Name(name), *_)) if function in CALENDAR:
                yield name, function
            case Chain((Name(name), other) | (other, Name(name)), (test,)) if (
                test in tests and _holds_dates(other)
            ):
                yield name, test
            case _:
                yield from date_uses(node.children, tests)


def _holds_dates(node: Node) -> bool:
    match node:
        case Call("c", items):
            return bool(items) and all(map(_holds_dates, items))
        case Literal(str(text)):
            return seconds_of(text) is not None
    return False


def learn_dates(
    table: Table, nodes: Iterable[Node], given: DateFormat, tests: Collection[str] = DATE_TESTS
) -> dict[str, DateColumn]:
    uses = list(date_uses(nodes, tests))
    spellings = learn_spellings(table, list(dict.fromkeys(name for name, _ in uses)), given)
    trending = {name for name, function in uses if function in ("days", "year", *_ORDERS)}
    return {name: DateColumn(own, name in trending) for name, own in spellings.items()}


def learn_spellings(table: Table, names: Sequence[str], given: DateFormat) -> dict[str, str]:
    """One pass over the columns whose spelling is not given, if there are any."""
    if isinstance(given, str):
        pieces_of(given)  # which refuses a faulty one
        given = dict.fromkeys(names, given)
    spellings = dict(given or {})
    if unknown := [name for name in names if name not in spellings]:
        findings = table.read(unknown).reduce(
            lambda frame: list(map(partial(_examine, frame), range(len(unknown)))),
            lambda earlier, later: list(map(_Findings.merge, earlier, later)),
        )
        spellings |= zip(unknown, map(_settle, unknown, findings), strict=True)
    return {name: spellings[name] for name in names}


def _examine(frame: Frame, position: int) -> _Findings:
    distinct, places = texts_in(frame, position)
    firsts = np.unique(places, return_index=True)[1][: len(distinct)]
    others = np.flatnonzero(np.isnan(seconds_in(distinct)))
    others = others[np.argsort(firsts[others])]
    texts = [distinct[at] for at in others.tolist()]
    if not texts:
        return _Findings(None, {}, {})

    def first_of(which: Bools) -> _Cell:
        at = which.argmax()
        return _Cell(int(frame.rows[firsts[others[at]]]), texts[at])

    found = _Findings(first_of(np.array([True])), {}, {})
    for spelling in _SPELLINGS:
        seconds = seconds_in(texts[:_FIRST_TRIED], spelling)  # most spellings end here
        if not np.isnan(seconds).any():
            seconds = seconds_in(texts, spelling)
        if (misfits := np.isnan(seconds)).any():
            found.misfits[spelling] = first_of(misfits)
        elif "%y" in spelling and (late := CALENDAR["year"](seconds) >= _FIRST_DOUBTFUL_YEAR).any():
            found.of_doubtful_century[spelling] = first_of(late)
    return found


def _settle(name: str, found: _Findings) -> str:
    if found.first is None:
        return ISO
    fitting = [spelling for spelling in _SPELLINGS if spelling not in found.misfits]
    if not fitting:
        raise _fits_none(name, found.first, found.misfits)
    if len(fitting) > 1:
        raise _in_doubt(name, found.first, fitting)
    [spelling] = fitting
    if cell := found.of_doubtful_century.get(spelling):
        raise DataError(
            f"Column {quote(name)} has {quote(cell.text)} in row {cell.row}, whose century is in "
            f"doubt. Write the years in full, or give `date_format` as {quote(spelling)}, which "
            f"reads years up to {LAST_SHORT_YEAR} as 20xx and later ones as 19xx.",
            "date_format",
        )
    return spelling


def _in_doubt(name: str, first: _Cell, fitting: Sequence[str]) -> DataError:
    return DataError(
        f"The dates in column {quote(name)}, such as {quote(first.text)}, do not show which part "
        f"is the day. Give `date_format` as one of {quote_some(fitting)}.",
        "date_format",
    )


def _fits_none(name: str, first: _Cell, misfits: Mapping[str, _Cell]) -> DataError:
    best = max(_SPELLINGS, key=misfits.__getitem__)
    row, text = misfits[best]
    found = f"Column {quote(name)} must hold dates, but row {row} holds {quote(text)}"
    if row > first.row:
        return DataError(
            f"{found}, and those above it are written as {quote(best)}. Write all alike or as "
            "2024-01-31, with null where one is missing."
        )
    if text.replace(".", "", 1).isdigit():
        found += ". A year, or a spreadsheet's serial number of a day, is a number as it stands"
    return DataError(
        f"{found}. Write dates that exist, as 2024-01-31, or give their `date_format`, as in "
        '"%d/%m/%Y" or "%H:%M".',
        "date_format",
    )


def learn_times(table: Table, names: Sequence[str], given: DateFormat) -> dict[str, str]:
    """The spellings of those that hold dates. One pass over them, and another if they hold text."""
    known = {name: given[name] for name in names if isinstance(given, Mapping) and name in given}
    if not (others := [name for name in names if name not in known]):
        return known
    spelling = given if isinstance(given, str) else None

    def of_frame(frame: Frame) -> tuple[Floats, Floats]:
        has_text, has_misfits = np.zeros((2, len(others)))
        for at in range(len(others)):
            has_text[at] = at in frame.labels and not np.isnan(frame.cells[:, at]).all()
            if spelling and not has_text[at]:  # as numbers, 31012024 would follow 28022024
                has_misfits[at] = np.isnan(seconds_in(texts_in(frame, at)[0], spelling)).any()
        return has_text, has_misfits

    found = zip(others, *total(table.read(others), of_frame), strict=True)
    dated = [name for name, text, misfits in found if text or (spelling and not misfits)]
    try:
        return known | learn_spellings(table, dated, given)
    except DataError as error:
        message = f"A `time_column` holds numbers or dates, as text has no order. {error.message}"
        raise DataError(message, error.location) from None


def with_times_read(frame: Frame, columns: Sequence[tuple[int, str, str]]) -> Frame:
    """Each of the `columns` has its position, its name and its spelling.

    Unlike a formula's dates, these lose their zone's offset: clocks go back, and time does not.
    """
    cells, labels = frame.cells.copy(order="K"), dict(frame.labels)
    for position, name, spelling in columns:
        texts, places = texts_in(frame, position)
        offsets = np.array([*map(_offset, texts), 0])[np.fmin(places, len(texts)).astype(np.intp)]
        cells[:, position] = DateColumn(spelling, True).read(frame, position, name) - offsets
        labels.pop(position, None)
    return Frame(frame.rows, cells, labels)


def _offset(text: str) -> int:
    """The seconds by which its zone is ahead of UTC."""
    if ":" not in text or not (found := _ZONE.search(text)):
        return 0
    sign, hours, minutes = found.groups("0")
    return (3600 * int(hours) + 60 * int(minutes)) * (-1 if sign == "-" else 1)
