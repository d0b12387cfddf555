"""The money that fills made at bad prints, in cases that can be worked out by hand."""

from dataclasses import replace

import numpy as np
import pytest

from backtest.costs import Costs
from backtest.result import backtest_individual
from evobt import Add, Long, Reduce, Short
from features.graph.node import const
from ohlcv.instruments import Instrument
from ohlcv.loader import open_candles
from ohlcv.panel import join
from optimizer.validation.bad_prints import BadPrints, bad_print_gain
from tests.backtest.support import FREE, make_candles, rules_of
from tests.ohlcv.quality.test_prints import calm, walk

BAD_OPEN, BAD_CLOSE, BAD_LOW = (96, 100.5, 96, 100), (100, 100.5, 96, 96), (100, 100.5, 80, 100)
BAR_30 = "2024-01-31T00:00:00Z"


def bars_of(*changed, signal=29, mirrored=False):
    return make_candles(calm(*changed, mirrored=mirrored) | {"volume": np.arange(60) == signal})


def traded(candles, side=Long, costs=FREE, **parts):
    rules = rules_of(lambda _, bars: side(enter=bars.volume > 0, max_bars=3, units=10, **parts))
    rules = replace(rules, has_instruments=bool(candles.instrument))
    rules = rules if candles.columns else rules.in_portfolio(const(3))
    result = backtest_individual(rules, candles, rules.defaults, start=None, end=None, costs=costs)
    assert len(result.fills)
    return bad_print_gain(result, candles)


def at_bar_30(gain, fills=1):
    return BadPrints(fills, pytest.approx(gain), BAR_30)


@pytest.mark.parametrize(
    ("side", "mirrored", "gain"),
    [(Long, False, 40), (Long, True, -40), (Short, False, -40), (Short, True, 40)],
)
def test_an_entry_or_an_exit_at_a_bad_open(side, mirrored, gain):
    assert traded(bars_of(BAD_OPEN, mirrored=mirrored), side) == at_bar_30(gain)
    assert traded(bars_of(BAD_OPEN, signal=26, mirrored=mirrored), side) == at_bar_30(-gain)


def test_orders_that_only_a_bad_low_reached():
    assert traded(bars_of(BAD_LOW), enter_limit=97) == at_bar_30(30)
    assert traded(bars_of(BAD_LOW), stop=95) == at_bar_30(-50)
    held = bars_of(BAD_LOW, signal=28)
    assert traded(held, add=[Add(limit=98), Add(2, limit=97)]) == at_bar_30(20 + 60, fills=2)
    assert traded(held, Short, reduce=Reduce(0.5, limit=98)) == at_bar_30(10)


def test_a_bad_close_and_the_open_that_repeats_it():
    assert traded(bars_of(BAD_CLOSE, signal=30), fill="close") == at_bar_30(40)
    assert traded(bars_of(BAD_CLOSE, signal=30)) == BadPrints()
    assert traded(bars_of(BAD_CLOSE, BAD_OPEN, signal=30)).gain == pytest.approx(40)


def test_a_sound_fill_in_a_bad_bar_does_not_count_though_it_slips():
    assert traded(bars_of(BAD_LOW), Short, Costs(slippage_bp=50)) == BadPrints()
    assert traded(bars_of(BAD_OPEN, signal=30), fill="close") == BadPrints()


def test_a_multiplier_counts():
    future = replace(bars_of(BAD_OPEN), instrument=Instrument(multiplier=5, lot=1))
    assert traded(future) == at_bar_30(200)


def test_each_symbol_of_a_portfolio_answers_for_its_own_bars():
    late = bars_of((97, 100.5, 97, 100)).take(slice(10, None))
    sound = bars_of((99.6, 100.5, 99.5, 100))
    assert traded(join({"a": sound, "b": bars_of(BAD_OPEN), "c": late})) == at_bar_30(70, fills=2)


def test_bad_opens_explain_the_profit_of_a_deep_limit():
    def deep(_, bars):
        return Long(enter=bars.close > 0, enter_limit=bars.close - 2 * bars.atr(14), max_bars=1)

    candles = open_candles(walk(0.015)[0])
    rules = rules_of(deep, bar_length=candles.bar_length)
    result = backtest_individual(rules, candles, rules.defaults, start=None, end=None, costs=FREE)
    assert 0.7 < bad_print_gain(result, candles).gain / result.trades["profit"].sum() < 1.2
