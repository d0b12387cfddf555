"""Fed one bar at a time, what a strategy wants is what its backtest then does."""

from collections import Counter
from dataclasses import replace
from unittest.mock import ANY

import numpy as np
import pytest

from backtest.costs import Costs
from backtest.next_orders import Entry, Exit, Holding, Order, find_next_orders
from backtest.result import backtest_individual
from evobt import Int, Long, Short, trade
from ohlcv.support.notices import collecting
from ohlcv.timeframes import HOUR, format_instant
from tests.backtest.support import FREE, make_candles, rules_of
from tests.backtest.wandering import bracketing, fading, mixed, traced, wander

COSTS = Costs(fee_bp=5, slippage_bp=10)


def orders_for(*given, **options):
    (orders,) = find_next_orders(*given, **options)[1].values()
    return orders


def reversing(self, bars):
    rising = bars.close > bars.close.ema(self.n)
    return Long(enter=rising, exit=~rising), Short(enter=~rising, exit=rising)


def levelled(self, bars):
    """The sides' entries overlap, and the fixed levels are often on the wrong side."""
    close, mean, risk = bars.close, bars.close.sma(self.n), bars.atr(3)
    return (
        Long(close > mean - 0.5, stop=mean - 0.2, target=mean + 3, trail=risk, max_bars=self.n - 2),
        Short(close < mean + 0.5, stop=mean + 0.2, target=mean - 3, trail=3 * risk - 4, max_bars=2),
    )


def resampled(self, bars):
    slow = bars.resample("4h").close
    rising = slow > slow.ago(1)
    return Long(enter=rising, exit=~rising, stop=slow - 2), Short(enter=~rising, exit=rising)


def exit_in(candles, bar, side, wanted):
    """Where the announced levels end a trade in this bar, by lines 2 to 5 of the rules."""
    sign = 1 if side == "long" else -1
    opening, *extremes = (sign * candles.columns[n][bar] for n in ("open", "high", "low"))
    stop = -np.inf if wanted.stop is None else sign * wanted.stop
    target = np.inf if wanted.target is None else sign * wanted.target
    if opening <= stop or (opening < target and min(extremes) <= stop):
        return "stop", sign * min(opening, stop)
    return ("target", sign * max(opening, target)) if max(extremes) >= target else None


@pytest.mark.parametrize(
    ("function", "count", "sessions", "expected"),
    [
        (reversing, 45, False, {"enter", "reverse", "none", "long signal", "short signal"}),
        (
            levelled,
            130,
            False,
            {"exit", "reenter", "long time", "short time", "long stop", "short stop"}
            | {"long target", "short target"},
        ),
        (resampled, 75, False, {"reverse", "long stop"}),
        (resampled, 75, True, {"reverse", "long stop"}),
    ],
)
def test_obeying_each_signal_makes_the_backtests_trades(function, count, sessions, expected):
    rules, candles = (
        rules_of(function, bar_length=HOUR, n=Int(3, 9, default=5)),
        wander(sessions=sessions),
    )
    candles = candles.head(count)
    first, held, trades, seen = 20, None, [], Counter()
    chosen = {"start": format_instant(candles.times[first]), "costs": COSTS}

    def leave(time, reason, price):
        slip = 0 if reason == "target" else COSTS.slippage * (1 if held[0] == "long" else -1)
        trades.append((*held[:3], time, pytest.approx(price * (1 - slip), rel=1e-12), reason))
        seen[f"{held[0]} {reason}"] += 1

    for bar in range(first + 1, len(candles)):
        wanted = orders_for(rules, candles.head(bar), rules.defaults, **chosen)
        assert wanted.last_bar == format_instant(candles.times[bar - 1])
        assert wanted.position == (held and Holding(*held[:3], bar - held[3], ANY))
        time, opening = format_instant(candles.times[bar]), candles.columns["open"][bar]
        seen[wanted.order.action] += 1
        if wanted.order.reason:
            held = leave(time, wanted.order.reason, opening)
        if side := wanted.order.side:
            assert held is None
            held = side, time, opening * (1 + COSTS.slippage * (1 if side == "long" else -1)), bar
        if held and (touched := exit_in(candles, bar, held[0], wanted)):
            held = leave(time, *touched)
    if held:
        leave(time, "end", candles.columns["close"][-1])

    made = backtest_individual(rules, candles, rules.defaults, end=None, **chosen).to_dict()
    keys = ("side", "entry_time", "entry_price", "exit_time", "exit_price", "reason")
    assert [tuple(each[key] for key in keys) for each in made["trades"]] == trades
    assert expected <= set(seen)


def next_orders_of(function, **columns):
    rules = rules_of(function)
    return orders_for(rules, make_candles(columns), rules.defaults, start=None, costs=FREE)


def trailing(self, bars):
    return Long(enter=bars.close < 10.5, stop=bars.close - 3, target=bars.close + 9, trail=2)


def test_the_end_of_the_bars_is_no_exit_and_the_trail_follows_the_last_high():
    wanted = next_orders_of(trailing, close=[10, 11, 12], high=[10, 11, 13.5])
    assert wanted.position == Holding(
        "long", "2024-01-02T00:00:00Z", 11, 2, pytest.approx(1e4 / 11)
    )
    assert (wanted.order, wanted.last_exit) == (Order("none"), None)
    assert (wanted.stop, wanted.target, wanted.trail) == (11.5, 19, 2)


def test_a_stop_in_the_last_bar_is_an_exit():
    wanted = next_orders_of(trailing, close=[10, 11, 12], low=[10, 11, 8])
    assert (wanted.position, wanted.last_exit) == (None, Exit("long", "stop", 9))
    assert (wanted.order, wanted.stop) == (Order("none"), None)


