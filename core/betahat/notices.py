"""Warnings about a table or a model. They are data in the reply, never Python warnings."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal, TypeAlias

from betahat.state import stored

Code: TypeAlias = Literal[
    "aliased",
    "at_boundary",
    "autocorrelation",
    "categories_read_as_numbers",
    "collinearity",
    "covariance_ignored",
    "degenerate_fold",
    "exposure_added",
    "few_clusters",
    "few_rows_per_level",
    "heavy_tails",
    "heteroscedasticity",
    "high_leverage",
    "ignored_columns",
    "imbalance",
    "imputed",
    "indefinite_covariance",
    "missing_code",
    "non_normal_residuals",
    "nonlinearity",
    "not_converged",
    "numbers_kept_as_text",
    "outlier",
    "overdispersion",
    "penalty_at_edge",
    "rows_dropped",
    "separation",
    "similar_levels",
    "skipped_lines",
    "text_read_as_missing",
    "text_read_as_numbers",
    "totals_row",
    "unbalanced_total",
    "undefined_metric",
]

_ABOUT_PREDICTIONS = (
    "aliased",
    "at_boundary",
    "degenerate_fold",
    "not_converged",
    "penalty_at_edge",
    "separation",
)


@stored("notice")
class Notice:
    code: Code
    message: str  # says what to do next
    columns: tuple[str, ...] = ()


def about_predictions(notices: Iterable[Notice], where: str) -> list[Notice]:
    """Of many fits that only predict, the first warning of each kind that bears on that."""
    first: dict[Code, Notice] = {}
    for notice in notices:
        if notice.code in _ABOUT_PREDICTIONS:
            first.setdefault(notice.code, replace(notice, message=f"{where}: {notice.message}"))
    return list(first.values())
