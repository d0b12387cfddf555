"""A few candles for each rule of docs/instruments.md, with the values worked out by hand."""

from math import nan

import pytest

from backtest.costs import Costs
from backtest.result import backtest_individual
from evobt import Long, trade
from tests.backtest.account.candles import LONG, SHORT, bars, both_sides, run
from tests.backtest.account.ladder import BUY, EXIT, FILLER
from tests.backtest.support import rules_of

LEVERED = {"margin": 0.1, "maintenance_margin": 0.05}


@both_sides
def test_the_multiplier_counts_in_value_profit_and_spread_and_not_in_the_fee_per_unit(side):
    candles = bars(100, 100, 104, side=side, multiplier=5, fee_per_unit=0.3, spread=0.2)
    outcome = run(candles)
    assert outcome.fees == [3 + 5, 3 + 5]
    assert (outcome["units"], outcome["size"], outcome["profit"]) == ([10], [0.5], [200 - 16])


def test_the_least_commission_holds_for_each_fill_and_the_spread_comes_on_top():
    candles = bars(100, 100, 100, 100, fee_per_unit=0.1, min_fee=1.5, spread=0.02)
    outcome = run(candles, market_reduce=(0.1, 1), costs={"fee_bp": 10})
    assert outcome.fees == [2 + 0.1, 1.5 + 0.01, 1.8 + 0.09]


def test_a_rebate_is_paid_unless_there_is_a_least_commission():
    for least, fee in ((0, -1.05), (0.5, 0.5)):
        candles = bars(100, (100, 106, 100, 100), min_fee=least)
        assert run(candles, target=5, costs={"maker_fee_bp": -10}).fees == [least, fee]


def test_entries_adds_and_reductions_are_rounded_down_to_lots():
    outcome = run(bars(100, 100, 100, 100, lot=3), market_add=(0.9, 1), market_reduce=(0.5, 2))
    assert [fill[2] for fill in outcome.fills] == [9, 6, 6, 9]


def test_a_whole_number_of_lots_survives_rounding():
    assert run(bars(100, 100, lot=0.1), units=0.3)["units"] == [0.3]  # 0.3 / 0.1 < 3


def test_a_reduction_of_no_lot_waits_until_an_add_makes_it_one():
    outcome = run(bars(*[100] * 5, lot=5), market_reduce=(0.3, 1), market_add=(1, 2))
    assert outcome.fills[1:3] == [(3, "add", 10, 100), (4, "reduce", 5, 100)]


def test_a_share_of_equity_buys_the_whole_lots_that_it_can_pay_for_at_the_fill():
    def units(open_, lot, fee_bp=0):
        return run(bars(100, open_, lot=lot), sized=True, units=0.5, costs={"fee_bp": fee_bp})[
            "units"
        ]

    assert units(100, 10) == [50]
    assert units(100, 10, fee_bp=1) == [40]
    assert units(80, 10) == [60]
    assert units(101, 50) == []  # it lapses
    assert units(50, 51) == []  # it was dropped, at the expected price


def test_margin_lets_an_order_grow_to_the_equity_over_it():
    assert run(bars(100, 100), units=900)["units"] == [100]
    assert run(bars(100, 100, margin=0.25), units=900)["units"] == [400]


def test_a_spread_column_is_read_at_the_bar_before_or_at_the_fills_own_close():
    spreads = {"spread": [0.2, 0.4, nan, 0.8, 1.6]}
    candles = bars(*[100] * 5, columns=spreads, spread="spread")
    rungs = {"market_add": [(1, 1), (1, 2)]}
    assert run(candles, **rungs).fees == [1, 2, 2, 24]
    assert run(candles, **rungs, fill="close", max_bars=3).fees == [1, 2, 2, 12]
    in_points = bars(*[100] * 5, columns=spreads, spread="spread", spread_unit=0.5)
    assert run(in_points, **rungs).fees == [0.5, 1, 1, 12]


@both_sides
def test_funding_is_paid_at_the_open_on_what_was_held_at_the_close_before(side):
    rates = {"rate": [0.5, 0.5, 0.01, nan, -0.002, 0.5]}
    rows = 100, 100, (110, 130, 110, 130), 100, 100, 100
    outcome = run(
        bars(*rows, side=side, signals={3: EXIT}, columns=rates, funding="rate"), market_add=(1, 1)
    )
    first = 10 * (100 + 10 * side) * 0.01
    assert outcome["holding_cost"] == [side * (first - 4)]
    assert outcome["profit"] == [-100 - side * (first - 4)]