def test_it_may_enter_again_after_a_stop_in_the_last_bar():
    wanted = next_orders_of(trailing, close=[10, 11, 10], low=[10, 11, 8])
    assert (wanted.order, wanted.stop, wanted.target) == (Order("enter", "long"), 8, 19)


@pytest.mark.parametrize(
    "levels", [{"stop": 10}, {"target": 10}, {"trail": 0}, {"exit": True}], ids=str
)
def test_an_unsound_level_or_its_own_exit_blocks_an_entry(levels):
    def rules(self, bars):
        return Long(enter=bars.close < 10.5, **levels)

    assert next_orders_of(rules, close=[11, 10]).order == Order("none")


def test_a_ruined_strategy_wants_nothing_and_says_why():
    with collecting() as notices:
        wanted = next_orders_of(
            lambda self, bars: Short(enter=bars.close > 0), close=[9, 10, 25, 30]
        )
    assert (wanted.position, wanted.order) == (None, Order("none"))
    assert "lost all its equity at 2024-01-03" in notices[-1]


def fill_in(candles, bar, entry):
    """Where an announced order fills, before slippage, and whether that is after the open."""
    opening, high, low = (candles.columns[name][bar] for name in ("open", "high", "low"))
    upwards = (entry.kind == "stop") == (entry.side == "long")
    if entry.price is None or (opening >= entry.price if upwards else opening <= entry.price):
        return opening, False
    return (entry.price, True) if low <= entry.price <= high else None


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (bracketing, {"both", "place", "cooldown", "lapsed", "signal", "time", "stop"}),
        (fading, {"both", "long", "short", "cooldown", "lapsed", "stop", "target"}),
        (mixed, {"enter", "place", "reenter", "lapsed", "signal", "stop", "target"}),
    ],
)
def test_what_it_says_of_managed_trades_is_what_the_engine_then_does(function, expected):
    rules, candles, seen = traced(function), wander(), set()
    chosen = {"start": format_instant(candles.times[10]), "costs": COSTS}
    made = backtest_individual(rules, candles, rules.defaults, end=None, **chosen)
    trades, columns = made.to_dict()["trades"], candles.columns
    for bar in range(11, len(candles) - 1):
        wanted = orders_for(rules, candles.head(bar), rules.defaults, **chosen)
        time = format_instant(candles.times[bar])
        seen |= {wanted.order.action, wanted.order.side}
        left = next((t for t in trades if t["entry_time"] < time == t["exit_time"]), None)
        if wanted.order.reason:
            assert left["reason"] == wanted.order.reason
        elif wanted.position:
            touched = exit_in(candles, bar, wanted.position.side, wanted)
            assert (left and left["reason"]) == (touched and touched[0])
            assert not left or left["exit_price"] == pytest.approx(touched[1], rel=1.01e-3)
        seen.add(left and left["reason"])

        if wanted.cooldown:
            seen.add("cooldown")
            until = format_instant(candles.times[min(bar + wanted.cooldown, len(candles)) - 1])
            assert not [t for t in trades if time <= t["entry_time"] <= until]
        entered = next((t for t in trades if t["entry_time"] == time), None)
        fills = [(*fill, e) for e in wanted.entries if (fill := fill_in(candles, bar, e))]
        assert bool(entered) == bool(fills)
        if not fills:
            seen |= {"lapsed"} if wanted.entries else set()
            continue
        close, signs = columns["close"][bar], {"long": 1, "short": -1}
        price, inside, entry = min(fills, key=lambda f: (f[1], signs[f[2].side] * (close - f[0])))
        assert (entered["side"], entered["size"]) == (entry.side, pytest.approx(entry.size))
        assert entered["entry_price"] == pytest.approx(price, rel=1.01e-3)
        if entry.assumed_fill in (None, entered["entry_price"]):
            good, bad = ("high", "low")[:: signs[entry.side]]
            top = close if inside and entry.kind == "limit" else columns[good][bar]
            rest = {"open": [price], "close": [close], good: [top], bad: [columns[bad][bar]]}
            touched = exit_in(make_candles(rest), 0, entry.side, entry)
            at_once = entered["exit_time"] == time
            assert (entered["reason"] if at_once else None) == (touched and touched[0])
    assert expected <= seen


def test_levels_that_follow_the_fill_say_which_fill_they_assume():
    def rules(self, bars):
        stop = trade.stop_loss(0.25)
        return Long(bars.close < 10.5, enter_limit=8, moving_stop=stop, risk=0.1)

    wanted = next_orders_of(rules, close=[11, 10])
    assert wanted.order == Order("place", "long")
    assert wanted.entries == (Entry("long", "limit", 8, 0.4, 6, None, None, 8, units=500),)


@pytest.mark.parametrize(("bars", "cooldown"), [(2, 0), (3, 2), (4, 1), (5, 0)])
def test_a_cooldown_counts_down_from_the_close_at_which_the_exit_came_due(bars, cooldown):
    def rules(self, bars):
        return Long(bars.close > 0, exit=trade.bars >= 2, cooldown=2)

    wanted = next_orders_of(rules, close=[10] * bars)
    assert (wanted.cooldown, bool(wanted.entries)) == (cooldown, bars == 5)


def test_an_exit_that_came_due_before_a_halt_is_still_wanted():
    rules = rules_of(
        lambda _, bars: Long(bars.close < 101, exit=bars.close > bars.close.ago(1) + 2)
    )
    candles = make_candles({"close": [100, 100, 101, 105, 105, 105]})
    halted = replace(candles, halted=np.arange(6) > 3)
    wanted = orders_for(rules, halted, rules.defaults, start=None, costs=FREE)
    assert (wanted.position.side, wanted.order) == ("long", Order("exit", None, "signal"))
