from betahat_service.schemas.analyses import AnalysisRequest


def contestants(*candidates, **fields):
    """Each candidate is a spec, or a spec and its own formula."""
    pairs = [item if isinstance(item, tuple) else (item, None) for item in candidates]
    listed = [{"model": spec, "formula": formula} for spec, formula in pairs]
    default = {} if "formula" in fields else {"target": "y"}
    return AnalysisRequest.model_validate({"candidates": listed} | default | fields).contestants()
