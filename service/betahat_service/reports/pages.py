"""What the HTML pages share: their templates, and the policy that keeps them inert."""

from functools import cache
from itertools import count
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from betahat.design.levels import spell
from betahat.table import Label
from betahat_service.reports import spelling

# A saved page has no headers, so it repeats this.
POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; "
    "form-action 'none'"
)


def _text(value: Label, most: int = 120) -> str:
    return spelling.shortened(spell(value), most)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "number": spelling.signed,
        "p_value": spelling.p_value,
        "text": _text,
        "thousands": lambda value: f"{value:,.0f}" if value % 1 == 0 else f"{value:,.4g}",
    }
    return templates


def render(template: str, **values: Any) -> bytes:
    page = _templates().get_template(template)
    return page.render(policy=POLICY, next_place=count().__next__, **values).encode()
