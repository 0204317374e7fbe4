"""glum, without its standard errors, which it works out apart."""

import numpy as np
import pandas as pd
from glum import GeneralizedLinearRegressor

from benchmarks.entrants.entrant import Data, Run, enter


def _glm(family: str, x: np.ndarray | pd.DataFrame, y: np.ndarray) -> Run:
    def run(tolerance: float) -> np.ndarray:
        model = GeneralizedLinearRegressor(
            family=family, alpha=0, gradient_tol=tolerance, drop_first=True
        ).fit(x, y)
        return np.append(model.intercept_, model.coef_)

    return run


def logistic(data: Data) -> Run:
    return _glm("binomial", data.x, data.y)


def poisson(data: Data) -> Run:
    table = pd.DataFrame(data.x).add_prefix("x")
    last = table.columns[-1]
    return _glm("poisson", table.astype({last: int}).astype({last: "category"}), data.y)


enter(logistic, poisson)
