"""The score as each gene moves, with the others held at the winner's values."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from features.genes.domain import Domain, Param
from ohlcv.candles import Floats
from optimizer.discovery.tunable import Tunable, tunable
from optimizer.replays import Replays
from optimizer.study import Solution

NEAR = (0.05, 0.1)  # shares of a gene's range, to either side of the winner
PLATEAU = 0.5  # the least share of its lead that those neighbours keep on one

_POINTS = 21
_AT_BOUND = 0.02  # of the range
BREAK_EVEN = {"profit_factor": 1.0} | dict.fromkeys(
    ("total_return", "sharpe", "cagr", "sortino", "calmar", "mean_trade"), 0.0
)


@dataclass(frozen=True, kw_only=True)
class Sensitivity:
    """Values that break a constraint are left out. A Choice has no neighbours and no bounds."""

    gene: str  # for a discovery's level, the condition that has it
    value: Param  # the winner's
    values: list[Param]  # in order, the winner's among them
    scores: list[float | None]
    qualified: list[bool]  # whether each has a score, and keeps to min_trades and the limits
    kept: float | None  # the mean share of the winner's lead that its neighbours keep
    shape: Literal["plateau", "needle", "flat"] | None  # flat: the gene changes nothing
    bound: Literal["low", "high"] | None  # that the winner is stuck at


def baseline_score(solution: Solution, score: float | None) -> float | None:
    """What the winner's lead is measured from: breaking even, or a typical random candidate."""
    study = solution.study
    if score is None:
        return None
    even = BREAK_EVEN.get(name := study.options.objective_name)
    if even is not None and score > even:
        return even
    unselected = solution.trials[solution.trials["generation"] == 1]
    unselected = unselected[unselected["trades"] >= study.options.min_trades]
    scores = unselected["score" if "score" in unselected else name].dropna()
    typical = float(scores.median()) if len(scores) else score
    return typical if study.options.primary.better * (score - typical) > 0 else None


def sensitivity_curves(
    solution: Solution, replays: Replays, baseline: float | None
) -> list[Sensitivity]:
    """One for each gene that is not pinned."""
    tunables = tunable(solution.study.rules, solution.winner)
    return [_curve(solution, replays, each, baseline) for each in tunables if each.gene.size > 1]


def _curve(
    solution: Solution, replays: Replays, tuned: Tunable, baseline: float | None
) -> Sensitivity:
    study, gene = solution.study, tuned.gene
    column = list(study.rules.domains).index(gene.name)
    value = tuned.sign * solution.winner[column]
    ranking = study.options.primary
    near = _neighbours(gene, float(value))
    values = np.unique([*gene.spread(len(gene.options) or _POINTS), *near, value])
    population = np.tile(solution.winner, (len(values), 1))
    population[:, column] = tuned.sign * values
    allowed = study.rules.allows(population)
    values, metrics = values[allowed], replays.metrics(population[allowed])
    scores = ranking.scores(metrics)

    own, beside = scores[values == value][0], scores[np.isin(values, near)]
    kept = None
    if baseline is not None and len(beside):  # one with no score keeps nothing
        kept = float(np.nan_to_num((beside - baseline) / (own - baseline)).mean())
    flat = len(values) > 1 and _all_alike(metrics)
    return Sensitivity(
        gene=tuned.name,
        value=tuned.decode(value),
        values=[tuned.decode(each) for each in values.tolist()],
        scores=[None if math.isnan(score) else score for score in scores.tolist()],
        qualified=ranking.qualified(metrics, scores).tolist(),
        kept=kept,
        shape="flat" if flat else None if kept is None else _shape(kept),
        bound=None if flat else _bound(gene, float(value)),
    )


def _neighbours(gene: Domain, value: float) -> list[float]:
    """A gene with few values moves by at least one of them."""
    if gene.options:
        return []
    here, step = gene.to_unit(value), 1 / gene.size
    places = [here + side * max(share, step) for share in NEAR for side in (-1, 1)]
    return sorted({gene.from_unit(place) for place in places if 0 <= place <= 1} - {value})


def _all_alike(metrics: Floats) -> bool:
    return np.array_equal(metrics[:, 1:], metrics[:, :-1], equal_nan=True)


def _shape(kept: float) -> Literal["plateau", "needle"]:
    return "plateau" if kept >= PLATEAU else "needle"


def _bound(gene: Domain, value: float) -> Literal["low", "high"] | None:
    if gene.options or gene.size <= 2:
        return None
    if value == gene.low or gene.to_unit(value) <= _AT_BOUND:
        return "low"
    return "high" if value == gene.high or gene.to_unit(value) >= 1 - _AT_BOUND else None
