"""Made-up bars, and strategies that use every way to enter and to manage a trade."""

import numpy as np

from evobt import Int, Long, Short, trade, where
from ohlcv.timeframes import HOUR
from tests.backtest.support import NEW_YEAR, make_candles, rules_of


def wander(count=130, *, sessions=False):
    random = np.random.default_rng(3)
    close = 100 + random.normal(0, 1, count).cumsum()
    opening = np.append(100, close[:-1]) + random.normal(0, 0.4, count)
    columns = {
        "open": opening,
        "high": np.maximum(opening, close) + random.random(count),
        "low": np.minimum(opening, close) - random.random(count),
        "close": close,
    }
    bars = np.arange(count)
    hours = bars // 7 * 24 + 14 + bars % 7 if sessions else bars
    return make_candles(columns, times=NEW_YEAR + HOUR * hours, bar_length=HOUR)


def bracketing(self, bars):
    """Stop orders on both sides at once."""
    close, span = bars.close, bars.atr(3)
    both = {"risk": 0.01, "max_leverage": 2, "trail": span, "exit": trade.profit > 0.008}
    return (
        Long(close > 0, enter_stop=close + 0.5, target=close + 2.5, cooldown=self.n - 3, **both),
        Short(close > 0, enter_stop=close - 0.5, stop=close + 0.3, max_bars=2, **both),
    )


def fading(self, bars):
    """Limit orders, some of which the close has already reached, with levels that move."""
    close, mean = bars.close, bars.close.sma(self.n)
    both = {
        "moving_stop": [trade.trailing_stop(0.012), trade.follow(mean, gap=0.7)],
        "moving_target": trade.roi({1: 0.02, 3: 0.004}),
        "trail": 1.6,
        "size": where(close > bars.open, 0.5, 0.25),
    }
    return (
        Long(close > mean - 0.3, enter_limit=mean + 0.5, **both),
        Short(close < mean + 0.3, enter_limit=close + 0.3, cooldown=1, **both),
    )


def mixed(self, bars):
    """Only one side has an order, so when both want to enter neither does."""
    close, mean = bars.close, bars.close.sma(self.n)
    leave = (trade.bars >= 2) & (close < trade.at_signal(close) + 1)
    return (
        Long(
            close > mean - 0.2,
            exit=leave | (close > mean + 2),
            moving_stop=trade.stop_loss(0.01),
            moving_target=trade.take_profit(0.015),
        ),
        Short(
            close < mean + 0.2, enter_stop=bars.low, moving_stop=bars.high + 0.2, target=mean - 2
        ),
    )


def traced(function):
    return rules_of(function, bar_length=HOUR, n=Int(3, 9, default=5))
