"""Entry orders, moving levels, cooldowns, sizes and costs on a few candles, worked out by hand.

Each table is written for a long, and mirrored for a short. managed_tables.py has the notation.
"""

import pytest

from backtest.costs import Costs
from ohlcv.timeframes import DAY
from tests.backtest.broker.managed_tables import run_managed
from tests.backtest.broker.tables import opposite, trade_rows
from tests.backtest.support import NEW_YEAR, with_triton

pytestmark = [with_triton, pytest.mark.parametrize("side", ["long", "short"])]

STOPS, LIMITS = ("enter_stop",) * 2, ("enter_limit",) * 2


def rule(name, lines, *trades, **options):
    """A trade is (entry bar, entry price, exit bar, exit price, reason), and perhaps "other"."""
    return pytest.param(lines, trades, options, id=name.replace(" ", "_"))


def on_stop(*arguments, **options):
    return rule(*arguments, orders=STOPS, **options)


def on_limit(*arguments, **options):
    return rule(*arguments, orders=LIMITS, **options)


def placed(price, side):
    return price if side == "long" else 200 - price


STOP_ORDERS = [
    on_stop(
        "a stop order fills at its price on a touch",
        ["100 enter at=103", "101 103 99 102"],
        (1, 103, 1, 102, "end"),
    ),
    on_stop(
        "a gap through a stop order fills at the open",
        ["100 enter at=103", "105 107 104 106"],
        (1, 105, 1, 106, "end"),
    ),
    on_stop(
        "an order lapses after one bar", ["100 enter at=103", "101 102 99 102", "102 109 102 108"]
    ),
    on_stop(
        "the next close places another order",
        ["100 enter at=103", "101 enter at=104", "102 109 102 108"],
        (2, 104, 2, 108, "end"),
    ),
    on_stop("an order without a price is not placed", ["100 enter at=?", "100 150 50 100"]),
    on_stop(
        "a stop is sound below a stop order",
        ["100 enter at=104 stop=102", "105", "104 104 101 101"],
        (1, 105, 2, 102, "stop"),
    ),
    on_stop(
        "a target at a stop order is unsound", ["100 enter at=104 target=104", "100 106 100 105"]
    ),
    on_stop(
        "a stop order below the close is measured from the close",
        ["100 enter at=96 target=99", "97"],
    ),
    on_stop(
        "the low counts after a stop order",
        ["100 enter at=103 stop=98 target=106", "97 107 97 106"],
        (1, 103, 1, 98, "stop"),
    ),
    on_stop(
        "the high counts after a stop order",
        ["100 enter at=103 target=106", "100 107 99 101"],
        (1, 103, 1, 106, "target"),
    ),
    on_stop(
        "a trail starts at a stop order",
        ["100 enter at=104 trail=3", "102 105 100.5 104"],
        (1, 104, 1, 101, "stop"),
    ),
    on_stop(
        "a fill inside a bar counts as its open",
        ["100 enter at=103 moving_stop=104", "100 106 99 105"],
        (1, 103, 1, 103, "stop"),
    ),
    on_stop(
        "a due exit does not wait for the next order",
        ["100 enter at=100", "100 exit other.enter other.at=95", "99 99 96 97"],
        (1, 100, 2, 99, "signal"),
    ),
    on_stop(
        "a position reverses inside the bar of a due exit",
        ["100 enter at=100", "100 exit other.enter other.at=95", "99 99 93 94"],
        (1, 100, 2, 99, "signal"),
        (2, 95, 2, 94, "end", "other"),
    ),
]

