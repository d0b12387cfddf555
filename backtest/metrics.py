"""Metrics from an engine's tallies. One that is undefined is NaN here, and null in JSON."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from backtest.costs import Costs
from backtest.records import Records
from backtest.window import Window, own_windows
from ohlcv.candles import Candles, Floats
from ohlcv.panel import Panel


@dataclass(frozen=True)
class Metric:
    label: str
    unit: Literal["count", "fraction", "ratio"]
    better: Literal[-1, 0, 1]  # higher, lower, or 0 where genes have no say in it


METRICS = {
    "trades": Metric("Trades", "count", 1),
    "total_return": Metric("Total return", "fraction", 1),
    "max_drawdown": Metric("Max drawdown", "fraction", -1),
    "sharpe": Metric("Sharpe ratio", "ratio", 1),
    "cagr": Metric("CAGR", "fraction", 1),
    "sortino": Metric("Sortino ratio", "ratio", 1),
    "calmar": Metric("Calmar ratio", "ratio", 1),
    "win_rate": Metric("Win rate", "fraction", 1),
    "profit_factor": Metric("Profit factor", "ratio", 1),
    "mean_trade": Metric("Average trade", "fraction", 1),
    "exposure": Metric("Exposure", "fraction", -1),
    "fees": Metric("Commission", "fraction", -1),
    "holding_cost": Metric("Holding cost", "fraction", -1),
    "buy_and_hold": Metric("Buy-and-hold return", "fraction", 0),
}

# A spread this small beside the sum of squares is rounding: the returns are all the same.
_ROUNDING = 1e-12


def derive_metrics(tallies: Records, candles: Candles, window: Window, costs: Costs) -> Floats:
    """A row for each tally, with a column for each of METRICS."""
    count, years = len(window) - 1, window.years(candles)
    trades, drawdown = tallies["trades"], tallies["max_drawdown"]
    with np.errstate(all="ignore"):
        mean = tallies["returns"] / count
        spread = tallies["squares"] - mean * tallies["returns"]
        spread = np.where(spread > _ROUNDING * tallies["squares"], spread, 0.0)
        yearly = math.sqrt(count / years) if count >= 2 else math.nan
        cagr = _growth_rate(tallies["equity"], years)
        columns = {
            "trades": trades,
            "total_return": tallies["equity"] - 1,
            "max_drawdown": drawdown,
            "sharpe": mean / np.sqrt(spread / (count - 1)) * yearly,
            "cagr": cagr,
            "sortino": mean / np.sqrt(tallies["downside_squares"] / count) * yearly,
            "calmar": cagr / drawdown,
            "win_rate": tallies["wins"] / trades,
            "profit_factor": tallies["gross_profit"] / tallies["gross_loss"],
            "mean_trade": tallies["trade_returns"] / trades,
            "exposure": tallies["bars_held"] / count,
            "fees": tallies["fees"],
            "holding_cost": tallies["holding_cost"],
            "buy_and_hold": np.full(len(tallies), _buy_and_hold(candles, window, costs)),
        }
    matrix = np.array([columns[name] for name in METRICS], np.float64)
    matrix[~np.isfinite(matrix)] = np.nan
    return np.ascontiguousarray(matrix.T)


def as_mapping(row: Floats) -> dict[str, float | None]:
    """One row of metrics by name, with None for what is undefined."""
    return {
        name: None if math.isnan(value) else int(value) if metric.unit == "count" else value
        for (name, metric), value in zip(METRICS.items(), row.tolist(), strict=True)
    }


def shown_metrics(costs: Costs, shown: Iterable[Mapping[str, float | None]]) -> list[str]:
    """Those worth a row in a table of these metrics. Funding is a holding cost with no rate."""
    holds = costs.has_rates or any(each.get("holding_cost") for each in shown)
    return [name for name in METRICS if name != "holding_cost" or holds]


def format_metric(name: str, value: float | None) -> str:
    if value is None:
        return "n/a"
    unit = METRICS[name].unit if name in METRICS else "ratio"  # or a user's objective
    if unit == "count":
        return f"{value:,.0f}"
    number, suffix = (100 * value, "%") if unit == "fraction" else (value, "")
    if abs(number) >= 1e7 or 0 < abs(number) < 0.005:
        return f"{number:.2g}{suffix}"
    return f"{number:,.{2 if abs(number) < 1000 else 0}f}{suffix}"


def _growth_rate(equity: Floats, years: float) -> Floats:
    # NumPy's vector and scalar `power` can differ in the last bit, which would tie a score to its
    # place in the batch. `float_power` has only the scalar one.
    return np.float_power(equity, 1 / years) - 1 if years else np.full(len(equity), np.nan)


def _buy_and_hold(candles: Candles, window: Window, costs: Costs) -> float:
    """The return of one long trade from the first possible fill to the last close, after costs."""
    if isinstance(candles, Panel):  # which splits the capital equally
        windows = own_windows(candles, window).items()
        return sum(_buy_and_hold(candles.members[n], own, costs) for n, own in windows) / len(
            windows
        )
    entry = window.first + 1
    while candles.halted is not None and entry <= window.last and candles.halted[entry]:
        entry += 1
    if entry > window.last:
        return 0.0
    slippage, fee = costs.slippage, costs.taker_fee
    paid = candles.columns["open"][entry] * (1 + slippage) * (1 + fee)
    received = candles.columns["close"][window.last] * (1 - slippage) * (1 - fee)
    return float(received / paid - 1)
