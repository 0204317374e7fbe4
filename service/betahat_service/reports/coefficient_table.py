"""Coefficients in the shapes of `Coefficient` and `TabledCoefficient`.

The rows are plain dicts, because pydantic would take longer over 100,000 than their fit does.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice, product
from typing import Any, NamedTuple

import numpy as np

from betahat.data.arrays import Floats, Ints
from betahat.data.table import Label
from betahat.encoding.encoder import INTERCEPT, Part, Term
from betahat.encoding.variables import Factor
from betahat.errors import UnavailableError
from betahat.estimation.predictors import Explains
from betahat.explanation.shrinkage import ShrunkTerm, shrunk_terms
from betahat.inference.coefficients import Coefficients, WaldTable
from betahat.pipeline.model import Model
from betahat.pipeline.record import factors_of
from betahat_service.reports.levels import LEVEL_FIELDS, level_fields

Row = dict[str, Any]


class Section(NamedTuple):
    """The rows of one term and class."""

    variable: str
    class_label: Label | None
    parts: list[tuple[Part, bool]]  # each with whether it is set against a base
    inputs: set[str]
    size: int
    rows: Callable[[Ints], list[Row]]  # at these positions among its own, in rising order
    comes_last: bool = False  # as fixed and random effects do

    def row_keys(self) -> list[tuple[str, ...]]:
        """A row each. They are the same in another model, even if that writes a:b as b:a."""
        is_alone = len(self.parts) == 1
        names = [part.column_names(contrast and not is_alone) for part, contrast in self.parts]
        return [tuple(sorted(own)) for own in islice(product(*reversed(names)), self.size)]


@dataclass(frozen=True)
class CoefficientTable:
    model: Model
    found: Coefficients

    @classmethod
    def of(cls, model: Model) -> "CoefficientTable":
        if model.fit.coefficients is None:
            raise UnavailableError(
                "A kernel model or an ensemble has no coefficients. Its report shows each input's "
                "effect."
            )
        return cls(model, model.fit.coefficients)

    def rows(self, output: int, columns: Ints) -> list[Row]:
        """Of one class, at positions among `coefficient_names`."""
        names, label = self.model.encoder.regressors.coefficient_names, self._class(output)
        rows: list[Row] = [
            {"term": names[at], "class_label": label, "identified": self._identified[at]}
            for at in columns.tolist()
        ]
        for field, figures in self._figures.items():
            for row, figure in zip(rows, figures[output, columns].tolist(), strict=True):
                row[field] = figure
        return rows

    def sections(self) -> Iterator[Section]:
        encoder = self.model.encoder
        for output in range(len(self.found.estimates)):
            label = self._class(output)
            if self.found.intercept:
                yield Section(INTERCEPT, label, [], set(), 1, partial(self._intercept, output))
            for index, (term, span) in enumerate(zip(encoder.terms, encoder.spans, strict=True)):
                parts = [encoder.parts[at] for at in term.parts]
                size = span.stop - span.start + _has_base(term)
                rows: Callable[[int, Ints], list[Row]] = partial(self._term_rows, output)
                if index in self._random:
                    size, rows = self._random[index].size, self._random_rows
                elif index >= len(encoder.terms) - encoder.n_absorbed:
                    rows = self._absorbed_rows
                elif index >= len(encoder.regressors.terms):
                    continue  # a smooth's coefficients mean nothing one by one
                yield Section(
                    variable=encoder.term_labels[index],
                    class_label=label,
                    parts=list(zip(parts, term.contrasts, strict=True)),
                    inputs={encoder.inputs.names[at] for at in encoder.reads(term)},
                    size=size,
                    rows=partial(rows, index),
                    comes_last=index >= len(encoder.regressors.terms) or index in self._random,
                )

    @cached_property
    def blank(self) -> Row:
        """What it says of a term that it lacks."""
        figures = dict.fromkeys(["identified", *self._figures, *LEVEL_FIELDS])
        return figures | {"is_base": False, "is_absorbed": False, "is_random": False}

    def _class(self, output: int) -> Label | None:
        return self.found.classes[output] if self.found.classes else None

    def _intercept(self, output: int, places: Ints) -> list[Row]:
        return [{"variable": INTERCEPT} | self.blank | row for row in self.rows(output, places)]

    def _term_rows(self, output: int, index: int, places: Ints) -> list[Row]:
        encoder = self.model.encoder
        term = encoder.terms[index]
        columns = places - _has_base(term)
        base = [self._base_row(output, index)] if columns[0] < 0 else []
        if not len(columns := columns[columns >= 0]):
            return base
        members = list(zip(term.parts, term.contrasts, strict=True))
        shape = [encoder.parts[at].width(contrast) for at, contrast in members]
        along, factors = np.unravel_index(columns, shape, order="F"), factors_of(encoder, term)
        levels = {at: own + c for (at, c), own in zip(members, along, strict=True) if at in factors}
        rows = self.rows(output, 1 + encoder.spans[index].start + columns)
        return base + self._tabled(index, levels, rows)

    def _base_row(self, output: int, index: int) -> Row:
        [at] = self.model.encoder.terms[index].parts
        part = self.model.encoder.parts[at]
        assert isinstance(part.variable, Factor)
        row: Row = {
            "term": f"{part.label}[{part.variable.levels[0]}]",
            "class_label": self._class(output),
            "identified": True,
            "estimate": 0.0,
            "is_base": True,
        }
        if self.found.are_log_ratios:
            row["exp_estimate"] = 1.0
        return self._tabled(index, {at: np.array([0])}, [row])[0]

    def _absorbed_rows(self, index: int, levels: Ints) -> list[Row]:
        encoder, predictor = self.model.encoder, self.model.fit.predictor
        [(at, factor)] = factors_of(encoder, encoder.terms[index]).items()
        assert isinstance(predictor, Explains)
        estimates = predictor.coefficients[1 + encoder.spans[index].start + levels]
        shared = {"class_label": None, "identified": self._levels_identified, "is_absorbed": True}
        rows: list[Row] = [
            {"term": f"{encoder.parts[at].label}[{factor.levels[level]}]", "estimate": estimate}
            | shared
            for level, estimate in zip(levels.tolist(), estimates.tolist(), strict=True)
        ]
        if self.found.are_log_ratios:
            with np.errstate(over="ignore"):
                for row, ratio in zip(rows, np.exp(estimates).tolist(), strict=True):
                    row["exp_estimate"] = ratio
        return self._tabled(index, {at: levels}, rows)

    def _random_rows(self, index: int, levels: Ints) -> list[Row]:
        term, [at] = self._random[index], self.model.encoder.terms[index].parts
        factor = term.part.variable
        assert isinstance(factor, Factor)
        shared = {"class_label": None, "identified": True, "is_random": True}
        rows: list[Row] = [
            {"term": f"{term.label}[{factor.levels[level]}]"} | shared for level in levels.tolist()
        ]
        for field, figures in self._with_ratios(term.levels()).items():
            for row, figure in zip(rows, figures[levels].tolist(), strict=True):
                row[field] = figure
        return self._tabled(index, {at: levels}, rows)

    @cached_property
    def _random(self) -> dict[int, ShrunkTerm]:
        return {own.shrunk.term: own for own in shrunk_terms(self.model, smooth=False)}

    def _tabled(self, index: int, levels: dict[int, Ints], rows: list[Row]) -> list[Row]:
        """With all the table's fields. `levels` has each row's, by the term's factors."""
        blank = {"variable": self.model.encoder.term_labels[index]} | self.blank
        rows = [blank | row for row in rows]
        for field, values in level_fields(self.model, levels).items():
            for row, value in zip(rows, values, strict=True):
                row[field] = value
        return rows

    @cached_property
    def _levels_identified(self) -> bool:
        """Absorbed ones are centred together, so one that is left open may move them all."""
        last = self.model.encoder.regressors.width
        return not any(
            (found.pivots > last).any() or (found.others > last).any()
            for found in self.model.fit.undetermined
            if found.cause == "not_estimable"
        )

    @cached_property
    def _figures(self) -> dict[str, Floats]:
        with np.errstate(all="ignore"):
            return self._with_ratios(self.found.table())

    def _with_ratios(self, table: WaldTable) -> dict[str, Floats]:
        with np.errstate(all="ignore"):
            figures = table._asdict()
            if self.found.are_log_ratios:
                ratios = ("estimate", "conf_low", "conf_high")
                figures |= {f"exp_{name}": np.exp(figures[name]) for name in ratios}
        return figures

    @cached_property
    def _identified(self) -> list[bool | None]:
        return self.found.identified()


def _has_base(term: Term) -> bool:
    """Only a factor by itself has a row for its base."""
    return term.contrasts == (True,)
