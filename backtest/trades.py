"""What the broker recorded, as tables in money."""

from __future__ import annotations

import numpy as np
import pandas as pd

from backtest.records import Reason, Records, Replay
from ohlcv.candles import Candles, Integers, utc_index
from ohlcv.panel import Panel
from ohlcv.symbols import name_symbols


def trade_table(trades: Records, candles: Candles, capital: float) -> pd.DataFrame:
    """A row for each trade, as docs/trading.md describes it."""
    reasons, symbols = np.array([reason.name.lower() for reason in Reason]), trades["symbol"]
    named = {"symbol": _names(candles)[symbols]} if isinstance(candles, Panel) else {}
    return pd.DataFrame(
        {
            **named,
            "side": np.where(trades["direction"] > 0, "long", "short"),
            "signal_time": utc_index(times_of(candles, symbols, trades["entry_bar"] - 1)),
            "entry_time": utc_index(times_of(candles, symbols, trades["entry_bar"])),
            "entry_price": trades["entry_price"],
            "exit_time": utc_index(times_of(candles, symbols, trades["exit_bar"])),
            "exit_price": trades["exit_price"],
            "reason": reasons[trades["reason"]],
            "stop": trades["stop"],
            "target": trades["target"],
            "size": trades["size"],
            "units": capital * trades["units"],
            "fees": capital * trades["fees"],
            "holding_cost": capital * trades["holding_cost"],
            "profit": capital * trades["profit"],
            "return": trades["growth"] - 1,
            "bars": trades["last_held"] - trades["entry_bar"] + 1,
            "best": trades["best"] / trades["entry_price"],
            "worst": trades["worst"] / trades["entry_price"],
        }
    )


def fill_table(replay: Replay, candles: Candles, capital: float) -> pd.DataFrame:
    """A row for each fill: by time, then by symbol, and then as they happened."""
    fills, trades = replay.fills, replay.trades[replay.fills["trade"]]
    if isinstance(candles, Panel):
        places = np.concatenate(list(candles.places.values()))
        bars = places[candles.starts[trades["symbol"]] + fills["bar"]]
        order = np.lexsort([trades["symbol"], bars])
        fills, trades = fills[order], trades[order]
    return pd.DataFrame(
        {
            "symbol": _names(candles)[trades["symbol"]],
            "time": utc_index(times_of(candles, trades["symbol"], fills["bar"])),
            "side": np.where(trades["direction"] > 0, "long", "short"),
            "kind": np.where(fills["is_exit"], "exit", "entry"),
            "units": capital * np.abs(fills["units"]),
            "price": fills["price"],
            "fee": capital * fills["fee"],
        }
    )


def times_of(candles: Candles, symbols: Integers, bars: Integers) -> Integers:
    """The times of bars in a replay's records, which count each symbol's own."""
    if not isinstance(candles, Panel):
        return candles.times[bars]
    times: Integers = np.concatenate([each.times for each in candles.members.values()])
    return times.take(np.add(candles.starts[symbols], bars))


def first_wipeout(trades: Records, candles: Candles) -> int | None:
    """The time of the first bar inside which there may have been no equity left, and yet trading
    went on."""
    rows = trades[(trades["wipeout_bar"] >= 0) & (trades["reason"] != Reason.RUIN)]
    return int(times_of(candles, rows["symbol"], rows["wipeout_bar"]).min()) if len(rows) else None


def _names(candles: Candles) -> np.ndarray:
    names = list(candles.members) if isinstance(candles, Panel) else name_symbols([candles.source])
    return np.array(names)
