"""Each fault is found at its line, and sound strategies are let through."""

import textwrap
from pathlib import Path

import pandas as pd
import pytest

from backtest.costs import Costs
from backtest.signal_funnel import explain_no_trades
from backtest.window import Window
from ohlcv.loader import open_candles
from ohlcv.support.errors import InputError
from ohlcv.synthetic import simulate
from optimizer.audit import audit, audit_symbols, refuse_look_ahead
from optimizer.audit.conditions import check_conditions
from optimizer.audit.exits import check_moving_levels
from optimizer.audit.levels import check_levels
from optimizer.audit.lookahead import find_look_ahead
from optimizer.audit.orders import check_orders
from optimizer.audit.sample import Sample
from optimizer.audit.warmup import check_warmup
from strategy.base import trace
from strategy.loader import load_strategy

SOURCE = """
import numpy as np
import pandas as pd
from evobt import *

@indicator
def mine(x, n):
    s = pd.Series(x)
    return np.asarray({function})

@indicator
def double(x):
    return 2 * x

class Mine(Strategy):
    n = Int(5, 20, default=10)
    {genes}

    def rules(self, bars):
        close = bars.close
        dip = close < close.sma(self.n)
{body}
"""


@pytest.fixture(scope="module")
def candles():
    return open_candles(simulate(1, rebound=False).iloc[:3000])


@pytest.fixture
def write(candles):
    def write(*body, genes="", function="x"):
        text = textwrap.indent("\n".join(body), " " * 8)
        Path("mine.py").write_text(SOURCE.format(body=text, genes=genes, function=function))
        return trace(load_strategy("mine.py").strategy, candles.bar_length)

    return write


@pytest.fixture
def sample(write, candles):
    return lambda *body, **parts: Sample(write(*body, **parts), candles, Window(0, 2999), Costs())


def faults(found):
    return [(finding.kind, finding.code) for finding in found if finding.fault]


@pytest.mark.parametrize("bars", ["bars", "bars.resample('4h')"])
@pytest.mark.parametrize(
    "function",
    [
        "s.rolling(n, center=True).mean()",
        "s.shift(-1)",
        "x - x.mean()",
        "x / x.max()",
        "s.shift(-1) if n == 20 else x",
        "np.where(s.diff().abs() > 3.2 * s.diff().rolling(60).std(), s.shift(-1), x)",
        "(s == s.rolling(41, center=True).max()) * 1.0",
        "x + len(x)",
        "s.rolling(n).mean().bfill()",
    ],
)
def test_look_ahead_is_refused_and_the_culprit_named(write, candles, bars, function):
    line = f"value = mine({bars}.close, self.n)"
    rules = write(line, "return Long(enter=double(value) > 0)", function=function)
    assert faults(find_look_ahead(rules, candles)) == [("look_ahead", line)]
    with pytest.raises(InputError, match=r"mine\.py, line 22: mine looks ahead"):
        refuse_look_ahead(rules, candles)


@pytest.mark.parametrize("bars", ["bars", "bars.resample('4h')"])
@pytest.mark.parametrize(
    "function",
    [
        "s.rolling(n).std()",
        "x / np.maximum.accumulate(x)",
        "np.fft.irfft(np.fft.rfft(x, 2 * len(x)) * np.fft.rfft(np.ones(n), 2 * len(x)))[: len(x)]",
        "s.rolling(n, center=True).max().shift(n)",
        "np.r_[[np.nan] * (n - 1), np.lib.stride_tricks.sliding_window_view(x, n).mean(1)]",
    ],
)
def test_a_function_of_the_past_passes(write, candles, bars, function):
    rules = write(f"return Long(enter=mine({bars}.close, self.n) > 0)", function=function)
    assert find_look_ahead(rules, candles) == []


def test_chance_is_told_apart_from_look_ahead(write, candles):
    rules = write("return Long(enter=mine(close, 1) > 0)", function="np.random.rand(len(x))")
    assert [finding.kind for finding in find_look_ahead(rules, candles)] == ["not_deterministic"]


def test_a_strategy_with_no_function_of_its_own_is_not_run(write):
    assert refuse_look_ahead(write("return Long(enter=dip)"), candles=None) is None


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ("odd = close.rsi(self.n) > 100", "never_true"),
        ("odd = bars.high >= bars.low", "always_true"),
        ("odd = close.crosses_above(1e9)", "never_true"),
        ("odd = close > where(bars.volume < 0, bars.low, bars.open)", "never_true"),
        ("odd = close.rsi(14) > self.level", "dead_range"),
    ],
)
def test_a_condition_that_decides_nothing_is_a_fault(sample, line, kind):
    found = check_conditions(
        sample(line, "return Long(enter=dip | odd)", genes="level = Int(50, 150)")
    )
    assert faults(found)[0] == (kind, line)


