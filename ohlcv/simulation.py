"""A simulated market of 15-minute bars, with or without an edge.

Without the rebound the price is a martingale: volatility is fixed in advance and every step is a
fair draw. Selling climaxes are therefore found in the path and never drawn into it, since a
scripted fall would be an edge for a short seller.
"""

from itertools import accumulate

import numpy as np
import pandas as pd
from numpy.random import RandomState
from numpy.typing import NDArray

from ohlcv.candles import Floats, utc_index
from ohlcv.clock import MINUTE

BARS = 26_178
START = int(np.datetime64("2024-06-01", "ns").astype(np.int64))
BAR_LENGTH = 15 * MINUTE

_DAY = 96  # bars
_STEPS = 16  # of the path inside a bar
# A continuous path reaches beyond its samples by this many of a step's deviations, on average
# (Broadie, Glasserman and Kou). Without it, stops would fill at prices that the path had jumped.
_OVERSHOOT = 0.5826

_CALM = 0.0022  # the deviation of a quiet bar's return
_STORM_GAP = (250, 420)  # bars from one storm's start to the next
_STORM_LENGTH = (100, 140)
_STORM = 2.0  # times the calm volatility
_BURST_CHANCE = 0.12  # that a bar in a storm is a burst
_BURST = 2.0  # times the storm's volatility

_REBOUND = 2.0  # in deviations of the climax bar
_REBOUND_BARS = 6
_FADE_BARS = 2 * _DAY


def simulate(seed: int, *, rebound: bool) -> pd.DataFrame:
    """The bars for a seed. With or without the rebound, volume and climaxes are the same."""
    # Unlike Generator's, the stream of RandomState is fixed across NumPy's versions.
    random = RandomState(seed)
    volatility, bursts = _volatility(random)
    step = volatility[:, None] / np.sqrt(_STEPS)
    # Log returns. Taking off half the variance makes the price itself fair.
    moves = step * random.standard_normal((BARS, _STEPS)) - step**2 / 2
    bars = _bars(moves, step[:, 0])

    spread = np.log(bars["high"] / bars["low"]) / _CALM
    volume = 5_000 * spread * np.where(bursts, 3, 1) * np.exp(0.2 * random.standard_normal(BARS))

    if rebound:
        drift = _rebounds(np.where(bursts & _absorbs_selling(bars), volatility, 0))
        bars = _bars(moves + drift[:, None] / _STEPS, step[:, 0])
    # Rounding also hides the last digit of exp, in which processors differ.
    columns = {name: prices.round(3) for name, prices in bars.items()}
    times = START + BAR_LENGTH * np.arange(BARS, dtype=np.int64)
    return pd.DataFrame({**columns, "volume": volume.round()}, index=utc_index(times))


def _volatility(random: RandomState) -> tuple[Floats, NDArray[np.bool_]]:
    """Each bar's deviation, and which bars are bursts. A storm comes every few days."""
    stormy = np.zeros(BARS, dtype=np.bool_)
    start = 0
    while (start := start + int(random.uniform(*_STORM_GAP))) < BARS:
        stormy[start : start + int(random.uniform(*_STORM_LENGTH))] = True
    bursts = stormy & (random.uniform(size=BARS) < _BURST_CHANCE)
    mood = _smooth(random.standard_normal(BARS), _DAY // 2)
    storm = 1 + (_STORM - 1) * _smooth(stormy.astype(np.float64), 6)
    return _CALM * np.exp(1.5 * mood) * storm * np.where(bursts, _BURST, 1), bursts


def _bars(moves: Floats, step: Floats) -> dict[str, Floats]:
    """The prices of bars whose log returns, step by step, are the rows of `moves`."""
    path = np.cumsum(moves).reshape(moves.shape)
    close = path[:, -1]
    open_ = np.append(0, close[:-1])
    high = np.maximum(path.max(axis=1), open_) + _OVERSHOOT * step
    low = np.minimum(path.min(axis=1), open_) - _OVERSHOOT * step
    logs = {"open": open_, "high": high, "low": low, "close": close}
    return {name: 100 * np.exp(values) for name, values in logs.items()}


def _absorbs_selling(bars: dict[str, Floats]) -> NDArray[np.bool_]:
    """Where a bar trades below the week's average and yet closes in the upper half of its range."""
    high, low, close = bars["high"], bars["low"], bars["close"]
    return (low < _smooth(close, 7 * _DAY // 2)) & (close > (high + low) / 2)


def _rebounds(climaxes: Floats) -> Floats:
    """Each bar's drift: a rise that starts after each climax, and is slowly given back."""
    delayed = np.append(0, climaxes[:-1])
    rise = _smooth(_REBOUND * delayed, _REBOUND_BARS)
    return rise - _smooth(rise, _FADE_BARS)


def _smooth(values: Floats, bars: int) -> Floats:
    """An exponential average that forgets over about so many bars."""
    averages = accumulate(values.tolist(), lambda mean, value: mean + (value - mean) / bars)
    return np.fromiter(averages, np.float64, len(values))