def test_an_entry_at_a_close_pays_the_next_bars_funding_and_not_its_own():
    candles = bars(100, 100, 100, columns={"rate": [0.5, 0.01, 0.5]}, funding="rate")
    assert run(candles, fill="close", max_bars=1)["holding_cost"] == [10]


def test_funding_is_paid_on_a_filler():
    candles = bars(
        100, 100, 100, 100, signals={2: FILLER}, columns={"rate": [0, 0, 0.01, 0]}, funding="rate"
    )
    assert run(candles).equity == [10_000, 10_000, 9_990, 9_990]


@both_sides
def test_order_prices_are_rounded_away_from_the_last_close(side):
    candles = bars(
        100, 100, (100, 104.5, 96.5, 100), (100, 100, 94.5, 100), 100, side=side, tick=0.5
    )
    rungs = {"stop_add": (1, 1.1), "limit_reduce": [(0.5, 4.1), (0.1, 4.6)], "limit_add": (1, -3.1)}
    assert run(candles, **rungs, stop=-5.1).fills[1:] == [
        (2, "add", 10, 101.5),
        (2, "reduce", 10, 104.5),
        (2, "add", 10, 96.5),
        (3, "exit", 20, 94.5),
    ]


@pytest.mark.parametrize("high", [100.1, 100.3, 100.6, 100.7])
def test_a_high_on_the_tick_of_the_target_reaches_it(high):
    outcome = run(bars(100, (100, high, 100, 100), tick=0.1), target=high - 100)
    assert outcome.fills[1] == (1, "exit", 10, high)


@both_sides
def test_a_taker_slips_by_ticks_and_a_maker_does_not(side):
    candles = bars(100, 100, (100, 106, 100, 100), side=side, tick=0.25, slippage_ticks=2)
    outcome = run(candles, stop_add=(1, 2), limit_reduce=(0.5, 5))
    assert [fill[3] for fill in outcome.fills] == [100.5, 102.5, 105, 99.5]


@both_sides
@pytest.mark.parametrize(
    "terms",
    [{}, {"fee_per_unit": 0.2, "spread": 0.3, "multiplier": 2}, {"min_fee": 25, "spread": 0.3}],
)
def test_a_net_target_leaves_that_profit_on_all_that_the_trade_has_cost(side, terms):
    candles = bars(100, 100, (98, 98, 95, 95), (95, 120, 95, 95), side=side, **terms)
    costs = {"maker_fee_bp": 10, "taker_fee_bp": 30, "slippage_bp": 20}
    outcome = run(candles, limit_add=(1, -4), keep=0.03, costs=costs)
    bought = outcome.result.fills[:2]
    value = terms.get("multiplier", 1) * (bought["units"] * bought["price"]).sum()
    assert outcome.reasons == ["target"]
    assert outcome["profit"] == [0.03 * (value + side * bought["fee"].sum())]


@pytest.mark.parametrize(
    ("side", "terms", "net_profit"),
    [
        (LONG, {}, (1089 * 0.99 - 1020.1) / 1020.1),  # bought at 101 and sold at 108.9
        (SHORT, {}, (980.1 - 909 * 1.01) / 980.1),  # sold at 99 and bought at 90.9
        (LONG, {"min_fee": 20, "spread": 1}, (1089 - 25 - 1035) / 1035),
    ],
)
def test_net_profit_is_what_leaving_at_this_close_would_make(side, terms, net_profit):
    candles = bars(100, (100, 110, 100, 110), 110, 110, side=side, **terms)
    for bound, reason in ((net_profit - 1e-9, "signal"), (net_profit + 1e-9, "end")):
        assert run(candles, net_exit=bound, costs={"fee_bp": 100, "slippage_bp": 100}).reasons == [
            reason
        ]


def test_a_net_roi_is_kept_after_both_fees():
    def rules(self, bars):
        return Long(bars.volume == BUY, moving_target=trade.roi({0: 0.5, 2: 0.02}, net=True))

    traced, candles = rules_of(rules), bars(100, *[(100, 110, 100, 100)] * 4)
    costs = Costs(100, 0, maker_fee_bp=50)
    result = backtest_individual(
        traced, candles, traced.defaults, start=None, end=None, costs=costs
    )
    assert result.trades["exit_price"].tolist() == pytest.approx([101 * 1.02 / 0.995])
    assert result.trades["bars"].tolist() == [3]
    assert result.metrics["total_return"] == pytest.approx(0.02)


