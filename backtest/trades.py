"""What the broker recorded, as tables in money."""

from __future__ import annotations

import numpy as np
import pandas as pd

from backtest.records import Reason, Records
from ohlcv.candles import Candles, utc_index


def trade_table(trades: Records, candles: Candles, capital: float) -> pd.DataFrame:
    """A row for each trade, as docs/trading.md describes it."""
    times, reasons = candles.times, np.array([reason.name.lower() for reason in Reason])
    return pd.DataFrame(
        {
            "side": np.where(trades["direction"] > 0, "long", "short"),
            "signal_time": utc_index(times[trades["entry_bar"] - 1]),
            "entry_time": utc_index(times[trades["entry_bar"]]),
            "entry_price": trades["entry_price"],
            "exit_time": utc_index(times[trades["exit_bar"]]),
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


def first_wipeout(trades: Records) -> int | None:
    """The first bar inside which a trade may have had no equity left, and yet lived on."""
    bars = trades["wipeout_bar"][(trades["wipeout_bar"] >= 0) & (trades["reason"] != Reason.RUIN)]
    return int(bars[0]) if len(bars) else None
