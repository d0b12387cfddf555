"""Expression trees, and what they mean.

A tree is a number, True or False, the name of a column or a gene, or `(operation, *arguments)`.
`trade.bars` and the like, and `("at_signal", tree)`, read the open trade, as does
`("net_target", profit)`. `account.equity`, `last_trade.profit` and the like read the account.
`("cross_rank", tree)` and `("cross_mean", tree)` read the other symbols of a portfolio.
A new indicator needs a line in OPERATIONS; the random graphs then draw it too.
"""

import math
import operator
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from tests.reference import indicators as by
from tests.reference.indicators import each

COLUMNS = ("open", "high", "low", "close", "volume")

NUMBER, CONDITION, BARS = "number", "condition", "bars"


class Count(NamedTuple):
    """An argument that is a number of bars."""

    least: int


class Operation(NamedTuple):
    gives: str
    takes: tuple
    compute: Callable
    lag: Callable | None = None  # the bars that it adds to the warm-up, from its counts
    exact: bool = True  # whether every sound way to compute it gives the same bits


def _arithmetic(function, arguments=2, **options):
    return Operation(NUMBER, (NUMBER,) * arguments, each(function), **options)


def _comparison(function):
    return Operation(CONDITION, (NUMBER, NUMBER), each(function))


def _window(function, least=1, **options):
    return Operation(NUMBER, (NUMBER, Count(least)), function, lambda n: n - 1, **options)


OPERATIONS = {
    "add": _arithmetic(operator.add),
    "sub": _arithmetic(operator.sub),
    "mul": _arithmetic(operator.mul),
    "truediv": _arithmetic(lambda a, b: a / b if b else None),
    "floordiv": _arithmetic(lambda a, b: float(math.floor(a / b)) if b else None),
    "minimum": _arithmetic(min),
    "maximum": _arithmetic(max),
    "neg": _arithmetic(operator.neg, 1),
    "abs": _arithmetic(abs, 1),
    "cube": _arithmetic(lambda x: x**3, 1, exact=False),
    "sqrt": _arithmetic(lambda x: math.sqrt(x) if x >= 0 else None, 1, exact=False),
    "log": _arithmetic(lambda x: math.log(x) if x > 0 else None, 1, exact=False),
    "where": Operation(NUMBER, (CONDITION, NUMBER, NUMBER), by.where),
    "ago": Operation(NUMBER, (NUMBER, Count(0)), by.ago, lambda n: n),
    "highest": _window(by.highest),
    "lowest": _window(by.lowest),
    "sma": _window(by.sma, exact=False),
    "ema": _window(by.ema, exact=False),
    "std": _window(by.std, 2, exact=False),
    "zscore": _window(by.zscore, 2, exact=False),
    "rsi": Operation(NUMBER, (NUMBER, Count(2)), by.rsi, lambda n: n, exact=False),
    "true_range": Operation(NUMBER, (BARS,), by.true_range),
    "atr": Operation(NUMBER, (BARS, Count(1)), by.atr, lambda n: n, exact=False),
    "count": Operation(NUMBER, (CONDITION, Count(1)), by.count, lambda n: n - 1),
    # The host computes these for the engines, as tables.
    "wma": _window(by.wma, exact=False),
    "sum": _window(by.total, exact=False),
    "bars_since": Operation(NUMBER, (CONDITION,), by.bars_since),
    "value_when": Operation(NUMBER, (NUMBER, CONDITION), by.value_when),
    "own_change": Operation(
        NUMBER, (NUMBER, Count(1)), lambda x, n: each(operator.sub)(x, by.ago(x, n))
    ),
    "two_day_wma": Operation(NUMBER, (BARS, Count(1)), by.two_day_wma, exact=False),
    "peer_ema": Operation(NUMBER, (BARS, Count(1)), by.peer_ema, exact=False),
    "lt": _comparison(operator.lt),
    "le": _comparison(operator.le),
    "gt": _comparison(operator.gt),
    "ge": _comparison(operator.ge),
    "eq": _comparison(operator.eq),
    "ne": _comparison(operator.ne),
    "crosses_above": Operation(CONDITION, (NUMBER, NUMBER), by.crosses_above, lambda: 1),
    "crosses_below": Operation(
        CONDITION, (NUMBER, NUMBER), lambda a, b: by.crosses_above(b, a), lambda: 1
    ),
    "and": Operation(CONDITION, (CONDITION, CONDITION), by.both),
    "or": Operation(CONDITION, (CONDITION, CONDITION), by.either),
    "invert": Operation(CONDITION, (CONDITION,), each(operator.not_)),
    "was": Operation(CONDITION, (CONDITION, Count(0)), by.ago, lambda n: n),
}


