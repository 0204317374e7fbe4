"""Ridge regression in the feature space of a kernel."""

from dataclasses import dataclass, replace

import numpy as np

from betahat.blocks import gather
from betahat.design.design import Design
from betahat.design.roles import Needs
from betahat.estimation.kernel_space import KernelSpace, anchored_at
from betahat.estimation.penalised import shrink
from betahat.families import Gaussian
from betahat.kernels import Kernel
from betahat.losses import GlmLoss
from betahat.moments import Spread
from betahat.penalties import Habits, Penalisation
from betahat.predictors import KernelMachine, Linear
from betahat.results import Fit
from betahat.solvers.kernel_system import KernelRidgeProblem
from betahat.solvers.nystrom import Nystrom, NystromProblem
from betahat.solvers.ridge import RidgeProblem

KERNEL_RIDGE = Habits(squared_error=True, sklearn_sums=True)


@dataclass(frozen=True)
class KernelRidge:
    intercept: bool
    penalisation: Penalisation
    space: KernelSpace

    @property
    def needs(self) -> Needs:
        return Needs("regression", self.intercept, self.penalisation.groups)

    def admit(self, design: Design) -> None:
        self.space.admit(design, exact_floats=1.1 if self.penalisation.tuning is None else 4.5)

    def fit(self, design: Design) -> Fit:
        settings = self.space.settings(design, self.penalisation, self._pose)
        shrunk = shrink(design, settings, GlmLoss(Gaussian(), "identity"))
        features, same = shrunk.problem.features, shrunk.equivalents
        sklearn = None
        if self.space.is_exact(design) and not design.intercept:  # KernelRidge has no intercept
            kernel = features.kernel
            sklearn = same.sklearn(
                alpha=same.total * same.weight,
                kernel=kernel.name,
                gamma=kernel.gamma,
                degree=kernel.degree,
                coef0=kernel.coef0,
            )
        fit = shrunk.fit(KernelMachine(features, Linear(shrunk.coefficients[0])), sklearn=sklearn)
        return replace(fit, settled=self.space.settled(shrunk.setting))

    def _pose(self, kernel: Kernel, design: Design) -> KernelRidgeProblem | NystromProblem:
        spread = Spread.of(design.batches)
        options = {"standardize": self.penalisation.standardize, "intercept": design.intercept}
        if not self.space.is_exact(design):
            nystrom = Nystrom.of(
                anchored_at(self.space.draw_landmarks(design), kernel, spread, **options)
            )
            linear = RidgeProblem.of_moments(nystrom.moments(design.batches), design.intercept)
            return NystromProblem(nystrom, linear)
        rows, x, y, weights = gather(
            design.batches, lambda b: (b.rows, b.x, b.y - b.offset, b.weights)
        )
        features = anchored_at(x, kernel, spread, **options)
        return KernelRidgeProblem(spread, features, rows, y, np.sqrt(weights), design.intercept)
