"""What outlives a call, tables and nodes alike, is never given to a call that it does not fit."""

from dataclasses import replace

import numpy as np
import pytest

from backtest.engines.base import open_engine
from backtest.engines.numba.tables import Tables, forget_tables
from backtest.window import Window
from evobt import Int, Long
from features.graph.node import Op, apply, table, walk
from features.graph.numpy_ops import Scalars, scalar_values
from ohlcv.candles import Spans
from ohlcv.timeframes import DAY
from strategy.base import trace
from strategy.builtin import BUILT_IN
from tests.backtest.support import FREE, NEW_YEAR, make_candles, rules_of

WINDOW = Window(50, 999)


def wandering(seed=0):
    return 100 * np.exp(np.random.default_rng(seed).normal(0, 0.01, 1000).cumsum())


def above_its_mean(self, bars):
    return Long(enter=bars.close > bars.close.sma(self.n), max_bars=2)


def score(rules, candles, values):
    population = np.array(values, dtype=np.float64)[:, None]
    return open_engine(rules, candles, engine="numba").score(population, WINDOW, FREE)


def afresh(rules, candles, values):
    forget_tables()
    return score(rules, candles, values)


def test_an_earlier_callers_arrays_are_not_read_again():
    rules = rules_of(above_its_mean, n=Int(2, 40))
    earlier, later = make_candles({"close": wandering()}), make_candles({"close": wandering()})
    expected = afresh(rules, later, [20])
    afresh(rules, earlier, [5])
    earlier.columns["close"][:] = wandering(1)
    assert score(rules, later, [20]).tobytes() == expected.tobytes()


def above_a_longer_mean(self, bars):
    return Long(enter=bars.close > bars.resample("4d").close.sma(self.n), max_bars=2)


def test_bars_that_differ_only_in_their_length_share_no_table():
    rules = rules_of(above_a_longer_mean, n=Int(2, 9))
    daily = make_candles({"close": wandering()})
    shorter = replace(daily, bar_length=DAY // 2)
    expected = afresh(rules, shorter, [3])
    assert afresh(rules, daily, [3]).tobytes() != expected.tobytes()
    for _ in range(5):
        score(rules, daily, [3])
    assert score(rules, shorter, [3]).tobytes() == expected.tobytes()


def test_symbols_that_differ_only_in_when_their_last_bar_ends_share_no_table():
    rules = rules_of(lambda _, bars: Long(bars.other("peer").close > 1))
    firsts = NEW_YEAR + DAY * np.array([0, 31, 60, 91])  # of January to April
    traded = make_candles({"close": [1, 2, 3, 4]}, times=firsts, bar_length=29 * DAY)
    cut = traded.head(2)
    late = replace(cut, spans=Spans(cut.ends + DAY, cut.ends + DAY))

    def bars_held(peer):
        engine = open_engine(rules, replace(traded, others={"peer": peer}), engine="numba")
        return engine.score(np.empty((5, 0)), Window(0, 3), FREE)["bars_held"][0]

    assert [bars_held(cut) for _ in range(200)] == [2] * 200  # by when its table is kept
    assert bars_held(late) == 1


def test_ctrl_c_while_room_is_given_out_spoils_no_later_score(monkeypatch):
    rules, candles = rules_of(above_its_mean, n=Int(2, 40)), make_candles({"close": wandering()})
    expected = afresh(rules, candles, [5, 20])
    afresh(rules, candles, [5])  # it is kept when it is asked for again

    def interrupt(tables, name, value):
        if name == "_used" and value:
            raise KeyboardInterrupt
        vars(tables)[name] = value

    with monkeypatch.context() as patch:
        patch.setattr(Tables, "__setattr__", interrupt)
        with pytest.raises(KeyboardInterrupt):
            score(rules, candles, [5])
    for _ in range(3):
        assert score(rules, candles, [5, 20]).tobytes() == expected.tobytes()


class Alike:
    inputs = ()

    def __repr__(self):
        return "alike"


def test_a_node_above_a_table_holds_that_very_table():
    for contents in (Alike(), Alike()):
        node = apply(Op.SQRT, apply(Op.ABS, table(contents)))
        assert node.args[0].args[0].value is contents


def test_prepared_scalars_equal_those_from_the_graph():
    rules = trace(BUILT_IN["seller_exhaustion"], DAY // 96)
    roots = [node for node in walk(rules.roots) if not node.varies]
    scalars, random = Scalars(roots), np.random.default_rng(0)
    for count in (7, 1):
        genes = {g.name: [g.from_unit(u) for u in random.random(count)] for g in rules.genes}
        values = scalar_values(roots, genes)
        expected = np.column_stack([np.broadcast_to(values[root], count) for root in roots])
        np.testing.assert_array_equal(scalars.rows(genes, count), expected)
