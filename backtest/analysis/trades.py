"""Statistics of closed trades: of all of them, and by side, exit reason, name and symbol."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from backtest.result import Result, bars_of, fills_by_trade, held_bars
from backtest.tables import describe_reason
from backtest.trades import instants
from ohlcv.candles import Floats, Integers
from ohlcv.panel import Panel, each_symbol

Columns: TypeAlias = Mapping[str, NDArray[Any]]
Row: TypeAlias = dict[str, Any]  # ready for JSON: None stands for what is undefined

GROUPS = ("side", "reason", "entry_name", "exit_name", "symbol")
UNNAMED = "(no name)"

_COPIED = ("side", "entry_name", "exit_name", "profit", "return", "fees", "bars", "best", "worst")


def closed_trades(result: Result) -> Columns:
    """In the order in which they closed. Symbols that were traded apart follow one another, each
    as an `account` of its own."""
    parts = []
    for number, (name, own) in enumerate(result.symbols.items() or [(None, result)]):
        trades = own.trades
        columns = {key: trades[key].to_numpy() for key in _COPIED}
        entry, leave = (instants(trades[f"{end}_time"]) for end in ("entry", "exit"))
        ends = zip(trades["reason"].tolist(), trades["stop_kind"].tolist(), strict=True)
        symbols = trades["symbol"] if "symbol" in trades else np.full(len(trades), name, object)
        columns |= {
            "account": np.full(len(trades), number),
            "symbol": np.asarray(symbols),
            "reason": np.array([describe_reason(*end) for end in ends], object),
            "seconds": (leave - entry) / 1e9,
            "r": columns["profit"] / initial_risks(own),
        }
        order = np.argsort(leave, kind="stable")
        parts.append({key: values[order] for key, values in columns.items()})
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def initial_risks(result: Result) -> Floats:
    """The money between each trade's first fill and the stop of its first bar, or NaN with none.

    That stop may be a trailing or a moving one, which the column `stop` does not hold.
    """
    trades, held, candles = result.trades, held_bars(result), bars_of(result)
    stops = trades["stop"].to_numpy(copy=True)
    numbers, firsts = np.unique(held["trade"], return_index=True)
    stops[numbers] = held["stop"][firsts]
    fills = fills_by_trade(result)
    entries = np.flatnonzero(fills["kind"] == "entry")
    entries = entries[np.argsort(fills["trade"].to_numpy()[entries])]
    prices, units = (fills[key].to_numpy()[entries] for key in ("price", "units"))
    multipliers = [e.instrument.multiplier if e.instrument else 1 for e in each_symbol(candles)]
    if isinstance(candles, Panel):
        by_name = dict(zip(candles.members, multipliers, strict=True))
        multipliers = [by_name[name] for name in trades["symbol"].tolist()]
    signs = np.where(trades["side"] == "long", 1, -1)
    risks = signs * (prices - stops) * units * np.asarray(multipliers, dtype=np.float64)
    return np.where(risks > 0, risks, np.nan)


def summary(trades: Columns) -> Row:
    """What a row of a group shows."""
    profit = trades["profit"]
    lost = -profit[profit < 0].sum()
    return {
        "trades": len(profit),
        "win_rate": _of(np.mean, profit > 0),
        "net_profit": float(profit.sum()),
        "expectancy": _of(np.mean, profit),
        "profit_factor": float(profit[profit > 0].sum() / lost) if lost else None,
        "mean_r": _of(np.mean, trades["r"][~np.isnan(trades["r"])]),
        "mean_bars": _of(np.mean, trades["bars"]),
    }


def statistics(trades: Columns) -> Row:
    """A trade that broke exactly even is neither a win nor a loss, and ends a streak."""
    profit, r = trades["profit"], trades["r"][~np.isnan(trades["r"])]
    wins, losses = profit[profit > 0], profit[profit < 0]
    # Between two accounts stands a trade that is neither.
    signs = np.insert(np.sign(profit), np.flatnonzero(np.diff(trades["account"])) + 1, 0)
    return summary(trades) | {
        "gross_profit": float(wins.sum()),
        "gross_loss": float(losses.sum()),
        "fees": float(trades["fees"].sum()),
        "mean_trade": _of(np.mean, trades["return"]),
        "average_win": _of(np.mean, wins),
        "average_loss": _of(np.mean, losses),
        "payoff_ratio": float(-wins.mean() / losses.mean()) if len(wins) and len(losses) else None,
        "largest_win": _of(np.max, wins),
        "largest_loss": _of(np.min, losses),
        "winning_streak": int(longest_streak(signs > 0)),
        "losing_streak": int(longest_streak(signs < 0)),
        "mean_holding_seconds": _of(np.mean, trades["seconds"]),
        "median_holding_seconds": _of(np.median, trades["seconds"]),
        "longest_holding_seconds": _of(np.max, trades["seconds"]),
        "trades_with_stop": len(r),
        "median_r": _of(np.median, r),
        "best_r": _of(np.max, r),
        "worst_r": _of(np.min, r),
        "mean_mae": _of(np.mean, trades["worst"]),
        "mean_mfe": _of(np.mean, trades["best"]),
    }


def by_group(trades: Columns, key: str) -> dict[str, Row]:
    """A row for each value of one of GROUPS, the most profitable first. Empty if none has one."""
    codes, names = pd.factorize(trades[key])
    if not len(names):
        return {}
    figures = statistics if key == "side" else summary
    rows = {
        UNNAMED if code < 0 else str(names[code]): figures(select(trades, codes == code))
        for code in np.unique(codes).tolist()
    }
    ranked = sorted(rows, key=lambda name: (key != "side" and -rows[name]["net_profit"], name))
    return {name: rows[name] for name in ranked}


def by_outcome(trades: Columns) -> dict[str, Row]:
    profit = trades["profit"]
    kinds = {"wins": profit > 0, "losses": profit < 0}
    return {name: statistics(select(trades, chosen)) for name, chosen in kinds.items()}


def select(trades: Columns, chosen: NDArray[Any]) -> Columns:
    return {key: values[chosen] for key, values in trades.items()}


def longest_streak(flags: NDArray[np.bool_]) -> Integers:
    """The most in a row that are true, along the first axis."""
    counts = np.cumsum(flags, axis=0, dtype=np.int32)
    at_last_break = np.maximum.accumulate(counts * ~flags, axis=0)
    longest: Integers = (counts - at_last_break).max(axis=0, initial=0)
    return longest


def _of(measure: Callable[[Any], Any], values: NDArray[Any]) -> float | None:
    return float(measure(values)) if len(values) else None
