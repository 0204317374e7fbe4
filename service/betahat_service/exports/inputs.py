"""A model's inputs, read from a table's raw columns. One that is unusable is NULL."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from math import isnan

from betahat.design.inputs import Inputs
from betahat.design.levels import spell
from betahat.design.names import loosely
from betahat.table import Label
from betahat_service.exports.dialects import Dialect
from betahat_service.exports.fragments import Sql, case, sql
from betahat_service.exports.query import Query

_AS_NUMBERS = {"true": "1", "false": "0"}


def read_inputs(query: Query, inputs: Inputs, *, imputes: bool) -> Iterator[Sql]:
    """A numeric input is a double, and a categorical one is its level as text."""
    dialect = query.dialect
    for name, typical in zip(inputs.names, inputs.typical.tolist(), strict=True):
        column, fills = query.column(name), imputes and not isnan(typical)
        if levels := inputs.levels.get(name):
            filling = levels.labels[int(typical)] if fills else None
            yield query.named(name, _level(dialect, column, levels.labels, filling))
        else:
            yield query.named(name, _number(dialect, column, typical if fills else None))


def _number(dialect: Dialect, column: Sql, filling: float | None) -> Sql:
    if filling is None:
        return sql(dialect.number, column)
    return sql(dialect.imputed, column, dialect.literal(filling))


def _level(dialect: Dialect, column: Sql, labels: Sequence[Label], filling: Label | None) -> Sql:
    if not isinstance(labels[0], str | bool):
        number = _number(dialect, column, None if filling is None else float(filling))
        branches = ((dialect.literal(float(x)), dialect.text(spell(x))) for x in labels)
        return case(branches, of=number)
    text = sql("CAST({} AS TEXT)", column)
    if filling is not None:
        text = sql("coalesce({}, {})", text, dialect.text(spell(filling)))
    return _matched(dialect, text, [spell(label) for label in labels])


def _matched(dialect: Dialect, text: Sql, levels: Sequence[str]) -> Sql:
    """As at predict: exactly, else the one level that differs only in case or outer spaces."""
    alike = Counter(map(loosely, levels))
    exact, loose = [], []
    for level in levels:
        literal = dialect.text(level)
        if alike[loosely(level)] > 1:
            exact.append((literal, literal))
            continue
        trimmed = literal if level == level.strip() else sql("trim({})", literal)
        loose.append((sql("lower({})", trimmed), literal))
        if (other := _as_stored(dialect, loosely(level))) and other not in alike:
            loose.append((dialect.text(other), literal))
    found = case(loose, of=sql("lower(trim({}))", text)) if loose else None
    if found and not exact:
        return found
    return case(exact, of=sql(dialect.bytewise, text), otherwise=found)


def _as_stored(dialect: Dialect, level: str) -> str | None:
    """How the database would spell this level, if it held it as a double or a boolean."""
    if re.fullmatch(r"-?(0|[1-9][0-9]*)", level):
        return f"{level}.0"
    return None if dialect.has_booleans else _AS_NUMBERS.get(level)