LIMIT_ORDERS = [
    on_limit(
        "a limit order fills at its price on a touch",
        ["100 enter at=97", "99 101 97 98"],
        (1, 97, 1, 98, "end"),
    ),
    on_limit(
        "a gap through a limit order fills at the open",
        ["100 enter at=97", "95 99 94 98"],
        (1, 95, 1, 98, "end"),
    ),
    on_limit("a limit order out of reach lapses", ["100 enter at=97", "99 101 98 98", "90"]),
    on_limit("a stop at a limit order is unsound", ["100 enter at=97 stop=97", "99 99 96 98"]),
    on_limit(
        "a target is sound above a limit order",
        ["100 enter at=97 target=99", "98 98 97 98", "98 100 98 98"],
        (1, 97, 2, 99, "target"),
    ),
    on_limit(
        "the low counts after a limit order",
        ["100 enter at=97 stop=95 target=101", "100 103 95 102"],
        (1, 97, 1, 95, "stop"),
    ),
    on_limit(
        "the high does not count after a limit order",
        ["100 enter at=97 target=101", "102 105 96 100", "99"],
        (1, 97, 2, 99, "end"),
    ),
    on_limit(
        "a close at the target proves it",
        ["100 enter at=97 target=101", "102 105 96 101", "99"],
        (1, 97, 1, 101, "target"),
    ),
    on_limit(
        "the high counts after a limit order at the open",
        ["100 enter at=97 target=101", "97 102 96 98"],
        (1, 97, 1, 101, "target"),
    ),
    on_limit(
        "a trail starts at a limit order and follows the close",
        ["100 enter at=96 trail=3", "100 108 94 98", "97 97 90 91"],
        (1, 96, 2, 95, "stop"),
    ),
    on_limit(
        "best follows the close after a limit order",
        ["100 enter at=96", "100 108 94 98", "97 97 90 91"],
        (1, 96, 2, 95, "stop"),
        moving_stop="best - 3",
    ),
    on_limit(
        "best stays at a limit order that closes lower",
        ["100 enter at=96", "100 108 94 95", "95 95 90 91"],
        (1, 96, 2, 93, "stop"),
        moving_stop="best - 3",
    ),
]

BRACKET = "100 enter at=103 other.enter other.at=96"
BOTH_SIDES = [
    on_stop(
        "of two orders the one that is reached fills",
        [BRACKET, "100 101 95 99"],
        (1, 96, 1, 99, "end", "other"),
    ),
    on_stop(
        "an order that fills at the open is first",
        [BRACKET, "104 110 95 109"],
        (1, 104, 1, 109, "end"),
    ),
    on_stop(
        "of two fills the worse at the close is taken",
        [BRACKET, "100 110 95 109"],
        (1, 96, 1, 109, "end", "other"),
    ),
    on_limit(
        "of two limit orders the worse is taken",
        ["100 enter at=97 other.enter other.at=104", "100 105 96 100"],
        (1, 97, 1, 100, "end"),
    ),
    on_stop(
        "of two fills at the open the worse is taken",
        ["100 enter at=99 other.enter other.at=101", "100 103 99 102"],
        (1, 100, 1, 102, "end", "other"),
    ),
    rule(
        "an order and a plain entry cancel each other",
        ["100 enter at=103 other.enter", "100 105 95 100"],
        orders=("enter_stop", None),
    ),
]

MOVING_STOPS = [
    rule(
        "a moving stop guards the entry bar",
        ["100 enter moving_stop=97", "100 101 96 99"],
        (1, 100, 1, 97, "stop"),
    ),
    rule(
        "a moving stop applies from the next bar",
        ["100 enter", "100 103 96 102 moving_stop=99", "101 101 98 100"],
        (1, 100, 2, 99, "stop"),
    ),
    rule(
        "a moving stop only tightens",
        ["100 enter moving_stop=97", "100 moving_stop=90", "100 moving_stop=?", "99 99 92 93"],
        (1, 100, 3, 97, "stop"),
    ),
    rule(
        "a frozen stop that is higher stays in force",
        ["100 enter stop=98 moving_stop=95", "100 100 90 91"],
        (1, 100, 1, 98, "stop"),
    ),
    rule(
        "a moving stop above the price ends the trade at the next open",
        ["100 enter", "100 moving_stop=105", "101 108 101 107"],
        (1, 100, 2, 101, "stop"),
    ),
    rule(
        "a moving stop does not block an entry",
        ["100 enter moving_stop=105", "101 108 101 107"],
        (1, 101, 1, 101, "stop"),
    ),
    rule(
        "a moving stop starts anew with each trade",
        ["100 enter moving_stop=98", "100 100 95 96 enter", "95", "94"],
        (1, 100, 1, 98, "stop"),
        (2, 95, 3, 94, "end"),
    ),
    rule(
        "the entry price is the fill",
        ["100 enter", "104 105 101 103"],
        (1, 104, 1, 102, "stop"),
        moving_stop="entry - 2",
    ),
    rule(
        "best starts at the entry price",
        ["100 enter", "95 96 91 93"],
        (1, 95, 1, 92, "stop"),
        moving_stop="best - 3",
    ),
    rule(
        "best counts a high from its close on",
        ["100 enter", "100 106 98 105", "105 105 102 104"],
        (1, 100, 2, 103, "stop"),
        moving_stop="best - 3",
    ),
    rule(
        "at the fill bars is 0 and series are as at the signal",
        ["100 enter x=95", "100 100 94 99 x=98"],
        (1, 100, 1, 95, "stop"),
        moving_stop="x + bars",
    ),
    rule(
        "at the fill profit is 0",
        ["100 enter x=90", "96 97 85 86"],
        (1, 96, 1, 90, "stop"),
        moving_stop="x + 100 profit",
    ),
    rule(
        "a series at the signal stays as it was",
        ["100 enter x=95", "100 x=99", "100 x=80", "100 100 90 91"],
        (1, 100, 3, 97, "stop"),
        moving_stop="x at the signal + bars",
    ),
]