def _rank(name, present):
    if name not in present:
        return None
    own = present[name]
    return 1.0 + len([1 for other, x in present.items() if x > own or (x == own and other < name)])


def _mean(_, present):
    return by.mean(list(present.values())) if present else None


# Each takes a symbol's name, and by name the values that the symbols have at one time.
ACROSS = {"cross_rank": _rank, "cross_mean": _mean}


def subtrees(tree):
    yield tree
    if isinstance(tree, tuple):
        for argument in tree[1:]:
            yield from subtrees(argument)


@cache
def reads_open_trade(tree):
    names = (part for part in subtrees(tree) if isinstance(part, str))
    heads = {part[0] for part in subtrees(tree) if isinstance(part, tuple)}
    return any(n.startswith("trade.") for n in names) or bool(heads & {"at_signal", "net_target"})


@cache
def reads_trade(tree):
    """Whether it depends on the trading at all, and so is no series of the bars."""
    names = (part for part in subtrees(tree) if isinstance(part, str))
    return reads_open_trade(tree) or any(n.startswith(("account.", "last_trade.")) for n in names)


class OpenTrade(NamedTuple):
    """What a tree can read of a trade."""

    signal_bar: int
    entry_price: float
    bars: int
    best: float
    profit: float
    first_price: float
    last_price: float
    adds: int = 0
    reductions: int = 0
    net_profit: float | None = None
    net_target: Callable | None = None  # the price that leaves a given profit after costs
    account_at_signal: dict | None = None

    @classmethod
    def new(cls, signal_bar, price, account=None):
        return cls(signal_bar, price, 0, price, 0.0, price, price, account_at_signal=account)


class Evaluation:
    """The values of trees on one set of bars, for one set of parameters."""

    def __init__(self, bars, params):
        self.bars, self.params = bars, params
        self.known = {}
        self.read = {}  # by a tree's id, the tree and its values: a deep one is slow to look up
        self.name, self.universe = "", {"": self}

    def __call__(self, tree):
        if isinstance(tree, str):
            return self.bars[tree] if tree in self.bars else self(self.params[tree])
        if not isinstance(tree, tuple):
            return [tree] * len(self.bars["close"])
        if tree not in self.known:
            self.known[tree] = self.compute(tree)
        return self.known[tree]

    def at(self, tree, t, trade, account=None):
        """One value of a tree that may read the open trade, or the account's figures by name."""
        if id(tree) not in self.read:
            self.read[id(tree)] = tree, None if reads_trade(tree) else self(tree)
        if (values := self.read[id(tree)][1]) is not None:
            return values[t]
        if isinstance(tree, str):
            is_of_trade = tree.startswith("trade.")
            return getattr(trade, tree.removeprefix("trade.")) if is_of_trade else account[tree]
        if tree[0] == "at_signal":
            return self.at(tree[1], trade.signal_bar, None, trade.account_at_signal)
        if tree[0] == "net_target":
            return each(trade.net_target)([self.at(tree[1], t, trade, account)])[0]
        operation = OPERATIONS[tree[0]]
        if trade is None and NUMBER in operation.takes and reads_open_trade(tree):
            return None
        return operation.compute(*([self.at(part, t, trade, account)] for part in tree[1:]))[0]

    def compute(self, tree):
        if tree[0] in ACROSS:
            return self.across(*tree)
        operation = OPERATIONS[tree[0]]
        return operation.compute(*map(self.argument, operation.takes, tree[1:]))

    def across(self, operation, tree):
        present = {time: {} for time in self.bars["time"]}
        for name, values in self.universe.items():
            for time, value in zip(values.bars["time"], values(tree), strict=True):
                if value is not None and time in present:
                    present[time][name] = value
        return [ACROSS[operation](self.name, row) for row in present.values()]

    def argument(self, kind, tree):
        if isinstance(kind, Count):
            return self.count(tree)
        return self.bars if kind == BARS else self(tree)

    def count(self, tree):
        return math.floor(self.at(tree, 0, None) + 0.5)

    def warmup(self, tree):
        """The first bar at which the tree and all that is in it can have a value."""
        if not isinstance(tree, tuple):
            return 0
        if tree[0] in ("at_signal", "net_target", *ACROSS):
            return self.warmup(tree[1])
        operation = OPERATIONS[tree[0]]
        pairs = list(zip(operation.takes, tree[1:], strict=True))
        counts = [self.count(argument) for kind, argument in pairs if isinstance(kind, Count)]
        return max(map(self.warmup, tree[1:])) + (operation.lag(*counts) if operation.lag else 0)


def together(universe):
    """Lets Evaluations, which are given by their symbols' names, see each other."""
    for name, values in universe.items():
        values.name, values.universe = name, universe
    return universe
