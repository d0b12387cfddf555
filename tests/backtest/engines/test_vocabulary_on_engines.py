"""Composed indicators and recursions on each engine, against the host.

tests/features holds the host's values to TA-Lib and to plain loops.
"""

import numpy as np

from backtest.engines.base import open_engine
from backtest.engines.numpy_series import Host
from backtest.window import Window
from features.genes.types import Choice, Int
from features.recursion import recursive
from features.series import exp, where
from features.trade import trade
from strategy.sides import Long
from tests.backtest.support import (
    FREE,
    backtest,
    every_engine,
    make_candles,
    rules_of,
    with_triton,
)

# They read the volume, which may be missing. Each stays below the close, so it is a sound stop.
SHOWN = {
    "rma": lambda b, n: b.volume.rma(n),
    "sample": lambda b, n: b.volume.std(n, sample=True),
    "stoch_rsi": lambda b, n: b.volume.stoch_rsi(n).d,
    "cloud": lambda b, n: b.ichimoku(n, n + 1, 2 * n, n).span_a - b.hlcc4 / 2,
    "cmf": lambda b, n: b.cmf(n),
    "pivot": lambda b, n: where(b.volume.pivot_low(2, n - 3).confirmed, b.volume, 0),
    "level": lambda b, n: b.volume.pivot_high(n, 2).level,
    "linreg": lambda b, n: b.volume.linreg(n),
    "exp": lambda b, n: exp(-b.volume / n).sma(2) + exp(n * b.volume - 700).fillna(1).log() / 99,
    "round": lambda b, n: round(b.volume / n, 1),
    "recursive": lambda b, n: recursive(lambda x: x + (b.volume - x) / n, start=b.volume),
}


def shown_as_stop(self, bars):
    shown = np.nan
    for name, build in SHOWN.items():
        shown = where(self.which == name, build(bars, self.n), shown)
    return Long(enter=True, stop=shown + 200, max_bars=1)


@every_engine
def test_an_engine_has_the_hosts_values(engine):
    rng = np.random.default_rng(2)
    close, volume = 1000 + rng.normal(size=160).cumsum(), rng.uniform(1, 50, 160)
    volume[[90, 120]] = np.nan
    high, low = close + rng.random(160), close - rng.random(160)
    candles = make_candles(
        {"open": close, "high": high, "low": low, "close": close, "volume": volume}
    )
    rules = rules_of(shown_as_stop, which=Choice(list(SHOWN)), n=Int(3, 9))
    opened, window = open_engine(rules, candles, engine=engine, device="cpu"), Window(40, 159)
    for name in SHOWN:
        for n in (3, 8):
            individual = rules.encode({"which": name, "n": n})
            trades = opened.replay(individual, window, FREE).trades
            expected = Host(candles).series(rules.sides[0].stop, rules.values_of(individual))
            bars = 40 + np.flatnonzero(np.isfinite(expected[40:159]))
            assert len(bars) > 50, name
            np.testing.assert_array_equal(trades["entry_bar"] - 1, bars, name)
            np.testing.assert_allclose(trades["stop"], expected[bars], 1e-11, err_msg=name)


@with_triton
def test_exp_and_round_read_the_open_trade(engine):
    def rules(self, bars):
        count = recursive(lambda previous: previous + 1, start=0)
        rising = round(trade.entry_price * (1 - exp(-trade.bars / self.n) / 2))
        overflow = exp(bars.close * self.n * trade.bars * 4)
        return Long(
            enter=(count == 1) & (exp(bars.close / self.n) > 1), moving_stop=(rising, overflow)
        )

    candles = make_candles(
        {"open": [100] * 6, "high": [100] * 6, "low": [85] * 6, "close": [100] * 6}
    )
    result = backtest(engine, rules_of(rules, n=Int(2, 9, default=2)), candles)
    # 50 at the fill, and then 70, 82 and 89, which the low reaches.
    assert result.trades["exit_price"].tolist() == [89]
