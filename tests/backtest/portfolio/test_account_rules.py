"""A few candles for each rule of the account. Each case also holds the reference to the rule.

A bar's volume is its signal. Days count from 0, there are no costs, and the capital is 10,000.
"""

from dataclasses import replace

import numpy as np
import pytest

from backtest.costs import Costs
from backtest.result import backtest_individual
from ohlcv.panel import join
from ohlcv.timeframes import DAY
from strategy.base import trace
from tests.backtest.portfolio.agreement import assert_agrees
from tests.backtest.portfolio.drawing import strategy_of
from tests.backtest.support import NEW_YEAR, make_candles, plain_bars
from tests.reference.expressions import Evaluation, together
from tests.reference.portfolio import trade_portfolio
from tests.reference.trading import Side

FILLER, QUIET, EXIT, GO = 0, 1, 2, 10  # any volume from GO up enters, and the highest is first
LONG = Side(1, ("ge", "volume", GO), exit=("eq", "volume", EXIT), priority="volume")
SHORT = LONG._replace(direction=-1)
PERCENT = ("truediv", "volume", 100)
ONE_PERCENT_A_DAY = 365.25


def symbol(signals, close=100, *, days=None, **prices):
    """Daily bars. `signals` has the volume of each day that is not quiet."""
    if days is None:
        days = range(len(close) if isinstance(close, list) else 5)
    volume = np.array([signals.get(day, QUIET) for day in days])
    close, open_ = (np.broadcast_to(x, len(days)) for x in (close, prices.get("open", close)))
    columns = {"high": np.maximum(open_, close), "low": np.minimum(open_, close), **prices}
    columns |= {"open": open_, "close": close, "volume": volume}
    candles = make_candles(columns, times=NEW_YEAR + DAY * np.array(days))
    return replace(candles, halted=volume == FILLER if FILLER in volume else None)


def run(sides, slots, costs=None, **symbols):
    sides = [sides] if isinstance(sides, Side) else sides
    costs = {"fee_bp": 0, "slippage_bp": 0, **(costs or {})}
    rules = trace(strategy_of(sides), DAY)
    arguments = rules, join(symbols), rules.encode({"slots": slots})
    result = backtest_individual(*arguments, start=None, end=None, costs=Costs(**costs))
    universe = together({name: Evaluation(plain_bars(c), {}) for name, c in symbols.items()})
    account = trade_portfolio(sides, universe, 0, 2**62, max_positions=slots, **costs)
    assert_agrees(result, [account])
    return result


def day(time):
    return (time.value - NEW_YEAR) // DAY


def trades(result):
    rows = result.trades.itertuples()
    return [(t.symbol, day(t.entry_time), day(t.exit_time), t.reason) for t in rows]


def column(result, name):
    return pytest.approx(result.trades[name].tolist(), rel=1e-12, abs=1e-9)


def equity(result):
    return pytest.approx(result.equity.tolist(), rel=1e-12, abs=1e-9)


def refused(result):
    counts = result.contributions[["no_slot", "no_money"]].stack()
    return counts[counts > 0].to_dict()


def test_the_highest_priority_gets_the_slot():
    result = run(LONG, 1, A=symbol({0: 20}), B=symbol({0: 30}), C=symbol({0: 25}))
    assert trades(result) == [("B", 1, 4, "end")]
    assert refused(result) == {("A", "no_slot"): 1, ("C", "no_slot"): 1}


def test_ties_go_by_name_and_not_by_the_order_given():
    result = run(LONG, 2, C=symbol({0: GO}), B=symbol({0: GO}), A=symbol({0: GO}))
    assert trades(result) == [("A", 1, 4, "end"), ("B", 1, 4, "end")]


def test_a_missing_priority_comes_after_a_negative_one_and_still_trades():
    side = LONG._replace(priority=("log", ("sub", "volume", GO)))
    symbols = {"A": symbol({0: GO}), "B": symbol({0: GO + 0.01})}
    assert trades(run(side, 1, **symbols)) == [("B", 1, 4, "end")]
    assert trades(run(side, 2, **symbols)) == [("A", 1, 4, "end"), ("B", 1, 4, "end")]


