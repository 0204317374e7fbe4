"""How the summary and the report write numbers, users' text and what was fitted."""

from math import isfinite
from typing import Any

from betahat.model import Model
from betahat_service.schemas.models import Description

_SHOWN_TERMS = 20
_SHOWN_OPTIONS = ("family", "link", "power", "kernel", "gamma", "degree", "coef0", "positive_class")


def printable(text: str) -> str:
    """A column's name must not steer the terminal that shows it, nor reverse a line."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def shortened(text: str, most: int) -> str:
    """In the middle, since the end of a term's name is its level."""
    if len(text) > most:
        text = f"{text[: most // 2]}…{text[1 - most // 2 :]}"
    return printable(text)


def number(value: float | None, digits: int = 4) -> str:
    if value is None or not isfinite(value):
        return "NA"
    return f"{value:.0f}" if 10**digits <= abs(value) < 1e10 else f"{value:z.{digits}g}"


def count(value: float | None) -> str:
    return number(value, 12)


def p_value(value: float | None) -> str:
    if value is None or not isfinite(value):
        return "NA"
    return "< 2e-16" if value < 2e-16 else f"{value:#.3g}"


def formula(model: Model) -> str:
    terms = model.encoder.term_labels
    shown = [*([] if model.intercept else ["0"]), *terms[:_SHOWN_TERMS]]
    shown += ["..."] if len(terms) > _SHOWN_TERMS else []
    shown += [f"offset({label})" for label, _ in model.encoder.offsets]
    return f"{model.target.label} ~ {' + '.join(shown) or 1}"


def chosen_options(description: Description) -> dict[str, Any]:
    options = {key: description.spec.get(key) for key in _SHOWN_OPTIONS}
    return {key: value for key, value in options.items() if value is not None}
