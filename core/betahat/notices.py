"""Warnings about a table or a model. They are data in the reply, never Python warnings."""

from typing import Literal, TypeAlias

from betahat.state import stored

Code: TypeAlias = Literal[
    "aliased",
    "collinearity",
    "few_clusters",
    "heteroscedasticity",
    "high_leverage",
    "ignored_columns",
    "non_normal_residuals",
    "nonlinearity",
    "not_converged",
    "outlier",
    "overdispersion",
    "penalty_at_edge",
    "rows_dropped",
    "separation",
    "similar_levels",
    "totals_row",
]


@stored("notice")
class Notice:
    code: Code
    message: str  # says what to do next
    columns: tuple[str, ...] = ()
