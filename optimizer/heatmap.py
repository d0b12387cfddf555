"""A grid of two parameters around a run's winner, scored afresh on the training bars.

The search's own trials crowd where it looked, and differ in the other parameters too.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from backtest.metrics import METRICS
from features.genes.domain import Domain, Param
from ohlcv.candles import Floats
from ohlcv.support.errors import InputError, suggest
from optimizer.objectives.constraints import COLUMN
from optimizer.options import whole
from optimizer.replays import Replays
from optimizer.study import Solution

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

POINTS = 15  # along each axis

_MOST_POINTS = 100


@dataclass(frozen=True, eq=False, kw_only=True)
class Heatmap:
    """Both tables have a column for each value of `x`, and a row for each of `y`."""

    x: str
    y: str
    metric: str
    params: Mapping[str, Param]  # the winner's, at which the other parameters are held
    scores: pd.DataFrame = field(repr=False)  # NaN if undefined, or if it breaks a constraint
    qualified: pd.DataFrame = field(repr=False)  # whether it keeps to min_trades and the limits

    def to_dict(self) -> dict[str, Any]:
        """An entry of `heatmaps` in `report --json`."""
        scores = self.scores.to_numpy()
        return {
            **{"x": self.x, "y": self.y, "metric": self.metric},
            **{"x_values": self.scores.columns.tolist(), "y_values": self.scores.index.tolist()},
            "scores": np.where(np.isnan(scores), np.array(None), scores).tolist(),
            "qualified": self.qualified.to_numpy().tolist(),
        }

    def plot(self) -> Figure:
        from optimizer.plots.notebook import plot_heatmap

        return plot_heatmap(self)

    def _repr_html_(self) -> str:
        from optimizer.plots.notebook import heatmap_html

        return heatmap_html(self)


def searched_names(solution: Solution) -> list[str]:
    return [gene.name for gene in solution.study.rules.genes if gene.size > 1]


def usual_metric(solution: Solution) -> str:
    """The first objective. A user's function is not loaded for a run that is only shown."""
    name = solution.study.options.objective_name
    return name if name in METRICS else "sharpe"


def score_heatmap(
    solution: Solution, x: str, y: str, metric: str | None = None, points: int = POINTS
) -> Heatmap:
    study, metric = solution.study, metric or usual_metric(solution)
    rules, points = study.rules, whole("points", points, 2, _MOST_POINTS)
    _check(searched_names(solution), x, y, metric)
    places = [list(rules.domains).index(name) for name in (x, y)]
    axes = [_axis(rules.genes[n], float(solution.winner[n]), points) for n in places]
    population = np.tile(solution.winner, (len(axes[0]) * len(axes[1]), 1))
    population[:, places] = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)

    allowed, objective = rules.allows(population), replace(study.options.primary, measure=metric)
    metrics = Replays.on_training(study).metrics(population[allowed])
    scores, qualified = np.full(len(population), np.nan), np.zeros(len(population), bool)
    if metric == "trades":  # as in the run's figures, the symbols' trades are counted together
        scores[allowed] = metrics[..., COLUMN[metric]].sum(axis=0)
    else:
        scores[allowed] = objective.scores(metrics)
    qualified[allowed] = objective.qualified(metrics, scores[allowed])

    columns, index = (
        pd.Index(np.array([*map(rules.genes[n].decode, axis.tolist())], object), name=name)
        for n, axis, name in zip(places, axes, (x, y), strict=True)
    )
    return Heatmap(
        x=x,
        y=y,
        metric=metric,
        params=rules.decode(solution.winner),
        scores=pd.DataFrame(scores.reshape(len(index), -1), index, columns),
        qualified=pd.DataFrame(qualified.reshape(len(index), -1), index, columns),
    )


def _check(names: list[str], x: str, y: str, metric: str) -> None:
    if len(names) < 2:
        raise InputError(
            f"A heatmap needs two parameters that were searched, and this run has {len(names)}. "
            "For one, validate shows how the score moves with it."
        )
    for name in (x, y):
        if name not in names:
            raise InputError(f"The run searched no parameter {name!r}. {suggest(str(name), names)}")
    if x == y:
        raise InputError(f"A heatmap needs two different parameters, but both are {x}.")
    if metric not in METRICS:
        raise InputError(f"There is no metric {metric!r}. {suggest(str(metric), METRICS)}")


def _axis(gene: Domain, chosen: float, points: int) -> Floats:
    """The winner's value takes the place of the nearest, so that one cell is the winner itself."""
    values = gene.spread(len(gene.options) or points)
    values[np.abs(values - chosen).argmin()] = chosen
    return np.unique(values)
