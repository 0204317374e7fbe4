"""Text that must not pass for levels: dates, numbers and identifiers."""

import re
from collections.abc import Mapping

from betahat.errors import DataError, quote, quote_some

_NUMBER = re.compile(
    r"[-+−(]?[$€£¥]? ?-?(\d[\d,.' \xa0\u202f]*|[.,]\d+)([eE][-+]?\d+)? ?[%$€£¥]?\)?"
)
_WEEKDAY = r"(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?\.?,? "
_MONTH = (
    r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|(nov|dec)(ember)?)\.?"
)
_CLOCK = r"\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]\.?m\.?)? ?(z|[a-z]{2,3}t|utc)? ?([-+]\d\d(:?\d\d)?)?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2}"
    r"|(19|20)\d\d[-/](0\d|1[012])|(0?\d|1[012])[-/](19|20)\d\d"
    rf"|(\d\d?(st|nd|rd|th|\.)?|\d{{4}})[-/ ]?{_MONTH}([-/, ]*\d{{1,4}})?"
    rf"|{_MONTH}[-/ ]\d\d?(st|nd|rd|th)?([-/, ]*\d{{2,4}})?"
)
_DATE = re.compile(
    rf"({_WEEKDAY})?({_DAY})(,?[t :]{_CLOCK}( \d{{4}})?)?|{_CLOCK}|\d{{8}}t\d{{4,6}}z?",
    re.IGNORECASE,
)
_LONGEST_MATCH = 64
_OTHERWISE = "or list it in `categorical` if its values really are levels."


def refuse_disguises(column: str, rows_by_text: Mapping[str, int]) -> None:
    n_rows = sum(rows_by_text.values())

    def matching(pattern: re.Pattern[str]) -> tuple[list[str], int]:
        texts = [
            x for x in rows_by_text if len(x) < _LONGEST_MATCH and pattern.fullmatch(x.strip())
        ]
        return texts, sum(rows_by_text[text] for text in texts)

    dates, n_dates = matching(_DATE)
    if 2 * n_dates > n_rows:
        raise DataError(
            f"Column {quote(column)} holds dates or times, such as {quote(dates[0])}. Send "
            f"numbers made from them (a year, days since a start), leave it out, {_OTHERWISE}"
        )
    numbers, n_numbers = matching(_NUMBER)
    if numbers and 10 * n_numbers >= 9 * n_rows:
        words = rows_by_text.keys() - set(numbers)
        among = f", among them {quote_some(sorted(words), 3)}" if words else ""
        raise DataError(
            f"Column {quote(column)} holds numbers as text, such as {quote(numbers[0])}"
            f"{among}. Send plain numbers, with null where one is missing, {_OTHERWISE}"
        )
    if mostly_different(len(rows_by_text), n_rows):
        raise DataError(
            f"Column {quote(column)} looks like an identifier: most of its values are "
            f"different. Leave it out, {_OTHERWISE}"
        )


def mostly_different(n_levels: int, n_rows: int) -> bool:
    return n_levels > 20 and 2 * n_levels > n_rows
