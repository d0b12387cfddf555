"""A cell that is run again with other code never gets the old code's results."""

import numpy as np
import pandas as pd
import pytest

import evobt

CLASS = """
class Mine(Strategy):
    n = Int(2, 9, default=4)

    def rules(self, bars):
        x = {series}
        return Long(enter=x {sign} bars.close.sma(self.n), max_bars=3)
"""
INDICATOR = """
SHIFT = {shift}
TABLE = np.array([{entry}])

def helper(values):
    return values + {helped}

@indicator
def mine(close, extra={default}):
    return helper(close) {operator} {constant} + SHIFT + TABLE[0] + extra
"""
FIRST = {"shift": 0, "entry": 0.0, "helped": 0, "default": 0, "operator": "+", "constant": 0.25}


@pytest.fixture(scope="module")
def bars():
    close = 100 + np.random.default_rng(5).normal(0, 1, 300).cumsum()
    times = pd.date_range("2024-01-01", periods=len(close), freq="h", tz="UTC")
    return pd.DataFrame(dict.fromkeys(("open", "high", "low", "close"), close), times)


def run_cell(notebook, code):
    if not notebook:
        notebook["__name__"] = "__main__"
        exec("import numpy as np\nfrom evobt import Int, Long, Strategy, indicator", notebook)
    exec(compile(code, "<cell>", "exec"), notebook)
    return notebook.get("Mine")


def check(strategy, bars, enters):
    """The backtest and the score are those of entering where `enters` holds, by a plain loop."""
    expected, bar = [], 8
    while bar < len(bars) - 1:
        expected += [bars.index[bar + 1]] if enters.iloc[bar] else []
        bar += 3 if enters.iloc[bar] else 1
    result = evobt.backtest(strategy, bars, start=bars.index[8])
    assert list(result.trades["entry_time"]) == expected
    scores = evobt.evaluate(strategy, bars, pd.DataFrame({"n": [4]}), start=bars.index[8])
    assert scores["total_return"][0] == pytest.approx(result.metrics["total_return"])


def test_a_redefined_class_has_its_own_rules_and_constants(bars):
    notebook, gap = {}, bars["close"] - bars["close"].rolling(4).mean()
    for shift, sign, enters in [(0.25, ">", gap > -0.25), (1, ">", gap > -1), (1, "<", gap < -1)]:
        code = CLASS.format(series=f"bars.close + {shift}", sign=sign)
        check(run_cell(notebook, code), bars, enters)


@pytest.mark.parametrize(
    ("change", "shift"),
    [
        ({"operator": "-"}, -0.25),
        ({"constant": 1.25}, 1.25),
        ({"shift": 1}, 1.25),
        ({"entry": 1.0}, 1.25),
        ({"helped": 1}, 1.25),
        ({"default": 1}, 1.25),
    ],
    ids=str,
)
def test_a_redefined_indicator_has_its_own_values(bars, change, shift):
    notebook, gap = {}, bars["close"] - bars["close"].rolling(4).mean()
    strategy = CLASS.format(series="mine(bars.close)", sign=">")
    check(run_cell(notebook, INDICATOR.format(**FIRST) + strategy), bars, gap > -0.25)
    check(run_cell(notebook, INDICATOR.format(**FIRST | change)), bars, gap > -shift)


@pytest.mark.parametrize("cell", ["SHIFT = 1", "TABLE[0] = 1", "helper = lambda x: x + 1"])
def test_a_global_that_changes_without_the_indicator_is_seen(bars, cell):
    notebook, gap = {}, bars["close"] - bars["close"].rolling(4).mean()
    strategy = CLASS.format(series="mine(bars.close)", sign=">")
    check(run_cell(notebook, INDICATOR.format(**FIRST) + strategy), bars, gap > -0.25)
    check(run_cell(notebook, cell), bars, gap > -1.25)
