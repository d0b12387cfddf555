"""Markets with a rule planted in them. The rules use none of evobt's indicators, and few of the
windows and levels that its library has.

After a signal the price drifts the rule's way for some bars. The drift is given back evenly over
all bars, so that holding earns nothing.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from backtest.costs import Costs
from benchmarks.calibration.markets import BARS_A_YEAR, Market
from ohlcv.candles import Candles, Floats

YEAR = round(BARS_A_YEAR)  # of four-hour bars
_HISTORY = 160  # bars that a rule may read
_A_DAY = 6
_COST = Costs().taker_fee + Costs().slippage


class Past(NamedTuple):
    """The latest bars. For a short side the prices are negated, so one rule serves both sides."""

    open: Floats
    high: Floats
    low: Floats
    close: Floats
    volume: Floats
    hour: int
    weekday: int

    def above_mean(self, n: int) -> bool:
        return bool(self.close[-1] * n > self.close[-n:].sum())

    def deviations(self, n: int) -> float:
        return float((self.close[-1] - self.close[-n:].mean()) / self.close[-n:].std())

    def share_of_rises(self, n: int) -> float:
        moves = np.diff(self.close[-n - 1 :])
        return float(moves.clip(min=0).sum() / np.abs(moves).sum())

    def place(self, n: int) -> float:
        low = self.low[-n:].min()
        return float((self.close[-1] - low) / (self.high[-n:].max() - low))

    def mean_range(self, n: int) -> float:
        return float((self.high[-n:].sum() - self.low[-n:].sum()) / n)

    def volume_ratio(self, n: int) -> float:
        return float(self.volume[-1] * n / self.volume[-n:].sum())

    def daily_close(self, back: int) -> float:
        return float(self.close[-1 - (self.hour // 4 + 1) % _A_DAY - _A_DAY * back])


@dataclass(frozen=True)
class Planted:
    title: str
    sides: tuple[int, ...]
    hold: int
    pull: float  # the drift of a bar, which gives a Sharpe ratio near 4 after costs
    signal: Callable[[Past], object]

    def simulate(self, years: int, seed: int) -> tuple[Candles, float]:
        """The bars, and the rule's own Sharpe ratio on them."""
        random = np.random.default_rng(seed)
        fair = Market().simulate(years * YEAR, random)
        o, h, low, c = (fair.columns[name].copy() for name in ("open", "high", "low", "close"))
        volume = fair.columns["volume"] * random.lognormal(sigma=0.4, size=len(c))
        clock = fair.times.astype("datetime64[ns]").astype("datetime64[h]").astype(np.int64)
        hours, weekdays = (clock % 24).tolist(), ((clock // 24 + 3) % 7).tolist()
        positions, entries = np.zeros(len(c)), np.zeros(len(c))
        scale, net, side, left = 1.0, 0, 0, 0
        for t in range(_HISTORY, len(c)):
            positions[t], net = side, net + side
            growth = math.exp(self.pull * (side - net / max(t, YEAR // 2)))
            o[t], c[t] = o[t] * scale, c[t] * scale * growth
            h[t] = max(h[t] * scale * growth**0.5, o[t], c[t])
            low[t] = min(low[t] * scale * growth**0.5, o[t], c[t])
            scale, left = scale * growth, left - 1
            if left <= 0:
                now = slice(t + 1 - _HISTORY, t + 1)
                prices, rest = (
                    (o[now], h[now], low[now], c[now]),
                    (volume[now], hours[t], weekdays[t]),
                )
                side = next((s for s in self.sides if self.signal(_past(prices, rest, s))), 0)
                left, entries[t] = self.hold * abs(side), abs(side)
        returns = positions * (c / o - 1) - 2 * _COST * np.roll(entries, 1)
        columns = {"open": o, "high": h, "low": low, "close": c, "volume": volume}
        sharpe = float(returns.mean() / returns.std() * math.sqrt(BARS_A_YEAR))
        return replace(fair, columns=columns), sharpe


def _past(prices: tuple[Floats, ...], rest: tuple[Floats, int, int], side: int) -> Past:
    o, h, low, c = prices
    return Past(o, h, low, c, *rest) if side > 0 else Past(-o, -low, -h, -c, *rest)


_LONG, _SHORT, _BOTH = (1,), (-1,), (1, -1)

PLANTED = (
    Planted(
        "Trend and oscillator: a pullback",
        _BOTH,
        6,
        0.00159,
        lambda p: p.above_mean(120) and p.share_of_rises(4) < 0.2,
    ),
    Planted(
        "Momentum on high volume",
        _LONG,
        7,
        0.00249,
        lambda p: p.close[-1] - p.close[-16] > 1.5 * p.mean_range(40) and p.volume_ratio(30) > 1.3,
    ),
    Planted(
        "Bands and bar shape: a turn outside the band",
        _BOTH,
        5,
        0.00170,
        lambda p: p.close[-1] > p.open[-1] and p.deviations(25) < -1.2,
    ),
    Planted(
        "Channel and volatility: a quiet breakout",
        _BOTH,
        9,
        0.00139,
        lambda p: p.close[-1] > p.high[-16:-1].max() and p.mean_range(10) < p.mean_range(80),
    ),
    Planted(
        "Run and bar shape: three falls, closing low",
        _LONG,
        4,
        0.00234,
        lambda p: p.close[-1] < p.close[-2] < p.close[-3] < p.close[-4] and p.place(1) < 0.35,
    ),
    Planted(
        "Clock and trend: mornings in a downtrend",
        _SHORT,
        2,
        0.00344,
        lambda p: p.hour == 8 and p.above_mean(60),
    ),
    Planted(
        "Longer timeframe and oscillator",
        _LONG,
        7,
        0.00234,
        lambda p: p.daily_close(0) > p.daily_close(8) and p.place(10) < 0.25,
    ),
    Planted(
        "Calendar, volatility and bar shape",
        _SHORT,
        5,
        0.00260,
        lambda p: (
            p.weekday < 3 and p.close[-1] > p.open[-1] and p.mean_range(1) > 1.1 * p.mean_range(20)
        ),
    ),
    Planted(
        "Trend, volume and bands",
        _SHORT,
        6,
        0.00268,
        lambda p: p.above_mean(150) and p.volume_ratio(40) > 1.1 and p.deviations(12) < -0.7,
    ),
    Planted(
        "Channel, run and volatility",
        _BOTH,
        4,
        0.00194,
        lambda p: (
            p.close[-1] < p.close[-2] and p.place(40) > 0.7 and p.mean_range(6) > p.mean_range(60)
        ),
    ),
)
