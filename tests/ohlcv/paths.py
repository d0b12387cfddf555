"""Random walks with no edge, as frames."""

import numpy as np
import pandas as pd

JOIN = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}
YORK = "America/New_York"


def walk(times, seed=0):
    close = 100 * np.exp(np.cumsum(np.random.default_rng(seed).normal(0, 0.01, len(times))))
    open_ = np.r_[100, close[:-1]]
    high, low = np.maximum(open_, close) * 1.002, np.minimum(open_, close) * 0.998
    prices = {"open": open_, "high": high, "low": low, "close": close, "volume": 1000.0}
    return pd.DataFrame(prices, pd.DatetimeIndex(times))


def business_days(count=260, start="2023-01-02"):
    return pd.bdate_range(start, periods=count)


def at(days, time, zone="UTC"):
    """Each of the days at a time of day, such as "9h30min" or "-7h", on a zone's clock."""
    return (days + pd.Timedelta(time)).tz_localize(zone)


def sessions(days, first, last, freq, zone="UTC"):
    """The stamps from `first` to `last` on each day."""
    times = pd.timedelta_range(first, last, freq=freq)
    return pd.DatetimeIndex([day + time for day in days for time in times]).tz_localize(zone)
