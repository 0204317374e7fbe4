"""The average of any models, each fitted once or on bootstrap resamples. It knows no type."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

from betahat import progress
from betahat.blocks import spans
from betahat.design.design import Design
from betahat.design.roles import Needs
from betahat.design.variables import Factor
from betahat.draws import BAGGING
from betahat.errors import LimitError, OptionError
from betahat.notices import Notice, about_predictions
from betahat.predictors import Average
from betahat.protocols import Estimator, n_fits
from betahat.results import Fit, Statistics
from betahat.selection.bootstrap import resample


@dataclass(frozen=True)
class Ensemble:
    members: Sequence[Estimator]  # all of one task
    bootstrap: int  # resamples a member; 0 fits each to the rows as they are
    seed: int

    @property
    def needs(self) -> Needs:
        needs = [member.needs for member in self.members]
        groups = dict.fromkeys(column for need in needs for column in need.groups)
        return Needs(needs[0].task, any(need.intercept for need in needs), tuple(groups))

    @property
    def n_fits(self) -> int:
        return max(self.bootstrap, 1) * sum(map(n_fits, self.members))

    @property
    def depth(self) -> int:
        return 1 + max((m.depth for m in self.members if isinstance(m, Ensemble)), default=0)

    def admit(self, design: Design) -> None:
        limits = design.limits
        if self.depth > limits.ensemble_depth:
            raise LimitError(
                f"The ensemble nests {self.depth} deep, and the limit is {limits.ensemble_depth} "
                "(BETAHAT_MAX_ENSEMBLE_DEPTH). Flatten it.",
                "model.members",
            )
        if self.n_fits > limits.members:
            raise LimitError(
                f"The ensemble would fit {self.n_fits:,} members, and the limit is "
                f"{limits.members:,} (BETAHAT_MAX_MEMBERS). Lower `bootstrap`, or use fewer.",
                "model.members",
            )
        for member in self.members:
            member.admit(_for_member(design, member))

    def fit(self, design: Design) -> Fit:
        def fit_member(place: tuple[int, int]) -> Fit:
            member = self.members[place[0]]
            rows = _for_member(design, member)
            if self.bootstrap:  # the depth keeps a nested ensemble's draws apart from these
                rows, _ = resample(rows, BAGGING, self.seed, self.depth, *place)
            fit = member.fit(rows)
            design.limits.require_memory(
                fit.predictor.cost * max(self.bootstrap, 1),
                f"Keeping the resamples of member {place[0]}",
                "Lower `bootstrap`, or give a kernel fewer `landmarks`.",
            )
            return Fit(
                fit.predictor, {}, family=fit.family, decision=fit.decision, notices=fit.notices
            )

        repeats = max(self.bootstrap, 1)
        fits = progress.each(fit_member, list(product(range(len(self.members)), range(repeats))))
        ensemble = Fit(
            Average(tuple(fit.predictor for fit in fits)),
            Statistics(),
            notices=tuple(_notices(fits, repeats)),
        )
        # What all the members agree on holds for their average.
        if len({fit.family.name for fit in fits}) == 1:
            ensemble = replace(ensemble, family=fits[0].family)
        if len({(fit.decision.positive, fit.decision.threshold) for fit in fits}) == 1:
            ensemble = replace(ensemble, decision=fits[0].decision)
        return ensemble


def _for_member(design: Design, member: Estimator) -> Design:
    if design.intercept and not member.needs.intercept:
        if any(isinstance(part.variable, Factor) for part in design.encoder.parts):
            raise OptionError(
                "The members share one coding of levels, which depends on the intercept. Give them "
                "all the same `intercept`.",
                "model.members",
            )
        design = replace(design, intercept=False)
    return replace(design, examined=False)


def _notices(fits: Sequence[Fit], repeats: int) -> Iterator[Notice]:
    for member, own in enumerate(spans(len(fits), repeats)):
        where = f"Member {member}" + (", on some resamples" if repeats > 1 else "")
        yield from about_predictions((n for fit in fits[own] for n in fit.notices), where)
