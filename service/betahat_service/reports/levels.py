"""What the table of coefficients says of a level: its name, and how much of the data it had."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from betahat.data.arrays import Ints
from betahat.encoding.expressions import Band, Cell
from betahat.encoding.variables import Factor
from betahat.pipeline.model import Model
from betahat.pipeline.record import LevelTotals

LEVEL_FIELDS = ("level", "label", "n_rows", "weight", "exposure")

_EDGE = r"-?(?:Inf|[\d.]+(?:e[+-]?\d+)?)"
_BAND = re.compile(rf"([(\[])({_EDGE}),({_EDGE})([)\]])")
_WORDS = {"(": "over", "[": "at least", "]": "up to", ")": "under"}


def level_fields(model: Model, levels: Mapping[int, Ints]) -> dict[str, list[Any]]:
    """Those that are known. `levels` has, by the part of each of a term's factors, a row's own."""
    if not levels:
        return {}
    names, labels = [], []
    for at, own in levels.items():
        factor = model.encoder.parts[at].variable
        assert isinstance(factor, Factor)
        names.append([factor.levels[level] for level in own.tolist()])
        is_banded = isinstance(factor.operand, Band)
        labels.append(list(map(_in_words, names[-1])) if is_banded else names[-1])
    fields: dict[str, list[Any]] = {
        "level": list(map(":".join, zip(*names, strict=True))),
        "label": list(map(" × ".join, zip(*labels, strict=True))),
    }
    if tally := _tally(model, tuple(levels)):
        sums = {"n_rows": tally.n_rows, "weight": tally.weight, "exposure": tally.exposure}
        cells = tuple(levels.values())
        fields |= {field: own[cells].tolist() for field, own in sums.items() if own is not None}
    return fields


def _in_words(band: str) -> str:
    """(25,40] is "over 25, up to 40". A name from cut()'s `labels` stays."""
    if not (found := _BAND.fullmatch(band)):
        return band
    opening, low, high, closing = found.groups()
    ends = ((opening, low), (closing, high))
    return ", ".join(f"{_WORDS[side]} {edge}" for side, edge in ends if "Inf" not in edge) or "any"


def _tally(model: Model, parts: tuple[int, ...]) -> LevelTotals | None:
    for tally in model.record.tallies:
        if tally.parts == parts:
            return tally
    # An early model counted only the rows of its inputs' levels.
    inputs, factor = model.encoder.inputs, model.encoder.parts[parts[0]].variable
    assert isinstance(factor, Factor)
    cell = factor.operand
    if len(parts) > 1 or not isinstance(cell, Cell) or not inputs.categorical[cell.position]:
        return None
    known, counts = inputs.levels[inputs.names[cell.position]], np.empty_like(factor.ranks)
    counts[factor.ranks] = known.counts[factor.values.astype(np.intp)]
    return LevelTotals(parts, counts, None, None)
