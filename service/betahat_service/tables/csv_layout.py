"""Decides a delimited file's separator, header and decimal mark from its first lines."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from betahat.errors import DataError, quote
from betahat_service.tables.csv_records import (
    LONGEST_ROW,
    Record,
    is_blank,
    require_closed_quotes,
    split_records,
)
from betahat_service.tables.text_cells import clean
from betahat_service.tables.upload_options import UploadOptions

# A tie goes to the earlier, because commas are common in text and numbers and the others are not.
_DELIMITERS = "\t;|,"
_SAMPLE_LINES = 1_000
_MOST_TITLE_ROWS = 50

_NUMBER = re.compile(r"[+-]?\d*[.,]?\d+([eE][+-]?\d+)?")
_YEAR = re.compile(r"(19|20)\d\d")
# A number whose mark cannot be separating thousands, as that of 1,234 could.
_FRACTION = re.compile(r"[+-]?(?![1-9]\d{0,2}[.,]\d{3}$)\d*([.,])\d+([eE][+-]?\d+)?")


@dataclass(frozen=True)
class Layout:
    delimiter: str
    decimal: str | None  # None if the lines leave it open, so that only whole numbers are safe
    header: list[str]  # a cell for each column, empty where the column has none
    header_line: int
    lines_above_data: int


def find_layout(lines: Iterable[str], options: UploadOptions) -> Layout:
    skip = options.skip_rows or 0
    sample = list(_first_lines(islice(lines, skip, None)))
    delimiter = options.delimiter or _find_delimiter(sample)
    records = list(split_records(sample, delimiter))
    if not records:
        below = f" below the {skip:,} lines of `skip_rows`" if skip else ""
        raise DataError(f"The file is empty{below}. Send a header and at least one row.")

    position = _find_header(records) if options.skip_rows is None else 0
    header, rows = records[position], records[position + 1 :]
    require_closed_quotes(header, delimiter)
    return Layout(
        delimiter,
        options.decimal or _find_decimal(rows, delimiter),
        _fit_header(header.cells, rows),
        header_line=skip + header.line,
        lines_above_data=skip + header.line + len(header.text) - 1,
    )


def _first_lines(lines: Iterable[str]) -> Iterator[str]:
    length = 0
    for line in islice(lines, _SAMPLE_LINES):
        yield line
        length += len(line)
        if length > LONGEST_ROW // 2:
            return


def _find_delimiter(sample: Sequence[str]) -> str:
    def rows_that_agree(delimiter: str) -> int:
        widths = [len(record.cells) for record in split_records(sample, delimiter)]
        for width, count in Counter(width for width in widths if width > 1).most_common(1):
            first = widths.index(width)
            if first <= _MOST_TITLE_ROWS and 2 * count >= len(widths) - first:
                return count
        return 0

    best = max(_DELIMITERS, key=rows_that_agree)
    return best if rows_that_agree(best) else ","


def _find_header(records: Sequence[Record]) -> int:
    """Titles and notes fill at most half of the columns, or are comments."""
    filled = [_count_filled(record.cells) for record in records[: _MOST_TITLE_ROWS + 1]]
    fullest = max(filled)
    for position, count in enumerate(filled):
        cells = records[position].cells
        if 2 * count > fullest and (count == fullest or not cells[0].startswith("#")):
            break
    number = _number_among(records[position].cells)
    if number is None:
        return position
    if position > 0:
        return position - 1
    raise DataError(
        f"Line {records[0].line:,} holds the number {quote(number)}, so it looks like data. Add a "
        "header that names the columns, or give `skip_rows`=0 if this line is the header.",
        "skip_rows",
    )


def _count_filled(cells: Sequence[str]) -> int:
    filled = [not is_blank(cell) for cell in cells]
    lacks_only_an_index_name = all(filled[1:])
    return len(cells) if lacks_only_an_index_name else sum(filled)


def _number_among(cells: Sequence[str]) -> str | None:
    """A number that is no likely name for a column, as years and pandas' 0, 1, 2… are."""
    numbers = [cell for cell in map(clean, cells) if _NUMBER.fullmatch(cell)]
    if len(numbers) > 1 and numbers == [str(index) for index in range(len(numbers))]:
        return None
    return next((number for number in numbers if not _YEAR.fullmatch(number)), None)


def _fit_header(header: list[str], rows: Sequence[Record]) -> list[str]:
    """Lets the rows end in a separator where the header does not, and the other way round."""
    width = Counter(len(row.cells) for row in rows).most_common(1)[0][0] if rows else len(header)
    if is_blank(header[width:]) and all(is_blank(row.cells[len(header) :]) for row in rows):
        return header[:width] + [""] * (width - len(header))
    return header


def _find_decimal(rows: Sequence[Record], delimiter: str) -> str | None:
    if delimiter == ",":
        return "."
    fractions = (_FRACTION.fullmatch(cell.strip()) for row in rows for cell in row.cells)
    for mark, _ in Counter(match[1] for match in fractions if match).most_common(1):
        return mark
    # Spreadsheets write semicolons where the comma is the decimal mark, but so do other programs.
    return None if delimiter == ";" else "."
