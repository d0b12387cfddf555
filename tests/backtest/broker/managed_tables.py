"""The notation of tables.py, with entry orders, sizes and levels that move.

A line may also say `at=103`, the price of the side's entry order, and `size=`, `risk=`,
`moving_stop=`, `moving_target=` and `x=`, a price for FORMULAS to read.
"""

import math
from functools import cache

from features.genes.types import Int
from features.series import where
from features.trade import trade
from strategy.sides import Long, Short
from tests.backtest.broker.tables import opposite
from tests.backtest.support import FREE, backtest, make_candles, rules_of

MAX_LEVERAGE = 4

_FAR = 1e6
# What a line that does not mention a part says, for a long.
_PRICES = {"stop": -_FAR, "target": _FAR} | dict.fromkeys(
    ("at", "moving_stop", "moving_target", "x"), math.nan
)
_OTHERS = {"enter": 0, "exit": 0, "trail": _FAR, "size": 1, "risk": math.nan}

# For a long, `d` is 1. A gene picks among them, so that they share one compiled graph.
FORMULAS = {
    "moving_stop": {
        "entry - 2": lambda d, x: trade.entry_price - 2 * d,
        "best - 3": lambda d, x: trade.best - 3 * d,
        "x + bars": lambda d, x: x + trade.bars * d,
        "x at the signal + bars": lambda d, x: trade.at_signal(x) + trade.bars * d,
        "x + 100 profit": lambda d, x: x + 100 * trade.profit * d,
    },
    "moving_target": {
        "entry + 6 - 2 bars": lambda d, x: trade.entry_price + (6 - 2 * trade.bars) * d,
    },
    "exit": {
        "bars >= 2": lambda d, x: trade.bars >= 2,
        "not bars < 2": lambda d, x: ~(trade.bars < 2),
        "profit > 2.5%": lambda d, x: trade.profit > 0.025,
        "best >= x": lambda d, x: trade.best * d >= x * d,
    },
}


def run_managed(engine, lines, side, *, orders=(None, None), costs=FREE, times=None, **chosen):
    """The backtest of a table that is written for a long, and mirrored if `side` is short.

    `orders` are the keywords that `at=` stands for, on this side and the other. `chosen` has a
    cooldown, max_bars, and for any part the name of one of its FORMULAS.
    """
    rows = [_read_line(line, side) for line in lines]
    candles = make_candles({name: [row[name] for row in rows] for name in rows[0]}, times=times)
    params = {
        name: list(FORMULAS[name]).index(value) + 1 if name in FORMULAS else value
        for name, value in chosen.items()
    }
    sizing = "risk" if any("risk=" in line for line in lines) else "size"
    rules = _rules(orders if side == "long" else orders[::-1], sizing)
    return backtest(engine, rules, candles, params, costs=costs)


@cache
def _rules(orders, sizing):
    def position(kind, d, order, strategy, bars):
        def column(part):
            return bars._column(f"{kind.__name__.lower()}_{part}")

        parts = {name: column(name) for name in ("stop", "target", "trail", sizing)}
        parts |= {name: column(name) for name in ("moving_stop", "moving_target")}
        parts["exit"] = column("exit") > 0
        for name, formulas in FORMULAS.items():
            for number, formula in enumerate(formulas.values(), 1):
                picked, value = getattr(strategy, name) == number, formula(d, column("x"))
                plain = parts[name]
                parts[name] = (
                    plain | (picked & value) if name == "exit" else where(picked, value, plain)
                )
        if order:
            parts[order] = column("at")
        counts = {"cooldown": strategy.cooldown, "max_bars": strategy.max_bars}
        return kind(enter=column("enter") > 0, max_leverage=MAX_LEVERAGE, **counts, **parts)

    return rules_of(
        lambda self, bars: (
            position(Long, 1, orders[0], self, bars),
            position(Short, -1, orders[1], self, bars),
        ),
        max_bars=Int(1, 99, default=99),
        cooldown=Int(0, 9, default=0),
        **{name: Int(0, len(formulas), default=0) for name, formulas in FORMULAS.items()},
    )


def _read_line(line, side):
    def placed(price):
        return price if side == "long" else 200 - price

    words = line.split()
    prices = [float(word) for word in words if word[0].isdigit()]
    open_, high, low, close = prices * 4 if len(prices) == 1 else prices
    assert low <= min(open_, close) <= max(open_, close) <= high, line
    low, high = sorted(map(placed, (low, high)))
    row = {"open": placed(open_), "high": high, "low": low, "close": placed(close)}
    for name, d in (("long", 1), ("short", -1)):
        row |= {f"{name}_{part}": d * value for part, value in _PRICES.items()}
        row |= {f"{name}_{part}": value for part, value in _OTHERS.items()}
    for word in words[len(prices) :]:
        part, _, text = word.removeprefix("other.").partition("=")
        column = f"{opposite(side) if word.startswith('other.') else side}_{part}"
        assert column in row, line
        value = math.nan if text == "?" else float(text or 1)
        row[column] = placed(value) if part in _PRICES else value
    return row