def test_a_long_is_liquidated_at_a_low_that_leaves_less_than_its_maintenance_margin():
    # 500 units need 25 times the price, and 10,000 - 500 * (100 - price) is that at 84.21.
    assert run(bars(100, (100, 100, 84.3, 100), 100, **LEVERED), units=500).reasons == ["end"]
    candles = bars(100, (100, 120, 84.2, 100), 100, **LEVERED)
    outcome = run(candles, units=500, target=10, limit_reduce=(0.5, 1))
    assert outcome.fills[1:] == [(1, "exit", 500, 84.2)]
    assert (outcome.reasons, outcome.equity) == (["liquidation"], [10_000, 2_100, 2_100])
    assert (outcome["best"], outcome["worst"]) == ([0], [-0.158])


def test_a_short_is_liquidated_sooner_as_its_margin_grows_with_the_price():
    # 10,000 - 500 * (price - 100) is 25 times the price at 114.29.
    for low, reason in ((85.8, "end"), (85.7, "liquidation")):
        candles = bars(100, (100, 100, low, 100), 100, side=SHORT, **LEVERED)
        assert run(candles, units=500).reasons == [reason]


def test_a_liquidation_is_a_takers_fill_and_trading_goes_on():
    candles = bars(100, (100, 100, 85, 100), 100, signals={1: BUY}, **LEVERED)
    outcome = run(
        candles, units=500, costs={"maker_fee_bp": 0, "taker_fee_bp": 10, "slippage_bp": 100}
    )
    assert outcome.fills[:2] == [(1, "entry", 500, 101), (1, "exit", 500, 84.15)]
    assert outcome.result.trades["profit"][0] == pytest.approx(-8_425 - 50.5 - 42.075)
    assert outcome.reasons[0] == "liquidation"
    assert outcome.fills[2][:2] == (2, "entry")


def test_a_stop_above_the_margin_call_saves_the_position_and_one_below_does_not():
    candles = bars(100, (100, 100, 50, 100), **LEVERED)
    for stop, reason in ((-15, "stop"), (-17, "liquidation")):
        outcome = run(candles, units=500, stop=stop)
        assert (outcome.reasons, outcome["exit_price"]) == ([reason], [100 + stop])


def test_a_gap_is_liquidated_at_the_open_if_the_stop_is_there_and_beyond_the_equity_is_ruin():
    for open_, reason, left in ((82, "liquidation", 1_000), (70, "ruin", 0)):
        outcome = run(bars(100, 100, (open_, 100, 60, 100), **LEVERED), units=500, stop=-5)
        assert (outcome.reasons, outcome.equity) == ([reason], [10_000, 10_000, left])


def test_adds_fill_in_their_order_before_a_liquidation_that_they_bring_about():
    candles = bars(100, 100, (100, 103, 89, 100), **LEVERED)
    assert run(candles, units=200).reasons == ["end"]
    outcome = run(candles, units=200, limit_add=(1, -5), stop_add=(1, 2), market_add=(0.5, 1))
    adds = [(2, "add", 100, 100), (2, "add", 200, 102), (2, "add", 200, 95)]
    assert outcome.fills[1:] == [*adds, (2, "exit", 700, 89)]
    assert (outcome.reasons, outcome["profit"]) == (["liquidation"], [-7_100])


def test_the_adds_costs_count_towards_a_liquidation():
    # At 78, 2,200 is left, less the fees, and 400 units need 1,560.
    for fee, reason in ((1.5, "end"), (1.7, "liquidation")):
        candles = bars(100, 100, (100, 100, 78, 100), **LEVERED, fee_per_unit=fee)
        assert run(candles, units=200, limit_add=(1, -5)).reasons == [reason]


def test_a_portfolio_is_tested_with_all_positions_at_their_worst_at_once():
    dip, calm = (100, 100, 84, 100), (100, 100, 99, 100)
    alone = {"A": bars(100, dip, 100, **LEVERED), "B": bars(100, calm, 100, **LEVERED)}
    assert run(alone, units=250).reasons == ["end", "end"]
    outcome = run(alone | {"B": bars(100, dip, 100, side=SHORT, **LEVERED)}, units=250)
    assert outcome.reasons == ["liquidation", "liquidation"]
    assert outcome.equity == [10_000, 2_000, 2_000]


def test_a_position_without_the_key_counts_in_the_equity_and_is_not_liquidated():
    symbols = {
        "A": bars(100, (100, 100, 98, 100), 100, **LEVERED),
        "B": bars(100, (100, 100, 66, 100), 100, margin=0.1),
    }
    outcome = run(symbols, units=250)  # 1,000 is left, and A needs 1,225
    assert (outcome.reasons, outcome["profit"]) == (["liquidation", "end"], [-500, 0])


def test_without_the_key_equity_is_tested_only_at_closes():
    outcome = run(bars(100, (100, 100, 50, 101), 101, margin=0.1), units=500)
    assert (outcome.reasons, outcome.equity) == (["end"], [10_000, 10_500, 10_500])
