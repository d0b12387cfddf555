"""A few candles for each rule of docs/positions.md, with the values worked out by hand."""

import pytest

from ohlcv.timeframes import HOUR
from tests.backtest.account.candles import SHORT, bars, both_sides, run
from tests.backtest.account.ladder import BUY, EXIT, FILLER, SELL

ENTRY = (1, "entry", 10, 100)
MAKER_AND_TAKER = {"maker_fee_bp": 10, "taker_fee_bp": 100, "slippage_bp": 100}
ONE_PERCENT_A_DAY = {"long_rate_pct": 365.25}
EVERY_RUNG = {
    "stop": -10,
    "target": 10,
    "stop_add": [(1, 4), (1, 10)],
    "limit_add": [(1, -10), (2, -3)],
    "limit_reduce": [(0.25, 6), (0.2, 2)],
}


@both_sides
def test_an_open_beyond_the_stop_or_the_target_fills_no_rung(side):
    for open_, reason in ((89, "stop"), (111, "target")):
        candles = bars(100, 100, (open_, 112, 88, 100), side=side)
        outcome = run(candles, **EVERY_RUNG, market_add=(1, 1))
        assert outcome.fills == [ENTRY, (2, "exit", 10, open_)]
        assert outcome.reasons == [reason]


@both_sides
def test_a_bar_that_reaches_the_stop_fills_the_adds_inside_the_levels_and_no_reduction(side):
    outcome = run(bars(100, 100, (100, 111, 89, 100), side=side), **EVERY_RUNG)
    assert outcome.fills == [ENTRY, (2, "add", 10, 104), (2, "add", 20, 97), (2, "exit", 40, 90)]
    assert outcome["profit"] == [-100 - 140 - 140]


@both_sides
def test_a_bar_that_reaches_the_target_fills_the_rungs_on_the_way_up_and_no_limit_add(side):
    outcome = run(bars(100, 100, (100, 111, 91, 100), side=side), **EVERY_RUNG)
    on_the_way = [(2, "reduce", 2, 102), (2, "add", 10, 104), (2, "reduce", 5, 106)]
    assert outcome.fills == [ENTRY, *on_the_way, (2, "exit", 13, 110)]
    assert outcome["profit"] == [204 + 530 + 1430 - 2040]
    assert outcome.reasons == ["target"]


@both_sides
def test_a_bar_between_the_levels_goes_up_first_and_the_trade_is_one_row(side):
    outcome = run(bars(100, 100, (100, 107, 96, 100), 101, side=side), **EVERY_RUNG)
    upwards = [(2, "reduce", 2, 102), (2, "add", 10, 104), (2, "reduce", 5, 106)]
    assert outcome.fills == [ENTRY, *upwards, (2, "add", 20, 97), (3, "exit", 33, 101)]
    assert outcome["units"] == [40]
    assert outcome["entry_price"] == [100 + side * (3980 / 40 - 100)]
    assert outcome["exit_price"] == [100 + side * (4067 / 40 - 100)]
    assert outcome.equity == [10_000, 10_000, 10_054, 10_087]
    assert (outcome["best"], outcome["worst"]) == ([0.07], [-0.04])


@both_sides
def test_at_one_price_a_reduction_goes_before_an_add(side):
    candles = bars(100, 100, (100, 105, 100, 100), side=side)
    outcome = run(candles, stop_add=(1, 5), limit_reduce=(0.5, 5))
    assert outcome.fills[1:3] == [(2, "reduce", 5, 105), (2, "add", 10, 105)]


@both_sides
def test_at_an_open_market_reductions_come_first_then_limit_reductions_and_then_adds(side):
    rungs = {"market_add": (2, 1), "stop_add": (1, 1), "limit_reduce": (0.2, 2)}
    outcome = run(bars(100, 100, 103, side=side), **rungs, market_reduce=(0.1, 1))
    kinds = [("reduce", 1), ("reduce", 2), ("add", 10), ("add", 20), ("exit", 37)]
    assert outcome.fills == [ENTRY, *((2, kind, units, 103) for kind, units in kinds)]


def test_a_market_add_is_a_takers_and_fills_once():
    outcome = run(bars(100, 100, 110, 120, 120), market_add=(0.5, 1), costs=MAKER_AND_TAKER)
    assert outcome.fills == [(1, "entry", 10, 101), (2, "add", 5, 111.1), (4, "exit", 15, 118.8)]
    assert outcome.fees == [10.1, 5.555, 17.82]


