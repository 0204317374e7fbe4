"""Examines an unpenalised fit: its diagnostics, and the warnings that they justify."""

from betahat.design.design import Design
from betahat.inference.collinearity import collinearity_notices, variance_inflation
from betahat.inference.design_warnings import aliased_notices, few_clusters_notices
from betahat.inference.diagnostics import Diagnostics
from betahat.inference.evidence import Evidence
from betahat.inference.influence import WorkingModel
from betahat.inference.residual_warnings import residual_notices
from betahat.inference.sandwich import Inference
from betahat.notices import Notice
from betahat.solvers.triangle import Triangle, condition_number


def examine(
    design: Design,
    inference: Inference,
    triangle: Triangle,
    model: WorkingModel | None,
    working: Triangle | None = None,
) -> tuple[Diagnostics, list[Notice]]:
    """Without a `model`, only the design is examined.

    `triangle` is under the prior weights, and `working` under a GLM's working weights.
    """
    working = working or triangle
    vif, condition = variance_inflation(working), condition_number(working.upper)
    first = list(aliased_notices(design, triangle))
    last = [*collinearity_notices(design, triangle), *few_clusters_notices(design, inference)]
    evidence = Evidence(design, model, triangle, working) if model and design.examined else None
    if evidence is None or evidence.is_exact():
        return Diagnostics(vif, condition, {}), first + last
    diagnostics = Diagnostics(vif, condition, evidence.tests(), evidence.influential(), model)
    notices = residual_notices(evidence, robust=inference.covariance != "classical")
    return diagnostics, first + notices + last
