"""`Costs.close_fills` on a few candles, each table written for a long and mirrored for a short."""

import pytest

from backtest.costs import Costs
from tests.backtest.broker.managed_tables import run_managed
from tests.backtest.broker.tables import run_table, trade_rows
from tests.backtest.support import with_triton

every_side = pytest.mark.parametrize("side", ["long", "short"])

FREE = Costs(0, 0, close_fills=True)
DEAR = Costs(slippage_bp=100, maker_fee_bp=0, taker_fee_bp=50, close_fills=True)
STOPS, LIMITS = ({"orders": (order,) * 2} for order in ("enter_stop", "enter_limit"))

# The lines, and the trade's entry price, exit bar, exit price and reason.
EXITS = {
    "stop": (["100 enter stop=95", "100", "99 99 90 97", "98"], (100, 2, 97, "stop")),
    "gap_stop": (["100 enter stop=95", "100", "93 94 88 89", "98"], (100, 2, 89, "stop")),
    "trail": (["100 enter trail=3", "100 105 100 104", "104 104 99 101"], (100, 2, 101, "stop")),
    "target": (["100 enter target=105", "100 106 98 99", "98"], (100, 1, 99, "target")),
    "gap_target": (["100 enter target=105", "100", "107 110 107 109"], (100, 2, 109, "target")),
    "signal": (["100 enter", "101 104 101 103 exit", "102 108 102 107"], (101, 2, 102, "signal")),
}
MANAGED = {
    "stop_order": (["100 enter at=103", "101 106 99 105", "107"], (105, 2, 107, "end"), STOPS),
    "gap_order": (["100 enter at=103", "104 106 99 105", "107"], (104, 2, 107, "end"), STOPS),
    "limit_order": (["100 enter at=97", "99 99 96 98", "107"], (98, 2, 107, "end"), LIMITS),
    "rest_of_bar": (
        ["100 enter at=103 target=105", "101 106 101 102"],
        (102, 1, 102, "target"),
        STOPS,
    ),
    "price_paid": (
        ["100 enter at=103", "102.5 104 102.5 104", "104 104 101.5 103", "90"],
        (104, 2, 103, "stop"),
        {**STOPS, "moving_stop": "entry - 2"},
    ),
}


def placed(price, side):
    return price if side == "long" else 200 - price


def assert_trade(result, side, trade):
    entry, exit_bar, leaving, reason = trade
    expected = side, 1, placed(entry, side), exit_bar, placed(leaving, side), reason
    assert trade_rows(result) == [expected]


@with_triton
@every_side
@pytest.mark.parametrize("name", EXITS)
def test_stops_and_targets_alone_fill_at_the_close(engine, side, name):
    lines, trade = EXITS[name]
    assert_trade(run_table(engine, lines, mirror=side == "short", costs=FREE), side, trade)
    assert_trade(run_managed(engine, lines, side, costs=FREE), side, trade)


@with_triton
@every_side
@pytest.mark.parametrize("name", MANAGED)
def test_an_order_reached_inside_a_bar_fills_at_its_close(engine, side, name):
    lines, trade, options = MANAGED[name]
    assert_trade(run_managed(engine, lines, side, costs=FREE, **options), side, trade)


@with_triton
@every_side
def test_makers_and_takers_stay_what_they_were(engine, side):
    def terms(lines, options):
        (trade,) = run_managed(engine, lines, side, costs=DEAR, **options).trades.itertuples()
        return trade.entry_price, trade.exit_price, trade.fees / trade.units

    slip = 0.01 if side == "long" else -0.01
    made = terms(["100 enter at=97 target=105", "99 99 96 98", "99 106 99 101"], LIMITS)
    assert made == pytest.approx((placed(98, side), placed(101, side), 0))
    taken = terms(["100 enter at=103 stop=95", "101 106 99 105", "99 99 90 92"], STOPS)
    entry, leaving = placed(105, side) * (1 + slip), placed(92, side) * (1 - slip)
    assert taken == pytest.approx((entry, leaving, 0.005 * (entry + leaving)))


@with_triton
@every_side
@pytest.mark.parametrize(("close", "received"), [(110, None), (102.5, 102), (99, 99)])
def test_a_marketable_target_slips_to_its_limit_or_the_close(engine, side, close, received):
    lines = ["100 enter", "100 104 100 104 moving_target=102", f"104 110 99 {close}"]
    (trade,) = run_managed(engine, lines, side, costs=DEAR).trades.itertuples()
    slipped = placed(close, side) * (0.99 if side == "long" else 1.01)
    assert trade.reason == "target"
    assert trade.exit_price == pytest.approx(placed(received, side) if received else slipped)


def test_it_is_neither_stored_nor_shown():
    plain = Costs(0, 0)
    assert plain != FREE
    for show in (Costs.to_dict, Costs.in_force, Costs.describe, repr):
        assert show(FREE) == show(plain)
