"""Several symbols' backtests as one result. Each had its own capital, so this is no portfolio."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from backtest.metrics import METRICS, as_mapping
from backtest.result import Result
from backtest.window import moment_span
from ohlcv.instrument_tables import ALL, condensed
from optimizer.options import SearchOptions


def combine_results(results: Mapping[str, Result], combine: str) -> Result:
    """Each metric is combined as a search's scores are, but the trades are counted together."""
    each = list(results.values())
    if len(each) == 1 and each[0].max_positions:
        return each[0]
    if len(each) == 1:
        return replace(each[0], fills=_named(each[0].fills, next(iter(results))))
    ranking = SearchOptions(combine=combine).primary
    row = []
    for name, metric in METRICS.items():
        values = np.array([result.metrics[name] for result in each], dtype=np.float64)
        row.append(values.sum() if name == "trades" else ranking.combined(values, metric.better))
    trades = pd.concat({name: one.trades for name, one in results.items()}, names=["symbol"])
    fills = pd.concat([_named(one.fills, name) for name, one in results.items()])
    times = [time for result in each for time in (result.start, result.end)]
    times.sort(key=lambda time: moment_span(time, "a time"))
    return replace(
        each[0],
        start=times[0],
        end=times[-1],
        metrics=as_mapping(np.array(row)),
        trades=trades.reset_index("symbol").reset_index(drop=True),
        fills=fills.reset_index(drop=True),
        equity=pd.concat({name: one.equity for name, one in results.items()}, names=["symbol"]),
        source=", ".join(result.source for result in each),
        simulated=any(result.simulated for result in each),
        fallback=next((result.fallback for result in each if result.fallback), None),
        symbols=dict(results),
        combine=combine,
        instruments=condensed({n: one.instruments.get(ALL, {}) for n, one in results.items()}),
        _held=None,
    )


def pool_metrics(symbols: Sequence[Mapping[str, Any]]) -> dict[str, float | None]:
    """The `pooled` figures of symbols whose trades are no longer at hand, from their metrics."""
    traded = [each for each in symbols if each["trades"]]
    count = sum(each["trades"] for each in traded)
    pooled: dict[str, float | None] = dict.fromkeys(("win_rate", "profit_factor", "mean_trade"))
    with suppress(TypeError, ZeroDivisionError):
        for name in ("win_rate", "mean_trade"):
            pooled[name] = sum(each[name] * each["trades"] for each in traded) / count
        # The return is what was won less what was lost, and the factor is their ratio.
        losers = [each for each in traded if each["profit_factor"] is not None]
        lost = sum(each["total_return"] / (each["profit_factor"] - 1) for each in losers)
        pooled["profit_factor"] = 1 + sum(each["total_return"] for each in traded) / lost
    return pooled


def _named(fills: pd.DataFrame, symbol: str) -> pd.DataFrame:
    return fills.assign(symbol=pd.Series(symbol, fills.index, dtype=object))
