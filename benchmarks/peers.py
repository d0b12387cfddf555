"""The other backtesters, from raw bars to a Sharpe ratio and a drawdown for each individual."""

import warnings
from collections.abc import Iterator
from functools import cache

import numpy as np
import pandas as pd

from backtest.costs import Costs
from benchmarks.signals import Signals, open_maker
from benchmarks.signals.parts import bar_length
from benchmarks.workloads import BARS, Workload
from ohlcv.candles import COLUMNS

COSTS = Costs()
BATCH_BARS = 64 * BARS  # larger batches were no faster

_LONG, _ONE_LEVEL = "Long side only", "one percentage for all of a candidate's levels"
_NO_LIMIT = "No limit on the bars held"
# For each strategy: what no peer does, and what RaptorBT leaves out besides.
LESS_WORK = {
    "seller_exhaustion": (_NO_LIMIT, _ONE_LEVEL.capitalize()),
    "ema_cross": ("", _LONG),
    "rsi_reversion": (_NO_LIMIT, f"{_LONG}; {_ONE_LEVEL}"),
    "breakout": ("The trail is a percentage, not a distance", _ONE_LEVEL.capitalize()),
    "bollinger_squeeze": ("", f"{_LONG}; {_ONE_LEVEL}"),
    "channel_breakout": (
        "Stop orders and the channel's stop fill at the open of their bar; no break-even, sizing "
        "by risk or cooldown",
        f"{_LONG}; {_ONE_LEVEL}",
    ),
    "macd_trend": ("", _ONE_LEVEL.capitalize()),
    "opening_range": ("", f"{_LONG}; {_ONE_LEVEL}"),
    "oversold_bounce": (_NO_LIMIT, _ONE_LEVEL.capitalize()),
    "roi_trail": ("Only the first ROI step; no trail or cooldown; exits ignore the profit", ""),
    "supertrend": ("", _LONG),
}


def _batches(workload: Workload, genes: pd.DataFrame) -> Iterator[list[Signals]]:
    make, size = open_maker(workload), 2 * max(1, BATCH_BARS // len(workload.bars) // 2)
    for start in range(0, len(genes), size):
        yield [make(row) for row in genes.iloc[start : start + size].itertuples()]


def raptorbt(workload: Workload, population: pd.DataFrame) -> np.ndarray:
    import raptorbt as rbt

    times = workload.bars.index.as_unit("ns").asi8
    columns = [np.ascontiguousarray(workload.bars[name]) for name in COLUMNS]

    def item(signals: Signals) -> rbt.BatchSingleItem:
        config = rbt.BacktestConfig(
            fees=COSTS.taker_fee, slippage=COSTS.slippage, fill_timing="next_bar_open"
        )
        set_stop = config.set_trailing_stop if signals.trails else config.set_fixed_stop
        for setter, levels in ((set_stop, signals.stop), (config.set_fixed_target, signals.target)):
            if levels is not None and (levels := levels[signals.entries]).size:
                setter(np.nanmean(levels))
        return rbt.BatchSingleItem("", signals.entries, signals.exits, config=config)

    return np.array(
        [
            (result.metrics.sharpe_ratio, result.metrics.max_drawdown_pct / 100)
            for batch in _batches(workload, population)
            for _, result in rbt.batch_single_backtest(times, *columns, list(map(item, batch)))
        ]
    )


def vectorbt(workload: Workload, population: pd.DataFrame) -> np.ndarray:
    import vectorbt as vbt

    bars, spacing = workload.bars, bar_length(workload.bars)
    prices = {name: bars[[name]].to_numpy() for name in ("open", "high", "low", "close")}

    # It compiles for half a minute, in every process, for each mix of its arguments' layouts. So
    # all come as arrays of at least two columns, even those that a strategy has no use for.
    @cache
    def absent(shape: tuple[int, int], dtype: type) -> np.ndarray:
        return np.full(shape, np.nan if dtype is float else False)

    def next_bar(batch: list[Signals], field: str) -> np.ndarray:
        shape, dtype = (len(batch), len(bars)), float if field in ("stop", "target") else bool
        if getattr(batch[0], field) is None:
            return absent(shape, dtype).T
        shifted = np.zeros(shape, dtype)
        for row, signals in zip(shifted, batch, strict=True):
            row[1:] = getattr(signals, field)[:-1]
        return shifted.T

    scores = []
    for given in _batches(workload, population):
        batch = given * 2 if len(given) == 1 else given
        portfolio = vbt.Portfolio.from_signals(
            **prices,
            price=prices["open"],
            entries=next_bar(batch, "entries"),
            exits=next_bar(batch, "exits"),
            short_entries=next_bar(batch, "short_entries"),
            short_exits=next_bar(batch, "short_exits"),
            sl_stop=next_bar(batch, "stop"),
            sl_trail=batch[0].trails,
            tp_stop=next_bar(batch, "target"),
            use_stops=batch[0].stop is not None,
            fees=COSTS.taker_fee,
            slippage=COSTS.slippage,
            freq=spacing,
        )
        returns = portfolio.returns().vbt.returns(freq=spacing)
        scores.append(
            np.column_stack([returns.sharpe_ratio(), -returns.max_drawdown()])[: len(given)]
        )
    return np.concatenate(scores)


def backtesting_py(workload: Workload, population: pd.DataFrame) -> np.ndarray:
    import backtesting

    # It has no switch for its progress bar.
    backtesting.backtesting._tqdm = lambda steps, **_: steps
    close = workload.bars["close"].to_numpy()

    def level(fractions: np.ndarray | None, bar: int, direction: int) -> float | None:
        """None also for one that it would refuse, as lying within the spread or below zero."""
        if fractions is None or not 2 * COSTS.slippage < fractions[bar] < 1:
            return None
        return close[bar] * (1 + direction * fractions[bar])

    class Follow(backtesting.Strategy):
        signals = None

        def init(self) -> None:
            self.trail = 0.0

        def next(self) -> None:
            signals, bar = self.signals, len(self.data) - 1
            for trade in self.trades:
                if not (signals.exits if trade.is_long else signals.short_exits)[bar]:
                    if signals.trails and trade.sl:  # no short side has a trail
                        trade.sl = max(trade.sl, self.data.High[-1] * (1 - self.trail))
                    return
                trade.close()
            if signals.entries[bar]:
                self.trail = signals.stop[bar] if signals.trails else 0.0
                self.buy(sl=level(signals.stop, bar, -1), tp=level(signals.target, bar, 1))
            elif signals.short_entries is not None and signals.short_entries[bar]:
                self.sell(sl=level(signals.stop, bar, 1), tp=level(signals.target, bar, -1))

    with warnings.catch_warnings(action="ignore"):
        test = backtesting.Backtest(
            workload.bars[list(COLUMNS)].rename(columns=str.capitalize),
            Follow,
            cash=1e12,  # it trades whole units
            commission=COSTS.taker_fee,
            spread=COSTS.slippage,
        )
        runs = [test.run(signals=s) for batch in _batches(workload, population) for s in batch]
    return np.array([(run["Sharpe Ratio"], -run["Max. Drawdown [%]"] / 100) for run in runs])
