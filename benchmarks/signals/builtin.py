"""Signals of the built-in strategies."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import talib

from benchmarks.signals.parts import Maker, Signals, ago, begins, columns


def seller_exhaustion(bars: pd.DataFrame) -> Maker:
    high, low, close, volume = columns(bars, "high low close volume")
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
        up, down = begins(fast > slow), begins(fast < slow)
        return Signals(up, down, down, up)

    return make


def rsi_reversion(bars: pd.DataFrame) -> Maker:
    high, low, close = columns(bars, "high low close")
    rsi = cache(lambda n: talib.RSI(close, n))
    exits = cache(lambda n: (rsi(n) > 50, rsi(n) < 50))
    atr = cache(lambda n: talib.ATR(high, low, close, n) / close)

    def make(genes: Any) -> Signals:
        strength, unit = rsi(genes.rsi_window), atr(genes.atr_window)
        above, below = exits(genes.rsi_window)
        long, short = strength < 50 - genes.band, strength > 50 + genes.band
        return Signals(long, above, short, below, genes.stop_atr * unit, genes.target_atr * unit)

    return make


def breakout(bars: pd.DataFrame) -> Maker:
    high, low, close = columns(bars, "high low close")
    never = np.zeros(len(close), dtype=bool)
    breaks_out = cache(lambda n: close > ago(talib.MAX(high, n)))
    uptrend = cache(lambda n: close > talib.SMA(close, n))
    atr = cache(lambda n: talib.ATR(high, low, close, n) / close)

    def make(genes: Any) -> Signals:
        entries = breaks_out(genes.channel) & uptrend(genes.trend)
        return Signals(entries, never, stop=genes.trail_atr * atr(genes.atr_window), trails=True)

    return make
