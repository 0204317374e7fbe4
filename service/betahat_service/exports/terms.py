"""A linear predictor, term by term, with no design matrix between the columns and it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from betahat.arrays import Floats
from betahat.design.encoder import Encoder, Part, Term
from betahat.design.expressions import Band, Cell
from betahat.design.variables import Factor, Polynomials, Powers, Spline
from betahat_service.exports.expressions import Translator
from betahat_service.exports.fragments import Sql, case, every, plus, sql, times, total
from betahat_service.exports.functions import horner
from betahat_service.exports.inputs import read_inputs
from betahat_service.exports.query import Query

_LAST_BITS = 1e-14  # in which a database's logarithm may differ from ours


class Terms:
    def __init__(self, query: Query, encoder: Encoder, *, imputes: bool) -> None:
        self._query, self._dialect, self._encoder = query, query.dialect, encoder
        self._cells = list(read_inputs(query, encoder.inputs, imputes=imputes))
        self._values = [query.named(part.label, self._value(part)) for part in encoder.parts]
        self._offsets = [
            query.named(label, self._translator(label)(expression))
            for label, expression in encoder.offsets
        ]
        self._spreading: set[str] = set()  # values that, if NULL, make some linear predictor NULL

    def linear_predictor(self, coefficients: Floats) -> Sql:
        terms, slopes = [], coefficients[1:]
        for term, span in zip(self._encoder.terms, self._encoder.spans, strict=True):
            if slopes[span].any():
                terms.append(self._term(term, slopes[span]))
                if len(term.parts) == 1:
                    self._spreading |= self._values[term.parts[0]].reads
        constant = [self._dialect.typed(coefficients[0])] if coefficients[0] or not terms else []
        return total([*constant, *terms, *self._offsets])

    def if_usable(self, value: Sql) -> Sql:
        """NULL for every row that predict finds unusable, also where the coefficients are zero."""
        spreading = self._spreading.union(*(offset.reads for offset in self._offsets))
        needed = dict.fromkeys(v for v in (*self._cells, *self._values) if v.text not in spreading)
        tests = [sql("{} IS NOT NULL", needed_value) for needed_value in needed]
        return case([(every(tests), value)]) if tests else value

    def _translator(self, label: str) -> Translator:
        return Translator(self._query, self._encoder.inputs, self._cells, label)

    def _value(self, part: Part) -> Sql:
        """A factor's level as text, or the number that a basis is a function of."""
        translate, variable = self._translator(part.label), part.variable
        if not isinstance(variable, Factor):
            return translate(variable.operand)
        translate, operand = replace(translate, is_compared=True), variable.operand
        if isinstance(operand, Cell) and self._encoder.inputs.categorical[operand.position]:
            return self._cells[operand.position]
        levels = [self._dialect.text(variable.levels[rank]) for rank in variable.ranks]
        source = translate(operand.operand if isinstance(operand, Band) else operand)
        x = self._query.named(f"within {part.label}", source)
        if isinstance(operand, Band):
            tests = [self._in_band(x, operand, int(band)) for band in variable.values]
        else:
            slack = 0 if isinstance(operand, Cell) else _LAST_BITS
            tests = [self._equals(x, value, slack) for value in variable.values.tolist()]
        return case(zip(tests, levels, strict=True))

    def _in_band(self, x: Sql, bands: Band, band: int) -> Sql:
        has_low = not bands.closed_right or (bands.closed_ends and band == 0)
        has_high = bands.closed_right or (bands.closed_ends and band == len(bands.breaks) - 2)
        low, high = map(self._dialect.literal, bands.breaks[band : band + 2])
        return sql(f"{{0}} >{'=' * has_low} {{1}} AND {{0}} <{'=' * has_high} {{2}}", x, low, high)

    def _equals(self, x: Sql, value: float, slack: float) -> Sql:
        if not slack or value.is_integer():
            return sql("{} = {}", x, self._dialect.literal(value))
        ends = (self._dialect.literal(value + sign * slack * abs(value)) for sign in (-1, 1))
        return sql("{} BETWEEN {} AND {}", x, *ends)

    def _term(self, term: Term, slopes: Floats) -> Sql:
        parts = [self._encoder.parts[index] for index in term.parts]
        shape = [part.width(c) for part, c in zip(parts, term.contrasts, strict=True)]
        # An axis a part, with zeros for each base level. Factors come first, and splines last.
        slopes = np.pad(slopes.reshape(shape, order="F"), [(int(c), 0) for c in term.contrasts])
        order = sorted(range(len(parts)), key=lambda axis: _place(parts[axis]))
        return self._contract([term.parts[axis] for axis in order], slopes.transpose(order))

    def _contract(self, indices: Sequence[int], slopes: Floats) -> Sql:
        if not indices or not slopes.any():
            return self._dialect.literal(slopes.flat[0])
        index, *rest = indices
        variable = self._encoder.parts[index].variable
        if isinstance(variable, Factor):
            branches = [self._contract(rest, own) for own in slopes]
            if not branches[0].step:  # else PostgreSQL would choose among decimals
                branches[0] = sql(self._dialect.double, branches[0])
            levels = map(self._dialect.text, variable.levels)
            return case(zip(levels, branches, strict=True), of=self._values[index])
        if isinstance(variable, Spline) and not rest:
            return self._spline(index, variable, slopes)
        columns = zip(slopes, self._columns(index, variable), strict=True)
        return total([times(self._contract(rest, own), x) for own, x in columns if own.any()])

    def _columns(self, index: int, basis: Powers | Polynomials | Spline) -> Iterator[Sql]:
        x, names = self._values[index], self._encoder.parts[index].column_names(contrast=False)
        if isinstance(basis, Powers):
            yield x
            yield from (sql(f"power({{}}, {power})", x) for power in range(2, basis.width + 1))
        elif isinstance(basis, Spline):
            for name, unit in zip(names, np.eye(basis.width), strict=True):
                yield self._query.named(name, self._spline(index, basis, unit))
        else:
            literal = self._dialect.literal
            before: list[Sql] = []
            last = literal(1 / basis.norms[0])
            for k, name in enumerate(names):
                step = total([times(plus(x, literal(-basis.centres[k])), last), *before])
                before = [times(literal(-basis.norms[k + 1]), last)]
                last = self._query.named(name, sql("({}) / {}", step, literal(basis.norms[k + 1])))
                yield last

    def _spline(self, index: int, spline: Spline, slopes: Floats) -> Sql:
        """A combination of the basis is itself one polynomial a piece."""
        x, label = self._values[index], self._encoder.parts[index].label
        knots = [self._dialect.literal(knot) for knot in spline.knots]
        below = [sql("{} < {}", x, knot) for knot in knots]
        origin = case(zip(below[1:], knots, strict=False), otherwise=knots[-1])
        distance = self._query.named(f"past the knot of {label}", sql("{} - {}", x, origin))
        pieces = [horner(self._dialect, own, distance) for own in (spline.coefficients @ slopes).T]
        return case(zip([*below, sql("{} >= {}", x, knots[-1])], pieces, strict=True))


def _place(part: Part) -> int:
    return 0 if isinstance(part.variable, Factor) else 1 + isinstance(part.variable, Spline)
