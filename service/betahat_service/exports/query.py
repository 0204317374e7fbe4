"""One SELECT, built as steps of named values. Each step reads only those before it.

The table's columns are not known here, so they are selected as `*`, and the named values must be
kept out of that. Each database needs its own layout for it.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count

from betahat.errors import LimitError, UnavailableError, quote
from betahat_service.exports.dialects import Dialect
from betahat_service.exports.fragments import BREAK, Binding, Sql, indented

_LONGEST_ALIAS = 54  # in bytes, which leaves PostgreSQL room for a number


class Query:
    def __init__(self, dialect: Dialect, table: Sequence[str]) -> None:
        self.dialect = dialect
        self._table = table  # after any database and schema
        self._columns: dict[bytes, str] = {}
        self._steps: list[list[str]] = [[]]
        self._named: dict[str, Sql] = {}
        self._aliases = {"own"}

    def column(self, name: str) -> Sql:
        self._claim(self._columns, name)
        return Sql(f"data.{self.dialect.name(name)}")

    def _claim(self, taken: dict[bytes, str], name: str) -> None:
        if (rival := taken.setdefault(self.dialect.identity(name), name)) != name:
            raise UnavailableError(
                f"{self.dialect.title} cannot tell the columns {quote(rival)} and {quote(name)} "
                "apart. Rename a column or class, and fit again."
            )

    def named(self, label: str, value: Sql) -> Sql:
        """The value is then computed once a row, however often it is used."""
        if value.binding is Binding.NAME:
            return value
        if value.text not in self._named:
            if value.step == len(self._steps):
                self._steps.append([])
            alias, step = self._alias(label), value.step + 1
            self._steps[value.step].append(f"{indented(value.text)} AS {alias}")
            name = f"s{step if self.dialect.layout == 'lateral' else ''}.{alias}"
            self._named[value.text] = Sql(name, Binding.NAME, step, value.reads | {name})
        return self._named[value.text]

    def _alias(self, label: str) -> str:
        plain = "".join(filter(str.isprintable, label)) or "value"
        stem = plain.encode()[:_LONGEST_ALIAS].decode(errors="ignore")
        rivals = (f"{stem} #{number}" for number in count(len(self._aliases)))
        alias = next(rivals) if stem.lower() in self._aliases else stem
        while alias.lower() in self._aliases:
            alias = next(rivals)
        self._aliases.add(alias.lower())
        return self.dialect.name(alias)

    def select(self, outputs: Mapping[str, Sql], remark: str) -> str:
        """The table's own columns, then `outputs`. The remark must be our own text."""
        taken: dict[bytes, str] = {}
        for name in outputs:
            self._claim(taken, name)
        added = [f"{indented(v.text)} AS {self.dialect.name(name)}" for name, v in outputs.items()]
        source = ".".join(map(self.dialect.name, self._table)) + " AS data"
        layouts = {"lateral": self._lateral, "struct": self._struct, "join": self._join}
        first, *rest = layouts[self.dialect.layout](source, added)
        keyword, _, others = first.partition(BREAK)
        lines = [f"{keyword}  -- {remark}", *filter(None, [others]), *rest, ""]
        return BREAK.join(lines).replace(BREAK, "\n")

    def _lateral(self, source: str, added: list[str]) -> Iterator[str]:
        self._check_columns(max(map(len, self._steps)))
        yield _list("SELECT", ["data.*", *added])
        yield f"FROM {source}"
        for number, step in enumerate(filter(None, self._steps), 1):
            # Without OFFSET, the planner would compute a value again at each use.
            yield _block("CROSS JOIN LATERAL", _list("SELECT", step), "OFFSET 0") + f" AS s{number}"

    def _struct(self, source: str, added: list[str]) -> Iterator[str]:
        yield from self._chain("AS", "SELECT", ["struct_pack(*COLUMNS(*)) AS own"], source)
        yield _list("SELECT", ["own.*", *added])
        yield f"FROM {self._step_name(len(self._steps))} AS s"

    def _join(self, source: str, added: list[str]) -> Iterator[str]:
        """Scores each distinct row of inputs, and joins the result back."""
        columns = {self._alias(f"raw {name}"): self.column(name) for name in self._columns.values()}
        self._check_columns(len(columns) + sum(map(len, self._steps)))
        cells = [self.dialect.bytewise.format(column.text) for column in columns.values()]
        keys = [f"{cell} AS {alias}" for alias, cell in zip(columns, cells, strict=True)]
        yield from self._chain("AS MATERIALIZED", "SELECT DISTINCT", keys or ["1"], source)
        yield _list("SELECT", ["data.*", *added])
        yield f"FROM {source}"
        yield f"LEFT JOIN {self._step_name(len(self._steps))} AS s"
        if columns:
            yield f"  ON ({', '.join(f's.{alias}' for alias in columns)})"
            yield f"  IS ({', '.join(column.text for column in columns.values())})"

    def _chain(self, being: str, select: str, carried: list[str], source: str) -> Iterator[str]:
        yield "WITH"
        for number, step in enumerate(self._steps, 1):
            name, comma = self._step_name(number), "," * (number < len(self._steps))
            yield _block(f"{name} {being}", _list(select, carried + step), f"FROM {source}") + comma
            select, carried, source = "SELECT", ["*"], f"{name} AS s"

    def _step_name(self, number: int) -> str:
        """Never the table's own, which it would hide."""
        return f"{'stage' if self._table[-1].lower().startswith('step') else 'step'}_{number}"

    def _check_columns(self, needed: int) -> None:
        if needed > self.dialect.most_columns:
            raise LimitError(
                f"The query would need {needed:,} columns, and {self.dialect.title} allows "
                f"{self.dialect.most_columns:,}. Use fewer inputs or members, or `duckdb`.",
                "dialect",
            )


def _list(keyword: str, items: Sequence[str]) -> str:
    return indented(keyword + BREAK + f",{BREAK}".join(items))


def _block(head: str, *lines: str) -> str:
    return indented(BREAK.join([f"{head} (", *lines])) + f"{BREAK})"
