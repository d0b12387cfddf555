"""A simulated market of 15-minute bars, with or without an edge.

Every few days comes a storm of doubled volatility, which ends in bursts: wide bars of heavy volume.
A burst that closes in the upper part of its range is a climax. With the rebound, price then wins
back part of its fall from the day's high.

Without the rebound the price is a martingale: volatility is fixed in advance and every step is a
fair draw. So climaxes are found in the path and never drawn into it, since a scripted fall would
be an edge for a short seller.
"""

from itertools import accumulate

import numpy as np
import pandas as pd
from numpy.random import RandomState

from ohlcv.candles import Flags, Floats, utc_index
from ohlcv.timeframes import DAY, MINUTE

_BARS = 26_178
_START = int(np.datetime64("2024-06-01", "ns").astype(np.int64))
_BAR_LENGTH = 15 * MINUTE
_DAY = DAY // _BAR_LENGTH

_STEPS = 16  # of the path inside a bar
# A continuous path reaches beyond its samples by this many of a step's deviations, on average
# (Broadie, Glasserman and Kou). Without it, stops would fill at prices that the path had jumped.
OVERSHOOT = 0.5826

_CALM = 0.003  # the deviation of a quiet bar's return
_STORM_GAP = (360, 470)  # bars from one storm's end to the next one's
_STORM_BARS = 140
_BURST_BARS = 60  # the storm's last, in which bursts come
_BURST_CHANCE = 0.45
_BURST_VOLATILITY = 1.3  # times the storm's
_BURST_VOLUME = 4  # times what the range alone would bring

_CLIMAX_CLOSE = 0.55  # how far up its range a climax closes, at least
_REBOUND = 0.5  # the share of the fall that is won back
_REBOUND_BARS = 2  # the time constants of the rise and of its fading
_FADE_BARS = 4 * _DAY


def simulate(seed: int, *, rebound: float) -> pd.DataFrame:
    """The bars for a seed, with this share of the rebound. It changes no draw and no volume."""
    # Unlike Generator's, the stream of RandomState is fixed across NumPy's versions.
    random = RandomState(seed)
    volatility, bursts = _volatility(random)
    step = volatility[:, None] / np.sqrt(_STEPS)
    # Taking off half the variance makes the price fair, rather than its logarithm.
    moves = step * random.standard_normal((_BARS, _STEPS)) - step**2 / 2
    logs = _log_bars(moves, step)

    spread = logs["high"] - logs["low"]
    usual_volume = 5_000 * spread / _CALM * np.exp(0.2 * random.standard_normal(_BARS))
    volume = usual_volume * np.where(bursts, _BURST_VOLUME, 1)

    if rebound:
        climaxes = bursts & (logs["close"] > logs["low"] + _CLIMAX_CLOSE * spread)
        logs = _log_bars(
            moves + _rebounds(logs["close"], climaxes, rebound)[:, None] / _STEPS, step
        )
    # Rounding also hides the last digit of exp, in which processors differ.
    prices = {name: (100 * np.exp(values)).round(3) for name, values in logs.items()}
    times = _START + _BAR_LENGTH * np.arange(_BARS, dtype=np.int64)
    return pd.DataFrame({**prices, "volume": volume.round()}, index=utc_index(times))


def _volatility(random: RandomState) -> tuple[Floats, Flags]:
    """The deviation of each bar's return, and which bars are bursts."""
    storm, burst_chance = np.ones(_BARS), np.zeros(_BARS)
    end = 0
    while (end := end + int(random.uniform(*_STORM_GAP))) < _BARS:
        storm[end - _STORM_BARS : end] = 2
        burst_chance[end - _BURST_BARS : end] = _BURST_CHANCE
    bursts = random.uniform(size=_BARS) < burst_chance
    wander = np.exp(smooth(random.standard_normal(_BARS), _DAY // 2))
    return _CALM * wander * smooth(storm, 6) * np.where(bursts, _BURST_VOLATILITY, 1), bursts


def _log_bars(moves: Floats, step: Floats) -> dict[str, Floats]:
    """The log prices of bars whose paths, in steps of deviation `step`, are the rows of `moves`."""
    path = np.cumsum(moves).reshape(moves.shape)
    close = path[:, -1]
    open_ = np.append(0, close[:-1])
    reach = OVERSHOOT * step[:, 0]
    high = np.maximum(path.max(axis=1), open_) + reach
    low = np.minimum(path.min(axis=1), open_) - reach
    return {"open": open_, "high": high, "low": low, "close": close}


def _rebounds(log_close: Floats, climaxes: Flags, share: float) -> Floats:
    """Each bar's drift: a quick rise after each climax, given back slowly to leave no trend."""
    age = np.arange(1, 8 * _FADE_BARS)
    shape = (1 - np.exp(-age / _REBOUND_BARS)) * np.exp(-age / _FADE_BARS)
    lift = np.zeros(_BARS + len(shape))
    for bar in np.flatnonzero(climaxes):
        day = log_close[bar - _DAY : bar + 1] + lift[bar - _DAY : bar + 1]
        lift[bar + 1 : bar + 1 + len(shape)] += share * _REBOUND * (day.max() - day[-1]) * shape
    return np.diff(lift[:_BARS], prepend=0)


def smooth(values: Floats, bars: int) -> Floats:
    """An exponential average that forgets over about so many bars."""
    averages = accumulate(values.tolist(), lambda mean, value: mean + (value - mean) / bars)
    return np.fromiter(averages, np.float64, len(values))
