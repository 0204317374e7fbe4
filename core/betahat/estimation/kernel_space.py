"""The space in which a kernel model measures its rows."""

from dataclasses import dataclass

import numpy as np

from betahat.arrays import Floats
from betahat.design.design import Design
from betahat.kernels import Kernel, KernelName
from betahat.predictors import KernelFeatures
from betahat.solvers.moments import Spread


@dataclass(frozen=True)
class KernelOptions:
    name: KernelName
    gamma: float | None
    degree: int
    coef0: float

    def on(self, design: Design) -> Kernel:
        gamma = 1 / max(design.width, 1) if self.gamma is None else self.gamma
        return Kernel(self.name, gamma, self.degree, self.coef0)


def anchored_at(
    x: Floats, kernel: Kernel, spread: Spread, *, standardize: bool, intercept: bool
) -> KernelFeatures:
    mean, deviation = spread.mean[:-1], spread.deviation[:-1]
    # Where centring changes no prediction, it still saves digits.
    centred = standardize or kernel.is_stationary or (kernel.name == "linear" and intercept)
    centre = mean * centred
    scale = np.where(deviation > 0, deviation, np.inf) if standardize else np.ones_like(mean)
    return KernelFeatures(kernel, centre, scale, (x - centre) / scale)
