"""The one rule by which names and levels match: exactly, else in all but case and outer spaces."""

from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches
from functools import cached_property
from heapq import nsmallest

from betahat.errors import DataError, quote, quote_some
from betahat.table import Table

# A suggestion is not worth a long search.
_MOST_COMPARED = 2_000
_MOST_ALIGNED = 10


def loosely(name: str) -> str:
    return name.strip().casefold()


class Names:
    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._exact = {name: position for position, name in enumerate(names)}

    @cached_property
    def _loose(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            positions.setdefault(loosely(name), []).append(position)
        return positions

    def position(self, name: str) -> int | None:
        if name in self._exact:
            return self._exact[name]
        matches = self._loose.get(loosely(name), ())
        return matches[0] if len(matches) == 1 else None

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
        if rivals := [self.names[position] for position in self._loose.get(loosely(name), ())]:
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
        if table.sparse:
            return name
        hint = others.hint(name) if others.names else "Add it."
        raise DataError(f"The model needs a column {quote(name)}, which is absent. {hint}")

    return [name if name in exact else match(name) for name in wanted]
