"""Several symbols' backtests as one result. Each had its own capital, so this is no portfolio."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from backtest.metrics import METRICS, as_mapping
from backtest.result import Result
from backtest.window import moment_span
from optimizer.options import SearchOptions


def combine_results(results: Mapping[str, Result], combine: str) -> Result:
    """Each metric is combined as a search's scores are, but the trades are counted together."""
    each = list(results.values())
    if len(each) == 1:
        return each[0]
    ranking = SearchOptions(combine=combine).ranking
    row = []
    for name, metric in METRICS.items():
        values = np.array([result.metrics[name] for result in each], dtype=np.float64)
        row.append(values.sum() if name == "trades" else ranking.combined(values, metric.better))
    trades = pd.concat({name: one.trades for name, one in results.items()}, names=["symbol"])
    times = [time for result in each for time in (result.start, result.end)]
    times.sort(key=lambda time: moment_span(time, "a time"))
    return replace(
        each[0],
        start=times[0],
        end=times[-1],
        metrics=as_mapping(np.array(row)),
        trades=trades.reset_index("symbol").reset_index(drop=True),
        equity=pd.concat({name: one.equity for name, one in results.items()}, names=["symbol"]),
        source=", ".join(result.source for result in each),
        simulated=any(result.simulated for result in each),
        fallback=next((result.fallback for result in each if result.fallback), None),
        symbols=dict(results),
        combine=combine,
    )
