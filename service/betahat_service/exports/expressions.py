"""A formula's arithmetic. Tests are 1 or 0, so that NULL spreads through `|` and `&` too."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from betahat.design.expressions import TESTS, Apply, Cell, Combine, Constant, Expression
from betahat.design.inputs import Inputs
from betahat_service.exports.fragments import Binding, Sql, sql, times
from betahat_service.exports.functions import FUNCTIONS, POWER
from betahat_service.exports.query import Query

_LONGEST_OPERAND = 100  # a longer one is named: SQLite's parser allows little nesting
_LONGEST_CHAIN = 1_000
_OPERATORS = {"==": "=", "!=": "<>"}
_BASES = {"log2": 2, "log10": 10}


@dataclass(frozen=True)
class Translator:
    query: Query
    inputs: Inputs
    cells: Sequence[Sql]
    label: str  # of the formula's variable, after which its pieces are named
    is_compared: bool = False  # whether the last bit of a value can change its level

    def __call__(self, expression: Expression) -> Sql:
        dialect = self.query.dialect
        match expression:
            case Cell(position=position):
                return self.cells[position]
            case Constant(value=value):
                return dialect.literal(value)
            case Apply(function="-", operand=operand):
                return sql("(-{})", _unsigned(self._operand(operand).within(Binding.CLOSED)))
            case Apply(function="!", operand=operand):
                return sql(dialect.truth, sql("{} = 0", self._operand(operand)))
            case Apply(function=function, operand=operand):
                return self._apply(function, self._named(self(operand)))
            case Combine(operands=(Cell(position=at), Constant(value=code)), operators=("==",)) if (
                levels := self.inputs.levels.get(self.inputs.names[at])
            ):
                level = dialect.text(levels.names.names[int(code)])
                return sql(dialect.truth, sql("{} = {}", self.cells[at], level))
            case Combine():
                is_compared = self.is_compared or expression.operators[0] in TESTS
                return replace(self, is_compared=is_compared)._chain(expression)
        raise TypeError(f"a {type(expression).__name__} has no SQL")

    def _named(self, value: Sql) -> Sql:
        if value.binding is Binding.NAME and not value.step:  # a literal, of any type
            value = sql(self.query.dialect.double, value)
        return self.query.named(f"within {self.label}", value)

    def _operand(self, expression: Expression) -> Sql:
        value = self(expression)
        return self._named(value) if len(value.text) > _LONGEST_OPERAND else value

    def _apply(self, function: str, x: Sql) -> Sql:
        value, base = sql(FUNCTIONS[function], x), _BASES.get(function)
        if not (self.is_compared and base) or function in self.query.dialect.exact_logs:
            return value
        # Its log10(1000) is 2.9999999999999996, which would fall in another band.
        whole = "CASE WHEN power({0}, round({1})) = {2} THEN round({1}) ELSE {1} END"
        return sql(whole, Sql(str(base)), self._named(value), x)

    def _chain(self, chain: Combine) -> Sql:
        value = self._operand(chain.operands[0])
        for operator, operand in zip(chain.operators, chain.operands[1:], strict=True):
            if len(value.text) > (_LONGEST_OPERAND if operator in TESTS else _LONGEST_CHAIN):
                value = self._named(value)
            value = self._join(value, operator, operand)
        return value

    def _join(self, left: Sql, operator: str, operand: Expression) -> Sql:
        right, truth = self._operand(operand), self.query.dialect.truth
        constant = operand.value if isinstance(operand, Constant) else None
        match operator:
            case "+" | "-":
                right = right.within(Binding.PRODUCT)
                return sql(f"{{}} {operator} {{}}", left, right, binding=Binding.SUM)
            case "*":
                return times(left, right)
            case "/":
                divisor = right if constant else sql("nullif({}, 0)", right)
                left = left.within(Binding.PRODUCT)
                return sql("{} / {}", left, divisor, binding=Binding.PRODUCT)
            case "^" if constant is not None and constant >= 0 and constant.is_integer():
                return sql("power({}, {})", left, right)
            case "^":
                return sql(POWER, self._named(left), self._named(right))
            case "&":
                return sql(truth, sql("sign({}) * sign({}) <> 0", left, right))
            case "|":
                return sql(truth, sql("abs({}) + abs({}) > 0", left, right))
        return sql(truth, sql(f"{{}} {_OPERATORS.get(operator, operator)} {{}}", left, right))


def _unsigned(value: Sql) -> Sql:
    """Two minus signs in a row would start a comment."""
    return sql("({})", value) if value.text.startswith("-") else value