def test_a_slot_that_a_due_exit_frees_serves_the_same_open():
    result = run(LONG, 1, A=symbol({1: GO}), B=symbol({0: GO, 1: EXIT}))
    assert trades(result) == [("B", 1, 2, "signal"), ("A", 2, 4, "end")]


def test_a_slot_that_a_stop_frees_even_at_the_open_serves_only_the_next_bar():
    falling = symbol({0: GO}, [100, 100, 90, 90, 90])
    result = run(LONG._replace(stop=95), 1, A=falling, B=symbol({1: GO, 2: GO}))
    assert trades(result) == [("A", 1, 2, "stop"), ("B", 3, 4, "end")]
    assert refused(result) == {("B", "no_slot"): 1}


def test_a_symbol_that_ends_early_leaves_at_its_last_close_and_orders_nothing_there():
    short_lived = symbol({0: GO, 2: 99}, [100, 100, 110])
    result = run(LONG, 1, A=short_lived, B=symbol({1: GO, 2: GO}))
    assert trades(result) == [("A", 1, 2, "end"), ("B", 3, 4, "end")]
    assert equity(result) == [10_000, 10_000, 11_000, 11_000, 11_000]
    assert refused(result) == {("B", "no_slot"): 1}


def test_an_unfilled_order_uses_its_slot_and_its_money():
    side = LONG._replace(enter_limit=95, size=0.7)
    symbols = {"A": symbol({0: 20}), "B": symbol({0: GO}, low=[100, 94, 100, 100, 100])}
    assert refused(alone := run(side, 1, **symbols)) == {("B", "no_slot"): 1}
    assert trades(alone) == []
    assert trades(both := run(side, 2, **symbols)) == [("B", 1, 4, "end")]
    assert column(both, "size") == [0.3]


def test_an_order_waits_over_a_hole_and_claims_nothing_meanwhile():
    holed = symbol({0: 99}, days=[0, 3, 4])
    result = run(LONG, 1, A=holed, B=symbol({0: GO, 1: EXIT}))
    assert trades(result) == [("B", 1, 2, "signal"), ("A", 3, 4, "end")]
    assert refused(run(LONG, 1, A=holed, B=symbol({0: GO}))) == {("A", "no_slot"): 1}


def test_an_exit_waits_over_a_hole_and_keeps_its_slot():
    holed = symbol(
        {0: GO, 1: EXIT}, [100, 110, 120, 120], days=[0, 1, 4, 5], open=[100, 100, 120, 120]
    )
    result = run(LONG, 1, A=holed, B=symbol({1: GO, 3: GO}, days=range(6)))
    assert trades(result) == [("A", 1, 4, "signal"), ("B", 4, 5, "end")]
    assert equity(result) == [10_000, 11_000, 11_000, 11_000, 12_000, 12_000]
    assert refused(result) == {("B", "no_slot"): 1}


def test_exposure_counts_the_accounts_bars_with_any_position():
    a, b = symbol({0: GO, 1: EXIT}, days=[0, 1, 4, 5]), symbol({0: GO, 1: EXIT}, days=range(6))
    assert run(LONG, 2, A=a, B=b).metrics["exposure"] == pytest.approx(3 / 5)


def test_an_order_for_a_filler_bar_claims_its_slot_and_lapses():
    result = run(LONG, 1, A=symbol({0: 20, 1: FILLER}), B=symbol({0: GO}))
    assert trades(result) == []
    assert refused(result) == {("B", "no_slot"): 1}


def test_a_symbol_whose_exit_waits_for_a_halt_keeps_its_slot_and_is_not_counted():
    halted = symbol({0: GO, 1: 20, 2: FILLER})
    result = run(LONG._replace(max_bars=1), 1, A=halted, B=symbol({1: GO}))
    assert trades(result) == [("A", 1, 3, "time")]
    assert refused(result) == {("B", "no_slot"): 1}


