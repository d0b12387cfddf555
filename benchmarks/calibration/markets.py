"""Simulated markets whose truth is known. They share no method with the permutation test's null.

Each bar is cut from a finer path, whose volatility is fixed before the bar begins. With no drift
and no pull the price is a martingale, so no rule has an edge.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ohlcv.candles import Candles, Floats
from ohlcv.timeframes import DAY, YEAR

BAR_LENGTH = DAY // 6
BARS_A_YEAR = YEAR / BAR_LENGTH
VOLATILITY = 0.4  # a year, without jumps

# The planted edge: once this RSI is so far from 50, the price is pulled back until it is at 50.
RSI_WINDOW, BAND = 14, 15.0

_START = int(np.datetime64("2000-01-01", "ns").astype(np.int64))
_STEPS = 8  # of the path inside a bar
_FREEDOM = 5  # of the Student's t that a bar's shock follows
_REACTION, _MEMORY = 0.08, 0.9  # GARCH's alpha and beta
_JUMP = 0.02, 0.06  # the least and the most that a jump takes off the price


@dataclass(frozen=True, kw_only=True)
class Market:
    drift: float = 0.0  # the expected return a year, compounded continuously
    asymmetric: bool = False  # whether only falls raise the volatility
    jumps: float = 0.0  # downward, a year. The price creeps up between them to make them fair
    pull: float = 0.0  # the planted edge's expected return a bar, in deviations of that bar

    def simulate(self, bars: int, random: Generator) -> Candles:
        draws = random.standard_normal((bars, _STEPS))
        tails = np.sqrt((_FREEDOM - 2) / random.chisquare(_FREEDOM, bars))
        deviation = self._deviations(tails * draws.sum(axis=1) / math.sqrt(_STEPS))
        step = (deviation * tails)[:, None] / math.sqrt(_STEPS)
        # Taking off half the variance makes the price fair, rather than its logarithm.
        moves = step * draws - step**2 / 2 + self.drift / (BARS_A_YEAR * _STEPS)

        chance = self.jumps / (BARS_A_YEAR * _STEPS)
        jumps = (random.random(moves.shape) < chance) * random.uniform(*_JUMP, moves.shape)
        leaps = np.log1p(-jumps)
        moves -= math.log1p(-chance * sum(_JUMP) / 2)
        if self.pull:
            pulls = _pulls((moves + leaps).sum(axis=1), self.pull * deviation)
            moves += pulls[:, None] / _STEPS

        ends = np.cumsum(leaps + moves).reshape(moves.shape)
        close = ends[:, -1]
        open_ = np.append(0, close[:-1])
        # The extremes of a Brownian bridge over each step, so that only a jump skips a price.
        up, down = np.sqrt(moves**2 + 2 * step**2 * random.exponential(size=(2, *moves.shape))) / 2
        middles = ends - moves / 2
        high = np.max([(middles + up).max(axis=1), open_, close], axis=0)
        low = np.min([(middles - down).min(axis=1), open_, close], axis=0)
        logs = {"open": open_, "high": high, "low": low, "close": close}
        columns = {name: 100 * np.exp(values) for name, values in logs.items()}
        columns["volume"] = 1e5 * (high - low) * random.lognormal(sigma=0.3, size=bars)
        times = _START + BAR_LENGTH * np.arange(bars, dtype=np.int64)
        return Candles(times, columns, BAR_LENGTH, "a simulation", simulated=True)

    def _deviations(self, shocks: Floats) -> Floats:
        """Each bar's, from the shocks before it: GARCH(1, 1), or its GJR form."""
        reactions = _REACTION * shocks**2 * (2 * (shocks < 0) if self.asymmetric else 1)
        variances = [1.0]
        for reaction in reactions[:-1].tolist():
            variances.append(1 - _REACTION - _MEMORY + (reaction + _MEMORY) * variances[-1])
        return np.asarray(VOLATILITY * np.sqrt(np.array(variances) / BARS_A_YEAR))


def _pulls(returns: Floats, sizes: Floats) -> Floats:
    """What the edge adds to each bar's log return, knowing only the bars before it."""
    pulls, side, price, net, gross = [], 0, 1.0, 0.0, 0.0
    for move, size in zip(returns.tolist(), sizes.tolist(), strict=True):
        pulls.append(side * size)
        change = price * math.expm1(move + side * size)
        price += change
        net += (change - net) / RSI_WINDOW
        gross += (abs(change) - gross) / RSI_WINDOW
        above = 50 * net / gross  # Wilder's RSI, less 50
        if abs(above) > BAND:
            side = -1 if above > 0 else 1
        elif side * above > 0:
            side = 0
    return np.array(pulls)
