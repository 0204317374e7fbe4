"""A table of named columns, as the core reads it, and how a name finds its column."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from heapq import nsmallest
from itertools import repeat
from typing import NamedTuple, Protocol, TypeAlias
from zlib import crc32

import numpy as np

from betahat.data.arrays import Bools, Floats, Ints, take_rows
from betahat.data.blocks import Blocks, spans
from betahat.errors import DataError, quote, quote_some

Label: TypeAlias = str | bool | int | float

LARGEST_EXACT_INTEGER = 2**53  # that a cell can hold
# A suggestion is not worth a long search.
_MOST_COMPARED = 2_000
_MOST_ALIGNED = 10


class Frame(NamedTuple):
    """Some rows of some columns, as one matrix, so that no check needs a loop over columns.

    A cell is finite, or NaN where it is missing. A column of text or booleans has an entry in
    `labels` under its position, and its cells index that list. Each frame has its own lists,
    which may hold labels that none of its rows uses. Readers never write to the cells.
    """

    rows: Ints  # each row's number in the table, from 0
    cells: Floats
    labels: Mapping[int, Sequence[Label]]

    def take(self, rows: slice | Bools) -> "Frame":
        return Frame(self.rows[rows], take_rows(self.cells, rows), self.labels)

    def is_among(self, rows: Ints) -> Bools:
        """For each row, whether its number is one of these, which are sorted."""
        return np.asarray(rows.take(rows.searchsorted(self.rows), mode="clip") == self.rows)

    def split(self, most_rows: int) -> "list[Frame]":
        if len(self.rows) <= most_rows:
            return [self]
        return [self.take(span) for span in spans(len(self.rows), most_rows)]

    def columns(self, start: int, stop: int) -> "Frame":
        labels = {at - start: texts for at, texts in self.labels.items() if start <= at < stop}
        return Frame(self.rows, self.cells[:, start:stop], labels)


class Table(Protocol):
    @property
    def names(self) -> Sequence[str]: ...

    @property
    def n_rows(self) -> int: ...

    @property
    def unnamed(self) -> Collection[str]:
        """The columns whose names were generated because they had no header."""

    @property
    def ordered(self) -> bool:
        """False if the columns' order came from a JSON object's keys, which clients reorder."""

    @property
    def fills_absent(self) -> bool:
        """True if any other name can be read too, as a column of missing values."""

    def read(self, names: Sequence[str]) -> Blocks[Frame]:
        """Exactly these columns, in this order; a name may come twice. No frame is empty."""


@dataclass(frozen=True)
class TableView:
    """Has the columns of another table. A subclass says what the rows are."""

    table: Table

    @property
    def names(self) -> Sequence[str]:
        return self.table.names

    @property
    def unnamed(self) -> Collection[str]:
        return self.table.unnamed

    @property
    def ordered(self) -> bool:
        return self.table.ordered

    @property
    def fills_absent(self) -> bool:
        return self.table.fills_absent


def unviewed(table: Table) -> Table:
    return unviewed(table.table) if isinstance(table, TableView) else table


def loosely(name: str) -> str:
    return name.strip().casefold()


def _loose_digest(name: str) -> int:
    """Unlike `hash`, it is the same in the processes that an index is sent to."""
    return crc32(loosely(name).encode(errors="surrogatepass"))


class Names:
    def __init__(self, names: Sequence[str]) -> None:
        self.names = names

    @cached_property
    def _exact(self) -> dict[Label, int]:
        return dict(zip(self.names, range(len(self.names)), strict=True))

    @cached_property
    def _by_digest(self) -> tuple[Ints, Ints]:
        """Sorted digests and their positions. A dict of a million levels would take 200 MB."""
        digests = np.fromiter(map(_loose_digest, self.names), np.int64, len(self.names))
        order = digests.argsort(kind="stable")
        return digests[order], order

    def _alike(self, name: str) -> list[int]:
        (digests, order), digest = self._by_digest, _loose_digest(name)
        first, end = digests.searchsorted([digest, digest + 1])
        return [at for at in order[first:end].tolist() if loosely(self.names[at]) == loosely(name)]

    def position(self, name: str) -> int | None:
        if name in self._exact:
            return self._exact[name]
        matches = self._alike(name)
        return matches[0] if len(matches) == 1 else None

    def exact_positions(self, labels: Sequence[Label]) -> Ints:
        """−1 for one that is spelled as none of the names."""
        return np.fromiter(map(self._exact.get, labels, repeat(-1)), np.int64, len(labels))

    def is_ambiguous(self, name: str) -> bool:
        return len(self._alike(name)) > 1

    def find(self, name: str) -> str | None:
        position = self.position(name)
        return None if position is None else self.names[position]

    def column(self, name: str, location: str | None = None) -> str:
        """The table's own spelling of a column that it must have."""
        found = self.find(name)
        if found is None:
            raise DataError(f"The table has no column {quote(name)}. {self.hint(name)}", location)
        return found

    def hint(self, name: str) -> str:
        """A sentence for someone who asked for a name that is not here."""
        if rivals := [self.names[position] for position in self._alike(name)]:
            return f"It could mean {quote_some(rivals)}: spell it exactly."
        spellings = {loosely(known)[:100]: known for known in self.names[:_MOST_COMPARED]}
        wanted = loosely(name)[:100]
        letters = Counter(wanted)

        def letters_apart(spelling: str) -> int:
            return len(spelling) - 2 * (letters & Counter(spelling)).total()

        likely = nsmallest(_MOST_ALIGNED, spellings, key=letters_apart)
        if close := get_close_matches(wanted, likely, n=1):
            return f"Did you mean {quote(spellings[close[0]])}?"
        return f"Use one of {quote_some(self.names, 10)}." if self.names else "It has none."


def match_columns(table: Table, wanted: Sequence[str]) -> Sequence[str]:
    """The table's own names for a model's columns. None of them stands for two."""
    if table.names == wanted:
        return wanted
    exact = set(wanted).intersection(table.names)
    if exact.issuperset(wanted):
        return wanted
    others = Names([name for name in table.names if name not in exact])
    claims = Counter(loosely(name) for name in set(wanted) - exact)

    def match(name: str) -> str:
        if claims[loosely(name)] == 1 and (found := others.find(name)) is not None:
            return found
        if table.fills_absent:
            return name
        hint = others.hint(name) if others.names else "Add it."
        raise DataError(f"The model needs a column {quote(name)}, which is absent. {hint}")

    return [name if name in exact else match(name) for name in wanted]
