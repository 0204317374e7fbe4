"""Logistic regression in the feature space of a kernel, of two or more classes."""

from dataclasses import dataclass, replace

from betahat.design.design import Design
from betahat.design.roles import Needs
from betahat.estimation.classes import Classes, Labelling, outputs_of
from betahat.estimation.kernel_space import KernelSpace, anchored_at
from betahat.estimation.penalised import shrink
from betahat.kernels import Kernel
from betahat.moments import Spread
from betahat.penalties import Habits, Penalisation
from betahat.predictors import KernelMachine
from betahat.results import Fit
from betahat.solvers.nystrom import Nystrom, NystromProblem
from betahat.solvers.penalised_glm import GlmProblem

KERNEL_LOGISTIC = Habits()
_GRID_STEPS = 25  # each costs several Newton steps on a large Hessian


@dataclass(frozen=True)
class KernelLogistic:
    intercept: bool
    penalisation: Penalisation
    space: KernelSpace
    labelling: Labelling

    @property
    def needs(self) -> Needs:
        return Needs("classification", self.intercept, self.penalisation.groups)

    def admit(self, design: Design) -> None:
        outputs = outputs_of(design, baseline=False)
        self.space.admit(design, exact_floats=6 + 6 * outputs**2, outputs=outputs)

    def fit(self, design: Design) -> Fit:
        classes = Classes.of(design, self.labelling, baseline=False)

        def pose(kernel: Kernel, design: Design) -> NystromProblem:
            features = anchored_at(
                self.space.draw_landmarks(design),
                kernel,
                Spread.of(design.batches),
                standardize=self.penalisation.standardize,
                intercept=design.intercept,
            )
            nystrom = Nystrom.of(features)
            floats = design.size.rows * len(features.anchors)
            linear = GlmProblem.of(
                design.limits.keep_beside(nystrom.batches(design.batches), floats),
                design.size,
                classes.loss,
                design.limits,
                intercept=design.intercept,
                standardize=False,
                sparse=False,
            )
            return NystromProblem(nystrom, replace(linear, grid_steps=_GRID_STEPS))

        settings = self.space.settings(design, self.penalisation, pose)
        shrunk = shrink(classes.design, settings, classes.loss)
        machine = KernelMachine(shrunk.problem.features, classes.predictor(shrunk.coefficients))
        settled = {**classes.settled, **self.space.settled(shrunk.setting)}
        return replace(shrunk.fit(machine), decision=classes.decision, settled=settled)