def test_a_limit_add_that_the_open_gaps_through_is_a_makers():
    outcome = run(bars(100, 100, 90), limit_add=(1, -5), costs=MAKER_AND_TAKER)
    assert outcome.fills[1] == (2, "add", 10, 90)
    assert outcome.fees == [10.1, 0.9, 17.82]


def test_a_limit_add_that_the_close_had_reached_is_a_takers_and_slips_only_to_its_price():
    for open_, price in ((90, 90.9), (94.5, 95)):
        outcome = run(
            bars(100, (100, 100, 94, 94), open_), limit_add=(1, -5), costs=MAKER_AND_TAKER
        )
        assert outcome.fills[1] == (2, "add", 10, price)
        assert outcome.fees == [10.1, price / 10, 0.198 * open_]


def test_a_limit_reduction_that_the_open_gaps_through_is_a_makers():
    outcome = run(bars(100, 100, 110), limit_reduce=(0.5, 5), costs=MAKER_AND_TAKER)
    assert outcome.fills[1] == (2, "reduce", 5, 110)
    assert outcome.fees == [10.1, 0.55, 5.445]


def test_a_reduction_that_the_entrys_fill_had_reached_is_a_takers_and_slips_only_to_its_price():
    for open_, price in ((110, 108.9), (105.5, 105)):
        outcome = run(bars(100, open_), limit_reduce=(0.5, 5), costs=MAKER_AND_TAKER)
        assert outcome.fills[1] == (1, "reduce", 5, price)
        assert outcome.fees == [0.101 * open_, price / 20, 0.0495 * open_]


@both_sides
def test_on_the_entry_bar_only_reductions_are_live(side):
    outcome = run(bars(100, (100, 107, 96, 100), side=side), **EVERY_RUNG)
    reductions = [(1, "reduce", 2, 102), (1, "reduce", 2.5, 106)]
    assert outcome.fills == [ENTRY, *reductions, (1, "exit", 5.5, 100)]


@both_sides
def test_the_reduction_that_completes_the_shares_sells_what_was_added_since(side):
    candles = bars(100, (100, 102, 100, 100), (100, 109, 90, 100), side=side)
    outcome = run(candles, limit_reduce=[(0.7, 2), (0.3, 6)], stop_add=(1, 4), limit_add=(1, -5))
    assert outcome.fills[1:] == [(1, "reduce", 7, 102), (2, "add", 10, 104), (2, "exit", 13, 106)]
    assert outcome.reasons == ["target"]
    assert (outcome["best"], outcome["worst"]) == ([0.06], [-0.1])


@both_sides
def test_a_trade_that_a_reduction_ends_at_the_open_has_seen_no_more_of_that_bar(side):
    candles = bars(100, 100, (108, 120, 80, 100), side=side)
    for rung, reason, held in (("limit_reduce", "target", 2), ("market_reduce", "signal", 1)):
        outcome = run(candles, **{rung: (1, 1)})
        assert outcome.fills == [ENTRY, (2, "exit", 10, 108)]
        assert (outcome.reasons, outcome["bars"]) == ([reason], [held])
        assert (outcome["best"], outcome["worst"]) == ([0.08], [0])


def test_a_market_reduction_that_ends_the_trade_allows_no_entry_at_that_open():
    outcome = run(bars(100, 100, 100, 100, signals={1: BUY, 2: BUY}), market_reduce=(1, 1))
    assert [fill[:2] for fill in outcome.fills[:3]] == [(1, "entry"), (2, "exit"), (3, "entry")]


def test_an_exit_that_is_due_cancels_the_rungs():
    candles = bars(100, 100, 103, 103, signals={1: EXIT})
    outcome = run(candles, market_add=(1, 1), market_reduce=(0.5, 1), limit_reduce=(0.2, 2))
    assert outcome.fills == [ENTRY, (2, "exit", 10, 103)]


def test_no_rung_fills_on_a_filler():
    outcome = run(
        bars(100, 100, 100, 102, signals={2: FILLER}), market_add=(1, 1), market_reduce=(0.5, 1)
    )
    assert outcome.fills[1:3] == [(3, "reduce", 5, 102), (3, "add", 10, 102)]