MOVING_TARGETS = [
    rule(
        "a moving target guards the entry bar",
        ["100 enter moving_target=103", "100 104 99 101"],
        (1, 100, 1, 103, "target"),
    ),
    rule(
        "a moving target can move away",
        ["100 enter moving_target=103", "100 moving_target=107", "100 108 100 101"],
        (1, 100, 2, 107, "target"),
    ),
    rule(
        "a missing moving target leaves the frozen one",
        ["100 enter target=108 moving_target=103", "100 moving_target=?", "100 109 100 101"],
        (1, 100, 2, 108, "target"),
    ),
    rule(
        "a frozen target that is lower stays in force",
        ["100 enter target=102 moving_target=105", "100 109 100 101"],
        (1, 100, 1, 102, "target"),
    ),
    rule(
        "a moving target below the price ends the trade at the next open",
        ["100 enter", "100 moving_target=95", "98 99 90 91"],
        (1, 100, 2, 98, "target"),
    ),
    rule(
        "a target decays with the bars held",
        ["100 enter", "100 105 100 101", "101 103 100 101", "101 103 100 101"],
        (1, 100, 3, 102, "target"),
        moving_target="entry + 6 - 2 bars",
    ),
    rule(
        "a moving stop wins over a moving target",
        ["100 enter moving_stop=97 moving_target=103", "100 104 96 103"],
        (1, 100, 1, 97, "stop"),
    ),
]

EXITS = [
    rule(
        "bars counts the entry bar",
        ["100 enter", "101", "102", "103", "104"],
        (1, 101, 3, 103, "signal"),
        exit="bars >= 2",
    ),
    rule(
        "profit is read at the close",
        ["100 enter", "100 109 100 102", "96", "103", "104", "105"],
        (1, 100, 4, 104, "signal"),
        exit="profit > 2.5%",
    ),
    rule(
        "best includes the bar that closes",
        ["100 enter", "100 105 99 100 x=105", "101", "102"],
        (1, 100, 2, 101, "signal"),
        exit="best >= x",
    ),
    rule(
        "an exit that reads the trade does not block an entry",
        ["100 enter", "101", "102 enter", "103", "104"],
        (1, 101, 3, 103, "signal"),
        (3, 103, 4, 104, "end"),
        exit="not bars < 2",
    ),
    rule(
        "the plain part of an exit still blocks", ["100 enter exit", "101", "102"], exit="bars >= 2"
    ),
    rule(
        "a signal comes before the time limit",
        ["100 enter", "101", "102", "103"],
        (1, 101, 3, 103, "signal"),
        exit="bars >= 2",
        max_bars=2,
    ),
]

COOLDOWNS = [
    rule(
        "a cooldown counts from the bar of a stop",
        ["100 enter stop=95", "100 100 94 96 enter", "97 enter", "98 enter", "99", "100"],
        (1, 100, 1, 95, "stop"),
        (4, 99, 5, 100, "end"),
        cooldown=2,
    ),
    rule(
        "a cooldown counts from the close at which an exit came due",
        ["100 enter", "101 enter", "102 enter", "103", "104"],
        (1, 101, 2, 102, "time"),
        (3, 103, 4, 104, "time"),
        cooldown=1,
        max_bars=1,
    ),
    rule(
        "a cooldown holds back the other side",
        ["100 enter", "101 exit other.enter", "102 other.enter", "103", "104"],
        (1, 101, 2, 102, "signal"),
        (3, 103, 4, 104, "end", "other"),
        cooldown=1,
    ),
    on_stop(
        "an order that lapses starts no cooldown",
        ["100 enter at=105", "101 enter at=101", "102"],
        (2, 102, 2, 102, "end"),
        cooldown=3,
    ),
]

