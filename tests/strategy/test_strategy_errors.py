"""An error in a strategy is reported with the user's file, the line, its code and the remedy."""

import sys
from pathlib import Path

import pytest

from features.errors import StrategyError
from ohlcv.timeframes import HOUR
from strategy.base import trace
from strategy.loader import load_strategy

FILE = """\
import math, statistics
import numpy as np
from evobt import *

class Mine(Strategy):
    window = Int(5, 50)
    small = Int(0, 9)
    depth = Float(1.0, 3.0)
    kind = Choice(["sma", "ema"])
    comma = Int(5, 50),
    {declaration}

    def rules(self, bars):
        close, up = bars.close, bars.close > bars.open
        {statement}
        return Long(enter=up)
"""


@pytest.fixture(autouse=True)
def _restore_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def assert_reported(source, culprit, remedy):
    Path("mine.py").write_text(source, encoding="utf-8")
    with pytest.raises(StrategyError) as refusal:
        trace(load_strategy("mine.py").strategy, HOUR)
    line = [text.strip() for text in source.splitlines()].index(culprit) + 1
    said, code = str(refusal.value).splitlines()
    assert said.startswith(f"mine.py, line {line}: ")
    assert remedy in said
    assert code.strip() == culprit


IN_RULES = {
    # Python's own logic
    "up and close > 1": "&, |",
    "up or close > 1": "&, |",
    "not up": "~",
    "if up: pass": "where(condition, a, b)",
    "if self.window > 9: pass": "where(condition, a, b)",
    "1 < close < 2": "(a < b) & (b < c)",
    "max(close, bars.open)": "maximum(a, b)",
    "close > 1 & bars.volume > 2": "in parentheses",
    # Windows
    "return Long(close.ago(-1) > close)": "would read the future",
    "return Long(up.ago(-1))": "would read the future",
    "return Long(close.ago(5).ago(-1) > 1)": "0 or more",
    "return Long(close.ago(self.small - 1) > 1)": "can be -1 (small is 0 to 9)",
    "return Long(close.sma(0) > 1)": "sma must be at least 1, but it is 0",
    "return Long(close.sma(0.49) > 1)": "1 or more",
    "return Long(close.ema(self.small) > 1)": "Narrow the range so that it is 1 or more",
    "return Long(close.ago(1).lowest(self.window - self.small) > 1)": "can be -4",
    "return Long(close.sma(abs(self.window - 20)) > 1)": "can be 0",
    "return Long(close.sma(50 / self.small) > 1)": "can be missing",
    "return Long(close.zscore(self.depth) > 1)": "zscore must be at least 2",
    "return Long(close.std(1) > 1)": "2 or more",
    "return Long(close.rsi(1) > 1)": "2 or more",
    "return Long(up, trail=bars.atr(0))": "atr must be at least 1",
    "return Long(up, max_bars=self.small)": "max_bars must be at least 1",
    "close.sma(bars.volume)": "not a series",
    "close.sma('24h')": "Duration parameter",
    "close.sma(self.comma)": "Remove the comma",
    "close.sma(Int(5, 9))": "Declare it in the class body",
    "close.sma(int(self.depth))": "a window is rounded for you",
    # Numbers and conditions in each other's places
    "Long(enter=close)": "enter must be a condition, but it is a number. Compare it",
    "Long(enter=up, exit=1)": "exit must be a condition",
    "Long(enter=None)": "enter must be a condition",
    "Long(enter=up, stop=up)": "stop must be a number",
    "Long(enter=up, max_bars=True)": "max_bars must be a number",
    "up & close": "Compare it with something",
    "~close": "Compare it with something",
    "where(close, 1, 0)": "Compare it with something",
    "up * 2": "where(condition, 1, 0)",
    "up == True": "&, |",
    # Names
    "self.windw": "no parameter 'windw'. Did you mean 'window'?",
    "close.zscor(9)": "no indicator 'zscor'. Did you mean 'zscore'?",
    "close.cross_above(1)": "Did you mean 'crosses_above'?",
    "bars.Close": "Did you mean 'close'?",
    "bars.atrr(14)": "Did you mean 'atr'?",
    "bars.rsi(14)": "bars.close.rsi(...)",
    "close.atr(14)": "bars.atr(n)",
    "Long(entry=up)": "Did you mean 'enter'?",
    "Long(enter=up, stop_loss=1)": "moving_stop=trade.stop_loss(0.02). stop takes a price",
    "self.kind == 'eam'": "Did you mean 'ema'?",
    "self.kind == 'smma'": "Choose from: sma, ema.",
    "Long(enter=up, qty=1)": "use units",
    "Add(price=close)": "Add(multiple, when=, stop=, limit=)",
    "recursive(lambda x: x, 0)": "recursive(step, start=0)",
    "from evobt import rma": "evobt has no 'rma'. It is a method: use bars.close.rma.",
    "from evobt import crossover": "Use x.crosses_above(y).",
    "from evobt import IntParameter": "Int(5, 50, default=20)",
    "from evobt import Stratgy": "Did you mean 'Strategy'?",
    "import evobt; evobt.kama": "evobt has none built in",
    "trade.open_rate": "Use trade.entry_price.",
    "trade.max_rate": "a long's highest price",
    "account.balance": "only account.equity",
    "bars.score": 'bars.column("name")',
    # Habits from other libraries
    "close[-1]": ".ago(n)",
    "close.shift(1)": ".ago(n)",
    "close.rolling(20)": ".sma(n)",
    "self.window.value": "as it is",
    "bars['Close']": "bars.close",
    "bars.true_range()": "Leave out the parentheses",
    "close > close.sma": "Call it, as in sma(20)",
    "close.sma > 1": "as in sma(20)",
    "np.abs(close)": "abs(x)",
    "np.where(up, 1, 0)": "where(condition, a, b)",
    "close > np.ones(9)": "compute it from `bars`",
    "math.sqrt(close)": "Use it as it is",
    "statistics.median([close, bars.open])": "no single truth value",
    "close**-1": "from 1 to 8",
    "{'sma': 1, 'ema': 2}[self.kind]": "where(self.kind == 'sma', a, b)",
    "close * self.kind": "where(self.kind == 'sma', a, b)",
    # Sides
    "Long(up, ~up)": "by name",
    "Long()": "need enter",
    "Long(up).enter": "give it a method that returns the condition",
    "return Long(up) and Short(~up)": "return Long(...), Short(...)",
    "1 / 0": "ZeroDivisionError",
}

