"""The distinct values of a categorical column, and how a cell is matched to one of them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import compress, repeat
from typing import Literal, NamedTuple
from unicodedata import normalize

import numpy as np

from betahat.data.arrays import Floats, Ints
from betahat.data.decimals import shortest_decimals
from betahat.data.table import LARGEST_EXACT_INTEGER, Frame, Label, Names, loosely
from betahat.errors import DataError, LimitError, quote, quote_some
from betahat.notices import Notice
from betahat.state import stored

_CLOCK = r"(?P<clock>\d\d:\d\d:\d\d)(\.(?P<fraction>\d{1,9}))?"
_ZONE = r"(?P<zone>Z|[+-]\d\d(:?\d\d)?)"
_TIME = re.compile(_CLOCK, re.ASCII)
_TIMESTAMP = re.compile(rf"(?P<day>\d{{4}}-\d\d-\d\d)([ T]{_CLOCK}{_ZONE}?)?", re.ASCII)

InstantKind = Literal["time", "local", "zoned"]
UNSEEN = -1.0  # the code of a label that is not a level
MISSING, OTHER = "(missing)", "(other)"  # the levels that a model adds

_MANY_CELLS, _FEW_NUMBERS = 2_000, 100
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)


class Instant(NamedTuple):
    kind: InstantKind
    key: str  # to nine decimals: the time as written or, with a zone, the seconds since 1970


def instant_of(text: str) -> Instant | None:
    """Of ISO 8601. A date is its midnight, and a time with a zone never equals one without."""
    if ":" not in text and "-" not in text:
        return None
    text = text.strip().upper()
    if not (found := _TIMESTAMP.fullmatch(text) or _TIME.fullmatch(text)):
        return None
    fraction = (found["fraction"] or "").ljust(9, "0")
    if found.re is _TIME:
        return Instant("time", f"{found['clock']}.{fraction}")
    local = f"{found['day']} {found['clock'] or '00:00:00'}"
    if not found["zone"]:
        return Instant("local", f"{local}.{fraction}")
    try:
        seconds = datetime.fromisoformat(local + found["zone"]).timestamp()
    except ValueError:
        return None
    return Instant("zoned", f"{seconds:.0f}.{fraction}")


def as_label(number: float) -> int | float:
    return int(number) if number.is_integer() and abs(number) < 1e16 else number


def spell(label: Label) -> str:
    """A label as it stands in a term's name. Labels of different JSON types match by this."""
    if isinstance(label, bool):
        return "true" if label else "false"
    return label if isinstance(label, str) else str(as_label(float(label)))


def _is_rounded(label: Label) -> bool:
    """Whether it is a number that may have been sent as its neighbour."""
    return not isinstance(label, str) and abs(label) >= LARGEST_EXACT_INTEGER


def _is_widened(number: float) -> bool:
    """Whether it is a 32-bit float, with more digits than such a float is ever written with."""
    return len(repr(number)) > 15 and abs(number) < 1e16 and float(np.float32(number)) == number


def labelled(frame: Frame, position: int) -> tuple[Sequence[Label], Floats]:
    """A column as labels and codes into them, also where it holds numbers."""
    cells = frame.cells[:, position]
    if position in frame.labels:
        return frame.labels[position], cells
    if len(cells) > _MANY_CELLS:  # a few whole numbers, such as classes, need no sorting
        low, high = np.fmin.reduce(cells), np.fmax.reduce(cells)
        if high - low < _FEW_NUMBERS and abs(low) < 1e9 and not (cells != np.rint(cells)).any():
            return range(int(low), int(high) + 1), cells - low
    values, codes = distinct(cells)
    numbers = np.array(values)
    if (
        len(values) > _FEW_NUMBERS
        and ((numbers == np.rint(numbers)) & (np.abs(numbers) < 1e16)).all()
    ):  # as identifiers are
        return numbers.astype(np.int64).tolist(), codes
    return [as_label(value) for value in values], codes


def distinct(cells: Floats) -> tuple[list[float], Floats]:
    """The values that occur, and each cell's position among them. NaN stays."""
    present = ~np.isnan(cells)
    values = np.unique(cells[present])
    return values.tolist(), np.where(present, np.searchsorted(values, cells), np.nan)