SIZES = [
    rule(
        "a size that is missing or not above zero is unsound",
        ["100 enter size=?", "100 enter size=0", "100 enter size=-1", "100"],
    ),
    rule("risk needs a stop below the price", ["100 enter risk=0.01 moving_stop=101", "100"]),
    rule(
        "leverage ruins at a close",
        ["100 enter size=4", "100 100 70 75 enter", "100 enter", "100"],
        (1, 100, 1, 75, "ruin"),
    ),
    rule(
        "ruin comes before the end",
        ["100 enter size=4", "100", "90 90 70 70"],
        (1, 100, 2, 70, "ruin"),
    ),
    rule(
        "a stop that leaves no equity is a ruin",
        ["100 enter size=4 stop=90", "100", "60 100 60 100 enter", "100"],
        (1, 100, 2, 60, "ruin"),
    ),
    rule(
        "there is no margin call inside a bar",
        ["100 enter size=4", "100 100 60 99", "101"],
        (1, 100, 2, 101, "end"),
    ),
]


@pytest.mark.parametrize(
    ("lines", "trades", "options"),
    STOP_ORDERS
    + LIMIT_ORDERS
    + BOTH_SIDES
    + MOVING_STOPS
    + MOVING_TARGETS
    + EXITS
    + COOLDOWNS
    + SIZES,
)
def test_rule(engine, side, lines, trades, options):
    assert trade_rows(run_managed(engine, lines, side, **options)) == [
        (
            opposite(side) if other else side,
            entered,
            placed(entry, side),
            left,
            placed(exit_, side),
            why,
        )
        for entered, entry, left, exit_, why, *other in trades
    ]


def test_two_fills_that_stand_alike_go_to_the_long(engine, side):
    result = run_managed(
        engine, ["100 enter at=103 other.enter other.at=97", "100 104 96 100"], side, orders=STOPS
    )
    assert trade_rows(result) == [("long", 1, 103, 1, 100, "end")]


def test_an_order_at_zero_is_not_placed(engine, side):
    lines = [f"100 enter at={placed(0, side)}", "100"]
    for orders in (STOPS, LIMITS):
        assert run_managed(engine, lines, side, orders=orders).trades.empty


@pytest.mark.parametrize(
    ("signal", "options", "size"),
    [
        ("size=0.25", {}, 0.25),
        ("size=3", {}, 3),
        ("size=9", {}, 4),
        ("risk=0.01 stop=95", {}, 0.2),
        ("risk=0.01 stop=95 trail=4", {}, 0.25),
        ("risk=0.01 stop=95 trail=4 moving_stop=98", {}, 0.5),
        ("risk=0.01 stop=90", {"moving_stop": "entry - 2"}, 0.5),
        ("risk=0.5 stop=95", {}, 4),
    ],
)
def test_size_is_frozen_at_the_signal_and_capped(engine, side, signal, options, size):
    result = run_managed(engine, [f"100 enter {signal}", "100 size=2", "110"], side, **options)
    assert result.trades[["size", "units"]].values.tolist() == [pytest.approx([size, 100 * size])]
    assert result.equity.tolist() == pytest.approx([10_000, 10_000, 10_000 + 1000 * size])


def test_a_stop_loses_the_risk_as_measured_from_the_order(engine, side):
    lines = ["90 enter at=100 stop=96 risk=0.02", "98 101 98 101", "100 100 90 91"]
    result = run_managed(engine, lines, side, orders=STOPS, costs=Costs(0, 0, capital=500))
    assert result.trades[["size", "profit"]].values.tolist() == [pytest.approx([0.5, -10])]


def test_breaking_even_at_any_size_is_no_win_and_no_loss(engine, side):
    prices = [97.58439881316224 + 0.37 * step for step in range(8 if engine == "triton" else 40)]
    lines = [
        line
        for step, price in enumerate(prices)
        for line in (f"{price} enter size={0.3 + 0.09 * step}", f"{price} exit", f"{price}")
    ]
    result = run_managed(engine, lines, side)
    assert result.trades["profit"].tolist() == [0] * len(prices)
    assert [result.metrics[name] for name in ("win_rate", "profit_factor", "sharpe")] == [
        0,
        None,
        None,
    ]


# Slippage is 1%, and so one point at 100.
SPLIT = Costs(77, 100, maker_fee_bp=-10, taker_fee_bp=20)
MAKER, TAKER = -0.001, 0.002