IN_THE_CLASS_BODY = {
    "n = Int(5, 50, default=60)": "default 60 is outside its bounds, 5 to 50",
    "n = Int(5, 50, default=0)": "Move it inside",
    "n = Float(1.0, 2.0, default=0.5)": "Move it inside",
    "n = Duration('1h', '4h', default='1d')": "default 1d is outside its bounds, 1h to 4h",
    "n = Choice([1, 2], default=3)": "not among the options",
    "n = Int(50, 5)": "Swap them",
    "n = Int(0.5, 2)": "use Float",
    "n = Int('1h', '4h')": "use Duration",
    "n = Float(0, math.inf)": "finite numbers",
    "n = Duration(5, 50)": "use Int",
    "n = Int(5, 50, 20)": "default=20",
    "n = Choice(1, 2)": "Give a list",
    "n = Choice({'a', 'b'})": "takes a list",
    "n = Choice([])": "one or more",
    "n = Choice([1, 1.0])": "List each once",
    "n = 2 * window": "inside rules, as self.name",
}


@pytest.mark.parametrize(("statement", "remedy"), IN_RULES.items(), ids=IN_RULES)
def test_error_in_the_rules(statement, remedy):
    assert_reported(FILE.format(declaration="", statement=statement), statement, remedy)


@pytest.mark.parametrize(("line", "remedy"), IN_THE_CLASS_BODY.items(), ids=IN_THE_CLASS_BODY)
def test_error_in_a_gene(line, remedy):
    assert_reported(FILE.format(declaration=line, statement=""), line, remedy)


@pytest.mark.parametrize("value", ["", "up", "()", "Long", "Long(up), Long(up)", "Long(up), None"])
def test_rules_that_return_no_sides_are_blamed_at_their_def(value):
    source = FILE.format(declaration="", statement=f"return {value}")
    assert_reported(source, "def rules(self, bars):", "return Long(enter=...)")


@pytest.mark.parametrize(
    ("written", "culprit", "remedy"),
    [
        ("def rules(bars):", "def rules(bars):", "def rules(self, bars):"),
        ("def rules(self):", "def rules(self):", "def rules(self, bars):"),
        ("def next(self, bars):", "class Mine(Strategy):", "def rules(self, bars):"),
        ("def __init__(self, bars):", "class Mine(Strategy):", "missing 1 required"),
    ],
)
def test_a_wrong_signature_is_blamed_on_the_user_and_not_on_python(written, culprit, remedy):
    source = FILE.format(declaration="", statement="").replace("def rules(self, bars):", written)
    assert_reported(source.replace("return Long(enter=up)", ""), culprit, remedy)


def test_an_error_in_a_property_is_reported_there():
    declaration = "slow = property(lambda self: 2 * self.widow)"
    source = FILE.format(declaration=declaration, statement="close.sma(self.slow)")
    assert_reported(source, declaration, "no parameter 'widow'")


def test_a_window_is_blamed_where_it_is_asked_for_and_not_where_it_is_used():
    source = FILE.format(declaration="", statement="up = close > close.sma(self.small)")
    assert_reported(source, "up = close > close.sma(self.small)", "small is 0 to 9")
