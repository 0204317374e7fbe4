"""Walks a delimited file row by row. That is slow, but unlike pyarrow it knows each row's line."""

import codecs
import csv
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TextIO

from betahat.errors import DataError, LimitError, quote
from betahat_service.tables.text_cells import PADDING

LONGEST_ROW = 2**21


class Record(NamedTuple):
    line: int  # where it starts, from 1
    cells: list[str]
    text: list[str]  # its lines, as written


def is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    try:
        with path.open(encoding="utf-8-sig" if is_utf8(encoding) else encoding, newline="") as text:
            yield from _bounded_lines(text)
    except UnicodeError:
        raise DataError(
            f"Line {_undecodable_line(path, encoding):,} is not {quote(encoding)} text. Save the "
            "file as UTF-8, or name its `encoding`, such as cp1252 or utf-16.",
            "encoding",
        ) from None


def split_records(lines: Iterable[str], delimiter: str, skip: int = 0) -> Iterator[Record]:
    """The rows that hold anything, below the first `skip` lines."""
    csv.field_size_limit(2 * LONGEST_ROW)
    pending: list[str] = []  # the lines of the row being read
    start = skip + 1

    def remembered() -> Iterator[str]:
        length = 0
        for number, line in enumerate(lines):
            if number >= skip:
                length = len(line) + (length if pending else 0)
                if length > LONGEST_ROW:
                    raise LimitError(
                        f"The row at line {start:,} is longer than {LONGEST_ROW:,} characters. "
                        "Check it for a quote that is never closed."
                    )
                pending.append(line)
                yield line

    for cells in csv.reader(remembered(), delimiter=delimiter, skipinitialspace=True):
        if not is_blank(cells):
            yield Record(start, cells, pending.copy())
        start += len(pending)
        pending.clear()


def is_blank(cells: Iterable[str]) -> bool:
    return not "".join(cells).strip(PADDING)


def require_closed_quotes(record: Record, delimiter: str) -> None:
    """A quote left open would swallow the rows below it into one cell."""
    if len(record.text) == 1:
        return
    try:
        next(csv.reader(record.text, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        raise DataError(
            f"Line {record.line:,} opens a quote that does not close at the end of a cell. "
            'Close it, and write a quote inside a cell as "".'
        ) from None


def _bounded_lines(text: TextIO) -> Iterator[str]:
    return iter(lambda: text.readline(LONGEST_ROW + 1), "")


def _undecodable_line(path: Path, encoding: str) -> int:
    with suppress(UnicodeError), path.open(encoding=encoding, errors="replace") as text:
        for number, line in enumerate(_bounded_lines(text), 1):
            if "\N{REPLACEMENT CHARACTER}" in line:
                return number
    return 1
