"""Reads a formula's text into a tree, with R's precedence. Nothing in it is ever run as code."""

import math
import re
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from lark import Lark, Token, UnexpectedCharacters, UnexpectedToken, v_args
from lark.visitors import Transformer_NonRecursive

from betahat.design.levels import spell
from betahat.errors import FormulaError, quote

_GRAMMAR = r"""
    start: either "~" either
    ?either: both (OR both)* -> chain
    ?both: negation (AND negation)* -> chain
    ?negation: NOT negation -> prefix
        | comparison
    ?comparison: sum (COMPARE sum)? -> chain
    ?sum: product (SIGN product)* -> chain
    ?product: interaction (TIMES interaction)* -> chain
    ?interaction: signed (COLON signed)* -> chain
    ?signed: SIGN signed -> prefix
        | atom (POWER signed)? -> chain
    ?atom: NUMBER -> number
        | TEXT -> text
        | NAME -> name
        | QUOTED_NAME -> quoted_name
        | NAME "(" (argument ("," argument)*)? ")" -> call
        | OPEN either ")" -> group
    argument: (NAME "=")? either

    OR: "|"
    AND: "&"
    NOT: "!"
    OPEN: "("
    COMPARE.2: /[<>=!]=|[<>]/
    SIGN: /[-+]/
    TIMES: /[*\/]/
    COLON: ":"
    POWER.2: "^" | "**"
    NUMBER.2: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?L?/
    NAME: /([^\W\d]|\.)[\w.]*/
    QUOTED_NAME: /`([^`\\]|\\.)+`/
    TEXT: /"([^"\\]|\\.)*"|'([^'\\]|\\.)*'/
    %ignore /\s+/
"""
_DEEPEST = 40
_RESERVED: dict[str, bool | float] = {"TRUE": True, "FALSE": False, "Inf": math.inf}
_PLAIN_NAME = re.compile(r"[^\W\d][\w.]*")


@dataclass(frozen=True)
class Place:
    formula: str = ""
    index: int = 0

    def fault(self, message: str) -> FormulaError:
        """An error that points at this place."""
        if not self.formula:  # the model was given by its columns
            return FormulaError(message)
        before = self.formula[max(0, self.index - 30) : self.index]
        after = self.formula[self.index : self.index + 30]
        return FormulaError(
            f"{message} (At character {self.index + 1} of the formula: {before}▶{after})", "formula"
        )


@dataclass(frozen=True)
class Node:
    """Its `str` is how R would print it, and names the terms that are made from it."""

    place: Place = field(default=Place(), compare=False, kw_only=True)

    @property
    def children(self) -> tuple["Node", ...]:
        return ()


@dataclass(frozen=True)
class Name(Node):
    name: str

    def __str__(self) -> str:
        return self.name if _PLAIN_NAME.fullmatch(self.name) else f"`{self.name}`"


@dataclass(frozen=True)
class Dot(Node):
    def __str__(self) -> str:
        return "."


@dataclass(frozen=True)
class Literal(Node):
    value: str | bool | float
    name: str = field(default="", compare=False)  # of a constant, such as pi

    def __str__(self) -> str:
        if self.name:
            return self.name
        if isinstance(self.value, str):
            return '"' + self.value.replace('"', '\\"') + '"'
        return spell(self.value)


@dataclass(frozen=True)
class Prefix(Node):
    operator: str  # "(" stands for a pair of brackets
    operand: Node

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.operand,)

    def __str__(self) -> str:
        return f"({self.operand})" if self.operator == "(" else f"{self.operator}{self.operand}"


@dataclass(frozen=True)
class Chain(Node):
    """Operands joined from the left. A long sum is thus wide, and not deep."""

    operands: tuple[Node, ...]
    operators: tuple[str, ...]

    @property
    def children(self) -> tuple[Node, ...]:
        return self.operands

    def __str__(self) -> str:
        joints = ["", *(op if op in "/^:" else f" {op} " for op in self.operators)]
        return "".join(f"{a}{b}" for a, b in zip(joints, self.operands, strict=True))


@dataclass(frozen=True)
class Call(Node):
    function: str
    arguments: tuple[Node, ...]
    keywords: tuple[str | None, ...]

    @property
    def children(self) -> tuple[Node, ...]:
        return self.arguments

    def __str__(self) -> str:
        pairs = zip(self.keywords, self.arguments, strict=True)
        return f"{self.function}({', '.join(f'{k} = {a}' if k else str(a) for k, a in pairs)})"


def parse(formula: str) -> tuple[Node, Node]:
    """The two sides of a formula."""
    try:
        tree = _parser().parse(formula)
    except (UnexpectedCharacters, UnexpectedToken) as error:
        raise _explain(formula, error) from None
    sides = _Builder(formula).transform(tree)
    level = list(sides)
    for _ in range(_DEEPEST):  # everything after this may recurse
        level = [child for node in level for child in node.children]
    if level:
        raise level[0].place.fault(f"The formula nests over {_DEEPEST} deep. Simplify it.")
    return sides


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", maybe_placeholders=False)


def _explain(formula: str, error: UnexpectedCharacters | UnexpectedToken) -> FormulaError:
    if "~" not in formula:
        return Place(formula, len(formula)).fault("A formula needs a ~, as in `y ~ x + z`.")
    if isinstance(error, UnexpectedToken) and error.token.type == "$END":
        return Place(formula, len(formula)).fault(
            "The formula ends too early. Add the missing term or closing bracket."
        )
    found = error.char if isinstance(error, UnexpectedCharacters) else str(error.token)
    return Place(formula, error.pos_in_stream or 0).fault(
        f"Unexpected {quote(found)}. Write `target ~ term + term`, with backticks around a name "
        "that has spaces or signs."
    )


def _unquoted(token: Token) -> str:
    return re.sub(r"\\(.)", r"\1", token[1:-1])


@v_args(inline=True)
class _Builder(Transformer_NonRecursive[Token, tuple[Node, Node]]):
    def __init__(self, formula: str) -> None:
        super().__init__(visit_tokens=False)
        self._formula = formula

    def _at(self, token: Token) -> Place:
        return Place(self._formula, token.start_pos or 0)

    def start(self, left: Node, right: Node) -> tuple[Node, Node]:
        return left, right

    def chain(self, *parts: Any) -> Node:
        first: Node = parts[0]
        operators = tuple(token.replace("**", "^") for token in parts[1::2])
        return Chain(parts[::2], operators, place=first.place) if operators else first

    def prefix(self, operator: Token, operand: Node) -> Node:
        return Prefix(str(operator), operand, place=self._at(operator))

    group = prefix

    def number(self, token: Token) -> Node:
        return Literal(float(token.rstrip("L")), place=self._at(token))

    def text(self, token: Token) -> Node:
        return Literal(_unquoted(token), place=self._at(token))

    def name(self, token: Token) -> Node:
        if token in _RESERVED:
            return Literal(_RESERVED[token], str(token), place=self._at(token))
        if token == ".":
            return Dot(place=self._at(token))
        return Name(str(token), place=self._at(token))

    def quoted_name(self, token: Token) -> Node:
        return Name(_unquoted(token), place=self._at(token))

    def argument(self, *parts: Any) -> tuple[str | None, Node]:
        return (str(parts[0]) if len(parts) == 2 else None), parts[-1]

    def call(self, function: Token, *arguments: tuple[str | None, Node]) -> Node:
        keywords = tuple(keyword for keyword, _ in arguments)
        values = tuple(value for _, value in arguments)
        return Call(str(function), values, keywords, place=self._at(function))
