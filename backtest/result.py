"""One backtest in full: its metrics, its trades and its equity."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from backtest.costs import Costs
from backtest.engine import Engine, open_engine
from backtest.metrics import as_mapping, derive_metrics
from backtest.records import Reason, Records
from backtest.window import Window
from features.domain import Param
from features.graph import TRUE
from ohlcv.candles import Candles, Floats, utc_index
from strategy.rules import Rules, Side

CAPITAL = 10_000.0


@dataclass(frozen=True, eq=False)
class Result:
    """A backtest. `start` and `end` are the times of its window's first and last bar."""

    params: Mapping[str, Param]
    start: str
    end: str
    metrics: Mapping[str, float | None]
    trades: pd.DataFrame = field(repr=False)
    equity: pd.Series[float] = field(repr=False)
    notices: tuple[str, ...] = ()


def run_backtest(
    engine: Engine, rules: Rules, candles: Candles, individual: Floats, window: Window, costs: Costs
) -> Result:
    """Replay one individual on an engine that was opened for these rules and candles."""
    tally, trades = engine.replay(individual, window, costs)
    equity = _mark_equity(trades, candles, window, costs)
    times = utc_index(candles.times[window.first : window.last + 1])
    return Result(
        rules.decode(individual),
        *window.bounds(candles),
        metrics=as_mapping(derive_metrics(tally, candles, window, costs)[0]),
        trades=_trade_table(trades, candles),
        equity=pd.Series(CAPITAL * equity, index=times, name="equity"),
    )


def buy_and_hold(candles: Candles, window: Window, costs: Costs) -> Result:
    """One long trade over the whole window, under the same rules and costs as any other."""
    rules = Rules("buy and hold", (), (Side(1, TRUE),))
    engine = open_engine(rules, candles, engine="numba", device="cpu")
    return run_backtest(engine, rules, candles, rules.defaults, window, costs)


def _units(trades: Records, costs: Costs) -> Floats:
    units: Floats = trades["equity_before"] / (trades["entry_price"] * (1 + costs.fee))
    return units


def _mark_equity(trades: Records, candles: Candles, window: Window, costs: Costs) -> Floats:
    if not len(trades):
        return np.ones(len(window))
    bars = np.arange(window.first, window.last + 1)
    latest = np.searchsorted(trades["entry_bar"], bars, side="right") - 1
    units = _units(trades, costs)
    balance = trades["equity_before"] - units * trades["entry_price"] * costs.fee
    move = candles.columns["close"][bars] - trades["entry_price"][latest]
    marked = balance[latest] + (trades["direction"] * units)[latest] * move
    settled = np.where(bars < trades["exit_bar"][latest], marked, trades["equity_after"][latest])
    return np.where(latest < 0, 1.0, settled)


def _trade_table(trades: Records, candles: Candles) -> pd.DataFrame:
    reasons = np.array([reason.name.lower() for reason in Reason])
    return pd.DataFrame(
        {
            "side": np.where(trades["direction"] > 0, "long", "short"),
            "entry_time": utc_index(candles.times[trades["entry_bar"]]),
            "entry_price": trades["entry_price"],
            "exit_time": utc_index(candles.times[trades["exit_bar"]]),
            "exit_price": trades["exit_price"],
            "reason": reasons[trades["reason"]],
            "stop": trades["stop"],
            "target": trades["target"],
            "profit": CAPITAL * (trades["equity_after"] - trades["equity_before"]),
        }
    )
