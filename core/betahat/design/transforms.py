"""Turns a formula's variables into frozen ones, learning from the training rows what they need."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import log, sqrt

import numpy as np

from betahat.arrays import Floats, Ints
from betahat.blocks import Blocks, mapped
from betahat.design.arguments import Arguments
from betahat.design.bases import orthogonal_polynomials, quantile_knots, spline_basis
from betahat.design.expressions import (
    FUNCTIONS,
    TESTS,
    Apply,
    Band,
    Cell,
    Combine,
    Constant,
    Expression,
)
from betahat.design.inputs import Inputs
from betahat.design.levels import Levels, as_label, spell
from betahat.design.names import Names
from betahat.design.samples import Sample
from betahat.design.syntax import Call, Chain, Literal, Name, Node, Prefix
from betahat.design.terms import label_of
from betahat.design.variables import Factor, Polynomials, Powers, Spline, Variable
from betahat.errors import DataError, LimitError, OptionError, quote, quote_some
from betahat.limits import Limits
from betahat.table import Label

_FACTOR_FUNCTIONS = ("factor", "C", "as.factor")
_WHOLE_VARIABLES = ("poly", "ns", "bs", "cut", "offset", *_FACTOR_FUNCTIONS)
_HIGHEST_DEGREE = 25
_HIGHEST_SPLINE_DEGREE = 10  # as polynomials, its pieces lose half a digit a degree
_MOST_KNOTS = 100
_BAD_UNITS = "The squares of these values overflow or vanish. Change their units."


@dataclass(frozen=True, slots=True)
class Rows:
    """A block of training rows, as the inputs code them."""

    numbers: Ints
    cells: Floats
    copies: Floats


def is_test(node: Node) -> bool:
    """Whether R would take its value as logical, and so code it as a factor."""
    match node:
        case Call("I", (operand,)) | Prefix("(", operand):
            return is_test(operand)
        case Chain(operators=operators):
            return operators[0] in TESTS
    return isinstance(node, Prefix) and node.operator == "!"


def unwrapped(node: Node) -> Node:
    """What stands inside factor(), or else the node itself."""
    match node:
        case Call(function, (operand,)) if function in _FACTOR_FUNCTIONS:
            return operand
    return node


@dataclass(frozen=True)
class Learner:
    inputs: Inputs
    rows: Blocks[Rows]
    base_levels: Mapping[str, Label]
    limits: Limits

    def variable(self, node: Node) -> Variable:
        match node:
            case Name(name) if name in self.inputs.levels:
                return self._factor_of(node)
            case Call(function) if function in _FACTOR_FUNCTIONS:
                return self._factor_of(Arguments(node).x)
            case Call("cut"):
                return self._cut(node)
            case Call("poly"):
                return self._poly(node)
            case Call("ns" | "bs"):
                return self._spline(node)
        return self._factor_of(node) if is_test(node) else Powers(self.expression(node))

    def expression(self, node: Node) -> Expression:
        match node:
            case Name():
                return self._number_in(node)
            case Literal(float(value) | bool(value)):
                return Constant(float(value))
            case Prefix("(" | "+", operand):
                return self.expression(operand)
            case Prefix(operator, operand):
                return Apply(operator, self.expression(operand))
            case Chain(operands, operators) if ":" not in operators:
                return self._test_of_level(node) or Combine(
                    tuple(map(self.expression, operands)), operators
                )
            case Call():
                return self._call(node)
        raise node.place.fault(f"{quote(str(node))} is not a number, a column or arithmetic.")

    def _call(self, call: Call) -> Expression:
        if call.function == "I":
            return self.expression(Arguments(call).x)
        if call.function == "scale":
            return self._scale(call)
        if call.function == "log" and "base" in (arguments := Arguments(call, "base")):
            base = arguments.number("base")
            if base <= 0 or base == 1:
                raise arguments.fault("base", "positive, and not 1")
            return Combine(
                (Apply("log", self.expression(arguments.x)), Constant(log(base))), ("/",)
            )
        if call.function in FUNCTIONS:
            return Apply(call.function, self.expression(Arguments(call).x))
        if call.function in _WHOLE_VARIABLES:
            raise call.place.fault(f"{call.function}() can only stand as a term of the right side.")
        known = ", ".join(["I", *FUNCTIONS, "scale", *_WHOLE_VARIABLES])
        raise call.place.fault(f"Unknown function {quote(call.function)}. Use one of {known}.")

    def _number_in(self, node: Name) -> Expression:
        cell = Cell(self.inputs.positions[node.name])
        levels = self.inputs.levels.get(node.name)
        if levels is None:
            return cell
        if _are_booleans(levels):
            return _is_level(cell, levels, True)
        raise node.place.fault(
            f"Column {quote(node.name)} holds levels, such as {quote(levels.labels[0])}, where a "
            "number is needed. Send numbers, and do not list it in `categorical`."
        )

    def _test_of_level(self, chain: Chain) -> Expression | None:
        """The frozen form of `city == "Oslo"`."""
        match chain.operands, chain.operators:
            case (
                (Name(name), Literal(label)) | (Literal(label), Name(name)),
                ("==" | "!=" as op,),
            ):
                levels = self.inputs.levels.get(name)
                if levels is None or (_are_booleans(levels) and not isinstance(label, str)):
                    return None
                if levels.position(label) is None:
                    raise chain.place.fault(
                        f"Column {quote(name)} never holds {quote(label)} in the rows used. "
                        + levels.names.hint(spell(label))
                    )
                test = _is_level(Cell(self.inputs.positions[name]), levels, label)
                return test if op == "==" else Apply("!", test)
        return None

    def _sample(self, operand: Expression, node: Node, remedy: str = "") -> Sample:
        def values(rows: Rows) -> tuple[Floats, Floats]:
            value = operand(rows.cells)
            if not (finite := np.isfinite(value)).all():
                raise undefined(label_of(node), rows.numbers[finite.argmin()], remedy)
            return value, rows.copies

        return Sample(mapped(self.rows, values))

    def _scale(self, call: Call) -> Expression:
        arguments = Arguments(call, "center", "scale")
        operand = self.expression(arguments.x)
        sample = self._sample(operand, arguments.x)
        size = sample.size()
        centre = arguments.flag_or_number("center", default=True)
        if isinstance(centre, bool):
            centre = sample.sum(lambda x: x) / size if centre else 0.0
        spread = arguments.flag_or_number("scale", default=True)
        if spread is True:
            low, high = sample.range()
            if low == high:
                raise call.place.fault(f"{quote(str(call))} cannot scale a constant. Remove it.")
            spread = sqrt(sample.sum(lambda x: (x - centre) ** 2) / max(size - 1, 1))
            if not 1e-150 < spread < np.inf:
                raise call.place.fault(_BAD_UNITS)
        elif spread is False:
            spread = 1.0
        return Combine((operand, Constant(centre), Constant(spread)), ("-", "/"))

    def _poly(self, call: Call) -> Powers | Polynomials:
        arguments = Arguments(call, "degree", "raw")
        operand = self.expression(arguments.x)
        degree = arguments.whole("degree", 1, 1, _HIGHEST_DEGREE)
        if arguments.flag("raw", default=False):
            return Powers(operand, degree)
        sample = self._sample(operand, arguments.x)
        distinct = len(sample.distinct(degree + 1)[0])
        if distinct <= degree:
            raise arguments.fault("degree", f"below the number of distinct values, {distinct}")
        basis = orthogonal_polynomials(operand, sample, degree)
        if not ((basis.norms > 1e-150) & (basis.norms < np.inf)).all():
            raise call.place.fault(_BAD_UNITS)
        return basis

    def _spline(self, call: Call) -> Spline:
        natural = call.function == "ns"
        shape = () if natural else ("degree",)
        arguments = Arguments(call, "df", "knots", *shape, "intercept", "Boundary.knots")
        operand = self.expression(arguments.x)
        sample = self._sample(operand, arguments.x)
        degree = arguments.whole("degree", 3, 1, _HIGHEST_SPLINE_DEGREE)
        intercept = arguments.flag("intercept", default=False)

        boundary = np.array(sample.range())
        if "Boundary.knots" in arguments:
            boundary = arguments.sorted_numbers("Boundary.knots")
        if len(boundary) != 2 or not 1e-100 < boundary[1] - boundary[0] < 1e100:
            raise call.place.fault("A spline needs two distinct boundary knots of moderate size.")

        knots = arguments.sorted_numbers("knots")
        fewest = (1 if natural else degree) + intercept
        count = arguments.whole("df", fewest, fewest, _MOST_KNOTS) - fewest
        if count and "knots" not in arguments:
            if not sample.within(*boundary).size():
                raise arguments.fault("Boundary.knots", "on either side of some of the values")
            knots = quantile_knots(sample, count, boundary)
            if knots[0] == boundary[0] or knots[-1] == boundary[1]:
                raise arguments.fault("df", "lower: most values are tied at one end of the range")
        if len(knots) > _MOST_KNOTS or ((knots <= boundary[0]) | (knots >= boundary[1])).any():
            low, high = boundary
            raise arguments.fault("knots", f"up to {_MOST_KNOTS} numbers within {low:g}, {high:g}")
        return spline_basis(
            operand, knots, boundary, degree=degree, intercept=intercept, natural=natural
        )

    def _cut(self, call: Call) -> Factor:
        arguments = Arguments(call, "breaks", "labels", "include.lowest", "right")
        breaks = arguments.sorted_numbers("breaks")
        if len(breaks) < 2 or len(np.unique(breaks)) < len(breaks):
            raise arguments.fault("breaks", "two or more distinct numbers, such as c(0, 10, Inf)")
        right = arguments.flag("right", default=True)
        ends = arguments.flag("include.lowest", default=False)
        names = arguments.texts("labels") or _band_names(breaks, right, ends)
        if not len(set(names)) == len(names) == len(breaks) - 1:
            raise arguments.fault("labels", f"{len(breaks) - 1} different texts, one a band")
        band = Band(self.expression(arguments.x), breaks, right, ends)
        remedy = "Widen the breaks: they can start at -Inf and end at Inf."
        values, copies = self._sample(band, call, remedy).distinct(len(names))
        return self._factor(
            band, values, [names[int(v)] for v in values], int(copies.argmax()), call
        )

    def _factor_of(self, node: Node) -> Factor:
        if isinstance(node, Name) and (levels := self.inputs.levels.get(node.name)):
            position = self.inputs.positions[node.name]
            values = np.arange(float(len(levels.labels)))
            # NaN if an offset reads the column too: it is then never imputed, so any level does.
            commonest = int(np.nan_to_num(self.inputs.typical[position]))
            return self._factor(Cell(position), values, levels.names.names, commonest, node)

        operand = self.expression(node)
        values, copies = self._sample(operand, node).distinct(self.limits.levels + 1)
        if len(values) > self.limits.levels:
            raise LimitError(
                f"{quote(label_of(node))} has over {self.limits.levels:,} distinct values, the "
                "limit on levels (BETAHAT_MAX_LEVELS). Use it as a number, or cut() it into bands."
            )
        names = [spell(bool(v) if is_test(node) else as_label(v)) for v in values.tolist()]
        return self._factor(operand, values, names, int(copies.argmax()), node)

    def _factor(
        self, operand: Expression, values: Floats, names: Sequence[str], mode: int, node: Node
    ) -> Factor:
        base = 0
        if (column := label_of(node)) in self.base_levels:
            wanted = spell(self.base_levels[column])
            if (found := Names(names).position(wanted)) is None:
                raise OptionError(
                    f"Column {quote(column)} has no level {quote(wanted)} in the rows used. "
                    f"Choose one of {quote_some(names, 10)}.",
                    "base_levels",
                )
            base = found
        order = [base, *(i for i in range(len(names)) if i != base)]
        ranks = np.argsort(order)
        return Factor(operand, values, ranks, tuple(names[i] for i in order), int(ranks[mode]))


def undefined(label: str, row: int, remedy: str = "") -> DataError:
    remedy = remedy or "Mend that row, or change the formula (log1p, unlike log, takes zero)."
    return DataError(f"{quote(label)} is undefined or infinite in row {row}. {remedy}")


def _are_booleans(levels: Levels) -> bool:
    return isinstance(levels.labels[0], bool)


def _is_level(cell: Cell, levels: Levels, label: Label) -> Expression:
    position = levels.position(label)
    return Constant(0.0) if position is None else Combine((cell, Constant(position)), ("==",))


def _band_names(breaks: Floats, closed_right: bool, closed_ends: bool) -> list[str]:
    edges = [spell(edge).replace("inf", "Inf") for edge in breaks.tolist()]
    names = [f"({a},{b}]" if closed_right else f"[{a},{b})" for a, b in pairwise(edges)]
    if closed_ends:
        names[0] = "[" + names[0][1:]
        names[-1] = names[-1][:-1] + "]"
    return names
