"""A simulated basket of daily stocks, with or without an edge between them.

Each price moves with one market and on its own, and both volatilities come in clusters. With the
edge, each symbol has a drift of its own that changes over a year or so, and so past winners keep
winning. The drifts add up to zero. The two symbols of `PAIR` also keep returning to each other.

Without the edge every price is a martingale, and the pair is merely correlated.
"""

from string import ascii_uppercase

import numpy as np
import pandas as pd
from numpy.random import RandomState
from numpy.typing import NDArray

from ohlcv.candles import Flags, Floats, utc_index
from ohlcv.synthetic import OVERSHOOT, smooth

NAMES = tuple(3 * letter for letter in ascii_uppercase[:20])
PAIR = ("SSS", "TTT")

_FIRST, _END = "2013-01-01", "2025-01-01"
_LATE = {"EEE": "2014-09-19", "KKK": "2016-06-23", "PPP": "2019-04-18"}
_EARLY = {"HHH": "2018-06-14", "NNN": "2022-10-27"}
_YEAR = 261  # bars
_STEPS = 8  # of the path from one close to the next. The first is the night

# Deviations of a year's return.
_MARKET = 0.14
_OWN = (0.16, 0.24)
_SPREAD = 0.12  # of the pair's second symbol against its first
_DRIFT = 0.24

_DRIFT_BARS = 300  # over which a drift is forgotten
_SPREAD_BARS = 12
_CLUSTER_BARS = 40
_CLUSTERING = 0.3  # the deviation of a volatility's logarithm


def simulate_basket(seed: int, *, edge: bool) -> dict[str, pd.DataFrame]:
    """Each symbol's bars. With or without the edge, the draws and the volume are the same."""
    # Unlike Generator's, the stream of RandomState is fixed across NumPy's versions.
    random = RandomState(seed)
    days = np.arange(_FIRST, _END, dtype="datetime64[D]")
    days = days[np.is_busday(days)]
    listed = np.array([_listed(name, days) for name in NAMES])
    shocks, variance, spread = _shocks(random, len(days))
    # Taking off half the variance makes the price fair, rather than its logarithm.
    moves = shocks - variance[..., None] / 2
    drifts = _drifts(random, listed, spread)
    if edge:
        moves += drifts[..., None] / _STEPS

    frames = {}
    for symbol, name in enumerate(NAMES):
        own = listed[symbol]
        step = np.sqrt(variance[symbol, own])
        path = np.cumsum(moves[symbol, own]).reshape(-1, _STEPS)
        logs = {
            "open": path[:, 0],
            "high": path.max(axis=1) + OVERSHOOT * step,
            "low": path.min(axis=1) - OVERSHOOT * step,
            "close": path[:, -1],
        }
        first = random.uniform(40, 160)
        # Rounding also hides the last digit of exp, in which processors differ.
        prices = {price: (first * np.exp(values)).round(3) for price, values in logs.items()}
        activity = np.abs(shocks[symbol, own]).sum(axis=1) / np.median(step) / _STEPS
        volume = (
            random.uniform(5e5, 5e6) * activity * np.exp(0.2 * random.standard_normal(len(step)))
        )
        times = days[own].astype("datetime64[ns]").astype(np.int64)
        frames[name] = pd.DataFrame({**prices, "volume": volume.round(-2)}, utc_index(times))
    return frames


def _listed(name: str, days: NDArray[np.datetime64]) -> Flags:
    first, last = np.datetime64(_LATE.get(name, _FIRST)), np.datetime64(_EARLY.get(name, _END))
    return (days >= first) & (days <= last)


def _shocks(random: RandomState, bars: int) -> tuple[Floats, Floats, Floats]:
    """Fair steps by symbol and bar, the variance of each bar's steps, and the pair's daily gap."""

    def draw(yearly: float) -> tuple[Floats, Floats]:
        clusters = np.exp(_CLUSTERING * _wander(random, bars, _CLUSTER_BARS) - _CLUSTERING**2)
        step = yearly / np.sqrt(_YEAR * _STEPS) * clusters
        return step[:, None] * random.standard_normal((bars, _STEPS)), step**2

    market, market_variance = draw(_MARKET)
    shocks, variance = np.empty((len(NAMES), bars, _STEPS)), np.empty((len(NAMES), bars))
    for symbol in range(len(NAMES)):
        beta = random.uniform(0.7, 1.3)
        own, own_variance = draw(random.uniform(*_OWN))
        shocks[symbol] = beta * market + own
        variance[symbol] = beta**2 * market_variance + own_variance
    leader, follower = map(NAMES.index, PAIR)
    apart, apart_variance = draw(_SPREAD)
    shocks[follower] = shocks[leader] + apart
    variance[follower] = variance[leader] + apart_variance
    return shocks, variance, (apart - apart_variance[:, None] / 2).sum(axis=1)


def _drifts(random: RandomState, listed: Flags, spread: Floats) -> Floats:
    """Each bar's expected return, which is known before the bar."""
    bars = len(spread)
    drifts = _DRIFT / _YEAR * np.array([_wander(random, bars, _DRIFT_BARS) for _ in NAMES])
    leader, follower = map(NAMES.index, PAIR)
    drifts[follower] = drifts[leader]
    drifts -= (drifts * listed).sum(axis=0) / listed.sum(axis=0)
    # Each bar closes a share of the gap that the bars before have left.
    drifts[follower] -= smooth(np.append([0, 0], spread[:-1]), _SPREAD_BARS)[1:]
    return drifts


def _wander(random: RandomState, bars: int, memory: int) -> Floats:
    """A slow path about zero, with a deviation of 1 from its first bar on."""
    draws = random.standard_normal(bars)
    draws[1:] *= np.sqrt(2 * memory - 1)
    return smooth(draws, memory)
