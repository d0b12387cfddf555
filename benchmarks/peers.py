"""RaptorBT and vectorbt, from raw bars to a Sharpe ratio and a drawdown for each individual.

Both do less than evobt: neither has a limit on the bars held, and RaptorBT trades only the long
side, with one percentage for all of an individual's stops and one for its targets.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from backtest.costs import Costs
from benchmarks.signals import MAKERS, Signals
from ohlcv.candles import COLUMNS

COSTS = Costs()
BATCH_BARS = 64 * 26_178  # larger batches were no faster


def _batches(strategy: str, bars: pd.DataFrame, genes: pd.DataFrame) -> Iterator[list[Signals]]:
    make, size = MAKERS[strategy](bars), max(2, BATCH_BARS // len(bars))
    for start in range(0, len(genes), size):
        yield [make(row) for row in genes.iloc[start : start + size].itertuples()]


def raptorbt(strategy: str, bars: pd.DataFrame, population: pd.DataFrame) -> np.ndarray:
    import raptorbt as rbt

    times = bars.index.as_unit("ns").asi8
    columns = [bars[name].to_numpy() for name in COLUMNS]

    def item(signals: Signals) -> rbt.BatchSingleItem:
        config = rbt.BacktestConfig(
            fees=COSTS.taker_fee, slippage=COSTS.slippage, fill_timing="next_bar_open"
        )
        if signals.stop is not None and signals.entries.any():
            config.set_fixed_stop(signals.stop[signals.entries].mean())
            config.set_fixed_target(signals.target[signals.entries].mean())
        return rbt.BatchSingleItem("", signals.entries, signals.exits, config=config)

    return np.array(
        [
            (result.metrics.sharpe_ratio, result.metrics.max_drawdown_pct / 100)
            for batch in _batches(strategy, bars, population)
            for _, result in rbt.batch_single_backtest(times, *columns, list(map(item, batch)))
        ]
    )


def vectorbt(strategy: str, bars: pd.DataFrame, population: pd.DataFrame) -> np.ndarray:
    import vectorbt as vbt

    prices = {name: bars[[name]].to_numpy() for name in ("open", "high", "low", "close")}
    spacing = pd.Series(bars.index).diff().median()

    def next_bar(batch: list[Signals], field: str) -> np.ndarray | None:
        series = [getattr(signals, field) for signals in batch]
        return None if series[0] is None else np.roll(np.array(series), 1, axis=1).T

    scores = []
    for batch in _batches(strategy, bars, population):
        portfolio = vbt.Portfolio.from_signals(
            **prices,
            price=prices["open"],
            entries=next_bar(batch, "entries"),
            exits=next_bar(batch, "exits") if batch[0].short_entries is None else False,
            short_entries=next_bar(batch, "short_entries"),
            sl_stop=next_bar(batch, "stop"),
            tp_stop=next_bar(batch, "target"),
            fees=COSTS.taker_fee,
            slippage=COSTS.slippage,
            freq=spacing,
        )
        returns = portfolio.returns().vbt.returns(freq=spacing)
        scores.append(np.column_stack([returns.sharpe_ratio(), -returns.max_drawdown()]))
    return np.concatenate(scores)
