"""Filler bars as the engines see them. Rules read such a bar, but no order fills on it."""

import numpy as np

from ohlcv.candles import PRICES, Candles, Floats, Integers

# No comparison with these holds, so a filler bar reaches no stop, target or entry order.
_UNREACHABLE = {"open": np.nan, "high": -np.inf, "low": np.inf}


def tradable_prices(candles: Candles) -> dict[str, Floats]:
    """The four prices. A filler bar has no open, and keeps only its close, to value a position."""
    prices = {name: candles.columns[name] for name in PRICES}
    if candles.halted is None:
        return prices
    return prices | {
        name: np.where(candles.halted, value, prices[name]) for name, value in _UNREACHABLE.items()
    }


def last_before_trading(candles: Candles) -> Integers:
    """For each bar, the last one before the market next trades: itself, unless fillers follow."""
    bars = np.arange(len(candles))
    if candles.halted is None:
        return bars
    resumes = np.append(~candles.halted[1:], True)
    return np.minimum.accumulate(np.where(resumes, bars, len(bars))[::-1])[::-1].copy()
