"""Cells that are not what they seem: text that is no factor, and codes for missing values."""

import re
from itertools import compress
from typing import NamedTuple

import numpy as np

from betahat.data.arrays import Bools, Floats
from betahat.data.blocks import spans
from betahat.data.summaries import Summary
from betahat.design.column_statistics import Weighted
from betahat.design.usable_rows import UsableRows
from betahat.encoding.levels import Tally, as_label, spell
from betahat.errors import DataError, quote, quote_some
from betahat.formula.nodes import Name
from betahat.notices import Notice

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
_LONGEST_MATCH, _TEXTS_AT_ONCE = 64, 1_000
_OTHERWISE = "or list it in `categorical` if its values really are levels."
_NINES = re.compile(r"-?9+[789](\.9+)?")  # surveys also have 97 and 98, for kinds of no answer
_MOST_CODES = 3  # at each end
_FEWEST_OTHERS = 5  # distinct values, to show what is far from them
_NEIGHBOURS = 10


def check_types(column: str, tally: Tally) -> None:
    is_text = [isinstance(label, str) for label in tally.labels]
    texts, rows = list(map(str, compress(tally.labels, is_text))), tally.rows[is_text]
    short = [text.strip() if len(text) < _LONGEST_MATCH else "" for text in texts]
    n_rows = int(rows.sum())

    def matching(pattern: re.Pattern[str], most_others: int) -> list[str]:
        """The texts that match, or none if the others have more rows than that."""
        matches: list[bool] = []
        for part in spans(len(short), _TEXTS_AT_ONCE):
            matches += (found := list(map(bool, map(pattern.fullmatch, short[part]))))
            most_others -= int(rows[part][np.logical_not(found)].sum())
            if most_others < 0:
                return []
        return list(compress(texts, matches))

    if dates := matching(_DATE, (n_rows - 1) // 2):  # in over half of the rows
        name = Name(column[:60])
        raise DataError(
            f"Column {quote(column)} holds dates or times, such as {quote(dates[0])}. Make numbers "
            f"of them in a formula, as with days({name}), year(), month(), wday() or hour(). To "
            f'pick a date, write I({name} %in% "2024-01-31"), since == compares text. Or leave the '
            f"column out, {_OTHERWISE}"
        )
    if numbers := matching(_NUMBER, n_rows // 10):
        words = set(texts) - set(numbers)
        among = f", among them {quote_some(sorted(words), 3)}" if words else ""
        raise DataError(
            f"Column {quote(column)} holds numbers as text, such as {quote(numbers[0])}"
            f"{among}. Send plain numbers, with null where one is missing, {_OTHERWISE}"
        )
    if mostly_different(len(texts), n_rows):
        raise DataError(
            f"Column {quote(column)} looks like an identifier: most of its values are "
            f"different. Leave it out, {_OTHERWISE}"
        )


def mostly_different(n_levels: int, n_rows: int) -> bool:
    return n_levels > 20 and 2 * n_levels > n_rows


class _Suspects(NamedTuple):
    codes: Floats
    others: Floats  # distinct and sorted


async def missing_code_notices(usable: UsableRows, sample: Floats) -> list[Notice]:
    """Of the numeric inputs and target. `sample` has a row a column.

    The sample names the suspects, so a clean table takes no pass. All the rows then judge them.
    """
    statistics, resolved = usable.statistics, usable.resolved
    columns = enumerate(resolved.columns[: resolved.group_start])
    numeric = {
        at: name
        for at, name in columns
        if at not in statistics.tallies and name not in usable.dates
    }
    low, high = statistics.lowest, statistics.highest
    has_round_end = _may_be_code(low) | _may_be_code(high)
    possible = (has_round_end & (high - low > 4)) | (_may_be_code(low) & (low < 0))
    suspects = {}
    for at in filter(possible.__getitem__, numeric):
        values = np.union1d([low[at], high[at]], sample[at][~np.isnan(sample[at])])
        if len((found := _suspects(values)).codes):
            suspects[at] = found
    if not suspects:
        return []

    def of_block(block: Weighted) -> dict[int, tuple[Floats, Floats]]:
        """How often each code occurs, and the ends of the other values."""
        tallies = {}
        for at, (codes, others) in suspects.items():
            cells = block.frame.cells[:, at]
            matches = cells[:, None] == codes
            rest = np.append(cells[~matches.any(axis=1)], others[0])
            tallies[at] = block.frequencies @ matches, np.array([np.nanmin(rest), np.nanmax(rest)])
        return tallies

    notices = []
    tallies = await Summary(
        of_block,
        lambda a, b: {at: (a[at][0] + b[at][0], np.union1d(a[at][1], b[at][1])) for at in a},
    )
    for at, (codes, others) in suspects.items():
        counts, ends = tallies[at]
        codes, others = _suspects(np.unique([*codes, *others, ends[0], ends[-1]]))
        counts = counts[np.isin(suspects[at].codes, codes)]
        if counts.max(initial=0) >= 2:
            notices.append(_notice(numeric[at], codes, counts.sum(), others))
    return notices


def _may_be_code(values: Floats) -> Bools:
    """Whole, or as near to it as 999.9 is."""
    is_near = np.abs(values - np.round(values)) <= 0.11 * (np.abs(values) > 99)
    return np.asarray((values != 0) & is_near)


def _suspects(values: Floats) -> _Suspects:
    """Of distinct sorted values."""
    n_low = _count_at_start(values)
    n_high = _count_at_start(values[n_low:][::-1])
    stop = len(values) - n_high
    return _Suspects(np.append(values[:n_low], values[stop:]), values[n_low:stop])


def _count_at_start(values: Floats) -> int:
    for count in range(min(_MOST_CODES, len(values) - 2), 0, -1):
        codes, others = values[:count], values[count:]
        gap, span = abs(others[0] - codes[-1]), abs(others[-1] - others[0])
        if all(_NINES.fullmatch(_spelled(code)) for code in codes) and gap >= span:
            return count
        if len(others) < _FEWEST_OTHERS or (codes % 1).any() or not codes.all():
            continue
        near = abs(others[: _NEIGHBOURS + 1][-1] - others[0])
        is_only_negative = codes.max() < 0 <= others.min()
        is_far = count == 1 and gap > 3 * span and len(others) >= _NEIGHBOURS  # not a top dose
        if (is_only_negative and gap > near) or is_far:
            return count
    return 0


def _spelled(code: float) -> str:
    return spell(as_label(float(code)))


def _notice(name: str, codes: Floats, count: float, others: Floats) -> Notice:
    return Notice(
        "missing_code",
        f"Column {quote(name)} holds {' or '.join(map(_spelled, codes))} in {count:,.0f} rows, and "
        f"its other values lie from {others[0]:g} to {others[-1]:g}. If that is a code for a "
        "missing value, it was fitted as a number: send null in its place, or upload the file with "
        "the code in `missing_values`. That list replaces the defaults, so name `NA` too if the "
        "file has it.",
        (name,),
    )
