"""What the broker recorded, as tables in money."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from backtest.records import FillKind, Reason, Records, Replay
from ohlcv.candles import Candles, Floats, Integers, utc_index
from ohlcv.instruments import Instrument
from ohlcv.panel import Panel, each_symbol
from ohlcv.symbols import name_symbol


def trade_table(
    trades: Records, candles: Candles, capital: float, names: Mapping[str, NDArray[np.object_]]
) -> pd.DataFrame:
    """A row for each trade, as docs/trading.md describes it. `names` are its last columns."""
    reasons, symbols = np.array([reason.name.lower() for reason in Reason]), trades["symbol"]
    named = {"symbol": _names(candles, symbols)} if isinstance(candles, Panel) else {}
    return pd.DataFrame(
        {
            **named,
            "side": np.where(trades["direction"] > 0, "long", "short"),
            "signal_time": utc_index(times_of(candles, symbols, trades["signal_bar"])),
            "entry_time": utc_index(times_of(candles, symbols, trades["entry_bar"])),
            "entry_price": trades["entry_price"],
            "exit_time": utc_index(times_of(candles, symbols, trades["exit_bar"])),
            "exit_price": trades["exit_price"],
            "reason": reasons[trades["reason"]],
            "stop": trades["stop"],
            "target": trades["target"],
            "size": trades["size"],
            "units": real_units(candles, symbols, capital * trades["units"]),
            "fees": capital * trades["fees"],
            "holding_cost": capital * trades["holding_cost"] + 0.0,  # never minus zero
            "profit": capital * trades["profit"],
            "return": trades["growth"] - 1,
            "bars": trades["last_held"] - trades["signal_bar"],
            "best": trades["best"] / trades["first_price"],
            "worst": trades["worst"] / trades["first_price"],
            **{column: pd.Series(texts, dtype=object) for column, texts in names.items()},
        }
    )


def fill_table(replay: Replay, candles: Candles, capital: float) -> tuple[pd.DataFrame, Integers]:
    """A row for each fill: by time, then by symbol, and then as they happened.

    With the table comes each fill's position in the trades.
    """
    fills, trades = replay.fills, replay.trades[replay.fills["trade"]]
    if isinstance(candles, Panel):
        places = np.concatenate(list(candles.places.values()))
        bars = places[candles.starts[trades["symbol"]] + fills["bar"]]
        order = np.lexsort([trades["symbol"], bars])
        fills, trades = fills[order], trades[order]
    table = pd.DataFrame(
        {
            "symbol": _names(candles, trades["symbol"]),
            "time": utc_index(times_of(candles, trades["symbol"], fills["bar"])),
            "side": np.where(trades["direction"] > 0, "long", "short"),
            "kind": np.array([kind.name.lower() for kind in FillKind])[fills["kind"]],
            "units": real_units(candles, trades["symbol"], capital * np.abs(fills["units"])),
            "price": fills["price"],
            "fee": capital * fills["fee"],
        }
    )
    return table, fills["trade"].copy()


def real_units(candles: Candles, symbols: Integers, units: Floats) -> Floats:
    """Shares, lots or contracts, from the broker's units in money."""
    instruments = [each.instrument or Instrument() for each in each_symbol(candles)]
    counts: Floats = units / np.array([each.multiplier for each in instruments])[symbols]
    lots = np.array([each.lot or np.nan for each in instruments])[symbols]
    # Whole lots, without the last digits that scaling has left.
    return np.where(np.isnan(lots), counts, np.round(np.round(counts / lots) * lots, 12))


def times_of(candles: Candles, symbols: Integers, bars: Integers) -> Integers:
    """The times of bars in a replay's records, which count each symbol's own."""
    if not isinstance(candles, Panel):
        return candles.times[bars]
    times: Integers = np.concatenate([each.times for each in candles.members.values()])
    return times.take(np.add(candles.starts[symbols], bars))


def instants(times: Any) -> Integers:
    """Nanoseconds, of a column or an index of times."""
    values: Integers = times.to_numpy("datetime64[ns]").view(np.int64)
    return values


def first_wipeout(trades: Records, candles: Candles) -> int | None:
    """The time of the first bar inside which there may have been no equity left, and yet trading
    went on."""
    rows = trades[(trades["wipeout_bar"] >= 0) & (trades["reason"] != Reason.RUIN)]
    return int(times_of(candles, rows["symbol"], rows["wipeout_bar"]).min()) if len(rows) else None


def _names(candles: Candles, symbols: Integers) -> pd.Series:
    """As objects, since pandas' own strings refuse a file's name that is not Unicode."""
    names = list(candles.members) if isinstance(candles, Panel) else [name_symbol(candles)]
    return pd.Series(np.array(names, dtype=object)[symbols], dtype=object)
