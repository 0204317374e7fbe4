"""The server's answers as lines of plain text."""

from collections.abc import Iterator, Mapping
from typing import Any

from betahat_service.client.text_tables import cell, columns_of, table
from betahat_service.printable import printable
from betahat_service.reports.standard_errors import kind_of_errors

_COEFFICIENT_FIELDS = (
    "class_label",
    "term",
    "estimate",
    "std_error",
    "statistic",
    "p_value",
    "conf_low",
    "conf_high",
)
_SHRUNKEN_FIELDS = {
    "smooths": ("term", "edf", "k"),
    "random_effects": ("term", "n_levels", "std_dev", "edf"),
}
_COMPARED = (  # deviances compare only within a family, and then they rank
    *("mse", "rmse", "mae", "r_squared", "gini"),
    *("accuracy", "log_loss", "auc", "brier"),
)
_MODEL_FIELDS = ("id", "name", "version", "type", "target", "n_rows", "created_at")
_JOB_FIELDS = ("id", "kind", "state", "progress", "model_id", "dataset_id", "created_at")


def model(answer: Mapping[str, Any]) -> Iterator[str]:
    name = f" ({answer['name']}@{answer['version']})" if answer.get("name") else ""
    yield printable(
        f"{answer['id']}{name}: {answer['type']} of {answer['target']} on {answer['n_rows']:,} rows"
    )
    for factor in answer.get("absorbed") or ():
        yield printable(f"Absorbed: {factor['name']}, {factor['n_levels']:,} levels")
    if answer["spec"].get("covariance") not in (None, "classical"):
        yield printable(f"Standard errors: {kind_of_errors(answer['spec'])}")
    if coefficients := answer.get("coefficients"):
        yield ""
        yield from table(columns_of(coefficients, _COEFFICIENT_FIELDS))
        if answer.get("cut"):
            yield f"The model is cut short here. /v1/models/{answer['id']}/coefficients has all."
    for field, shown in _SHRUNKEN_FIELDS.items():
        if terms := answer.get(field):
            yield ""
            yield from table(columns_of(terms, shown))
    figures = dict(answer.get("statistics") or {})
    if penalty := answer.get("penalty"):
        figures["penalty (tuned)" if penalty["tuned"] else "penalty"] = penalty["value"]
    if figures := {name: value for name, value in figures.items() if value is not None}:
        yield ""
        yield from table({"statistic": list(figures), "value": list(figures.values())})


def models(answer: Mapping[str, Any]) -> Iterator[str]:
    yield from (
        table(columns_of(answer["items"], _MODEL_FIELDS)) if answer["items"] else ["No models."]
    )


def comparison(answer: Mapping[str, Any]) -> Iterator[str]:
    ranked = sorted(answer["results"], key=lambda result: result["rank"])
    metrics = [name for name in ranked[0]["metrics"] if name in (*_COMPARED, answer["ranked_by"])]
    fields = ["rank", "label", *metrics, "gap", "gap_std_error"]
    yield from table(columns_of([result | result["metrics"] for result in ranked], fields))
    yield ""
    n_rows = answer.get("n_scored") or answer["n_rows"]
    yield (
        f"Ranked by {answer['ranked_by']} on {n_rows:,} rows in {answer['folds']} folds. "
        "A gap under twice its standard error may be chance."
    )


def decomposition(answer: Mapping[str, Any]) -> Iterator[str]:
    fields = dict.fromkeys(name for result in answer["results"] for name in result)
    shown = [name for name in fields if name not in ("type", "warnings")]
    return table(columns_of(answer["results"], shown))


def scored(answer: Mapping[str, Any]) -> Iterator[str]:
    yield f"Scored {answer['n_rows']:,} rows, of which {answer['n_unusable']:,} were unusable."
    if answer["flags"]:
        yield ""
        yield from table(columns_of(answer["flags"], ("column", "code", "n_rows")))


def jobs(answer: Mapping[str, Any]) -> Iterator[str]:
    yield from table(columns_of(answer["items"], _JOB_FIELDS)) if answer["items"] else ["No jobs."]


def predictions(answer: Mapping[str, Any]) -> Iterator[str]:
    if "predictions" not in answer:  # they went to a file
        return scored(answer)
    rows = range(len(answer["predictions"]))
    columns = {"row": rows, "prediction": answer["predictions"]}
    if probabilities := answer.get("probabilities"):
        for position, label in enumerate(answer["classes"]):
            columns[f"probability_{cell(label)}"] = [p and p[position] for p in probabilities]
    columns |= {name: answer[name] for name in ("lower", "upper", "spread") if answer.get(name)}
    if contributions := [row or {} for row in answer.get("contributions") or ()]:
        terms = columns_of(contributions, list(max(contributions, key=len)))
        columns |= {f"from {term}": values for term, values in terms.items()}
    reasons = [row or [] for row in answer.get("reasons") or ()]
    for at in range(max(map(len, reasons), default=0)):
        own: list[Any] = [row[at] if row else {} for row in reasons]
        columns[f"reason_{at + 1}"] = [reason.get("term") for reason in own]
        columns[f"reason_{at + 1}_contribution"] = [reason.get("contribution") for reason in own]
    if answer.get("flags"):
        flags: list[list[str]] = [[] for _ in rows]
        for flag in answer["flags"]:
            flags[flag["row"]].append(f"{flag['code']}: {flag['column']}")
        columns["flags"] = [", ".join(row) for row in flags]
    return table(columns)
