"""The frozen map from input cells to design columns. Training and serving both go through it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import accumulate, chain, pairwise
from math import prod
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from betahat.data.arrays import Bools, Floats, Ints, every, row_kronecker, take_columns
from betahat.data.coded_matrix import CodedMatrix, coded
from betahat.data.codes import Codes
from betahat.data.matrix import DenseMatrix, DesignMatrix
from betahat.encoding.codebooks import Coder, Layout, Member, coders
from betahat.encoding.expressions import (
    Apply,
    Cell,
    Expression,
    Filled,
    Lump,
    positions_compared,
    positions_read,
)
from betahat.encoding.inputs import Inputs
from betahat.encoding.levels import UNSEEN
from betahat.encoding.variables import Cross, Factor, Powers, RandomFactor, Smooth, Variable
from betahat.state import stored

INTERCEPT = "(Intercept)"
_NEW_LEVEL = "(unseen)"


@stored("part")
class Part:
    """A variable of the formula."""

    label: str
    reads: tuple[int, ...]  # positions among the inputs
    variable: Variable

    def width(self, contrast: bool) -> int:
        if isinstance(self.variable, Factor):
            return len(self.variable.levels) - contrast + isinstance(self.variable, RandomFactor)
        return self.variable.width

    def column_names(self, contrast: bool) -> list[str]:
        if isinstance(self.variable, Factor):
            return [f"{self.label}[{level}]" for level in _named_levels(self.variable, contrast)]
        width = self.variable.width
        return [self.label] if width == 1 else [f"{self.label}{k + 1}" for k in range(width)]

    @property
    def longest_name(self) -> int:
        """The length of its columns' longest, without spelling out what may be a million."""
        if isinstance(self.variable, Factor):
            levels = _named_levels(self.variable, contrast=False)
            return len(f"{self.label}[]") + max(map(len, levels))
        return max(map(len, self.column_names(contrast=False)))


def _named_levels(factor: Factor, contrast: bool) -> Iterable[str]:
    return chain(factor.levels[int(contrast) :], [_NEW_LEVEL] * isinstance(factor, RandomFactor))


@stored("term")
class Term:
    parts: tuple[int, ...]
    contrasts: tuple[bool, ...]  # whether each part, if it is a factor, leaves out its base


class Encoded(NamedTuple):
    x: DesignMatrix
    offset: Floats
    unseen: dict[int, Bools]  # by part: rows of a level that training did not see
    new: Mapping[int, Bools] = MappingProxyType({})  # the same of random intercepts, which allow it


class Shrunk(NamedTuple):
    """What has one strength: a random intercept, a smooth, or one level's of a smooth with `by`."""

    label: str
    term: int
    columns: slice  # of X, in which the intercept is 0
    is_smooth: bool

    @property
    def penalised(self) -> slice:
        return slice(self.columns.start + self.is_smooth, self.columns.stop)


@dataclass(frozen=True)
class _Plan:
    """Products of plain numbers are made all at once, and the other terms one by one."""

    places: Ints  # in X, of the columns that are not coded; the next two count among these
    products: list[tuple[Ints, Ints]]  # by order: columns, and a row of inputs a factor
    others: list[tuple[Term, slice]]
    coders: list[Coder]
    evaluated: list[int]  # the parts that those last two need


