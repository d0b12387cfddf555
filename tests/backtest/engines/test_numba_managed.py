"""The generated `manage` works on four closes at once, and the simulator on stretches of them."""

import numpy as np
import pytest

from backtest.engines.base import open_engine
from backtest.engines.compiler.lowering import EXPRESSIONS
from backtest.engines.numba.codegen import LANE_EXPRESSIONS
from backtest.engines.numba.layout import CLOSES
from backtest.records import Reason
from backtest.window import Window
from evobt import Int, Long, maximum, minimum, trade, where
from features.graph.node import Op, walk
from features.series import compute
from tests.backtest.support import FREE, make_candles, rules_of


def one_operation(self, bars):
    """The target is 100 more than an operation's result on the volume and the volume before it."""
    x, y = (each + 0 * trade.bars for each in (bars.volume, bars.volume.ago(1)))
    results = [
        *(x - y, x / y, minimum(x, y), maximum(x, y), x.abs(), x.sqrt(), x.log()),
        *(compute(Op.FLOOR, x), where((x < y) | (x <= -1), 1, 2), x.exp()),
    ]
    target = 0
    for number, result in enumerate(results):
        target = where(self.operation == number, result, target)
    return Long(enter=True, moving_target=100 + target, exit=(x > 50) & (y > 50), max_bars=1)


def test_every_operation_on_the_open_trade_is_as_numpy_has_it():
    volume = np.random.default_rng(0).choice([-2.5, -1, 0, 0.75, 3.25, np.nan], 300)
    flat = np.full(len(volume), 50.0)
    candles = make_candles({"close": flat, "high": 4 * flat, "volume": volume})
    rules = rules_of(one_operation, operation=Int(0, 9))
    used = {node.op for node in walk(rules.roots) if node.reads_trade}
    assert used >= set(LANE_EXPRESSIONS) == set(EXPRESSIONS)

    x, y = volume[1:-1], volume[:-2]
    with np.errstate(all="ignore"):
        results = [
            *(x - y, np.where(y == 0, np.nan, x / y), np.minimum(x, y), np.maximum(x, y)),
            *(np.abs(x), np.sqrt(x), np.where(x > 0, np.log(x), np.nan), np.floor(x)),
            np.where((x < y) | (x <= -1), 1, np.where(np.isnan(x + y), np.nan, 2)),
            np.exp(x),
        ]
    engine = open_engine(rules, candles, engine="numba")
    for number, result in enumerate(results):
        trades = engine.replay(np.array([float(number)]), Window(1, len(volume) - 1), FREE).trades
        reached = np.where(trades["reason"] == Reason.TARGET, trades["exit_price"], np.nan)
        np.testing.assert_allclose(reached, 100 + result, rtol=1e-15, err_msg=str(number))


def trailed(self, bars):
    return Long(enter=bars.close < 101, moving_stop=trade.best - 5)


@pytest.mark.parametrize("after", [0, 1, CLOSES])
def test_a_stop_holds_on_every_bar_of_a_stretch_and_up_to_the_last(after):
    rules = rules_of(trailed)
    for fall in range(2, 2 * CLOSES + 3):
        close = 100.0 + np.arange(fall + 1 + after)
        low = np.where(np.arange(len(close)) == fall, 1.0, close)
        engine = open_engine(rules, make_candles({"close": close, "low": low}), engine="numba")
        (only,) = engine.replay(np.empty(0), Window(0, len(close) - 1), FREE).trades
        assert (only["reason"], only["exit_bar"]) == (Reason.STOP, fall)
        assert only["exit_price"] == close[fall - 1] - 5
