"""Backtests written as a few lines of candles.

A line is `open high low close`, or one price for all four, and then what holds at its close:
`enter`, `exit`, `stop=95`, `target=110`, `trail=3`. With `other.` in front, it holds for the other
side. `?` is a missing value. A mirrored table is reflected in 100, and its sides change places.
`halted` makes a line a filler bar.
"""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from features.genes.types import Int
from strategy.sides import Long, Short
from tests.backtest.support import FREE, backtest, make_candles, rules_of

PARTS = ("exit", "stop", "target", "trail", "max_bars")
# An engine may take a shorter way when a part is absent. Each graph costs a compilation.
SHAPES = [("exit",), ("max_bars",), ("stop", "target"), ("trail",), PARTS]

_FAR = 1e6
_SILENT = {"enter": 0.0, "exit": 0.0, "stop": -_FAR, "target": _FAR, "trail": _FAR}


def run_table(engine, lines, *, side="long", mirror=False, max_bars=None, costs=FREE, parts=PARTS):
    """The backtest of a table whose plain signals are for `side`. A mirrored one is long."""
    params = {} if max_bars is None else {"max_bars": max_bars}
    candles = table_candles(lines, side=side, mirror=mirror)
    return backtest(engine, table_rules(parts), candles, params, costs=costs)


def shapes_for(lines, max_bars):
    """The graphs that have every part that a table uses."""
    used = {part for part in PARTS if any(part in line for line in lines)}
    used |= set() if max_bars is None else {"max_bars"}
    return [shape for shape in SHAPES if used <= set(shape)]


def trade_rows(result):
    """Each trade as (side, entry bar, entry price, exit bar, exit price, reason)."""
    bar = result.equity.index.get_loc
    return [
        (t.side, bar(t.entry_time), t.entry_price, bar(t.exit_time), t.exit_price, t.reason)
        for t in result.trades.itertuples()
    ]


@cache
def table_rules(parts=PARTS):
    def position(kind, strategy, bars):
        def column(part):
            return bars._column(f"{kind.__name__.lower()}_{part}")

        offered = {
            "exit": column("exit") > 0,
            **{level: column(level) for level in ("stop", "target", "trail")},
            "max_bars": strategy.max_bars,
        }
        return kind(enter=column("enter") > 0, **{part: offered[part] for part in parts})

    return rules_of(
        lambda self, bars: (position(Long, self, bars), position(Short, self, bars)),
        max_bars=Int(1, 99, default=99),
    )


def table_candles(lines, *, side="long", mirror=False):
    rows = [_read_line(line, side) for line in lines]
    rows = [_mirrored(row) for row in rows] if mirror else rows
    candles = make_candles({name: [row[name] for row in rows] for name in rows[0]})
    halted = np.array(["halted" in line for line in lines])
    return replace(candles, halted=halted) if halted.any() else candles


def opposite(side):
    return "short" if side == "long" else "long"


def _read_line(line, side):
    words = line.replace("halted", "").split()
    prices = [float(word) for word in words if word[0].isdigit()]
    open_, high, low, close = prices * 4 if len(prices) == 1 else prices
    assert low <= min(open_, close) <= max(open_, close) <= high, line
    row = {"open": open_, "high": high, "low": low, "close": close}
    for part, value in _SILENT.items():
        row[f"long_{part}"] = value
        row[f"short_{part}"] = -value if part in ("stop", "target") else value
    for word in words[len(prices) :]:
        name, _, value = word.removeprefix("other.").partition("=")
        column = f"{opposite(side) if word.startswith('other.') else side}_{name}"
        assert column in row, line
        row[column] = math.nan if value == "?" else float(value or 1)
    return row


def _mirrored(row):
    prices = {"open": "open", "high": "low", "low": "high", "close": "close"}
    mirrored = {name: 200 - row[source] for name, source in prices.items()}
    for side in ("long", "short"):
        for part in _SILENT:
            value = row[f"{opposite(side)}_{part}"]
            mirrored[f"{side}_{part}"] = 200 - value if part in ("stop", "target") else value
    return mirrored
