"""The workloads' signals as a peer's user would make them: with TA-Lib, cached by window."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import talib


class Signals(NamedTuple):
    entries: np.ndarray
    exits: np.ndarray
    short_entries: np.ndarray | None = None
    stop: np.ndarray | None = None  # as fractions of the close
    target: np.ndarray | None = None


Maker = Callable[[Any], Signals]  # takes a row of genes


def seller_exhaustion(bars: pd.DataFrame) -> Maker:
    high, low, close, volume = (bars[c].to_numpy() for c in ("high", "low", "close", "volume"))
    true_range = talib.TRANGE(high, low, close)
    with np.errstate(all="ignore"):
        location = (close - low) / (high - low)
    never = np.zeros(len(close), dtype=bool)

    def zscore(values: np.ndarray, n: int) -> np.ndarray:
        with np.errstate(all="ignore"):
            return (values - talib.SMA(values, n)) / talib.STDDEV(values, n)

    ema = cache(lambda n: talib.EMA(close, n))
    atr = cache(lambda n: talib.SMA(true_range, n))
    volume_z = cache(lambda n: zscore(volume, n))
    highest = cache(lambda n: talib.MAX(high, n))

    def make(genes: Any) -> Signals:
        entries = (
            (ema(genes.ema_fast) < ema(genes.ema_slow))
            & (volume_z(genes.z_window) > genes.vol_z)
            & (zscore(atr(genes.atr_window), genes.z_window) > genes.tr_z)
            & (location > genes.cloc_min)
        )
        at = np.flatnonzero(entries)
        swing = highest(genes.fib_lookback)[at - genes.fib_confirm]
        stop, target = np.full(len(close), np.nan), np.full(len(close), np.nan)
        stop[at] = 1 - (low[at] - genes.stop_atr * atr(genes.atr_window)[at]) / close[at]
        target[at] = (low[at] + genes.fib_level * (swing - low[at])) / close[at] - 1
        entries[at] = target[at] > 0
        return Signals(entries, never, stop=stop, target=target)

    return make


def ema_cross(bars: pd.DataFrame) -> Maker:
    close = bars["close"].to_numpy()
    ema = cache(lambda n: talib.EMA(close, n))

    def make(genes: Any) -> Signals:
        fast, slow = ema(genes.fast), ema(genes.slow)
        above, below = fast > slow, fast < slow
        up, down = above & np.roll(below, 1), below & np.roll(above, 1)
        return Signals(up, down, short_entries=down)

    return make


MAKERS: dict[str, Callable[[pd.DataFrame], Maker]] = {
    "seller_exhaustion": seller_exhaustion,
    "ema_cross": ema_cross,
}
