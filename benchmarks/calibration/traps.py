"""Random walks with something ordinary about them that has fooled a verdict, and rules to match."""

import numpy as np
import pandas as pd
from numpy.random import Generator

from evobt import Float, Int, Long, Portfolio, Short, Strategy

Frames = dict[str, pd.DataFrame]
_STEPS = 12  # of the path inside a bar


def _walk(shocks: np.ndarray, deviation: float = 0.01) -> np.ndarray:
    """Fair prices, with a row for each bar."""
    step = deviation / np.sqrt(_STEPS)
    return 100 * np.exp((step * shocks.ravel() - step**2 / 2).cumsum()).reshape(shocks.shape)


def _frame(prices: np.ndarray, times: pd.DatetimeIndex | None = None) -> pd.DataFrame:
    if times is None:
        times = pd.date_range("2020-01-01", periods=len(prices), freq="4h", tz="UTC")
    ends = {"open": prices[:, 0], "close": prices[:, -1]}
    return pd.DataFrame({**ends, "high": prices.max(1), "low": prices.min(1), "volume": 1.0}, times)


def _related(random: Generator, count: int, bars: int, common: float) -> list[np.ndarray]:
    market, *own = random.standard_normal((count + 1, bars, _STEPS))
    return [_walk(common * market + np.sqrt(1 - common**2) * shocks) for shocks in own]


def with_average(random: Generator) -> Frames:
    bars = _frame(_walk(random.standard_normal((2000, _STEPS))))
    return {"": bars.assign(average=bars["close"].rolling(20, min_periods=1).mean())}


def on_ticks(random: Generator) -> Frames:
    return {"": _frame(np.round(20 * _walk(random.standard_normal((2000, _STEPS)), 0.002)) / 20)}


def in_four_zones(random: Generator) -> Frames:
    days = pd.bdate_range("2015-01-05", periods=1200, tz="UTC")
    symbols = zip((0, 1, 5, 6), _related(random, 4, len(days), 0.95), strict=True)
    return {f"S{hour}": _frame(own, days + pd.Timedelta(hours=hour)) for hour, own in symbols}


def with_bad_opens(random: Generator) -> Frames:
    prices = _walk(random.standard_normal((4000, _STEPS)))
    prices[:, 0] *= np.where(random.random(len(prices)) < 0.015, 0.96, 1)
    return {"": _frame(prices)}


def basket(random: Generator) -> Frames:
    """Each symbol has a drift of its own, and two start late."""
    days, frames = pd.bdate_range("2015-01-05", periods=1200, tz="UTC"), {}
    for number, prices in enumerate(_related(random, 8, len(days), 0.6)):
        years = np.arange(prices.size).reshape(prices.shape) / (261 * _STEPS)
        own = _frame(prices * np.exp(random.normal(0.08, 0.08) * years), days)
        frames[f"S{number}"] = own.iloc[200 * max(0, number - 5) :]
    return frames


class FollowsAverage(Strategy):
    hold, width = Int(1, 24), Float(0.0, 1.0)

    def rules(self, bars):
        lead = (bars.close - bars.column("average")) / bars.atr(14)
        return Long(lead > self.width, max_bars=self.hold), Short(
            lead < -self.width, max_bars=self.hold
        )


class EqualExtremes(Strategy):
    hold, window, level = Int(1, 12), Int(5, 60), Float(-1.0, 1.0)

    def rules(self, bars):
        z = bars.close.zscore(self.window)
        bottom, top = bars.low == bars.low.ago(1), bars.high == bars.high.ago(1)
        return (
            Long(bottom & (z < self.level), max_bars=self.hold),
            Short(top & (z > -self.level), max_bars=self.hold),
        )


class Fades(Strategy):
    hold, window, width = Int(1, 12), Int(2, 60), Float(0.0, 1.5)

    def rules(self, bars):
        z = bars.close.zscore(self.window)
        return Long(z < -self.width, max_bars=self.hold), Short(z > self.width, max_bars=self.hold)


class BidsLow(Strategy):
    depth, hold = Float(0.5, 4.0), Int(1, 6)

    def rules(self, bars):
        return Long(True, enter_limit=bars.close - self.depth * bars.atr(14), max_bars=self.hold)


class BuysLaggards(Strategy):
    """The kind of portfolio that a drift from the sample's own mean would flatter most."""

    window, hold, slots = Int(5, 120), Int(5, 60), Int(2, 5)

    def rules(self, bars):
        fall = -bars.close.roc(self.window)
        long = Long(fall.cross_rank() <= self.slots, max_bars=self.hold, priority=fall)
        return Portfolio(long, max_positions=self.slots)
