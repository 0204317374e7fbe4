"""The table of coefficients as lines of plain text. Ratios, where there are any, are shown."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from betahat_service.client.text_tables import cell, columns_of, table

_Answer = Mapping[str, Any]

_ARBITRARY = "(?)"
_NAMING = ("class_label", "variable", "label", "n_rows", "exposure")
_ESTIMATES = ("estimate", "std_error", "conf_low", "conf_high")
_RATIOS = ("exp_estimate", "exp_conf_low", "exp_conf_high")


def coefficients(answer: _Answer) -> Iterator[str]:
    items, models = answer["items"], answer["models"]
    if not items:
        yield "No coefficients."
    elif len(models) == 1:
        figures = _RATIOS if _has_ratios(items) else _ESTIMATES
        marks = [_mark(item) for item in items]
        columns = _naming(items) | columns_of(items, (*figures, "p_value"))
        yield from table(columns | ({"note": marks} if any(marks) else {}))
    else:
        yield from _side_by_side(items, models)
    if any(_mark(row) for item in items for row in _figures(item)):
        yield f"{_ARBITRARY} Not identified: the figures depend on which aliased column is dropped."


def _mark(row: _Answer) -> str:
    return _ARBITRARY if row.get("identified") is False and row["estimate"] is not None else ""


def _side_by_side(items: Sequence[_Answer], models: Sequence[_Answer]) -> Iterator[str]:
    """A column for each model, as a paper prints them."""
    # Fixed effects would push the other terms off the screen.
    listed = [item for item in items if not _only_absorbed(item)] or items
    columns, notes = _naming(listed), []
    for at, model in enumerate(models):
        rows, shown = ([_figures(item)[at] for item in some] for some in (items, listed))
        as_ratios = _has_ratios(shown)
        name = f"({at + 1}) {model['ref']}"
        columns[name] = [_with_its_error(row, as_ratios) for row in shown]
        absorbed = dict.fromkeys(
            item["variable"] for item, row in zip(items, rows, strict=True) if row["is_absorbed"]
        )
        what = ("ratios", "intervals") if as_ratios else ("estimates", "standard errors")
        notes.append(
            f"{name}: {model['target']} on {model['n_rows']:,} rows"
            + (f", absorbing {', '.join(absorbed)}" if absorbed else "")
            + f"; {what[0]}"
            + (f", with {what[1]} in brackets" if model["level"] else "")
        )
    yield from (*table(columns), "", *map(cell, notes))


def _figures(item: _Answer) -> list[_Answer]:
    return [item, *item.get("beside", ())]


def _only_absorbed(item: _Answer) -> bool:
    return all(row["is_absorbed"] for row in _figures(item) if row["in_model"])


def _has_ratios(rows: Sequence[_Answer]) -> bool:
    return any(row.get("exp_estimate") is not None for row in rows)


def _with_its_error(row: _Answer, as_ratio: bool) -> str:
    if not row["in_model"]:
        return ""
    figure, *error = (row.get(name) for name in (_RATIOS if as_ratio else _ESTIMATES[:2]))
    bracket = "" if None in error else f"({' to '.join(map(cell, error))})"
    return " ".join(filter(None, (cell(figure), bracket, _mark(row))))


def _naming(items: Sequence[_Answer]) -> dict[str, list[Any]]:
    rows = [{**item, "variable": _variable(item), "label": _level(item)} for item in items]
    columns = columns_of(rows, _NAMING)
    if "label" in columns:
        columns["label"] = [label or "" for label in columns["label"]]
    return columns


def _variable(item: _Answer) -> Any:
    """Any but a plain factor's row needs its whole term to be told apart."""
    is_of_a_factor = item["term"] == f"{item['variable']}[{item['level']}]"
    return item["variable"] if is_of_a_factor else item["term"]


def _level(item: _Answer) -> str | None:
    if _variable(item) != item["variable"] or item["label"] is None:
        return None
    return f"{item['label']}{' (base)' * item['is_base']}"