@stored("levels")
class Levels:
    labels: tuple[Label, ...]  # sorted, but for a base class that the user put first
    counts: Ints  # rows

    @cached_property
    def names(self) -> Names:
        return Names([own if isinstance(own, str) else spell(own) for own in self.labels])

    def position(self, label: Label) -> int | None:
        if _is_rounded(label) or self._rivals(label):
            return None
        if (position := self.names.position(spell(label))) is not None:
            return position
        if not isinstance(label, str):
            return self.by_single.get(label)
        instant = instant_of(label) if self.by_instant else None
        return None if instant is None else self.by_instant.get(instant)

    def hint(self, label: Label) -> str:
        """A sentence for someone whose label is not a level."""
        if rivals := self._rivals(label):
            return (
                f"As a number it could mean {quote_some(rivals)}: send it as text, or list the "
                "column in an upload's `categorical`."
            )
        return self.names.hint(spell(label))

    def _rivals(self, label: Label) -> Sequence[str]:
        return () if isinstance(label, str | bool) else self.equal_as_numbers.get(label, ())

    @cached_property
    def equal_as_numbers(self) -> dict[float, list[str]]:
        """The levels, such as "1.1" and "1.10", that only their spelling tells apart."""
        groups: dict[float, list[str]] = {}
        for label in self.labels:
            if isinstance(label, str) and _NUMBER.fullmatch(label.strip()):
                groups.setdefault(float(label), []).append(label)
        return {number: alike for number, alike in groups.items() if len(alike) > 1}

    @cached_property
    def by_instant(self) -> dict[Instant, int]:
        """The positions of the dates and times, but for those that share their instant."""
        instants = [instant_of(x) if isinstance(x, str) else None for x in self.labels]
        counts = Counter(instants)
        return {x: at for at, x in enumerate(instants) if x and counts[x] == 1}

    @cached_property
    def by_single(self) -> dict[float, int]:
        """Format 1 widened a 32-bit 0.1 to the level 0.10000000149…, which 0.1 must still find."""
        return {
            float(shortest_decimals(np.array([label], np.float32))[0]): position
            for position, label in enumerate(self.labels)
            if isinstance(label, float) and _is_widened(label)
        }

    def codes_of(self, frame: Frame, position: int) -> Floats:
        """A column's positions among these levels, or UNSEEN. NaN stays."""
        cells = frame.cells[:, position]
        if len(cells) > _MANY_CELLS and position not in frame.labels and len(self._numbers):
            places = self._numbers.searchsorted(cells)
            if (self._numbers.take(places, mode="clip") == cells).all():
                return places.astype(np.float64)
        return self.recode(*labelled(frame, position))

    @cached_property
    def _numbers(self) -> Floats:
        return np.array(() if isinstance(self.labels[0], str | bool) else self.labels, np.float64)

    def recode(self, labels: Sequence[Label], codes: Floats) -> Floats:
        """As `codes_of`, for codes into some `labels`."""
        if labels is self.labels:
            return codes
        if len(labels) > len(codes):  # a large table's frames share one long list
            used, codes = _used(codes, len(labels))
            labels = [labels[code] for code in used]
        positions = self.names.exact_positions(labels)
        for at in np.flatnonzero(positions < 0).tolist():
            found = self.position(labels[at])
            positions[at] = UNSEEN if found is None else found
        lookup = np.append(positions, np.nan)
        return lookup[np.fmin(codes, len(labels)).astype(np.intp)]  # fmin sends NaN to the end


def _used(codes: Floats, count: int) -> tuple[list[int], Floats]:
    """As `distinct`, without a sort, for codes below `count`."""
    indices = np.fmin(codes, count).astype(np.intp)
    used = np.flatnonzero(np.bincount(indices)[:count])
    places = np.full(count + 1, np.nan)
    places[used] = np.arange(len(used))
    return used.tolist(), places[indices]


@dataclass
class Tally:
    """How often each label occurs. It stops growing once it is over `most`, to bound memory."""

    labels: list[Label]
    rows: Ints
    frequencies: Floats  # the sums of the rows' frequency weights
    most: float

    @classmethod
    def of(cls, frame: Frame, position: int, frequencies: Floats, most: float) -> "Tally":
        labels, codes = labelled(frame, position)
        indices, count = np.fmin(codes, len(labels)).astype(np.intp), len(labels)
        rows, weights = np.bincount(indices), np.bincount(indices, frequencies).astype(np.float64)
        used = np.flatnonzero(rows[:count])
        return cls([labels[at] for at in used.tolist()], rows[used], weights[used], most)

    @cached_property
    def _places(self) -> dict[Label, int]:
        return dict(zip(self.labels, range(len(self.labels)), strict=True))

    def merge(self, other: "Tally") -> "Tally":
        if len(self.labels) <= self.most:
            known = self._places
            places = np.fromiter(map(known.get, other.labels, repeat(-1)), np.intp)
            new = list(compress(other.labels, (places < 0).tolist()))
            places[places < 0] = further = range(len(known), len(known) + len(new))
            known.update(zip(new, further, strict=True))
            self.labels += new
            self.rows = np.append(self.rows, np.zeros(len(new), np.int64))
            self.frequencies = np.append(self.frequencies, np.zeros(len(new)))
            self.rows[places] += other.rows
            self.frequencies[places] += other.frequencies
        return self

    @cached_property
    def _sorted(self) -> Levels:
        order = sorted(range(len(self.labels)), key=self.labels.__getitem__)
        return Levels(
            tuple(map(self.labels.__getitem__, order)), self.rows[np.array(order, np.intp)]
        )

    def levels(self, column: str, remedy: str) -> Levels:
        if len(self.labels) > self.most:
            raise LimitError(
                f"Column {quote(column)} has over {self.most:,} distinct values, the limit on "
                f"levels (BETAHAT_MAX_LEVELS). {remedy}"
            )
        labels = self._sorted.labels
        if any(map(_is_rounded, labels[:1] + labels[-1:])):
            raise DataError(
                f"Column {quote(column)} holds numbers too large to tell apart as labels. "
                "Send them as text."
            )
        return self._sorted

    def commonest(self) -> Label:
        tied = np.flatnonzero(self.frequencies == self.frequencies.max())
        return min(map(self.labels.__getitem__, tied.tolist()))


def similar_levels(column: str, labels: Sequence[Label]) -> Notice | None:
    """A warning if some labels differ only in case, outer spaces, a last full stop or width, or
    spell one instant."""
    texts = [label for label in labels if isinstance(label, str)]
    whole = "".join(texts)  # a million labels are seldom worth a look at each
    plain = texts if whole.isascii() else [normalize("NFKC", x) for x in texts]
    keys: Sequence[str | Instant] = [loosely(x).removesuffix(".") for x in plain]
    if ":" in whole or "-" in whole:
        keys = [instant_of(x) or key for x, key in zip(texts, keys, strict=True)]
    if len(set(keys)) == len(keys):
        return None
    shared = next(key for key, count in Counter(keys).items() if count > 1)
    alike = [text for text, key in zip(texts, keys, strict=True) if key == shared]
    return Notice(
        "similar_levels",
        f"In column {quote(column)}, {quote_some(alike)} are spelled almost alike, "
        "but count as different levels. If they mean the same, spell them alike.",
        (column,),
    )
