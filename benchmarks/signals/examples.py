"""Signals of the example strategies that have no `@indicator`."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import talib

from benchmarks.signals.parts import Maker, Signals, ago, bar_length, begins, columns, latest


def bollinger_squeeze(bars: pd.DataFrame) -> Maker:
    high, low, close, volume = columns(bars, "high low close volume")
    obv, unit = talib.OBV(close, volume), talib.ATR(high, low, close, 14) / close
    bands = cache(lambda n: talib.BBANDS(close, n, 2, 2))
    flow = cache(lambda n: obv - ago(obv, n))

    @cache
    def squeezed(n: int, width: float) -> np.ndarray:
        upper, _, lower = talib.KC(high, low, close, n, n, width)
        return (bands(n)[0] < upper) & (bands(n)[2] > lower)

    @cache
    def fired(n: int, width: float, least: int) -> np.ndarray:
        inside = squeezed(n, width)
        return ~inside & ago(talib.SUM(inside.astype(float), least) == least)

    @cache
    def momentum(n: int) -> tuple[np.ndarray, ...]:
        line = talib.LINEARREG(close - (talib.MIDPRICE(high, low, n) + bands(n)[1]) / 2, n)
        falls, rises = line < ago(line), line > ago(line)
        fades, recovers = falls & ago(falls), rises & ago(rises)
        return (line > 0) & ~fades, fades, (line < 0) & ~recovers, recovers

    def make(genes: Any) -> Signals:
        ready = fired(genes.window, genes.keltner_width, genes.least_bars)
        up, fades, down, recovers = momentum(genes.window)
        if genes.confirm_volume:
            up, down = up & (flow(genes.window) > 0), down & (flow(genes.window) < 0)
        return Signals(ready & up, fades, ready & down, recovers, genes.stop_atr * unit)

    return make


def channel_breakout(bars: pd.DataFrame) -> Maker:
    """A stop order becomes a signal at the close before the bar in which it fills."""
    high, low, close = columns(bars, "high low close")
    unit = talib.ATR(high, low, close, 20) / close
    next_high, next_low = np.append(high[1:], np.nan), np.append(low[1:], np.nan)
    channel = cache(lambda n: (talib.MAX(high, n), talib.MIN(low, n)))
    touches = cache(lambda n: (next_high >= channel(n)[0], next_low <= channel(n)[1]))

    @cache
    def leaves(n: int) -> tuple[np.ndarray, np.ndarray]:
        (upper, lower), (above, below) = channel(n), touches(n)
        return below & (lower < close), above & (upper > close)

    def make(genes: Any) -> Signals:
        (long, short), (exits, short_exits) = touches(genes.entry_window), leaves(genes.exit_window)
        return Signals(long, exits, short, short_exits, genes.stop_atr * unit, cooldown=genes.pause)

    return make


def macd_trend(bars: pd.DataFrame) -> Maker:
    high, low, close = columns(bars, "high low close")
    never = np.zeros(len(close), dtype=bool)
    stop = 1 - np.minimum(talib.MIN(low, 10), close - talib.ATR(high, low, close, 14)) / close
    slow = bars["close"].resample("4h", label="right").last().dropna()
    closed = slow.index.searchsorted(bars.index + bar_length(bars), side="right") - 1
    ema = cache(lambda n: talib.EMA(close, n))

    @cache
    def uptrend(average: str, n: int) -> np.ndarray:
        above = slow.to_numpy() > getattr(talib, average.upper())(slow.to_numpy(), n)
        return above[closed] & (closed >= 0)

    def make(genes: Any) -> Signals:
        line = ema(genes.fast) - ema(genes.slow)
        turns = begins(line > talib.EMA(line, genes.signal)) & (line < 0)
        entries = turns & uptrend(genes.average, genes.trend)
        return Signals(entries, never, stop=stop, target=genes.reward * stop)

    return make


def opening_range(bars: pd.DataFrame) -> Maker:
    high, low, close, volume = columns(bars, "high low close volume")
    clock = bars.index.tz_convert("America/New_York").tz_localize(None)
    hour = (clock.hour + clock.minute / 60).to_numpy()
    opening = (hour >= 9) & (hour < 10)
    done = opening | (hour + 2 * bar_length(bars) / pd.Timedelta("1h") >= 16)
    top, bottom = high[latest(opening)], low[latest(opening)]
    above, below = close > top, close < bottom
    first = (latest(ago(above | below)) <= latest(opening)) & ~done
    sums = pd.DataFrame({"value": (high + low + close) / 3 * volume, "volume": volume})
    sums = sums.groupby(clock.normalize()).cumsum()
    levels = {
        "far_side": np.where(above, bottom, top),
        "middle": (top + bottom) / 2,
        "vwap": (sums["value"] / sums["volume"]).to_numpy(),
    }
    stop = cache(lambda at: np.where(above, 1, -1) * (1 - levels[at] / close))
    height, not_friday = (top - bottom) / close, clock.weekday != 4

    @cache
    def entries(last: int, stop_at: str, skip_fridays: bool) -> tuple[np.ndarray, np.ndarray]:
        timely = first & (hour <= last) & (not_friday | (not skip_fridays))
        sound = timely & (stop(stop_at) > 0) & (height > 0)
        return above & sound, below & sound

    def make(genes: Any) -> Signals:
        long, short = entries(genes.last_signal, genes.stop_at, genes.skip_fridays)
        return Signals(long, done, short, done, stop(genes.stop_at), genes.reward * height)

    return make


def oversold_bounce(bars: pd.DataFrame, btc: pd.DataFrame) -> Maker:
    high, low, close, volume = columns(bars, "high low close volume")
    never = np.zeros(len(close), dtype=bool)
    other = btc["close"].to_numpy()
    closes = bars.index + bar_length(bars)
    closed = (btc.index + bar_length(btc)).searchsorted(closes, side="right") - 1
    uptrend = cache(lambda n: (other > talib.SMA(other, n))[closed] & (closed >= 0))
    in_step = talib.CORREL(talib.ROC(close, 1), talib.ROC(other, 1)[closed], 96) > 0.7
    atr = talib.ATR(high, low, close, 14)
    vwap = talib.VWMA(talib.TYPPRICE(high, low, close), volume, 96)
    unit, target = atr / close, np.maximum(vwap, close + atr) / close - 1
    beyond = {
        "stochastic": lambda n: talib.STOCH(high, low, close, n, 3, 0, 3, 0)[0] > 20,
        "williams_r": lambda n: talib.WILLR(high, low, close, n) > -80,
        "cci": lambda n: talib.CCI(high, low, close, n) > -100,
        "mfi": lambda n: talib.MFI(high, low, close, volume, n) > 20,
    }
    recovers = cache(lambda oscillator, n: begins(beyond[oscillator](n)))

    def make(genes: Any) -> Signals:
        entries = recovers(genes.oscillator, genes.window) & uptrend(genes.btc_trend)
        if genes.only_in_step:
            entries &= in_step
        return Signals(entries, never, stop=genes.stop_atr * unit, target=target)

    return make


def roi_trail(bars: pd.DataFrame) -> Maker:
    rsi = talib.RSI(bars["close"].to_numpy(), 14)
    recovers = cache(lambda level: begins(rsi > level))
    overbought = cache(lambda level: rsi > level)
    constant = cache(lambda fraction: np.full(len(rsi), fraction))

    def make(genes: Any) -> Signals:
        entries, exits = recovers(genes.buy_rsi), overbought(genes.sell_rsi)
        return Signals(
            entries if genes.exit_profit_only else entries & ~exits,
            exits,
            stop=constant(genes.stoploss),
            target=constant(genes.first_roi),
            cooldown=4,
            exits_need_profit=genes.exit_profit_only,
        )

    return make


def supertrend(bars: pd.DataFrame) -> Maker:
    open_, high, low, close = columns(bars, "open high low close")
    candles = {"plain": (high, low, close), "heikin_ashi": talib.HA(open_, high, low, close)[1:]}
    rising = cache(lambda kind, n, width: talib.SUPERTREND(*candles[kind], n, width)[1] > 0)
    strong = talib.ADX(high, low, close, 14) > 20
    lead = talib.PLUS_DI(high, low, close, 14) - talib.MINUS_DI(high, low, close, 14)
    bulls, bears = strong & (lead > 0), strong & (lead < 0)
    sar = talib.SAR(high, low, 0.02, 0.2)
    under, over = close < sar, close > sar

    def make(genes: Any) -> Signals:
        up = rising(genes.candles, genes.window, genes.width)
        exits, short_exits = (~up | under, up | over) if genes.use_sar else (~up, up)
        long, short = begins(up) & ~exits, begins(~up) & ~short_exits
        if genes.use_adx:
            long, short = long & bulls, short & bears
        return Signals(long, exits, short, short_exits)

    return make
