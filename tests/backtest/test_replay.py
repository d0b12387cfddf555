"""What a replay records is what the broker traded on."""

import numpy as np
import pandas as pd
import pytest

from backtest.result import held_bars
from evobt import Long, Short, trade
from tests.backtest.support import backtest, make_candles, rules_of
from tests.backtest.wandering import bracketing, fading, mixed, traced, wander


@pytest.mark.parametrize("function", [bracketing, fading, mixed])
def test_a_trade_ends_at_the_first_level_that_it_touches(function):
    rules, candles = traced(function), wander(900)
    result = backtest("numba", rules, candles)
    trades, levels = result.trades, pd.DataFrame(held_bars(result))
    assert levels.groupby("trade").size().tolist() == trades["bars"].tolist()
    assert {"stop", "target"} <= set(trades["reason"])
    for place, rows in levels.groupby("trade"):
        made, bars = trades.iloc[place], rows["bar"].to_numpy()
        sign = 1 if made["side"] == "long" else -1
        good, bad = ("high", "low")[::sign]
        opens, tops, bottoms = (sign * candles.columns[n][bars] for n in ("open", good, bad))
        stops, targets = sign * rows["stop"].to_numpy(), sign * rows["target"].to_numpy()
        if (fill := sign * made["entry_price"]) < opens[0]:  # a limit order, inside the bar
            tops[0] = max(fill, sign * candles.columns["close"][bars[0]])
        opens[0] = fill
        touched = (bottoms <= stops) | (tops >= targets)
        assert touched.tolist() == [False] * (len(bars) - 1) + [
            made["reason"] in ("stop", "target")
        ]
        fills = {"stop": min(opens[-1], stops[-1]), "target": max(opens[-1], targets[-1])}
        if made["reason"] in fills:
            assert sign * made["exit_price"] == pytest.approx(fills[made["reason"]], rel=1e-12)


@pytest.mark.parametrize(("side", "sign"), [(Long, 1), (Short, -1)])
def test_a_moving_stop_only_tightens_and_a_moving_target_goes_both_ways(side, sign):
    def function(self, bars):
        stop, target = bars.close - 5 * sign, bars.close + (9 - trade.bars) * sign
        return side(bars.close == 100, moving_stop=stop, moving_target=target)

    rules = rules_of(function)
    candles = make_candles({"close": 100 + sign * np.array([0, 3, 1, 4, 2])})
    levels = held_bars(backtest("numba", rules, candles))
    assert (sign * (levels["stop"] - 100)).tolist() == [-5, -2, -2, -1]
    assert (sign * (levels["target"] - 100)).tolist() == [9, 11, 8, 10]
