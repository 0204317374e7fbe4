"""A figure of betahat's beside a peer's, and the tables of them."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import msgspec

SAVED = Path(".venv/scores")  # for the chart


@dataclass(frozen=True)
class Score:
    group: str
    work: str
    ours: float
    peer: str
    theirs: float
    target: float | None
    are_rates: bool = False  # else they are seconds
    has_rival: bool = True  # else the peer is a ceiling

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs if self.are_rates else self.theirs / self.ours

    @property
    def is_missed(self) -> bool:
        return self.ratio < (self.target or 0)

    def row(self) -> str:
        ours, theirs = (
            f"{value:,.0f}" if self.are_rates else f"{value:.3g} s"
            for value in (self.ours, self.theirs)
        )
        target = f"{self.target:.2g}" + ", missed" * self.is_missed if self.target else ""
        return f"| {self.work} | {ours} | {self.peer} | {theirs} | {self.ratio:.3g} | {target} |"


def conclude(name: str, scores: list[Score], *, others_met: bool = True) -> NoReturn:
    for group in dict.fromkeys(score.group for score in scores):
        print(f"\n| {group} | betahat | Peer | | Ratio | Target |\n|---|--:|---|--:|--:|---|")
        print("\n".join(score.row() for score in scores if score.group == group))
    SAVED.mkdir(exist_ok=True)
    (SAVED / name).write_bytes(msgspec.json.encode(scores))
    sys.exit(not others_met or any(score.is_missed for score in scores))
