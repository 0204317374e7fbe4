"""What betahat is asked to fit for each kind of work, in process and over HTTP."""

from typing import Any

from benchmarks.entrants.entrant import Data


def fit_request(kind: str, data: Data) -> dict[str, Any]:
    """The table has the columns of `column_names`."""
    given = {"penalties": data.penalties.tolist(), "standardize": False}
    kernel = {"type": "kernel_ridge", "intercept": False}
    specs = {
        "ols": {"type": "ols"},
        "ridge": {"type": "ridge", **given},
        "lasso_path": {"type": "lasso", **given},
        "lasso_cv": {"type": "lasso", **given, "tuning": {"fold_column": "fold"}},
        "logistic": {"type": "logistic"},
        "logistic_path": {"type": "logistic", "l1_ratio": 1, **given},
        "poisson": {"type": "glm", "family": "poisson"},
        "kernel_ridge": kernel | {"penalty": data.penalties[0], "standardize": False},
        "kernel_tuning": kernel | given,
    }
    features = column_names(data)[:-2]
    categorical = features[-1:] if kind == "poisson" else []
    return {"model": specs[kind], "target": "y", "features": features, "categorical": categorical}


def column_names(data: Data) -> list[str]:
    return [*(f"x{k}" for k in range(data.x.shape[1])), "y", "fold"]
