"""The orders that an account is given after each close are those that its backtest then fills."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest

from backtest.costs import Costs
from backtest.next_orders import Account, Holding, Order, RungOrder, find_next_orders
from backtest.result import backtest_individual
from evobt import Add, Long, Portfolio, Reduce, Short, account, trade, where
from ohlcv.instruments import Instrument
from ohlcv.panel import join
from ohlcv.support.notices import withholding
from ohlcv.timeframes import format_instant
from tests.backtest.support import FREE, make_candles, rules_of

CONTRACT = Instrument(multiplier=5, lot=0.1, tick=0.05, fee_per_unit=0.5, spread=0.02)
COSTS = Costs(fee_bp=3, slippage_bp=0)


def without_gaps(seed, count=150):
    """Each bar opens at the last close, so all that the orders assume comes true."""
    random = np.random.default_rng(seed)
    close = np.round(100 + random.normal(0, 1, count).cumsum(), 2)
    opening, (up, down) = np.append(100, close[:-1]), random.uniform(0, 0.8, (2, count)).round(2)
    extremes = {"high": np.maximum(opening, close) + up, "low": np.minimum(opening, close) - down}
    return replace(make_candles({"open": opening, "close": close, **extremes}), instrument=CONTRACT)


def scaling(fill):
    def rules(self, bars):
        change, sides = bars.close - bars.close.ago(2), []
        for side, sign in ((Long, 1), (Short, -1)):
            first = trade.first_price
            sides.append(
                side(
                    enter=sign * change > 0.7,
                    priority=abs(change),
                    size=where(account.drawdown > 0.005, 0.25, 0.35),
                    max_bars=7,
                    moving_stop=first - sign * (2.53 + trade.at_signal(account.drawdown)),
                    moving_target=trade.take_profit(0.04, net=True),
                    add=[
                        Add(0.5, stop=first + sign * 1.33),
                        Add(limit=first - sign * 0.87),
                        Add(0.3, when=trade.bars == 2),
                    ],
                    reduce=[
                        Reduce(0.3, limit=first + sign * 0.62),
                        Reduce(0.25, when=trade.bars == 4),
                    ],
                    fill=fill,
                )
            )
        return Portfolio(*sides, max_positions=3)

    return replace(rules_of(rules), has_instruments=True)


def announced(own):
    """Each order as its fill would be, and whether it rests until the price comes."""
    held = own.position
    if own.order.reason:
        yield ("exit", held.units, own.close), False
    for entry in own.entries:
        yield ("entry", entry.units, own.close), False
    for rung in (*own.rungs, *(rung for entry in own.entries for rung in entry.rungs)):
        yield (rung.action, rung.units, rung.price or own.close), rung.price is not None


@pytest.mark.parametrize("fill", ["open", "close"])
def test_every_fill_was_announced_in_lots_and_on_ticks(fill):
    rules, seen = scaling(fill), Counter()
    panel = join({name: without_gaps(seed) for seed, name in enumerate("ABCDE")})
    chosen = {"start": None, "costs": COSTS}
    with withholding():
        made = backtest_individual(rules, panel, rules.defaults, end=None, **chosen)
    fills, bars = (
        defaultdict(list),
        np.searchsorted(panel.times, made.fills["time"].astype("int64")),
    )
    for bar, each in zip(bars, made.fills.itertuples(), strict=True):
        fills[each.symbol, bar].append((each.kind, each.units, each.price))
    for bar in range(5, len(panel) - 1):
        state, symbols = find_next_orders(rules, panel.head(bar), rules.defaults, **chosen)
        if fill == "open":
            assert state.equity == pytest.approx(made.equity.iloc[bar - len(panel) - 1])
        for name, own in symbols.items():
            now, before = fills[name, bar], fills[name, bar - 1]
            candles = panel.members[name].columns
            orders = list(announced(own))
            seen.update([own.order.action, own.unfilled])
            for order, rests in orders:
                assert order[1] * 10 == pytest.approx(round(order[1] * 10))
                if not rests:
                    assert order in (now if fill == "open" else before)
                    seen[f"market {order[0]}"] += 1
            levels = [x for x in (own.stop, own.target) if x]
            for price in (*levels, *(order[2] for order, rests in orders if rests)):
                assert price * 20 == pytest.approx(round(price * 20))

            added = False  # which makes a later reduction larger than was announced
            for kind, units, price in now:
                at_market = price == candles["open" if fill == "open" else "close"][bar]
                if kind == "exit" and not at_market and price != candles["open"][bar]:
                    assert price in levels
                    seen["level"] += 1
                elif not at_market and price != candles["open"][bar]:
                    (wanted,) = [o[1] for o, _ in orders if (o[0], o[2]) == (kind, price)]
                    assert units == wanted or (added and kind == "reduce")
                    seen[f"resting {kind}"] += 1
                elif fill == "open" and kind == "entry":
                    assert own.entries
                added |= kind == "add"
    expected = {"adjust", "no_slot", "level", "resting add", "resting reduce", "reverse"}
    assert expected | {f"market {kind}" for kind in ("entry", "add", "reduce", "exit")} <= set(seen)


def orders_of(function, symbols, costs=FREE):
    rules = replace(rules_of(function), has_instruments=True)
    return find_next_orders(rules, symbols, rules.defaults, start=None, costs=costs)


def shares(*closes):
    return replace(make_candles({"close": closes}), instrument=Instrument(lot=1, tick=0.25))


def test_the_last_reduction_sells_the_odd_lot():
    def rules(self, bars):
        halves = [Reduce(0.5, limit=trade.first_price + gain) for gain in (7.1, 3.1)]
        return Long(bars.close > 0, units=5, reduce=halves, stop=bars.close - 2.1)

    state, symbols = orders_of(rules, shares(100, 100, 101))
    (own,) = symbols.values()
    assert state == Account(pytest.approx(10_005), 1, 1)
    assert (own.order, own.stop, own.position.units) == (Order("adjust"), 97.75, 5)
    assert own.rungs == (
        RungOrder("reduce", "limit", 103.25, 2),
        RungOrder("reduce", "limit", 107.25, 3),
    )


def test_a_market_reduction_of_all_is_an_exit():
    def rules(self, bars):
        return Long(bars.close > 0, units=5, reduce=Reduce(1, when=trade.bars >= 2))

    (own,) = orders_of(rules, shares(100, 100, 101))[1].values()
    assert (own.order, own.rungs) == (Order("exit", None, "signal"), ())


def test_the_announced_entries_get_the_slots_that_the_backtest_gives():
    """By priority, a tie by name, and a missing priority last."""

    def rules(self, bars):
        priority = where(bars.close > 10, bars.close // 10, float("nan"))
        return Portfolio(Long(bars.close > 1, priority=priority), max_positions=2)

    closes = {"A": 5, "B": 22, "C": 21, "D": 30}
    panel = join({name: shares(1, close, close) for name, close in closes.items()})
    announced = orders_of(rules, panel.head(2))[1]
    unfilled = {name: own.unfilled for name, own in announced.items()}
    assert unfilled == {"A": "no_slot", "B": None, "C": "no_slot", "D": None}
    traced = replace(rules_of(rules), has_instruments=True)
    made = backtest_individual(traced, panel, traced.defaults, start=None, end=None, costs=FREE)
    units = {name: own.entries[0].units for name, own in announced.items() if own.entries}
    assert made.trades.set_index("symbol")["units"].to_dict() == units == {"B": 227, "D": 166}


def test_a_signal_that_buys_no_lot_says_so():
    (own,) = orders_of(lambda _, bars: Long(bars.close > 15_000), shares(1e4, 2e4))[1].values()
    assert (own.order, own.unfilled) == (Order("none"), "no_money")


@pytest.mark.parametrize("fill", ["open", "close"])
def test_an_add_that_finds_no_money_says_so(fill):
    def rules(self, bars):
        adds = [Add(when=bars.close > 100), Add(2, limit=trade.first_price - 10)]
        return Long(bars.close > 0, units=100, add=adds, fill=fill)

    (own,) = orders_of(rules, shares(100, 100, 101))[1].values()
    assert (own.order, own.rungs) == (Order("none"), ())
    wanted = RungOrder("add", "market", None, 100), RungOrder("add", "limit", 90, 200)
    assert own.unfunded == wanted


def test_a_holiday_keeps_a_position_and_a_delisting_ends_it():
    def rules(self, bars):
        return Portfolio(Long(bars.close > 0, units=2), max_positions=3)

    lengths = {"A": 12, "holiday": 11, "gone": 3}
    state, symbols = orders_of(rules, join({n: shares(*[10] * k) for n, k in lengths.items()}))
    assert state == Account(pytest.approx(10_000), 2, 3)
    assert list(symbols) == ["A", "holiday"]
    second = format_instant(shares(1, 1).times[1])
    assert symbols["holiday"].position == Holding("long", second, 10, 10, 2)


def test_a_net_target_of_one_plain_position_is_known_before_the_fill():
    rules = rules_of(
        lambda _, bars: Long(bars.close < 101, moving_target=trade.take_profit(0.1, net=True))
    )
    costs, candles = Costs(fee_bp=100, slippage_bp=0), make_candles({"close": [105, 100]})
    (own,) = find_next_orders(rules, candles, rules.defaults, start=None, costs=costs)[1].values()
    assert own.target == pytest.approx(100 * 1.01 * 1.1 / 0.99)


@pytest.mark.parametrize("more", [{}, {"units": 5}, {"fill": "close"}], ids=str)
def test_orders_carry_the_names_that_their_trades_will_have(more):
    def sides(self, bars):
        enter = {"high": bars.close > 200, "low": bars.close < 101, "any": bars.close < 150}
        leave = {"never": trade.profit > 1, "profit": trade.profit > 0.05}
        return Long(enter=enter, exit=leave, **more)

    rules, candles = rules_of(sides), make_candles({"close": [160, 100, 100, 110]})
    entering, leaving = (
        find_next_orders(rules, candles.head(count), rules.defaults, start=None, costs=FREE)[1][""]
        for count in (2, 4)
    )
    assert (entering.entries[0].name, entering.exit_name) == ("low", None)
    assert (leaving.entries[0].name, leaving.exit_name) == ("any", "profit")