@pytest.mark.parametrize(
    ("lines", "orders", "slipped", "fee"),
    [
        (["100 enter", "100"], (None, None), 1, TAKER),
        (["98 enter at=100", "99 100 99 100"], STOPS, 1, TAKER),
        (["102 enter at=100", "101 101 100 100"], LIMITS, 0, MAKER),
        (["103 enter at=102", "100"], LIMITS, 0, MAKER),
        (["102 enter at=102", "100"], LIMITS, 1, TAKER),
        (["99 enter at=100.25", "100"], LIMITS, 0.25, TAKER),
        (["99 enter at=100", "101 101 100 100"], LIMITS, 0, MAKER),
    ],
    ids=["plain", "stop", "limit", "gap", "reached", "reached and near", "reached but inside"],
)
def test_what_an_entry_at_100_pays(engine, side, lines, orders, slipped, fee):
    (trade,) = run_managed(engine, lines, side, orders=orders, costs=SPLIT).trades.itertuples()
    entry, exit_ = placed(100 + slipped, side), placed(99, side)
    units = 10_000 / (entry * (1 + fee))
    fees = units * (entry * fee + exit_ * TAKER)
    assert (trade.entry_price, trade.units, trade.fees) == pytest.approx((entry, units, fees))
    assert trade.profit == pytest.approx(-units * (1 + slipped) - fees)


@pytest.mark.parametrize(
    ("lines", "slipped", "fee"),
    [
        (["98 moving_target=100", "99 101 99 99"], 0, MAKER),
        (["97 moving_target=98", "100"], 0, MAKER),
        (["98 moving_target=98", "100"], 1, TAKER),
        (["101 moving_target=99.75", "100"], 0.25, TAKER),
        (["101 moving_target=100", "99 101 99 99"], 0, MAKER),
        (["102 moving_stop=100", "101 101 99 99"], 1, TAKER),
    ],
    ids=["target", "gap", "reached", "reached and near", "reached but inside", "stop"],
)
def test_what_an_exit_at_100_pays(engine, side, lines, slipped, fee):
    (trade,) = run_managed(
        engine, ["100 enter", "100", *lines], side, costs=SPLIT
    ).trades.itertuples()
    entry, exit_ = placed(101, side), placed(100 - slipped, side)
    units = 10_000 / (entry * (1 + TAKER))
    assert (trade.exit_price, trade.fees) == pytest.approx(
        (exit_, units * (entry * TAKER + exit_ * fee))
    )


@pytest.mark.parametrize(("ending", "last_bar"), [("exit", 0), ("", 1), ("moving_stop=150", 1)])
@pytest.mark.parametrize("daily", [0.001, -0.001])
def test_a_holding_rate_runs_by_the_clock(engine, side, daily, ending, last_bar):
    rates = {f"{side}_rate_pct": daily * 36_525, f"{opposite(side)}_rate_pct": 500}
    lines = ["100 enter", "100 110 100 110", f"120 120 105 105 {ending}", "108"]
    times = [NEW_YEAR + DAY * day for day in (0, 1, 4, 5)]
    result = run_managed(engine, lines, side, costs=Costs(0, 0, **rates), times=times)

    # 100 units: a day at the first open, a weekend at its close, and a day at each later open.
    first = 100 * daily * 100
    second = first + 100 * daily * (2 * placed(110, side) + placed(120, side))
    total = second + 100 * daily * last_bar * placed(108, side)
    assert result.equity.tolist() == pytest.approx(
        [10_000, 11_000 - first, 10_500 - second, 10_800 - total]
    )
    assert result.trades[["holding_cost", "profit"]].values.tolist() == [
        pytest.approx([total, 800 - total])
    ]
    assert result.metrics["holding_cost"] == pytest.approx(total / 10_000)


@pytest.mark.parametrize(
    ("lines", "orders", "best", "worst"),
    [
        (["100 enter", "100 104 97 101", "101 106 98 99"], (None, None), 6, -3),
        (["100 enter", "100 104 97 101 exit", "105 120 80 99"], (None, None), 5, -3),
        (["100 enter stop=95", "100", "102 120 80 99"], (None, None), 2, -5),
        (["100 enter target=105", "100", "102 120 91 99"], (None, None), 5, -9),
        (["103 enter at=100", "103 109 96 102"], LIMITS, 2, -4),
        (["97 enter at=100", "97 109 96 102"], STOPS, 9, -4),
    ],
    ids=["whole bars", "at the open", "stop", "target", "limit order", "stop order"],
)
def test_excursions(engine, side, lines, orders, best, worst):
    trades = run_managed(engine, lines, side, orders=orders).trades
    assert trades[["best", "worst"]].values.tolist() == [pytest.approx([best / 100, worst / 100])]


@pytest.mark.parametrize(("low", "warned"), [(75, True), (76, False)])
def test_a_price_inside_a_bar_that_leaves_no_equity_is_noted(engine, side, low, warned):
    result = run_managed(engine, ["100 enter size=4", f"100 100 {low} 99", "101"], side)
    assert (result._wipeout is not None) == warned
