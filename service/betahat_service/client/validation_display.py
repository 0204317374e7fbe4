"""Evaluations, effects and tests as lines of plain text."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from betahat_service.client.text_tables import cell, columns_of, table
from betahat_service.printable import printable

_Answer = Mapping[str, Any]

_FIGURES = ("estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high")
_TOTALS = ("n_rows", "actual", "expected", "actual/expected")
_OF_GROUPS = ("rmse", "mean_deviance", "gini", "accuracy", "log_loss", "auc", "calibration_slope")


def evaluation(answer: _Answer) -> Iterator[str]:
    yield _rows_used(answer)
    yield from ("", *table(_metrics(answer)))
    if baseline := answer.get("baseline"):
        yield ""
        yield (
            f"On the {baseline['n_rows']:,} rows that both can score, its {baseline['metric']} is "
            f"{cell(baseline['model_loss'])} and the baseline's {cell(baseline['baseline_loss'])}."
        )
        yield (
            f"The difference is {cell(baseline['difference'])} (interval "
            f"{cell(baseline['conf_low'])} to {cell(baseline['conf_high'])}). Below 0 is better."
        )
    if confusion := answer.get("confusion"):
        classes = answer["classes"]
        predicted = zip(classes, zip(*confusion, strict=True), strict=True)
        yield ""
        yield from table({"actual": classes} | {f"as {cell(c)}": own for c, own in predicted})
    groups = [_with_ratio(own | own["metrics"]) for own in answer.get("groups") or ()]
    yield from _section(_named(groups, "level"), ("level", *_TOTALS, *_OF_GROUPS))
    yield from _section(list(map(_with_ratio, answer.get("bins") or ())), ("low", "high", *_TOTALS))
    for column in answer.get("along") or ():
        bands = [_with_ratio(band) | {"column": column["column"]} for band in column["bands"]]
        yield from _section(bands, ("column", "level", "low", "high", *_TOTALS))
    rates = ("threshold", "precision", "recall", "specificity", "f1")
    yield from _section(answer.get("thresholds"), rates)
    yield from _section(answer.get("flags"), ("column", "code", "n_rows"))


def _metrics(answer: _Answer) -> dict[str, list[Any]]:
    metrics = _with_ratio(answer["metrics"])
    names = [name for name, value in metrics.items() if value is not None]
    if not (baseline := answer.get("baseline")):
        return {"metric": names, "value": [metrics[name] for name in names]}
    # Each model's deviance is by its own family, power or theta, so the two need not compare.
    names = [name for name in names if name != "mean_deviance"]
    own, other = "value", "baseline"
    if baseline["n_rows"] < answer["n_rows"]:
        own, other = f"on {answer['n_rows']:,} rows", f"baseline, on {baseline['n_rows']:,}"
    theirs = _with_ratio(baseline["metrics"])
    return {"metric": names, own: [*map(metrics.get, names)], other: [*map(theirs.get, names)]}


def effects(answer: _Answer) -> Iterator[str]:
    yield _rows_used(answer)
    rows = [
        _as_slope(own) if own["contrast"] is None else own for own in _flagged(answer["effects"])
    ]
    yield from _section(
        rows, ("input", "term", "contrast", "base", "group", "class_label", *_FIGURES, "flags")
    )
    if answer["left_out"]:
        yield ""
    for own in answer["left_out"]:
        yield printable(f"{own['input']} is left out. {own['reason']}")


def _as_slope(effect: dict[str, Any]) -> dict[str, Any]:
    return effect | {"contrast": "slope", "base": ""}


def hypotheses(answer: _Answer) -> Iterator[str]:
    yield from table(columns_of(_flagged(answer["results"]), ("term", "value", *_FIGURES, "flags")))
    joint = answer["joint"]
    yield ""
    yield joint["reason"] or (
        f"Together: {cell(joint['statistic'])} on {joint['df']} degrees of freedom, with the "
        f"p-value {cell(joint['p_value'])}."
    )


def dropped_terms(answer: _Answer) -> Iterator[str]:
    yield (
        f"With every term, the deviance is {cell(answer['deviance'])} on {answer['n_rows']:,} "
        f"rows. The test is {answer['test']}."
    )
    yield from _section(answer["results"], ("term", "df", "deviance", "statistic", "p_value"))


def _rows_used(answer: _Answer) -> str:
    weighted = f", weighted by {answer['weights']}" if answer.get("weights") else ""
    dropped = f", with {answer['n_dropped']:,} more left out" if answer["n_dropped"] else ""
    positive = answer.get("positive_class")
    about = "" if positive is None else f". The positive class is {cell(positive)}"
    return printable(f"{answer['model_id']} on {answer['n_rows']:,} rows{weighted}{dropped}{about}")


def _with_ratio(figures: _Answer) -> dict[str, Any]:
    actual, expected = (figures.get(name) or 0 for name in ("actual", "expected"))
    is_defined = actual >= 0 and expected > 0
    return {**figures, "actual/expected": actual / expected if is_defined else None}


def _named(records: Sequence[dict[str, Any]], key: str) -> list[dict[str, Any]]:
    return [own | {key: "(missing)" if own[key] is None else own[key]} for own in records]


def _flagged(records: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    has_flags = any(own["flags"] for own in records)
    return [own | {"flags": ", ".join(own["flags"]) if has_flags else None} for own in records]


def _section(records: Sequence[_Answer] | None, names: Sequence[str]) -> Iterator[str]:
    if records:
        yield from ("", *table(columns_of(records, names)))
