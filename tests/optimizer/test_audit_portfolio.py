"""The findings on a portfolio are of the account, and those on many symbols apart are grouped."""

import numpy as np
import pytest

import evobt
from backtest.signal_funnel import explain_no_trades
from backtest.window import Window
from evobt import Float, Int, Long, Portfolio, Short, Strategy, indicator, trade
from features.errors import StrategyError
from ohlcv.informative import attach_others, note_coverage
from ohlcv.panel import join
from ohlcv.support.notices import collecting
from ohlcv.synthetic_basket import simulate_basket
from optimizer.audit import audit, audit_symbols, refuse_look_ahead
from optimizer.holdout import Part
from optimizer.objectives.constraints import COLUMN
from optimizer.replays import Replays
from optimizer.wipeouts import Wipeouts
from tests.backtest.support import FREE, make_candles, rules_of
from tests.optimizer.studies import wander

SYMBOLS = {name: wander(seed, 400) for seed, name in enumerate("ABCDEF")}
PANEL = join(SYMBOLS)


def findings(function, candles=PANEL, **genes):
    found = audit(rules_of(function, **genes), candles)
    assert len({finding.kind for finding in found}) == len(found)
    return {finding.kind: finding for finding in found}


def dips(bars, slots=2, **parts):
    enter = bars.close < bars.close.sma(10)
    return Portfolio(Long(enter=enter, max_bars=5, **parts), max_positions=slots)


@indicator
def tomorrow(x):
    return np.append(x[1:], np.nan)


@indicator
def over_highest(x):
    return x / np.nanmax(x)


@indicator
def so_far(x):
    return np.fmax.accumulate(x)


@pytest.mark.parametrize(
    "series",
    [
        lambda close: tomorrow(close.roc(5).cross_rank()),
        lambda close: tomorrow(close).cross_rank(),
        lambda close: over_highest(close.roc(5).cross_rank()),  # which no removal of bars moves
    ],
)
def test_a_look_ahead_is_found_on_either_side_of_a_cross_section(series):
    rules = rules_of(lambda _, bars: dips(bars, priority=series(bars.close)))
    with pytest.raises(StrategyError, match=r"looks ahead.*, in A"):
        refuse_look_ahead(rules, PANEL)


def test_a_sound_function_of_ranks_passes_beside_symbols_with_few_bars_or_none():
    ragged = SYMBOLS | {"A": SYMBOLS["A"].take(slice(350, None)), "B": SYMBOLS["B"].head(1)}
    rules = rules_of(lambda _, bars: dips(bars, priority=so_far(bars.close.cross_rank())))
    found = audit(rules, join(ragged).head(300))
    assert not [finding for finding in found if finding.fault]


def test_conditions_are_counted_over_all_symbols_from_their_own_warm_ups():
    late = SYMBOLS["B"].take(slice(100, None))
    panel = join({"A": SYMBOLS["A"], "B": late, "C": SYMBOLS["C"].head(5)}).warming_up(20)
    rules = rules_of(lambda _, bars: Portfolio(Long(enter=bars.close < 0), max_positions=1))
    counts = explain_no_trades(rules, panel, rules.defaults, Window(20, 399))
    assert f"in {379 + 279} bars of 3 symbols" in counts


def test_a_second_symbol_that_starts_late_is_named_once():
    others = {"index": wander(9, 400).take(slice(200, None))}
    panel = join({name: attach_others(each, others) for name, each in SYMBOLS.items()})
    with collecting() as said:
        note_coverage(panel, 0, 399)
    assert len(said) == 1
    assert "does not cover" in said[0]


def test_a_sound_portfolio_has_no_finding():
    def rules(self, bars):
        return dips(bars, self.slots, priority=-bars.close.roc(self.span))

    assert not findings(rules, slots=Int(1, 4, default=2), span=Int(2, 20, default=5))


def test_a_condition_is_never_true_only_if_no_symbol_meets_it():
    first, second = sorted(each.columns["close"].max() for each in SYMBOLS.values())[:-3:-1]

    def above(level):
        return lambda _, bars: Portfolio(Long(enter=bars.close > level), max_positions=1)

    assert not findings(above(second))
    assert "of 6 symbols" in findings(above(first))["never_true"].message


def test_a_gene_that_keeps_the_order_of_priorities_is_idle():
    def rules(self, bars):
        return dips(bars, priority=self.scale * bars.close.roc(5))

    assert list(findings(rules, scale=Float(1.0, 2.0, default=1.5))) == ["idle_gene"]


