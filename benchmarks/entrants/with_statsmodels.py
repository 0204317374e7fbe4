"""statsmodels."""

import numpy as np
import statsmodels.api as sm

from benchmarks.entrants.entrant import Data, Run, enter


def _with_errors(fit: sm.regression.linear_model.RegressionResults) -> np.ndarray:
    return np.append(fit.params, fit.bse)


def ols(data: Data) -> Run:
    x = sm.add_constant(data.x)
    return lambda _: _with_errors(sm.OLS(data.y, x, hasconst=True).fit())


def logistic(data: Data) -> Run:
    x = sm.add_constant(data.x)
    return lambda tolerance: _with_errors(
        sm.Logit(data.y, x, hasconst=True, check_rank=False).fit(tol=tolerance, disp=False)
    )


enter(ols, logistic)
