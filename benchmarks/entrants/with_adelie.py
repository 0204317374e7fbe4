"""adelie."""

from collections.abc import Callable

import adelie
import numpy as np

from benchmarks.entrants.entrant import Data, Run, enter


def _path(data: Data, family: Callable[[np.ndarray], object]) -> Run:
    def run(tolerance: float) -> np.ndarray:
        state = adelie.grpnet(
            data.x,
            family(data.y),
            lmda_path=data.penalties,
            tol=tolerance,
            irls_tol=tolerance,
            max_iters=10**7,
            early_exit=False,
            progress_bar=False,
        )
        return np.column_stack([state.intercepts, state.betas.toarray()])

    return run


def lasso_path(data: Data) -> Run:
    return _path(data, adelie.glm.gaussian)


def logistic_path(data: Data) -> Run:
    return _path(data, adelie.glm.binomial)


enter(lasso_path, logistic_path)
