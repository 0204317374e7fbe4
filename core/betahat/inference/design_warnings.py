"""The warnings that need no residuals. Collinearity has a file of its own."""

from collections.abc import Iterator

import numpy as np

from betahat.design.design import Design
from betahat.errors import quote
from betahat.inference.sandwich import Inference
from betahat.notices import Notice
from betahat.solvers.triangle import Triangle

_FEW_CLUSTERS = 30


def aliased_notices(design: Design, triangle: Triangle) -> Iterator[Notice]:
    aliased = np.append(False, ~triangle.kept[1:])
    if aliased.any():
        names, columns = design.name(aliased)
        remedy = "Remove what is redundant"
        if design.width >= design.size.rows:
            remedy = "There are more columns than rows: use a penalty"
        yield Notice(
            "aliased",
            f"No estimate for {names}: constant, or an exact combination of earlier terms. "
            f"{remedy}, since predictions ignore such terms.",
            columns,
        )


def few_clusters_notices(design: Design, inference: Inference) -> Iterator[Notice]:
    for column in inference.groups:
        if (count := len(design.groups[column])) < _FEW_CLUSTERS:
            yield Notice(
                "few_clusters",
                f"Column {quote(column)} has {count} clusters. With under {_FEW_CLUSTERS}, the "
                "errors tend to be too small. Read the p-values as optimistic, or gather more.",
                (column,),
            )
