"""Penalty factors, bounds and monotone terms: from the terms' names to the design's columns."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from betahat.data.arrays import Floats, Ints
from betahat.data.table import Names
from betahat.design.design import Design
from betahat.encoding.encoder import Encoder
from betahat.encoding.levels import MISSING, OTHER
from betahat.encoding.variables import Factor, Powers
from betahat.errors import InputError, OptionError, quote, quote_some
from betahat.formula.syntax import parse_test
from betahat.likelihoods.regions import Region, Shape

Direction: TypeAlias = Literal["increasing", "decreasing"]


class Bound(NamedTuple):
    term: str
    lower: float = -np.inf
    upper: float = np.inf


@dataclass(frozen=True)
class Constraints:
    """As the user gave them. It is false if there are none."""

    factors: Mapping[str, float] = field(default_factory=dict)
    bounds: tuple[Bound, ...] = ()
    monotone: Mapping[str, Direction] = field(default_factory=dict)
    factors_average_one: bool = False  # over the columns, as glmnet makes them

    def __bool__(self) -> bool:
        return bool(self.factors or self.bounds or self.monotone)

    def shape(self, design: Design) -> Shape:
        """Refuses those that do not suit the design."""
        if len(design.classes) > 2 and (self.bounds or self.monotone):
            raise OptionError(
                "With over two classes, a coefficient only compares one class with another, so it "
                "cannot be bounded or ordered. Model one class against the rest.",
                "model.bounds" if self.bounds else "model.monotone",
            )
        return Shape(self._factors(design.encoder), self._region(design.encoder))

    def _factors(self, encoder: Encoder) -> Floats:
        factors = np.ones(encoder.width)
        for term, name in _each_once(encoder, self.factors, "model.penalty_factors").items():
            factors[encoder.spans[term]] = self.factors[name]
        if self.factors and not factors.any():
            raise OptionError(
                "`penalty_factors` frees every term, which leaves nothing to penalise. Give one a "
                "factor above 0, or fit without a penalty.",
                "model.penalty_factors",
            )
        is_scaled = self.factors and self.factors_average_one
        return np.append(0, factors / factors.mean() if is_scaled else factors)

    def _region(self, encoder: Encoder) -> Region:
        lower, upper = np.full((2, encoder.width + 1), [[-np.inf], [np.inf]])
        for place, bound in enumerate(self.bounds):
            term = _term(encoder, bound.term, f"model.bounds[{place}].term")
            own = _columns(encoder, term)
            lower[own] = np.maximum(lower[own], bound.lower)
            upper[own] = np.minimum(upper[own], bound.upper)
            if (lower[own] > upper[own]).any():
                raise OptionError(
                    f"The bounds of {quote(bound.term)} contradict each other: no number is at "
                    f"least {lower[own[0]]:g} and at most {upper[own[0]]:g}. Change one.",
                    f"model.bounds[{place}]",
                )
        chains: list[Ints] = []
        for term, name in _each_once(encoder, self.monotone, "model.monotone").items():
            rising = _in_order(encoder, term)[:: 1 if self.monotone[name] == "increasing" else -1]
            parts = [rising]
            for base in np.flatnonzero(rising == 0):
                parts = [below := rising[:base], above := rising[base + 1 :]]
                upper[below], lower[above] = np.minimum(upper[below], 0), lower[above].clip(min=0)
            chains += [part for part in parts if len(part) > 1]
            if (lower > upper).any():
                raise OptionError(
                    f"{quote(name)} cannot be {self.monotone[name]} within its bounds, which must "
                    "leave room on that side of the base's 0. Widen them, or leave one out.",
                    "model.monotone",
                )
        return Region(lower, upper, tuple(chains))


def _columns(encoder: Encoder, term: int) -> Ints:
    return 1 + np.arange(encoder.spans[term].start, encoder.spans[term].stop)


def _in_order(encoder: Encoder, term: int) -> Ints:
    """Its coefficients, from the lowest level to the highest. A base, which has none, stands as 0.

    The levels for gaps and for rare values have no place in that order, and are left free.
    """
    columns, own = _columns(encoder, term), encoder.terms[term]
    match [encoder.parts[index].variable for index in own.parts]:
        case [Factor() as factor]:
            by_level = np.append(0, columns) if own.contrasts[0] else columns
            has_place = ~np.isin(factor.levels, [MISSING, OTHER])
            return np.asarray(by_level[factor.ranks[has_place[factor.ranks]]])
        case [Powers(width=1)]:
            return np.append(0, columns)
    raise OptionError(
        f"{quote(encoder.term_labels[term])} is no band, factor or single number, so its "
        "coefficients have no order. Make bands of the column with cut(), or give it `bounds`.",
        "model.monotone",
    )


def _each_once(encoder: Encoder, named: Mapping[str, object], where: str) -> dict[int, str]:
    names: dict[int, str] = {}
    for name in named:
        if (first := names.setdefault(_term(encoder, name, where), name)) != name:
            raise OptionError(f"{quote_some([first, name])} are the same term. Keep one.", where)
    return names


def _term(encoder: Encoder, name: str, where: str) -> int:
    """As the formula has it, whatever the spaces, and the order within an interaction."""
    labels = Names(encoder.term_labels)
    if (exact := int(labels.exact_positions([name])[0])) >= 0:
        return exact
    spellings = [_bare(name)]
    with suppress(InputError):
        spellings.append(_bare(str(parse_test(name))))
    alike = [at for at, label in enumerate(labels.names) if _bare(label) in spellings]
    if len(alike) == 1:
        return alike[0]
    if not re.search(r"[-+*/^(]", name) and (term := labels.position(name)) is not None:
        return term
    terms = f"Its terms are {quote_some(labels.names, 10)}." if labels.names else "It has none."
    raise OptionError(f"The model has no term {quote(name)}. Name a whole term. {terms}", where)


def _bare(label: str) -> list[str]:
    return sorted(re.sub(r"[\s`]", "", label).split(":"))
