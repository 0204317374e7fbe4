"""Ridge regression in the feature space of a kernel."""

from dataclasses import dataclass

from betahat.blocks import gather
from betahat.design.design import Design
from betahat.design.roles import Needs
from betahat.estimation.equivalents import Equivalents
from betahat.estimation.kernel_space import KernelOptions, anchored_at
from betahat.penalties import Habits, Penalisation
from betahat.predictors import KernelMachine, Linear
from betahat.results import AppliedPenalty, Fit, Statistics
from betahat.solvers.kernel_system import solve_kernel_ridge
from betahat.solvers.moments import Spread

KERNEL_RIDGE = Habits(squared_error=True, sklearn_sums=True)


@dataclass(frozen=True)
class KernelRidge:
    intercept: bool
    penalisation: Penalisation
    kernel: KernelOptions

    @property
    def needs(self) -> Needs:
        return Needs("regression", self.intercept)

    def fit(self, design: Design) -> Fit:
        rows, weight = design.size.rows, design.size.weight
        design.limits.require_memory(
            rows * (1.1 * rows + 5 * design.width),
            f"The kernel matrix of {rows:,} rows",
            "Send fewer rows.",
        )
        standardize, kernel = self.penalisation.standardize, self.kernel.on(design)
        spread = Spread.of(design.batches)
        x, y, weights = gather(design.batches, lambda b: (b.x, b.y - b.offset, b.weights))
        features = anchored_at(
            x, kernel, spread, standardize=standardize, intercept=design.intercept
        )
        strength = self.penalisation.strength(weight, spread.deviation[-1])
        ridge = strength.l2 * weight
        dual = solve_kernel_ridge(kernel, features.anchors, y, weights, ridge, design.intercept)

        same = Equivalents(strength, weight, False, standardize, bool(design.encoder.offsets))
        sklearn = same.sklearn(
            alpha=ridge,
            kernel=kernel.name,
            gamma=kernel.gamma,
            degree=kernel.degree,
            coef0=kernel.coef0,
        )
        return Fit(
            KernelMachine(features, Linear(dual)),
            Statistics(),
            # scikit-learn's KernelRidge has no intercept.
            penalty=AppliedPenalty(
                self.penalisation.value, 0, None, None if design.intercept else sklearn
            ),
            settled={} if kernel.name == "linear" else {"gamma": kernel.gamma},
        )
