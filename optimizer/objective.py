"""What makes one candidate better than another."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from backtest.metrics import METRICS
from ohlcv.candles import Floats

Indices: TypeAlias = NDArray[np.intp]

OBJECTIVES = tuple(name for name, metric in METRICS.items() if metric.better)

_COLUMN = {name: column for column, name in enumerate(METRICS)}


@dataclass(frozen=True)
class Objective:
    """A metric to make best, among candidates that trade often enough.

    Its methods take a matrix with a row for each candidate and a column for each of METRICS.
    """

    metric: str
    min_trades: int

    def scores(self, metrics: Floats) -> Floats:
        return metrics[:, _COLUMN[self.metric]]

    def qualified(self, metrics: Floats) -> NDArray[np.bool_]:
        return (_trades(metrics) >= self.min_trades) & ~np.isnan(self.scores(metrics))

    def order(self, metrics: Floats) -> Indices:
        """The rows from best to worst. Of equals, the earlier comes first.

        Those short of trades follow all that qualify, the nearest first, which leads a search
        towards the limit. Undefined scores come last.
        """
        scores = self.scores(metrics)
        undefined = np.isnan(scores)
        shortfall = np.maximum(self.min_trades - _trades(metrics), 0)
        badness = np.where(undefined, 0.0, -METRICS[self.metric].better * scores)
        return np.lexsort((badness, shortfall, undefined))

    def explain_failure(self, metrics: Floats) -> str:
        """Why none of these candidates qualifies, and what to do."""
        trades = _trades(metrics)
        tried = f"{len(metrics):,} tried"
        if (most := int(trades.max())) == 0:
            return (
                f"No candidate made a trade on the training bars ({tried}, min_trades "
                f"{self.min_trades:,}). Loosen the entry rules or their genes' ranges, or give "
                "the search more bars."
            )
        if most < self.min_trades:
            return (
                f"No candidate reached min_trades, {self.min_trades:,}, on the training bars: of "
                f"{tried}, the most active made {most:,}. Give the search more bars, or lower "
                "min_trades (--min-trades)."
            )
        return (
            f"Of {tried}, {int((trades >= self.min_trades).sum()):,} reached min_trades, "
            f"{self.min_trades:,}, but {self.metric} is undefined for each of them, because it "
            "would divide by zero. Choose another objective, or give the search more bars."
        )


def _trades(metrics: Floats) -> Floats:
    return metrics[:, _COLUMN["trades"]]
