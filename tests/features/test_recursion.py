"""`recursive` against plain loops and the built-in recurrences, and wherever a series can go."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import talib

import evobt
from backtest.plots.indicators import read_indicators
from features.describe import describe
from features.errors import StrategyError
from features.graph.node import Op
from features.graph.numpy_ops import OPERATIONS, scalar_values
from features.indicators.recurrence import BAR_BY_BAR
from features.recursion import recursive
from features.series import exp, log, maximum, minimum, sqrt, where
from features.trade import trade
from features.warmup import warmup
from strategy.sides import Long
from tests.backtest.support import make_candles, rules_of
from tests.features.test_vocabulary import BARS, NAN, WALK, N, assert_equal, of, values


def smoothed(x, n):
    return recursive(lambda previous: previous + (x - previous) / n, start=x)


def total(x):
    return recursive(lambda previous: previous + x, start=0)


def test_a_mean_with_a_gene_equals_that_of_pandas():
    for n in (2, 9):
        expected = pd.Series(WALK.columns["close"]).ewm(alpha=1 / n, adjust=False).mean()
        np.testing.assert_allclose(values(smoothed(BARS.close, N), WALK, n), expected, 1e-13)


def test_supertrend_from_three_values_that_read_each_other():
    close, distance = BARS.close, N / 4 * BARS.atr(N)
    above, below = BARS.hl2 + distance, BARS.hl2 - distance

    def supertrend(upper, lower, up):
        upper = where(close.ago(1) > upper, above, minimum(upper, above))
        lower = where(close.ago(1) < lower, below, maximum(lower, below))
        return upper, lower, (close > upper) | (up & (close >= lower))

    upper, lower, up = recursive(supertrend, start=(above, below, True))
    for n in (4, 10):
        expected = values(BARS.supertrend(N, N / 4).line, WALK, n)
        assert_equal(values(where(up, lower, upper), WALK, n), expected)
    assert describe(lower._node).startswith("supertrend[1](")


def test_heikin_ashi():
    first = (BARS.open + BARS.close) / 2
    open_, _ = recursive(lambda o, c: ((o + c) / 2, BARS.ohlc4), start=(first, first))
    np.testing.assert_allclose(values(open_, WALK), values(BARS.heikin_ashi.open, WALK), 1e-14)


def test_the_start_stands_in_wherever_the_previous_value_is_missing():
    bars = {"close": [1] * 6, "volume": [NAN, 1, 2, NAN, 4, 8]}
    assert_equal(of(lambda b: total(b.volume), **bars), [NAN, 1, 3, NAN, 4, 12])
    assert_equal(of(lambda b: total(b.volume.fillna(0)), **bars), [0, 1, 3, 3, 7, 15])
    assert_equal(of(lambda b: total(1), **bars), [1, 2, 3, 4, 5, 6])


def test_a_condition_can_latch_and_is_unknown_where_its_step_is():
    def latch(b):
        held = recursive(lambda on: (b.volume > 8) | (on & (b.volume > 2)), start=False)
        return where(held, 1, 0)

    volume = [5, 9, 5, 1, 5, 9, NAN, 5]
    assert_equal(of(latch, close=[1] * 8, volume=volume), [0, 1, 1, 0, 0, 1, NAN, 0])


def test_older_values_and_their_warmup():
    series = recursive(lambda x: x + x.ago(N), start=BARS.close)
    candles = make_candles({"close": [1] * 7})
    assert_equal(values(series, candles, 1), [NAN, 2, 3, 5, 8, 13, 21])
    assert_equal(values(series, candles, 0), [2, 4, 8, 16, 32, 64, 128])
    assert_equal(values(series, candles, 9), [NAN] * 7)
    for root, first in [(series, 3), (smoothed(BARS.close.sma(N), 5), 2)]:
        start = warmup([root._node])
        assert scalar_values([start], {"n": 3})[start] == first


def test_every_operation_means_in_the_loop_what_it_means_outside():
    assert set(OPERATIONS) - BAR_BY_BAR == {Op.FILL}  # which users cannot write

    def each(x, y):
        numbers = x + y, x - y, x * y, x / y, minimum(x, y), maximum(x, y), abs(x), x // 1
        tests = (x < y) | (x <= 0), (x < y) & (y > 0)
        return [*numbers, sqrt(x), log(x), exp(x), *(where(c, 1, 0) for c in tests)]

    odd = [NAN, -2.5, 0, 1, 3.5, 800]
    x, y = np.repeat(odd, 6), np.tile(odd, 6)
    candles = make_candles({"close": [1] * 36, "volume": [1] * 36, "x": x, "y": y})
    x, y = BARS.column("x"), BARS.column("y")
    expected = each(x, y)
    # A value that is always missing is always its start.
    found = recursive(lambda a, b, *_: [NAN, NAN, *each(a, b)], start=[x, y, *[0] * len(expected)])
    for inside, outside in zip(found[2:], expected, strict=True):
        np.testing.assert_allclose(values(inside, candles), values(outside, candles), 1e-15)


def test_later_bars_change_nothing():
    series = smoothed(BARS.close, N)
    whole = values(series, WALK, 5)
    for count in (1, 2, 77):
        assert_equal(values(series, WALK.head(count), 5), whole[:count])


def test_it_steps_once_for_each_of_the_bars_that_it_reads():
    volume, slow = WALK.columns["volume"][:48], BARS.resample("4h")
    sums = np.cumsum(volume.reshape(-1, 4).sum(1))
    expected = np.r_[[NAN] * 3, np.repeat(sums, 4)][:48]
    np.testing.assert_allclose(values(total(slow.volume), WALK.head(48)), expected, 1e-13)
    assert total(slow.resample("1d").volume * N)._timeline == slow.resample("1d")._timeline
    # With a series of the traded bars in it, it steps with those.
    mixed = total(slow.volume * 0 + BARS.volume)
    expected = np.r_[[NAN] * 3, np.cumsum(volume[3:])]
    np.testing.assert_allclose(values(mixed, WALK.head(48)), expected, 1e-13)


def test_several_values_on_longer_bars_of_which_none_has_closed():
    slow = BARS.resample("1w").close
    first, second = recursive(lambda a, b: (slow, a), start=(0, 0))
    assert_equal(values(first + second, WALK.head(3)), [NAN] * 3)


def test_one_recursion_may_be_built_inside_another():
    def nested(b):
        return recursive(lambda x: x + total(b.close), start=0)

    assert_equal(of(nested, close=[1, 1, 1]), [1, 3, 6])


def test_the_digest_goes_by_the_formula_alone():
    digest = smoothed(BARS.close, N)._node.digest
    close = BARS.close
    assert recursive(lambda e: e + (close - e) / N, start=close)._node.digest == digest
    others = [
        recursive(lambda e: e + (e - close) / N, start=close),
        recursive(lambda e: e + (close - e) / N, start=0),
        recursive(lambda e: e + (close - e) / N, start=1),
        smoothed(BARS.open, N),
    ]
    assert len({digest, *(each._node.digest for each in others)}) == 5
    assert pickle.loads(pickle.dumps(smoothed(close, N)._node)).digest == digest
    assert digest.hex() == "2373e2cca3090a917ea02a900a424eba"  # stored runs hold it


class Crossing(evobt.Strategy):
    n = evobt.Int(3, 40, default=10)

    def line(self, close):
        return smoothed(close, self.n)

    def rules(self, bars):
        line = self.line(bars.close)
        return Long(enter=bars.close > line, exit=bars.close < line, priority=line / bars.close)


@evobt.indicator
def by_hand(close, n):
    out, previous = [], close[0]
    for price in close:
        out.append(previous := previous + (price - previous) / n)
    return out


class ByHand(Crossing):
    def line(self, close):
        return by_hand(close, self.n)


def test_a_portfolio_trades_as_with_the_same_loop_under_indicator():
    ours, theirs = (
        evobt.backtest(strategy, universe="demo:basket", max_positions=3, end="2016-01-01")
        for strategy in (Crossing, ByHand)
    )
    assert len(ours.trades) > 30
    pd.testing.assert_frame_equal(ours.trades, theirs.trades)


def test_workers_search_as_this_process_does():
    here, there = (
        evobt.optimize(Crossing, "demo:sp500", population=8, generations=1, seed=1, workers=count)
        for count in (1, 2)
    )
    assert (here.params, here.train.metrics) == (there.params, there.train.metrics)


def test_check_finds_no_fault_and_the_chart_draws_it_over_the_price():
    assert evobt.check(Crossing, "demo:sp500").ok
    rules = rules_of(lambda self, b: Long(b.close > smoothed(b.close, self.n)), n=evobt.Int(3, 9))
    (price,) = read_indicators(rules, WALK, rules.encode({"n": 5}))
    assert list(price.lines) == ["recursive(close, 5)"]
    assert_equal(price.lines["recursive(close, 5)"], values(smoothed(BARS.close, N), WALK, 5))


def leaked(bars):
    kept = []
    recursive(lambda x: kept.append(x) or x + bars.close, start=0)
    return kept[0]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda b: recursive(b.close, start=0), "takes a function"),
        (lambda b: recursive(lambda x, y: x + y, start=0), "for each start, and there is 1"),
        (lambda b: recursive(lambda: 1, start=()), "there are 0"),
        (lambda b: recursive(lambda x, y: x + y, start=(0, 0)), "2, not 1"),
        (lambda b: recursive(lambda x: None, start=0), "but it is None"),
        (lambda b: recursive(lambda x: x > b.close, start=0), "Start it at True or False"),
        (lambda b: recursive(lambda x: b.close, start=True), "must be a condition"),
        (lambda b: recursive(lambda x: x.sma(3), start=b.close), "to the result of recursive"),
        (lambda b: recursive(lambda x: x.wma(3), start=b.close), "to the result of recursive"),
        (lambda b: recursive(lambda x: b.close.sma(x), start=3), "the same at every bar"),
        (lambda b: recursive(lambda x: x.ago(-1), start=b.close), "would read the future"),
        (lambda b: recursive(lambda x: x + b.close.ago(-1), start=0), "would read the future"),
        (lambda b: recursive(lambda x: max(x, b.close), start=0), r"maximum\(a, b\)"),
        (lambda b: recursive(lambda x: x + trade.best, start=0), "`trade` has no history"),
        (lambda b: recursive(lambda x: total(x), start=0), "previous value of another"),
        (leaked, "outside its function"),
    ],
)
def test_a_mistake_is_explained(build, message):
    with pytest.raises(StrategyError, match=message) as error:
        rules_of(lambda _, bars: Long(enter=build(bars) > 0))
    assert "test_recursion.py, line" in str(error.value)


def test_the_manuals_recursions_are_what_they_say():
    page = (Path(__file__).parents[2] / "docs" / "indicators.md").read_text(encoding="utf-8")
    scope = {"bars": BARS}
    exec(page.split("## Recursions")[1].split("```python")[1].split("```")[0], scope)
    line = where(scope["up"], scope["lower"], scope["upper"])
    assert_equal(values(line, WALK), values(BARS.supertrend(10, 3).line, WALK))
    kama = talib.KAMA(np.array(WALK.columns["close"]), 10)
    np.testing.assert_allclose(values(scope["kama"], WALK)[300:], kama[300:], 1e-4)
