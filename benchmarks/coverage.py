"""Simulates how often the 95% intervals of effects, and of a difference between models, cover.

    .venv/bin/python -m benchmarks.coverage

Exits with 1 if any is outside 93 to 97%.
"""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.special import expit
from threadpoolctl import threadpool_limits

from betahat.evaluation.evaluate import EvaluateOptions, evaluate
from betahat.explanation.average_effects import EffectOptions, average_effects
from tests.fitting import LIMITS, fit, predictions, table

_REPLICATES, _ROWS, _PAIRS = 2_000, 500, 10
_RNG = np.random.default_rng(0)


def _log_normal(mu: Any) -> Any:
    """With σ = 1."""
    return mu * np.exp(_RNG.normal(size=len(mu)) - 0.5)


# The spec, its mean of the linear predictor, and a draw with that mean.
_MODELS: dict[str, tuple[dict[str, Any], Callable[..., Any], Callable[..., Any]]] = {
    "`ols`": ({"type": "ols"}, lambda eta: eta, _RNG.normal),
    "`logistic`": ({"type": "logistic"}, expit, lambda mu: _RNG.binomial(1, mu)),
    "Poisson": ({"type": "glm", "family": "poisson"}, np.exp, _RNG.poisson),
    "`ols` of a logarithm, on the original scale": ({"type": "ols"}, np.exp, _log_normal),
    "Gamma": ({"type": "glm", "family": "gamma"}, np.exp, lambda mu: _RNG.gamma(3, mu / 3)),
}
# But for terms in y alone, which cancel, each is linear in y. So y's mean gives the mean loss.
_LOSSES: dict[str, Callable[..., Any]] = {
    "`logistic`": lambda y, p: -y * np.log(p[:, 1]) - (1 - y) * np.log(p[:, 0]),
    "Poisson": lambda y, mu: 2 * (mu - y * np.log(mu)),
    "Gamma": lambda y, mu: 2 * (y / mu + np.log(mu)),
}


def _inputs(n: int) -> dict[str, Any]:
    return {"u": _RNG.uniform(1, 3, n), "v": _RNG.normal(size=n), "g": _RNG.random(n) < 0.4}


def _left(draw: Callable[..., Any]) -> str:
    return "log(y)" if draw is _log_normal else "y"


def _eta(u: Any, v: Any, g: Any) -> Any:
    return np.log(u) * (1 + g) - 1 + v / 2


def _of_effects(name: str) -> Iterator[Any]:
    """Whether each covers: the slope of u, the contrast of g, and u from 1.5 to 2.5."""
    (spec, mean, draw), rows = _MODELS[name], _inputs(_ROWS)

    def between(column: str, low: Any, high: Any) -> Any:
        return np.mean(mean(_eta(**rows | {column: high})) - mean(_eta(**rows | {column: low})))

    slope = between("u", rows["u"] - 1e-6, rows["u"] + 1e-6) / 2e-6
    truths = [slope, between("g", 0, 1), between("u", 1.5, 2.5)]
    undo = draw is _log_normal
    questions: list[Any] = [{"inputs": ["u", "g"]}, {"between": {"u": [1.5, 2.5]}}]
    asked = [EffectOptions(**question, original_scale=undo) for question in questions]
    for _ in range(_REPLICATES):
        drawn = rows | {"y": draw(mean(_eta(**rows)))}
        model = fit(spec, drawn, formula=f"{_left(draw)} ~ log(u) * g + v", diagnostics=False)
        found = (average_effects(model, table(rows), own, LIMITS).effects for own in asked)
        low, high = np.array([effect.figures[-2:] for own in found for effect in own]).T
        yield (low < truths) & (truths < high)


def _of_differences(name: str) -> Iterator[Any]:
    """The coverage depends on how two models differ, so there are several pairs."""
    for _ in range(_PAIRS):
        yield from _of_one_pair(name)


def _of_one_pair(name: str) -> Iterator[Any]:
    """Between two fixed models, on new rows. The truth is from a million rows without noise."""
    spec, mean, draw = _MODELS[name]
    undo = draw is _log_normal

    def labelled(n: int, draw: Callable[..., Any] = draw) -> dict[str, Any]:
        rows = _inputs(n)
        return rows | {"g": rows["g"].astype(float), "y": draw(mean(_eta(**rows)))}

    training, many = labelled(_ROWS), labelled(1_000_000, lambda mu: mu)
    model, baseline = (
        fit(spec, training, formula=f"{_left(draw)} ~ {x}") for x in ("u * g + v", "u + v")
    )
    loss = _LOSSES.get(name, lambda y, predicted: (y - predicted) ** 2)
    own, other = (predictions(each, many, original_scale=undo) for each in (model, baseline))
    truth = np.mean(loss(many["y"], own) - loss(many["y"], other))
    options = EvaluateOptions(baseline=baseline, original_scale=undo)
    for _ in range(_REPLICATES // _PAIRS):
        found = evaluate(model, table(labelled(_ROWS)), options, LIMITS).baseline
        assert found is not None
        columns = found.difference.columns
        yield (columns.conf_low < truth) & (truth < columns.conf_high)


@threadpool_limits.wrap(1)
def main() -> int:
    print("| Model | A slope | A level | `between` | Against a baseline |\n|---|--:|--:|--:|--:|")
    every = []
    for name in _MODELS:
        shares = np.hstack([np.mean(list(own(name)), 0) for own in (_of_effects, _of_differences)])
        every += shares.tolist()
        print(f"| {name} | {' | '.join(f'{share:.1%}' for share in shares)} |", flush=True)
    return int(not 0.93 <= min(every) <= max(every) <= 0.97)


if __name__ == "__main__":
    sys.exit(main())