def test_an_order_is_cut_to_its_room_or_dropped_below_a_tenth_and_then_takes_no_slot():
    wanting = {"A": 92, "B": 81, "C": 79, "D": 50}  # A leaves 8%
    result = run(LONG._replace(size=PERCENT), 2, **{n: symbol({0: v}) for n, v in wanting.items()})
    assert trades(result) == [("A", 1, 4, "end"), ("C", 1, 4, "end")]
    assert column(result, "size") == [0.92, 0.08]
    assert refused(result) == {("B", "no_money"): 1, ("D", "no_slot"): 1}


def test_equity_and_room_are_taken_at_the_opens():
    rising = symbol({0: 60}, [100, 100, 300, 300, 300], open=[100, 100, 200, 300, 300])
    result = run(LONG._replace(size=PERCENT), 2, A=rising, B=symbol({1: 60}))
    assert column(result, "units") == [60, 40]
    assert column(result, "size") == [0.6, 4_000 / 16_000]


def test_a_position_ties_up_its_value_over_its_leverage():
    side = LONG._replace(size=PERCENT, max_leverage=2)
    result = run(side, 2, A=symbol({0: 150}), B=symbol({1: 150}))
    assert column(result, "size") == [1.5, 0.5]


def test_leverage_alone_leaves_each_slot_its_share():
    result = run(LONG._replace(max_leverage=0.8), 4, A=symbol({0: GO}), B=symbol({}))
    assert column(result, "size") == [0.25]


def test_two_priced_orders_share_a_slot_the_higher_priority_and_the_larger_claim():
    buy = LONG._replace(enter_stop=105, size=0.2, priority=("neg", "volume"))
    sell = SHORT._replace(enter_stop=95, size=0.9)
    up = {"close": [100, 106, 107], "open": [100, 100, 106]}
    result = run(
        [buy, sell], 2, A=symbol({0: 20}, **up), B=symbol({0: 30}, **up), C=symbol({0: GO})
    )
    assert trades(result) == [("A", 1, 2, "end"), ("B", 1, 2, "end")]
    assert result.trades["side"].tolist() == ["long", "long"]
    assert column(result, "size") == [0.1, 0.2]
    assert refused(result) == {("C", "no_slot"): 1}


def test_one_of_two_priced_orders_is_dropped_on_its_own():
    buy, sell = LONG._replace(enter_stop=105, size=0.2), SHORT._replace(enter_stop=95, size=0.95)
    both_ways = symbol({0: GO}, [100, 110, 110], open=[100, 100, 110], low=[100, 90, 110])
    # Alone, the short is taken, as it stands worse at the close.
    assert run([buy, sell], 2, A=symbol({}), B=both_ways).trades["side"].tolist() == ["short"]
    result = run([buy, sell], 2, A=symbol({0: 20}), B=both_ways)
    assert result.trades["side"].tolist() == ["long"]
    assert column(result, "size") == [0.05]
    assert refused(result) == {}


def test_a_cooldown_counts_the_symbols_own_bars_and_holds_back_no_other():
    eager = symbol(dict.fromkeys(range(9), 20), days=[0, 1, 2, 5, 6, 7])
    side = LONG._replace(max_bars=1, cooldown=2)
    result = run(side, 1, A=eager, B=symbol({1: GO}, days=range(8)))
    assert trades(result) == [("A", 1, 2, "time"), ("B", 2, 3, "time"), ("A", 6, 7, "time")]
    assert refused(result) == {}


def test_each_symbol_trades_from_the_end_of_its_own_warm_up():
    side = LONG._replace(exit=("lt", ("ago", "close", 2), 0))
    always = dict.fromkeys(range(9), GO)
    late, brief = symbol(always, days=range(3, 8)), symbol(always, [100, 500], days=[4, 5])
    result = run(side, 3, A=late, B=symbol(always, [100] * 7 + [130]), C=brief)
    assert trades(result) == [("B", 3, 7, "end"), ("A", 6, 7, "end")]
    assert day(result.equity.index[0]) == 2
    assert result.metrics["buy_and_hold"] == pytest.approx(0.3 / 3)


