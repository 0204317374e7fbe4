"""Candidates on equal terms: one target, one task, and only the rows that all of them can use."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from betahat.arrays import Bools, Ints
from betahat.blocks import Blocks, gather
from betahat.design.design import Design
from betahat.design.learning import learn_design
from betahat.design.roles import Roles
from betahat.errors import DataError, InputError, LimitError, OptionError, quote
from betahat.limits import Limits
from betahat.notices import Notice
from betahat.protocols import Estimator, n_fits
from betahat.table import Frame, Table

_FLOATS_A_ROW = 10


@dataclass(frozen=True)
class Candidate:
    estimator: Estimator
    roles: Roles


@dataclass(frozen=True)
class Subset:
    """Some rows of a table, which keep their numbers."""

    table: Table
    kept: Bools

    @property
    def names(self) -> Sequence[str]:
        return self.table.names

    @property
    def n_rows(self) -> int:
        return int(self.kept.sum())

    @property
    def unnamed(self) -> Collection[str]:
        return self.table.unnamed

    @property
    def ordered(self) -> bool:
        return self.table.ordered

    @property
    def sparse(self) -> bool:
        return self.table.sparse

    def read(self, names: Sequence[str]) -> Blocks[Frame]:
        def select(frame: Frame) -> list[Frame]:
            kept = self.kept[frame.rows]
            return [frame.take(kept)] if kept.any() else []

        return self.table.read(names).flat_map(select)

    def only(self, rows: Ints) -> "Subset":
        kept = np.zeros_like(self.kept)
        kept[rows] = self.kept[rows]
        return Subset(self.table, kept)


@dataclass(frozen=True)
class Contest:
    candidates: Sequence[Candidate]
    table: Subset
    limits: Limits
    notices: Sequence[Notice]

    @classmethod
    def of(
        cls, candidates: Sequence[Candidate], table: Table, limits: Limits, reserved: Sequence[str]
    ) -> "Contest":
        """Admits all before any is fitted. The `reserved` columns are no default features."""
        limits.require_memory(
            _FLOATS_A_ROW * table.n_rows,
            f"An analysis follows each row, so one of {table.n_rows:,} rows",
            "Analyse a sample, or fit each candidate and evaluate it.",
        )
        groups = [column for c in candidates for column in c.estimator.needs.groups]
        subset = Subset(table, np.ones(table.n_rows, np.bool_))
        admitted, targets = [], set()
        notices: dict[str, Notice] = {}
        for index, candidate in enumerate(candidates):
            estimator, roles = candidate.estimator, candidate.roles
            roles = replace(roles, exclude=[*roles.exclude, *reserved, *groups])
            with blaming(index):
                learned = learn_design(table, roles, estimator.needs, limits)
                design = learned.design
                estimator.admit(design)
            targets.add((design.target.label, estimator.needs.task))
            subset = subset.only(gather(design.batches, lambda batch: (batch.rows,))[0])
            notices |= {notice.message: notice for notice in learned.notices}
            # What passed as levels in the whole table must not look like an identifier in a part.
            roles = replace(roles, categorical=[*roles.categorical, *design.encoder.inputs.levels])
            admitted.append(Candidate(estimator, roles))
        _check_targets(targets)
        if not subset.n_rows:
            raise DataError('No row suits every candidate. Set `missing` to "impute".')
        return cls(admitted, subset, limits, list(notices.values()))

    def design(self, index: int, table: Table, groups: Sequence[str] = ()) -> Design:
        """A candidate's design, learned from these rows alone."""
        candidate = self.candidates[index]
        needs = candidate.estimator.needs
        needs = replace(needs, groups=tuple(dict.fromkeys([*needs.groups, *groups])))
        try:
            learned = learn_design(table, candidate.roles, needs, self.limits)
        except OptionError as error:
            if error.location != "base_levels":
                raise
            roles = replace(candidate.roles, base_levels={})  # these rows lack the chosen base
            learned = learn_design(table, roles, needs, self.limits)
        return replace(learned.design, examined=False)


@contextmanager
def blaming(index: int, circumstance: str = "") -> Iterator[None]:
    try:
        yield
    except InputError as error:
        message = f"Candidate {index}{circumstance}: {error.message}"
        raise type(error)(message, f"candidates[{index}]") from None


def check_effort(candidates: Sequence[Candidate], rounds: int, limits: Limits) -> None:
    fits = rounds * sum(n_fits(candidate.estimator) for candidate in candidates)
    if fits > limits.analysis_fits:
        raise LimitError(
            f"The analysis would fit {fits:,} models, and the limit is {limits.analysis_fits:,} "
            "(BETAHAT_MAX_ANALYSIS_FITS). Use fewer candidates, folds, replicates or members."
        )


def _check_targets(targets: Collection[tuple[str, str]]) -> None:
    if len(targets) > 1:
        (a, a_task), (b, b_task), *_ = sorted(targets)
        raise OptionError(
            f"The candidates' errors do not compare: one is a {a_task} of {quote(a)}, and another "
            f"a {b_task} of {quote(b)}. Give them the same left side, and types of one kind.",
            "candidates",
        )
