"""Bars for the benchmarks that no built-in series suits."""

import numpy as np
import pandas as pd

from ohlcv.synthetic import simulate

_PRICES = ["open", "high", "low", "close"]
_PIECES = 21  # enough for a year of minutes with no repeat
_END = "2025-01-01"


def simulated(count: int) -> pd.DataFrame:
    """Paths of the market behind demo:edge, end to end. A shorter series begins a longer one."""
    pieces: list[np.ndarray] = []
    while len(pieces) < _PIECES and sum(map(len, pieces)) < count:
        piece = simulate(len(pieces), rebound=True)[[*_PRICES, "volume"]].to_numpy(copy=True)
        # Each ends where it began, so that they join, and the price stays within reason.
        piece[:, :4] *= np.geomspace(1, piece[0, 0] / piece[-1, 3], len(piece))[:, None]
        pieces.append(piece.round(3))
    columns = zip([*_PRICES, "volume"], np.concatenate(pieces).T, strict=True)
    return as_quarter_hours(pd.DataFrame({name: np.resize(x, count) for name, x in columns}))


def as_quarter_hours(bars: pd.DataFrame) -> pd.DataFrame:
    """The same prices 15 minutes apart, so that a `Duration` is as many bars on every series."""
    return bars.set_axis(pd.date_range(end=_END, periods=len(bars), freq="15min", tz="UTC"))


def as_new_york_hours(bars: pd.DataFrame) -> pd.DataFrame:
    """The same prices as hourly bars from 09:00 to 16:00 on weekdays."""
    hours = np.arange(9, 16).astype("timedelta64[h]")
    days = pd.bdate_range(end=_END, periods=len(bars) // len(hours) + 1).to_numpy()
    times = pd.DatetimeIndex((days[:, None] + hours).ravel()[: len(bars)])
    return bars.set_axis(times.tz_localize("America/New_York").tz_convert("UTC"))