@stored("encoder")
class Encoder:
    inputs: Inputs
    parts: tuple[Part, ...]
    terms: tuple[Term, ...]
    offsets: tuple[tuple[str, Expression], ...]
    keeps_codes: bool = False  # or else each level has a column in memory
    n_absorbed: int = 0  # the last terms are factors whose levels have no place in the table

    @cached_property
    def regressors(self) -> "Encoder":
        """Of the terms that are neither absorbed nor `shrunk`. Their columns come first."""
        if self.shrunk:
            return replace(self, terms=self.terms[: self.shrunk[0].term])
        if not self.n_absorbed:
            return self
        return replace(self, terms=self.terms[: -self.n_absorbed], keeps_codes=False, n_absorbed=0)

    @property
    def absorbed_terms(self) -> tuple[Term, ...]:
        return self.terms[len(self.terms) - self.n_absorbed :]

    @cached_property
    def absorbed(self) -> list[tuple[str, slice]]:
        """Each such factor's label and design columns."""
        first = len(self.terms) - self.n_absorbed
        return list(zip(self.term_labels[first:], self.spans[first:], strict=True))

    @cached_property
    def shrunk(self) -> list[Shrunk]:
        found = []
        for at, term in enumerate(self.terms):
            part = self.parts[term.parts[0]]
            if isinstance(part.variable, Smooth | RandomFactor):
                start, width = 1 + self.spans[at].start, part.width(False)
                by = self.parts[term.parts[1]].column_names(False) if term.parts[1:] else None
                labels = [part.label] if by is None else [f"{part.label}:{own}" for own in by]
                for level, label in enumerate(labels):
                    columns = slice(start + level * width, start + (level + 1) * width)
                    found.append(Shrunk(label, at, columns, isinstance(part.variable, Smooth)))
        return found

    @cached_property
    def random_parts(self) -> list[int]:
        return [at for at, own in enumerate(self.parts) if isinstance(own.variable, RandomFactor)]

    @cached_property
    def takes_new_levels(self) -> Bools:
        """By input: whether only random intercepts need its level."""
        takes = np.zeros(len(self.inputs.names), np.bool_)
        if self.random_parts:
            takes[[at for index in self.random_parts for at in self.parts[index].reads]] = True
            for part in self.parts:
                takes[list(part.reads)] &= isinstance(part.variable, RandomFactor)
            takes[[at for _, offset in self.offsets for at in positions_read(offset)]] = False
        return takes

    @cached_property
    def spans(self) -> list[slice]:
        """Each term's design columns."""
        widths = (prod(part.width(c) for part, c in self._members(term)) for term in self.terms)
        return [slice(*ends) for ends in pairwise(accumulate(widths, initial=0))]

    @cached_property
    def width(self) -> int:
        return self.spans[-1].stop if self.terms else 0

    @cached_property
    def layouts(self) -> list[Layout]:
        def member(index: int, contrast: bool) -> Member:
            part = self.parts[index]
            return Member(index, part.width(False), isinstance(part.variable, Factor), contrast)

        return [
            Layout(1 + span.start, list(map(member, term.parts, term.contrasts)))
            for term, span in zip(self.terms, self.spans, strict=True)
        ]

    @cached_property
    def row_floats(self) -> int:
        """About how much memory an encoded row takes."""
        return len(self._plan.places) + 2 * len(self._plan.coders)

    @cached_property
    def term_labels(self) -> list[str]:
        return [":".join(self.parts[i].label for i in term.parts) for term in self.terms]

    @cached_property
    def column_names(self) -> list[str]:
        """As in R, the first part of an interaction varies fastest."""
        every: list[str] = []
        for term in self.terms:
            names, *others = (part.column_names(c) for part, c in self._members(term))
            for of_part in others:
                names = [f"{earlier}:{own}" for own in of_part for earlier in names]
            every += names
        return every

    @property
    def coefficient_names(self) -> list[str]:
        return [INTERCEPT, *self.column_names]

    @cached_property
    def term_of_column(self) -> Ints:
        return np.repeat(np.arange(len(self.terms)), [s.stop - s.start for s in self.spans])

    @cached_property
    def first_inputs(self) -> Ints:
        """For each design column, the first of the inputs that it reads."""
        firsts = [min(self.reads(term)) for term in self.terms]
        return np.array(firsts, np.int64)[self.term_of_column]

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        """The training range of each input. One that only an offset reads has no bounds."""
        lowest, highest = np.full((2, len(self.inputs.names)), [[-np.inf], [np.inf]])
        features = [position for part in self.parts for position in part.reads]
        lowest[features], highest[features] = self.inputs.deciles[features][:, [0, -1]].T
        lowest[self.lumped] = UNSEEN
        dates = self.inputs.dates
        periodic = [self.inputs.positions[name] for name in dates if not dates[name].has_trend]
        lowest[periodic], highest[periodic] = -np.inf, np.inf
        return lowest, highest

    @cached_property
    def exposure(self) -> int | None:
        """The input whose logarithm is an offset. Of several the last, as the role's own is."""
        for _, offset in reversed(self.offsets):
            match offset:
                case Apply("log", Cell(position)):
                    return position
        return None

    @cached_property
    def lumped(self) -> list[int]:
        """The categorical inputs that only lump() reads, so that any level is usable."""
        lumped, others = set(), set().union(*(positions_read(x) for _, x in self.offsets))
        for part in self.parts:
            match part.variable.operand:
                case Lump(operand=Cell(position=at) | Filled(position=at)):
                    lumped.add(at)
                case _:
                    others.update(part.reads)
        return [at for at in sorted(lumped - others) if self.inputs.categorical[at]]

    @cached_property
    def factors_by_input(self) -> dict[int, Factor]:
        """The inputs that are factors as they stand, numbers among them."""
        factors = [part.variable for part in self.parts if isinstance(part.variable, Factor)]
        crossed = (own.operand.factors for own in factors if isinstance(own.operand, Cross))
        return {
            factor.operand.position: factor
            for factor in chain(*crossed, factors)
            if isinstance(factor.operand, Cell | Filled)
        }

    @cached_property
    def transforms(self) -> bool:
        """Whether any design column is more than a copy of an input."""
        plan = self._plan
        return bool(plan.evaluated or self.offsets) or any(len(at) > 1 for _, at in plan.products)

    def reads(self, term: Term) -> list[int]:
        """The positions of a term's inputs. One may come twice."""
        return [at for index in term.parts for at in self.parts[index].reads]

    def inputs_of(self, columns: Sequence[int] | Ints) -> tuple[str, ...]:
        """The names of the inputs behind some design columns."""
        terms = (self.terms[t] for t in dict.fromkeys(self.term_of_column[columns].tolist()))
        positions = (at for term in terms for at in self.reads(term))
        return tuple(self.inputs.names[position] for position in dict.fromkeys(positions))

    @cached_property
    def pattern(self) -> CodedMatrix:
        """No rows of the design, which must keep its codes."""
        return coded(self.encode(np.empty((0, len(self.inputs.names)))).x)

    def encode(self, cells: Floats) -> Encoded:
        """An unseen level is encoded as the commonest, and reported for the caller to judge."""
        offset = np.zeros(len(cells))
        for _, expression in self.offsets:
            offset += expression(cells)
        if self._is_identity:
            return Encoded(DenseMatrix(cells[:, : self.width]), offset, {})

        plan, n = self._plan, len(cells)
        x = np.empty((n, len(plan.places)), order="F" if self.keeps_codes or self.shrunk else "C")
        for columns, positions in plan.products:
            x[:, columns] = reduce(np.multiply, [take_columns(cells, row) for row in positions])
        values, levels, unseen = self._evaluate(cells)
        for term, span in plan.others:
            factors = []
            for index, contrast in zip(term.parts, term.contrasts, strict=True):
                if index not in values:
                    values[index] = np.zeros((n, self.parts[index].width(False)))
                    values[index][np.arange(n), levels[index]] = 1
                factors.append(values[index][:, 1:] if contrast else values[index])
            if span.start < span.stop:
                x[:, span] = reduce(row_kronecker, reversed(factors))
        new = {}
        for index in filter(levels.__contains__, self.random_parts):
            if (is_new := levels[index] == self.parts[index].width(False) - 1).any():
                new[index] = is_new
        if not self.keeps_codes:
            return Encoded(DenseMatrix(x), offset, unseen, new)
        codes = Codes(tuple([coder(values, levels, n) for coder in plan.coders]), self.width + 1)
        return Encoded(CodedMatrix(codes, x, plan.places), offset, unseen, new)

    def _evaluate(
        self, cells: Floats
    ) -> tuple[dict[int, Floats], dict[int, Ints], dict[int, Bools]]:
        """By part: the numbers' columns, the factors' levels, and which of those were unseen."""
        values, levels, unseen = {}, {}, {}
        for index in self._plan.evaluated:
            if not isinstance(variable := self.parts[index].variable, Factor):
                values[index] = variable(cells)
                continue
            levels[index] = own = variable(cells)
            if not every(own >= 0):
                unseen[index] = own < 0
                own[unseen[index]] = variable.commonest
        return values, levels, unseen

    def _members(self, term: Term) -> list[tuple[Part, bool]]:
        return [(self.parts[i], c) for i, c in zip(term.parts, term.contrasts, strict=True)]

    @cached_property
    def _plan(self) -> _Plan:
        plain = {}  # by part: the input that it merely copies
        for index, part in enumerate(self.parts):
            match part.variable:
                case Powers(operand=Cell(position=position), width=1):
                    plain[index] = position
        by_order: dict[int, list[list[int]]] = {}
        others, by_codes, evaluated = [], [], set[int]()
        places: list[int] = []
        for term, span, layout in zip(self.terms, self.spans, self.layouts, strict=True):
            positions = [plain[index] for index in term.parts if index in plain]
            if len(positions) == len(term.parts):
                by_order.setdefault(len(positions), []).append([len(places), *positions])
                places.append(layout.start)
                continue
            evaluated.update(term.parts)
            is_coded = span.start >= self.regressors.width if self.n_absorbed else layout.is_coded
            if self.keeps_codes and is_coded:
                by_codes += [layout] * (span.start < span.stop)
            else:
                others.append((term, slice(len(places), len(places) + span.stop - span.start)))
                places += range(1 + span.start, 1 + span.stop)
        tables = (np.array(rows, np.int64).T for rows in by_order.values())
        return _Plan(
            np.array(places, np.int64),
            [(table[0], table[1:]) for table in tables],
            others,
            list(coders(by_codes)) if self.keeps_codes else [],
            sorted(evaluated),
        )

    @cached_property
    def _is_identity(self) -> bool:
        match self._plan:
            case _Plan(products=[(_, positions)], evaluated=[], coders=[]):
                return np.array_equal(positions, [np.arange(self.width)])
        return False


def compared_inputs(encoder: Encoder) -> set[str]:
    positions = set().union(*(positions_compared(offset) for _, offset in encoder.offsets))
    for part in encoder.parts:
        is_factor = isinstance(part.variable, Factor)
        positions.update(part.reads if is_factor else positions_compared(part.variable.operand))
    return {encoder.inputs.names[at] for at in positions}.union(encoder.inputs.levels)