def test_the_nearer_add_claims_first_and_keeps_its_money_though_it_does_not_fill():
    candles = bars(100, 100, (100, 100, 90, 100))
    for stop_at, added in ((5, [(2, "add", 20, 90)]), (25, [(2, "add", 40, 90)])):
        # 6,000 is free, and the stop add at 105 claims 4,200 of it.
        outcome = run(candles, units=40, stop_add=(1, stop_at), limit_add=(1, -10))
        assert outcome.fills[1:-1] == added


def test_an_add_is_cut_to_its_room_or_dropped_below_a_tenth():
    assert run(bars(100, 100, 100), units=90, market_add=(1, 1)).fills[1] == (2, "add", 10, 100)
    assert run(bars(100, 100, 100), units=91, market_add=(1, 1)).fills[1] == (2, "exit", 91, 100)


def test_an_add_claims_before_an_entry():
    symbols = {"A": bars(100, 100, 100, signals={0: EXIT, 1: BUY}), "B": bars(100, 100, 100)}
    assert run(symbols, units=40, market_add=(1, 1))["units"] == [80, 20]  # B, and then A


def test_each_unit_pays_the_holding_rate_for_its_own_time():
    candles = bars(100, 100, (100, 100, 95, 100), (100, 105, 100, 100), 100)
    rungs = {"limit_add": (1, -5), "limit_reduce": (0.25, 5), "market_reduce": (0.5, 3)}
    outcome = run(candles, **rungs, costs=ONE_PERCENT_A_DAY)
    assert outcome["holding_cost"] == [10 + 20 + 20 + 5]


@both_sides
def test_fills_at_the_close_begin_with_the_signals_and_leave_every_rung_live(side):
    candles = bars(
        100, (101, 104, 101, 103), (105, 106, 105, 106), 90, side=side, signals={2: EXIT}
    )
    outcome = run(candles, fill="close", stop_add=(1, 2), market_add=(1, 1), market_reduce=(0.5, 1))
    at_the_close = [(1, "reduce", 10, 103), (1, "add", 10, 103), (2, "exit", 20, 106)]
    assert outcome.fills == [(0, "entry", 10, 100), (1, "add", 10, 102), *at_the_close]
    assert outcome["bars"] == [2]


def test_a_symbol_may_leave_and_enter_at_one_close_and_the_equity_is_taken_again():
    candles = bars(100, 110, 105, signals={1: SELL})
    outcome = run(candles, fill="close", max_bars=1, costs={"fee_bp": 100})
    assert outcome.result.fills["side"].tolist() == ["long", "long", "short", "short"]
    assert outcome.equity == [9_990, 10_090 - 22, 10_068 + 50 - 10.5]
    assert outcome.result.metrics["total_return"] == pytest.approx(0.01075)


def test_a_cooldown_after_a_fill_at_the_close_leaves_as_many_whole_bars():
    candles = bars(*[100] * 6, signals=dict.fromkeys(range(6), BUY))
    outcome = run(candles, fill="close", max_bars=1, cooldown=2)
    assert [fill[0] for fill in outcome.fills] == [0, 1, 3, 4]


def test_an_exit_at_the_close_of_a_filler_waits_for_the_next_open():
    candles = bars(100, 100, 100, (104, 106, 104, 106), 100, signals={2: FILLER})
    outcome = run(candles, fill="close", max_bars=2)
    assert outcome.fills == [(0, "entry", 10, 100), (3, "exit", 10, 104)]


def test_a_daily_loss_limit_lasts_until_midnight_in_its_zone():
    # New York's day begins with the bar of 05:00 UTC.
    candles = bars(
        100, (100, 100, 70, 70), *[70] * 6, signals=dict.fromkeys(range(8), BUY), length=HOUR
    )
    for day_loss, next_entry in ((0.029, 6), (0.031, 2)):
        outcome = run(candles, max_bars=1, day_loss=day_loss)
        assert outcome.fills[2][:2] == (next_entry, "entry")


def test_a_short_that_has_added_is_ruined_as_a_whole():
    candles = bars(100, 100, (100, 100, -20, -20), 100, side=SHORT)  # it rises to 220
    outcome = run(candles, units=50, limit_add=(0.8, -10))
    assert outcome.fills[1:] == [(2, "add", 40, 90), (2, "exit", 90, -20)]
    assert (outcome.reasons, outcome.equity) == (["ruin"], [10_000, 10_000, 0, 0])
