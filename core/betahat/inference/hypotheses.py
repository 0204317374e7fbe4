"""Wald's tests that linear combinations of the coefficients have given values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr
from scipy.sparse import csr_array

from betahat.data.arrays import Bools, Floats, Ints, row_norms
from betahat.data.limits import Limits
from betahat.data.table import Names
from betahat.encoding.encoder import Encoder
from betahat.encoding.levels import spell
from betahat.encoding.variables import Factor
from betahat.errors import OptionError, UnavailableError, quote
from betahat.inference.coefficients import Coefficients, WaldTable, wald_table
from betahat.inference.covariance import Test
from betahat.inference.estimability import CAUSES, Cause, Undetermined

_DEPENDENT = 1e-10  # what is left of a hypothesis of unit length, after those before it
_BASE = -1  # the place of a level that has no coefficient, and counts as 0


class Hypothesis(NamedTuple):
    terms: Mapping[str, float]  # each coefficient's multiplier
    value: float = 0.0

    def __str__(self) -> str:
        def term(name: str, weight: float) -> str:
            factor = "" if abs(weight) == 1 else f"{abs(weight):.15g} * "
            return f"{'-' if weight < 0 else '+'} {factor}{name}"

        text = " ".join(term(*pair) for pair in self.terms.items() if pair[1])
        return text[2:] if text.startswith("+") else f"-{text[2:]}"


@dataclass(frozen=True)
class Tested:
    columns: WaldTable
    flags: dict[Cause, Bools]
    df: int
    joint: Test


@np.errstate(all="ignore")
def wald_tests(
    encoder: Encoder,
    coefficients: Coefficients | None,
    undetermined: Sequence[Undetermined],
    hypotheses: Sequence[Hypothesis],
    level: float | None,
    limits: Limits,
) -> Tested:
    if coefficients is None or (covariance := coefficients.covariance) is None:
        raise UnavailableError(
            "This model has no covariance, so nothing can be tested. Fit `ols`, or `logistic` or "
            "`glm` without a penalty."
        )
    among, combinations = _combinations(encoder, coefficients, hypotheses, limits)
    _require_independent(combinations)
    flags = _left_open(encoder, coefficients, undetermined, among, combinations)
    estimates = combinations @ np.nan_to_num(coefficients.estimates.ravel()[among])
    own = covariance.of_combinations(among, combinations)
    if not np.isfinite(estimates).all() or np.isinf(own.root).any():
        raise OptionError("The multipliers overflow. Bring them nearer 1.", "hypotheses")
    estimates[flags["not_estimable"]] = np.nan
    errors = np.where(flags["not_estimable"] | flags["separated"], np.nan, own.std_errors())
    values = np.array([hypothesis.value for hypothesis in hypotheses])
    columns = wald_table(estimates, errors, own.df, level or coefficients.level, values)
    joint = Test()
    if np.isfinite(errors).all():
        _, joint = own.wald(estimates - values, np.arange(len(values)), np.empty((len(values), 0)))
    return Tested(columns, flags, len(values), joint)


def _combinations(
    encoder: Encoder, coefficients: Coefficients, hypotheses: Sequence[Hypothesis], limits: Limits
) -> tuple[Ints, Floats]:
    """The coefficients that are used, and a row of their multipliers for each hypothesis."""
    places = _places(encoder.regressors, coefficients)
    names, entries = Names(list(places)), []
    for row, hypothesis in enumerate(hypotheses):
        where = f"hypotheses[{row}].terms"
        for name, weight in hypothesis.terms.items():
            if name not in places and _is_base_cell(encoder.regressors, places, name):
                continue
            if (found := names.find(name)) is None:
                raise OptionError(_unknown(encoder, coefficients, names, name), where)
            if weight and places[found] != _BASE:
                entries.append((row, places[found], weight))
        if not entries or entries[-1][0] != row:
            raise OptionError(
                f"Hypothesis {row} says nothing: a base level is 0 by definition, and so is a term "
                "with the multiplier 0. Name a coefficient that was estimated.",
                where,
            )
    rows, used, weights = map(np.array, zip(*entries, strict=True))
    among, columns = np.unique(used, return_inverse=True)
    limits.require_memory(6 * len(hypotheses) * len(among), "This test", "Test fewer at a time.")
    combinations = np.zeros((len(hypotheses), len(among)))
    np.add.at(combinations, (rows, columns), weights)
    return among, combinations


def _places(encoder: Encoder, coefficients: Coefficients) -> dict[str, int]:
    """By name, each coefficient's row in the covariance. Several classes' are `class:term`."""
    bases = [
        f"{part.label}[{part.variable.levels[0]}]"
        for term in encoder.terms
        if term.contrasts == (True,)
        and isinstance((part := encoder.parts[term.parts[0]]).variable, Factor)
    ]
    prefixes = [f"{spell(label)}:" for label in coefficients.classes or ()] or [""]
    names, first = encoder.coefficient_names, int(not coefficients.intercept)
    places = {prefix + name: _BASE for prefix in prefixes for name in bases}
    for row, prefix in enumerate(prefixes):
        places |= {prefix + names[at]: row * len(names) + at for at in range(first, len(names))}
    return places


def _is_base_cell(encoder: Encoder, places: Mapping[str, int], name: str) -> bool:
    """Of an interaction. Such cells can be too many to list, so it looks for one beside it."""
    beside, bases = f":{name}:", set()
    for at, part in enumerate(encoder.parts):
        if isinstance(part.variable, Factor) and len(part.variable.levels) > 1:
            base, other = (f":{part.label}[{level}]:" for level in part.variable.levels[:2])
            if base in beside:
                beside = beside.replace(base, other)
                bases.add(at)
    if (place := places.get(beside[1:-1], _BASE)) == _BASE or not bases:
        return False
    term = encoder.terms[encoder.term_of_column[place % (encoder.width + 1) - 1]]
    return not bases.isdisjoint(compress(term.parts, term.contrasts))


def _unknown(encoder: Encoder, coefficients: Coefficients, names: Names, name: str) -> str:
    hint, pieces = names.hint(name), sorted(name.split(":"))
    if (term := Names(encoder.term_labels).position(name)) is not None and not coefficients.classes:
        own = encoder.regressors.column_names[encoder.spans[term]][:1]
        hint = "".join(f"That term's are named like {quote(first)}. " for first in own)
        hint += "The model's `/diagnostics` tests each whole term."
    if name.startswith(("s(", "(1")):
        hint = (
            "Smooths and random levels take no hypotheses. `/effects` compares two of their values "
            "or levels, and `/diagnostics` tests each smooth."
        )
    for label, _ in encoder.absorbed:
        if name == label or name.startswith(f"{label}["):
            hint = f"{quote(label)} is absorbed. To test its levels, add it to the terms with +."
    if coefficients.classes:
        hint = (
            f"With several classes, write class:term, as in {quote(names.names[-1])}. The first "
            "class has no coefficients, since the others' are differences from it."
        )
    for other in names.names if pieces[1:] else ():
        if len(other) == len(name) and sorted(other.split(":")) == pieces:
            hint = f"Write it as {quote(other)}."
    return f"The model has no coefficient {quote(name)}. {hint}"


def _require_independent(combinations: Floats) -> None:
    balanced = combinations / np.abs(combinations).max(axis=0).clip(1e-300)  # against units
    balanced /= row_norms(balanced)[:, None].clip(1e-300)
    pivots = np.zeros(len(combinations))
    left = np.abs(qr(balanced.T, mode="r")[0].diagonal())
    pivots[: len(left)] = left
    for row in np.flatnonzero(pivots < _DEPENDENT)[:1]:
        raise OptionError(
            f"The set of hypotheses is singular: the left side of hypothesis {row} is 0, or a "
            "combination of those before it. Leave it out, or test it in a request of its own.",
            f"hypotheses[{row}]",
        )


def _left_open(
    encoder: Encoder,
    coefficients: Coefficients,
    undetermined: Sequence[Undetermined],
    among: Ints,
    combinations: Floats,
) -> dict[Cause, Bools]:
    flags = {cause: np.zeros(len(combinations), np.bool_) for cause in CAUSES}
    outputs, columns = np.divmod(among, coefficients.estimates.shape[1])
    # A level that was dropped as the chosen base leaves its siblings identified all the same.
    identified = np.array([own is True for own in coefficients.identified()])[columns]
    is_doubtful = combinations[:, ~identified].any(axis=1)
    for output in np.unique(outputs):
        rows, own = np.nonzero(combinations * (outputs == output))
        shape = len(combinations), encoder.width + 1
        of_output = csr_array((combinations[rows, own], (rows, columns[own])), shape)
        for found in undetermined:
            is_open = found.moves(of_output)
            flags[found.cause] |= is_open & (is_doubtful | (found.cause == "separated"))
    if coefficients.unidentified is None:  # format 1, which knows only that something is aliased
        flags["not_estimable"] |= is_doubtful
    return flags