def test_trading_hours_count_as_one_condition_and_may_cover_all_bars(sample):
    morning = sample("return Long(enter=dip & bars.time_between('00:00', '12:00'))")
    assert check_conditions(morning) == []
    (found,) = check_conditions(
        sample("return Long(enter=dip & bars.time_between('0:00', '24:00'))")
    )
    assert not found.fault
    assert found.message.startswith("time_between(00:00, 24:00) is always true")


def test_what_the_constraints_rule_out_is_not_held_against_a_range(sample):
    genes = "level = Int(50, 150, default=60)\n    def constraints(self): return self.level < 65"
    found = sample("return Long(enter=close.rsi(14) > self.level)", genes=genes)
    assert found.individuals[:, 1].max() == 64
    assert check_conditions(found) == []


def test_conditions_that_exclude_each_other_are_a_fault(sample):
    line = "return Long(enter=dip & (close > close.sma(self.n)))"
    assert faults(check_conditions(sample(line))) == [("never_true", line)]


@pytest.mark.parametrize(
    ("level", "kind"),
    [
        ("Short(enter=dip, stop=2 * bars.atr(14))", "rejected_level"),
        ("Long(enter=dip, target=3 * bars.atr(14))", "rejected_level"),
        ("Long(enter=dip, stop=-0.02)", "far_level"),
        ("Long(enter=dip, stop=0.02)", "far_level"),
        ("Long(enter=dip, stop=2 * bars.atr(14))", "far_level"),
        ("Short(enter=dip, target=0.05 * close)", "far_level"),
        ("Long(enter=dip, trail=close - bars.atr(14))", "far_level"),
        ("Long(enter=dip, trail=1e-9)", "near_level"),
    ],
)
def test_a_level_of_the_wrong_kind_is_a_fault(sample, level, kind):
    assert faults(check_levels(sample(f"return {level}"))) == [(kind, f"return {level}")]


def test_a_level_is_blamed_at_its_own_line_of_a_long_call(sample):
    found = sample(
        "return Long(",
        "    enter=dip,  # stop=2 was too tight",
        "",
        "    stop=0.02,",
        "), Short(",
        "    enter=~dip,",
        "    stop=0.03,",
        ")",
    )
    assert [code for _, code in faults(check_levels(found))] == ["stop=0.02,", "stop=0.03,"]


def test_a_level_without_a_keyword_is_not_blamed_on_a_later_statement(sample):
    call = "side = Long(dip, **{'stop': 0.02})"
    found = sample(call, "stop = 1", "return side")
    assert [code for _, code in faults(check_levels(found))] == [call]


@pytest.mark.parametrize(
    "line",
    [
        "slow = close.sma(100 * self.n)",
        "slow = close.sma(5000)",
        "slow = mine(close, 2000)",
        "slow = mine(close, 5000)",
    ],
)
def test_a_warm_up_that_eats_the_data_is_a_fault(sample, line):
    found = sample(line, "return Long(enter=dip & (close > slow))", function="s.rolling(n).mean()")
    assert faults(check_warmup(found)) == [("warmup", line)]


def test_idle_genes_are_faults_and_switches_are_not(write, candles):
    rules = write(
        "mean = where(self.kind == 'sma', close.sma(30), close.ema(30))",
        "calm = ~self.use | (close.rsi(14) < 45)",
        "return Long(enter=dip & calm, exit=close > mean, max_bars=self.hold)",
        genes="spare = Float(0, 1)\n    hold = Int(2000, 2500)\n    use = Bool()\n"
        "    kind = Choice(['sma', 'ema'])",
    )
    assert faults(audit(rules, candles)) == [
        ("unused_gene", "spare = Float(0, 1)"),
        ("idle_gene", "hold = Int(2000, 2500)"),
    ]


def test_a_fault_on_one_symbol_names_it(write, candles):
    rules = write("return Long(enter=dip, exit=~dip)")
    found = audit_symbols(rules, {"old": candles, "young": candles.head(15)}, start=None, end=None)
    assert [finding.message[:33] for finding in found] == ["On young: A search needs 19 bars "]


def test_no_trades_are_explained_by_counts(write, candles):
    rules = write(
        "up = close > bars.open",
        "turn = close.crosses_above(close.sma(5))",
        "return Long(enter=up & turn, exit=dip, stop=2 * close)",
    )
    frame = pd.DataFrame(dict(candles.columns))
    up, above = frame.close > frame.open, frame.close > frame.close.rolling(5).mean()
    turn, dip = (
        above & ~above.shift(1, fill_value=True),
        frame.close < frame.close.rolling(10).mean(),
    )
    steps = [up, turn, up & turn, up & turn & dip, up & turn & ~dip]

    head, *lines = explain_no_trades(rules, candles, rules.defaults, Window(100, 600)).splitlines()

    assert head.endswith("in 500 bars")
    assert [int(line.split()[0]) for line in lines] == [step.iloc[100:600].sum() for step in steps]
    assert lines[1].endswith("close crosses above sma(close, 5)  (mine.py, line 23)")
    assert "exit was true" in lines[3]
    assert "stop was not below the close" in lines[4]