def test_a_rank_counts_the_symbols_that_have_a_bar_warmed_up_or_not():
    side = Side(1, ("eq", ("cross_rank", "close"), 1), exit=("lt", ("ago", "close", 2), 0))
    result = run(side, 2, A=symbol({}, days=range(7)), B=symbol({}, 200, days=[2, 3, 6]))
    assert trades(result) == [("A", 5, 6, "end")]


def test_the_holding_cost_of_a_hole_is_charged_at_the_symbols_next_bar():
    holed = symbol({0: GO}, days=[0, 1, 4, 5])
    rates = {"long_rate_pct": ONE_PERCENT_A_DAY}
    result = run(LONG, 2, rates, A=holed, B=symbol({2: GO}, days=range(6)))
    assert column(result, "units") == [50, 49.5]
    assert column(result, "holding_cost") == [5 * 50, 3 * 49.5]
    assert equity(result) == [10_000, 9_950, 9_950, 9_900.5, 9_701, 9_601.5]


@pytest.mark.parametrize(
    ("volume", "at_the_open"),
    [
        (QUIET, 9_940),
        (FILLER, 9_980),
    ],
)
def test_the_opens_count_holding_costs_up_to_the_price_that_is_used(volume, at_the_open):
    holed = symbol({0: GO, 4: volume}, days=[0, 1, 4, 5])
    side, rates = LONG._replace(size=PERCENT), {"long_rate_pct": 2 * ONE_PERCENT_A_DAY}
    result = run(side, 2, rates, A=holed, B=symbol({3: 50}, days=range(6)))
    assert column(result, "units") == [10, 0.5 * at_the_open / 100]


def test_ruin_at_a_close_ends_every_position_and_the_last_is_forgiven():
    holed = symbol({0: GO, 4: GO}, [100, 90, 90, 90], days=[0, 1, 4, 5], open=[100, 100, 90, 90])
    squeezed = symbol({0: GO}, [100, 100, 400, 100, 100], open=100)
    result = run(SHORT, 2, A=holed, B=squeezed)
    assert trades(result) == [("A", 1, 1, "ruin"), ("B", 1, 2, "ruin")]
    assert column(result, "profit") == [500, -10_500]
    assert equity(result) == [10_000, 10_500, 0, 0, 0, 0]


def test_the_last_trade_of_a_ruin_loses_nothing_if_the_others_have_lost_it_all():
    squeezed = symbol({0: GO}, [100, 100, 400, 100], open=100)
    result = run(SHORT, 2, A=squeezed, B=symbol({0: GO}, [100, 100, 110, 100], open=100))
    assert trades(result) == [("A", 1, 2, "ruin"), ("B", 1, 2, "ruin")]
    assert column(result, "profit") == [-15_000, 0]
    assert equity(result) == [10_000, 10_000, 0, 0]


def test_an_exit_that_leaves_no_position_and_no_equity_is_ruin():
    gapping = symbol({0: GO, 1: EXIT}, [100, 100, 250, 100, 100])
    result = run(SHORT, 1, A=gapping, B=symbol({1: GO, 2: GO}))
    assert trades(result) == [("A", 1, 2, "ruin")]
    assert column(result, "profit") == [-10_000]
    assert refused(result) == {}


def test_an_open_with_no_equity_has_no_room_and_is_no_ruin_if_the_close_recovers():
    gapping = symbol({0: GO}, open=[100, 100, 400, 100, 100])
    result = run(SHORT, 2, A=gapping, B=symbol({1: GO}))
    assert trades(result) == [("A", 1, 4, "end")]
    assert refused(result) == {("B", "no_money"): 1}


def test_a_loss_of_more_than_the_capital_is_no_ruin_while_another_position_covers_it():
    gapping = symbol({0: GO, 1: EXIT}, [100, 100, 320, 320])
    result = run(SHORT, 2, A=gapping, B=symbol({0: GO}, [100, 100, 40, 40]))
    assert trades(result) == [("A", 1, 2, "signal"), ("B", 1, 3, "end")]
    assert equity(result) == [10_000, 10_000, 2_000, 2_000]
