"""freqtrade's ROI table counts minutes and is after fees, where `roi` counts bars."""

import pytest

from backtest.costs import Costs
from features.errors import StrategyError
from features.genes.types import Int
from features.trade import trade
from ohlcv.support.notices import collecting
from ohlcv.timeframes import MINUTE
from strategy.sides import Long, Short
from tests.backtest.support import backtest, make_candles, rules_of

FEE = 0.001
QUARTER = 15 * MINUTE


def traced(target, kind=Long, bar_length=QUARTER):
    def rules(self, bars):
        return kind(enter=bars.volume > 1, moving_target=target(self))

    return rules_of(rules, bar_length=bar_length, wait=Int(1, 90, default=31))


def only_trade(target, kind=Long):
    """Entered at 100, among bars that all open there and reach 3% either way."""
    prices = {"open": 100, "high": 103, "low": 97, "close": 100}
    columns = {name: [price] * 9 for name, price in prices.items()} | {"volume": [2] + [1] * 8}
    candles = make_candles(columns, bar_length=QUARTER)
    costs = Costs(fee_bp=FEE * 1e4, slippage_bp=0)
    (row,) = backtest("numba", traced(target, kind), candles, costs=costs).trades.to_dict("records")
    return (row["exit_time"] - row["entry_time"]).total_seconds() / 60, row["exit_price"]


@pytest.mark.parametrize(
    ("table", "minutes"),
    [
        (lambda s: {"0": 0.04, "30": 0.02, "60": 0.01}, 30),
        (lambda s: {60: 0.01, 30: 0.02, 0: 0.04}, 30),
        (lambda s: {"0": 0.04, "31": 0.02}, 45),  # not begun at the open after 30 minutes
        (lambda s: {"0": 0.04, "14": 0.02, "3": 0.025}, 15),
        (lambda s: {"0": 0.04, "1h": 0.02}, 60),
        (lambda s: [(0, 0.04), (s.wait, 0.02)], 45),
    ],
)
def test_times_are_minutes_and_profits_are_after_fees(table, minutes):
    held, price = only_trade(lambda s: trade.minimal_roi(table(s)))
    assert held == minutes
    assert price == pytest.approx(100 * (1 + FEE) * 1.02 / (1 - FEE), rel=1e-12)


@pytest.mark.parametrize("kind", [Long, Short])
def test_a_profit_of_minus_one_leaves_at_the_open(kind):
    assert only_trade(lambda s: trade.minimal_roi({"0": 100, "45": -1}), kind) == (45, 100)


@pytest.mark.parametrize("net", [False, True])
def test_roi_refuses_quoted_minutes_with_the_rewrite(net):
    with pytest.raises(StrategyError) as refusal:
        traced(lambda s: trade.roi({"0": 0.04, "30": 0.0215, "60": -1}, net=net))
    assert 'write trade.minimal_roi({"0": 0.04, "30": 0.0215, "60": -1}).' in str(refusal.value)


def test_whole_numbers_still_count_bars_with_a_notice_if_they_look_like_minutes():
    with collecting() as notices:
        as_dict = traced(lambda s: trade.roi({0: 0.04, 30: 0.02, 60: 0.01}))
    (notice,) = notices
    assert "count bars, so 60 is 15h here" in notice
    assert "trade.minimal_roi({0: 0.04, 30: 0.02, 60: 0.01})" in notice
    with collecting() as notices:
        as_pairs = traced(lambda s: trade.roi([(0, 0.04), (30, 0.02), (60, 0.01)]))
        traced(lambda s: trade.roi({0: 0.04, 12: 0.02}))
        traced(lambda s: trade.roi({0: 0.04, 60: 0.02, "1d": 0}))
        traced(lambda s: trade.roi({0: 0.04, 60: 0.02}), bar_length=MINUTE)
    assert not notices
    assert as_dict.roots == as_pairs.roots