@pytest.mark.parametrize(
    ("side", "kind", "fault"),
    [
        ("Long(dip, enter_limit=0.01)", "unfilled_order", True),
        ("Short(dip, enter_stop=0.5 * close)", "unfilled_order", True),
        ("Long(dip, enter_stop=bars.atr(14))", "far_level", True),
        ("Long(dip, enter_limit=-bars.atr(14))", "rejected_level", True),
        ("Long(dip, enter_limit=1.01 * close)", "passed_order", False),
        ("Short(dip, size=close - close.sma(self.n))", "rejected_size", True),
        ("Long(dip, moving_stop=trade.break_even(0.01), risk=0.01)", "rejected_size", True),
    ],
)
def test_an_order_or_a_size_that_cannot_work_is_found(sample, side, kind, fault):
    (found,) = check_orders(sample(f"return {side}"))
    assert (found.kind, found.fault, found.code) == (kind, fault, f"return {side}")


def test_levels_are_measured_from_the_price_of_an_entry_order(sample):
    found = sample("return Long(dip, enter_limit=0.99 * close, stop=0.995 * close, target=close)")
    (fault,) = check_levels(found)
    assert "stop of Long is rejected" in fault.message
    assert "below the expected entry price" in fault.message


@pytest.mark.parametrize(
    ("side", "kind"),
    [
        ("Short(dip, moving_stop=0.98 * trade.entry_price)", "wrong_side"),
        ("Long(dip, moving_target=3 * bars.atr(14))", "wrong_side"),
        ("Long(dip, max_bars=5, moving_stop=3 * bars.atr(14))", "far_level"),
        ("Long(dip, max_bars=5, moving_stop=trade.break_even(2))", "idle_level"),
    ],
)
def test_a_moving_level_that_cannot_work_is_a_fault(sample, side, kind):
    assert faults(check_moving_levels(sample(f"return {side}"))) == [(kind, f"return {side}")]


def test_what_reads_the_trade_is_judged_on_trades(write, candles):
    rules = write(
        "return Short(dip, exit=(trade.profit > 2) | (trade.bars >= self.hold), size=0.5)",
        genes="hold = Int(3, 6)",
    )
    (found,) = audit(rules, candles)
    assert (found.kind, found.fault) == ("never_true", True)
    assert found.message.startswith("trade.profit > 2 is never true while a trade is open")


def test_a_sound_managed_strategy_passes_but_for_its_idle_gene(write, candles):
    rules = write(
        "gone = (trade.profit < 0) & (trade.best < trade.at_signal(bars.high))",
        "stops = [trade.stop_loss(0.02), trade.break_even(0.003)]",
        "stops.append(trade.trailing_stop(0.004, after=0.006))",
        "roi = trade.roi([(0, 0.02), (8, 0.005), (self.late, 0)])",
        "return Long(dip, exit=gone, enter_limit=bars.low, moving_stop=stops, moving_target=roi,",
        "            risk=self.risk, cooldown=self.rest, max_bars=50)",
        genes="late = Int(900, 999)\n    risk = Float(0.005, 0.01)\n    rest = Int(0, 5)",
    )
    found = audit(rules, candles)
    assert [(f.kind, f.code) for f in found] == [("idle_gene", "late = Int(900, 999)")]


@pytest.mark.parametrize(
    "part", ["moving_stop=trade.at_signal(x)", "exit=trade.best > x", "enter_stop=x", "size=x"]
)
def test_look_ahead_is_found_in_every_part(write, candles, part):
    rules = write("x = mine(close, 1)", f"return Long(dip, {part})", function="s.shift(-1)")
    with pytest.raises(InputError, match="mine looks ahead"):
        refuse_look_ahead(rules, candles)


def test_no_trades_are_explained_by_sizes_and_lapsed_orders(write, candles):
    rules = write(
        "size = where(close > bars.open, 1, 0)",
        "return Long(dip, exit=trade.bars > 2, enter_limit=close / 2, size=size)",
    )
    frame = pd.DataFrame(dict(candles.columns))
    dip, up = frame.close < frame.close.rolling(10).mean(), frame.close > frame.open
    _, *lines = explain_no_trades(rules, candles, rules.defaults, Window(100, 600)).splitlines()
    counts = [step.iloc[100:600].sum() for step in (dip, dip & ~up, dip & up)]
    assert [int(line.split()[0]) for line in lines] == counts
    assert "size was not above zero" in lines[1]
    assert "lapsed, because the next bar did not reach enter_limit" in lines[2]
