"""Candidates on equal terms: one target, one task, and only the rows that all of them can use."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from betahat.data.arrays import Ints
from betahat.data.blocks import Blocks
from betahat.data.limits import Limits
from betahat.data.summaries import gather
from betahat.data.table import Frame, Names, Table, TableView
from betahat.design.date_columns import learn_times
from betahat.design.design import Design
from betahat.design.learning import learn_design
from betahat.design.roles import Blocking, Roles
from betahat.encoding.inputs import spellings_of
from betahat.errors import DataError, InputError, LimitError, OptionError, quote
from betahat.estimation.results import Estimator, n_fits
from betahat.notices import Notice

_FLOATS_A_ROW = 10


@dataclass(frozen=True)
class Candidate:
    estimator: Estimator
    roles: Roles


@dataclass(frozen=True)
class Subset(TableView):
    """Some rows of a table, which keep their numbers."""

    rows: Ints  # sorted

    @property
    def n_rows(self) -> int:
        return len(self.rows)

    def read(self, names: Sequence[str]) -> Blocks[Frame]:
        def select(frame: Frame) -> list[Frame]:
            kept = frame.is_among(self.rows)
            return [frame.take(kept)] if kept.any() else []

        return self.table.read(names).flat_map(select)

    def only(self, rows: Ints) -> "Subset":
        return Subset(self.table, self.rows[np.isin(self.rows, rows)])


@dataclass(frozen=True)
class Candidates:
    candidates: Sequence[Candidate]
    table: Subset
    limits: Limits
    notices: Sequence[Notice]
    blocking: Blocking | None  # which every design then has, so that its tuning respects it too

    @classmethod
    def of(
        cls,
        candidates: Sequence[Candidate],
        table: Table,
        limits: Limits,
        reserved: Sequence[str],
        blocking: Blocking | None = None,
    ) -> "Candidates":
        """Admits all before any is fitted. The `reserved` columns are no default features."""
        limits.require_memory(
            _FLOATS_A_ROW * table.n_rows,
            f"An analysis follows each row, so one of {table.n_rows:,} rows",
            "Analyse a sample, or fit each candidate and evaluate it.",
        )
        every = [candidate.estimator.needs for candidate in candidates]
        taken = [*reserved, *(own for needs in every for own in (*needs.groups, *needs.times))]
        times: dict[str, str] = {}
        if blocking is not None:
            taken.append(column := Names(table.names).column(blocking.column, blocking.field))
            times = learn_times(table, [column] * blocking.is_time, candidates[0].roles.date_format)
        subset: Subset | None = None
        admitted, targets = [], set()
        notices: dict[str, Notice] = {}
        for index, candidate in enumerate(candidates):
            estimator, roles = candidate.estimator, candidate.roles
            roles = replace(roles, exclude=[*roles.exclude, *taken])
            with blaming(index):
                learned = learn_design(table, roles, estimator.needs, limits)
                design = learned.design
                estimator.admit(design)
            targets.add((design.target.label, estimator.needs.task))
            [rows] = gather(design.batches, lambda batch: (batch.rows,))
            subset = subset.only(rows) if subset else Subset(table, rows)
            notices |= {notice.message: notice for notice in learned.notices}
            # What passed as levels in the whole table must not look like an identifier in a part.
            roles = replace(roles, categorical=[*roles.categorical, *design.encoder.inputs.levels])
            # Nor may a part leave the spelling of dates in doubt.
            spellings = spellings_of(design.encoder.inputs, design.target.inputs)
            roles = replace(roles, date_format={**times, **learned.time_spellings, **spellings})
            admitted.append(Candidate(estimator, roles))
        _check_targets(targets)
        if not subset or not subset.n_rows:
            raise DataError('No row suits every candidate. Set `missing` to "impute".')
        return cls(admitted, subset, limits, list(notices.values()), blocking)

    def design(self, index: int, table: Table, groups: Sequence[str] = ()) -> Design:
        """A candidate's design, learned from these rows alone."""
        candidate = self.candidates[index]
        needs = candidate.estimator.needs.blocked_by(self.blocking)
        needs = replace(needs, groups=(*needs.groups, *groups), requires_bases=False)
        return learn_design(table, candidate.roles, needs, self.limits).design


@contextmanager
def blaming(index: int, circumstance: str = "") -> Iterator[None]:
    try:
        yield
    except InputError as error:
        message = f"Candidate {index}{circumstance}: {error.message}"
        raise type(error)(message, f"candidates[{index}]") from None


def check_rounds(candidates: Sequence[Candidate], rounds: int, limits: Limits) -> None:
    fits = rounds * sum(n_fits(candidate.estimator) for candidate in candidates)
    check_effort(fits, limits, "Use fewer candidates, folds, replicates or members.")


def check_effort(fits: int, limits: Limits, remedy: str) -> None:
    if fits > limits.analysis_fits:
        raise LimitError(
            f"The analysis would fit {fits:,} models, and the limit is {limits.analysis_fits:,} "
            f"(BETAHAT_MAX_ANALYSIS_FITS). {remedy}"
        )


def _check_targets(targets: Collection[tuple[str, str]]) -> None:
    if len(targets) > 1:
        (a, a_task), (b, b_task), *_ = sorted(targets)
        raise OptionError(
            f"The candidates' errors do not compare: one is a {a_task} of {quote(a)}, and another "
            f"a {b_task} of {quote(b)}. Give them the same left side, and types of one kind.",
            "candidates",
        )