def test_a_priority_outside_a_portfolio_does_nothing():
    def rules(_, bars):
        return Long(enter=bars.close < bars.close.sma(10), max_bars=5, priority=bars.close)

    assert list(findings(rules, SYMBOLS["A"])) == ["idle_priority"]


@pytest.mark.parametrize(
    ("priority", "cause"),
    [
        (lambda bars: None, "Long has no priority"),
        (lambda bars: bars.close.cross_mean(), "missing or the same"),
        (lambda bars: (-bars.close).log(), "missing or the same"),
    ],
)
def test_slots_that_go_by_name(priority, cause):
    found = findings(lambda _, bars: dips(bars, priority=priority(bars)))
    assert list(found) == ["order_of_names"]
    assert cause in found["order_of_names"].message
    assert not findings(lambda _, bars: dips(bars, 6, priority=priority(bars)))


def test_sizes_that_leave_slots_empty():
    def sized(**parts):
        return findings(lambda _, bars: dips(bars, 5, priority=bars.close, **parts))

    assert "runs out at 2 of them" in sized(size=0.5)["unreachable_slots"].message
    assert not sized(size=0.5, max_leverage=3)
    assert not sized(size=0.19)
    assert list(sized(size=0.24)) == ["capped_size"]


def test_more_slots_than_symbols():
    always = findings(lambda _, bars: dips(bars, 8))["idle_slots"]
    assert always.fault
    assert "25% of the money" in always.message
    assert "Portfolio(" in always.code
    ranged = findings(lambda self, bars: dips(bars, self.n), n=Int(6, 12, default=6))
    assert not ranged["idle_slots"].fault
    assert not findings(lambda _, bars: dips(bars, 8, size=0.1))


def test_a_symbol_that_never_warms_up_is_named():
    panel = join(SYMBOLS | {"NEW": SYMBOLS["A"].take(slice(392, None))})
    found = findings(lambda _, bars: dips(bars, priority=bars.close), panel)
    assert list(found) == ["short_history"]
    assert "(NEW)" in found["short_history"].message


def test_the_warm_up_is_measured_on_each_symbols_own_bars():
    def rules(_, bars):
        return Portfolio(Long(enter=bars.close > bars.close.sma(61), max_bars=3), max_positions=6)

    late = {name: SYMBOLS[name].take(slice(300, None)) for name in "BCDEF"}
    assert "warmup" not in findings(rules)
    assert "40% of the 900 bars" in findings(rules, join(SYMBOLS | late))["warmup"].message


def test_an_open_trade_is_read_in_its_own_symbol():
    dear = make_candles({name: 1000 * values for name, values in SYMBOLS["B"].columns.items()})

    def rules(_, bars):
        return dips(bars, exit=bars.close < 0.1 * trade.entry_price)

    assert list(findings(rules, join({"A": SYMBOLS["A"], "B": dear}))) == ["never_true"]


def test_many_symbols_apart_share_a_finding():
    rules = rules_of(lambda _, bars: Long(enter=bars.close > bars.close.sma(5), stop=0.02))
    (found,) = audit_symbols(rules, SYMBOLS, start=None, end=None)
    assert found.message.startswith("On 6 of 6 symbols (A, B, C and 3 more), as on A: The stop")


def test_check_makes_a_portfolio_of_any_strategy():
    class Dip(Strategy):
        def rules(self, bars):
            return Long(enter=bars.close < bars.close.sma(10), max_bars=5)

    frames = {name: each[:300] for name, each in list(simulate_basket(1, edge=False).items())[:4]}
    found = evobt.check(Dip, frames, max_positions=1)
    assert found.ok
    assert [each.kind for each in found.remarks] == ["order_of_names"]
    assert list(found.sources) == list(frames)


@pytest.mark.parametrize(("highs", "wiped_out"), [((250, 100), False), ((250, 250), True)])
def test_a_wipeout_is_of_the_whole_account(highs, wiped_out):
    bars = ({"close": [100] * 4, "high": [100, 100, high, 100]} for high in highs)
    part = Part(join(dict(zip("AB", map(make_candles, bars), strict=True))), Window(0, 3), None)
    rules = rules_of(lambda _, bars: Portfolio(Short(enter=bars.close > 0), max_positions=2))
    metrics = Replays(rules, [part[:2]], FREE).metrics(rules.defaults[None])[:, 0]
    assert metrics[0, COLUMN["max_drawdown"]] == 0
    assert Wipeouts(rules, [part], FREE)(rules.defaults, metrics) is wiped_out
