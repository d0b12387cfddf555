"""Random bars, and random strategies as trees that both the product and the reference read."""

import operator
import random
from dataclasses import replace
from pprint import pformat
from typing import NamedTuple

import numpy as np

from features.account import account, last_trade
from features.custom import indicator
from features.genes.types import Choice, Float, Int
from features.series import as_condition, as_series, log, maximum, minimum, where
from features.trade import trade
from ohlcv.timeframes import DAY
from strategy.sides import Long, Short
from tests.backtest.support import NEW_YEAR, make_candles, plain_bars, rules_of
from tests.reference.expressions import (
    BARS,
    COLUMNS,
    CONDITION,
    NUMBER,
    OPERATIONS,
    Count,
    subtrees,
)
from tests.reference.portfolio import DAY_RETURN
from tests.reference.ties import first_doubt, three_ways
from tests.reference.trading import Side

GENES = {
    "near": Int(2, 6),
    "far": Int(3, 17),
    "shift": Int(0, 4),
    "span": Choice([2, 5, 9]),
    "stretch": Float(2.0, 8.0),
    "width": Float(0.5, 3.0),
    "tilt": Float(-1.0, 1.0),
}
COUNTS = {
    0: [0, 1, 3, "shift", ("sub", "near", 2)],
    1: [1, ("add", "shift", 1), ("truediv", "far", 2), ("floordiv", "far", 3)],
    2: [
        2,
        4,
        2.5,
        11,
        "near",
        "far",
        "span",
        "stretch",
        ("mul", 2, "near"),
        ("add", "far", "shift"),
    ],
}
LONGEST_WARMUP = 70


@indicator
def own_change(x, n):
    """A user's function, whose start the graph cannot know."""
    return x - np.r_[np.full(int(n), np.nan), x][: len(x)]


# How a user writes each operation. Any other is Python's operator or the method of its name.
# Adding `0 * bars.close` brings a series onto the traded bars, where the reference holds it.
SPELLINGS = {
    "minimum": minimum,
    "maximum": maximum,
    "where": where,
    "cube": lambda x: x**3,
    "sqrt": lambda x: x**0.5,
    "log": log,
    "true_range": lambda bars: bars.true_range,
    "at_signal": trade.at_signal,
    "net_target": lambda profit: trade.take_profit(profit, net=True),
    "was": lambda condition, n: condition.ago(n),
    "own_change": lambda x, n: own_change(x, (n + 0.5) // 1),
    "two_day_wma": lambda bars, n: bars.resample("2d").close.wma(n) + 0 * bars.close,
    "peer_ema": lambda bars, n: bars.other("peer").close.ema(n) + 0 * bars.close,
}


class Plan(NamedTuple):
    """A strategy as trees."""

    sides: tuple[Side, ...]

    def __str__(self):
        return pformat([(side.direction, side.parts) for side in self.sides], compact=True)

    @property
    def trees(self):
        return [tree for side in self.sides for tree in side.trees]

    @property
    def operations(self):
        parts = (part for tree in self.trees for part in subtrees(tree))
        return {part[0] for part in parts if isinstance(part, tuple)}

    def rules(self):
        """The same strategy, written with the public API."""

        def rules(strategy, bars):
            return [
                (Long if side.direction > 0 else Short)(
                    **{name: spell(tree, strategy, bars) for name, tree in side.parts.items()}
                )
                for side in self.sides
            ]

        return rules_of(rules, **GENES)


def spell(tree, strategy, bars):
    if isinstance(tree, str) and tree.startswith(DAY_RETURN):
        return account.day_return(tree.removeprefix(DAY_RETURN))
    if isinstance(tree, str) and "." in tree:
        owner, name = tree.split(".")
        return getattr({"trade": trade, "account": account, "last_trade": last_trade}[owner], name)
    if isinstance(tree, str):
        return bars if tree == BARS else getattr(bars if tree in COLUMNS else strategy, tree)
    if not isinstance(tree, tuple):
        return tree
    name, arguments = tree[0], [spell(argument, strategy, bars) for argument in tree[1:]]
    function = SPELLINGS.get(name) or getattr(operator, f"__{name}__", None)
    if isinstance(first := arguments[0], int | float) and (
        function is None or all(isinstance(argument, int | float) for argument in arguments)
    ):  # Python would compute it by its own rules, or find no such method
        arguments[0] = as_condition(first, "") if isinstance(first, bool) else as_series(first)
    return function(*arguments) if function else getattr(arguments[0], name)(*arguments[1:])


def draw_candles(rng, count=200, *, wild=False, tick=None):
    """Daily bars near 100, with gaps, flat stretches, missing days and missing volume.

    Wild ones now and then more than double, which ruins a short.
    """
    rows, close, flat = [], 100.0, 0
    for _ in range(count):
        flat = flat - 1 if flat else rng.randint(2, 7) if rng.random() < 0.03 else 0
        if flat and rows:
            rows.append([close] * 4 + [rng.choice([0.0, rows[-1][4]])])
            continue
        open_ = close * (1 + rng.gauss(0, 0.03)) if rng.random() < 0.25 else close
        close = open_ * (1 + rng.gauss(0, 0.015)) * (100 / open_) ** 0.1
        if wild and rng.random() < 0.02:
            close *= rng.uniform(1.8, 2.8)
            open_ = rng.choice([open_, close])
        high = max(open_, close) * (1 + max(0, rng.gauss(0.004, 0.008)))
        low = min(open_, close) * (1 - max(0, rng.gauss(0.004, 0.008)))
        volume = np.nan if rng.random() < 0.01 else rng.lognormvariate(4.6, 0.6)
        rows.append([open_, high, low, close, volume])
    table = np.round(np.array(rows) / tick) * tick if tick else np.array(rows)
    times = NEW_YEAR + DAY * np.cumsum(rng.choices([1, 3], [4, 1], k=count))
    candles = make_candles(dict(zip(COLUMNS, table.T, strict=True)), times=times)
    # A flat stretch with no volume is a halt.
    return replace(candles, others={"peer": _draw_peer(candles)}, halted=table[:, 4] == 0)


def _draw_peer(candles):
    """A second symbol that starts later, opens at noon, and trades on other days."""
    rng = np.random.default_rng(int(candles.times[-1]))
    days = np.arange(candles.times[0] + 4 * DAY, candles.times[-1] + 9 * DAY, DAY)
    times = days[np.arange(len(days)) % 5 != 3] + DAY // 2
    return make_candles({"close": 100 + np.cumsum(rng.normal(0, 0.7, len(times)))}, times=times)


def draw_params(rng):
    def value(gene):
        if isinstance(gene, Choice):
            return rng.choice(gene.options)
        return (rng.randint if isinstance(gene, Int) else rng.uniform)(gene.low, gene.high)

    return {name: value(gene) for name, gene in GENES.items()}


LONGEST = {n: max(g.options) if isinstance(g, Choice) else g.high for n, g in GENES.items()}


def draw_plan(seed):
    return Drawing(random.Random(seed)).plan()


class Drawing:
    """Trees drawn blindly hardly ever trade, so each is tried on sample bars before it is kept."""

    def __init__(self, rng):
        self.rng = rng
        bars = plain_bars(draw_candles(rng, 120))
        self.samples = three_ways(bars, draw_params(rng))
        self.longest = three_ways(bars, LONGEST)[0]
        self.decks = {NUMBER: [], CONDITION: []}

    def plan(self):
        directions = self.rng.choice([(1,), (-1,), (1, -1), (1, -1)])
        return Plan(tuple(self.side(direction) for direction in directions))

    def side(self, direction):
        rng = self.rng
        against, towards = ("sub", "add")[::direction]
        always = rng.choice([True, ("gt", "tilt", -0.8)])
        hardly = rng.choice([False, ("gt", "tilt", 0.6)])
        drawn = {
            "exit": lambda: hardly if rng.random() < 0.1 else self.condition(2, most=0.45),
            "stop": lambda: self.level(against, "low" if direction > 0 else "high"),
            "target": lambda: self.level(towards, "high" if direction > 0 else "low"),
            "trail": self.distance,
            "max_bars": lambda: self.count(1),
        }
        parts = {name: draw() for name, draw in drawn.items() if rng.random() < 0.6}
        return Side(direction, always if rng.random() < 0.1 else self.condition(3), **parts)

    def level(self, away, extreme):
        style = self.rng.random()
        if style < 0.1:
            return away, 100, ("mul", "width", 2)
        if style < 0.3:
            return f"{extreme}est", extreme, self.count(1)
        return away, "close", self.distance()

    def distance(self):
        """A few points, as a rule."""
        if self.rng.random() < 0.15:
            return self.rng.choice([2.5, "width", ("add", "tilt", 0.8)])
        while True:
            tree = self.number(2)
            if middle := self.median(tree):
                scaled = ("mul", tree, 1.5 / middle)
                return scaled if self.rng.random() < 0.3 else ("mul", "width", scaled)

    def count(self, least):
        return self.rng.choice(COUNTS[self.rng.randint(least, 2)] + COUNTS[2][: 4 * least])

    def number(self, depth):
        if depth == 0:
            # The bar's range is zero in flat stretches, and so makes missing values of quotients.
            spans = [("sub", "high", "low"), ("sub", "close", "open")]
            return self.rng.choice([*COLUMNS, "close", *spans])
        while True:
            tree = self.operation(NUMBER, depth)
            present = [value for value in self.samples[0](tree) if value is not None]
            if len(present) > 50 and len(set(present)) > 2 and self.is_usable(tree):
                return tree

    def condition(self, depth, most=0.8):
        while True:
            tree = self.operation(CONDITION, depth)
            if 0.06 < self.samples[0](tree).count(True) / 120 < most and self.is_usable(tree):
                return tree

    def operation(self, gives, depth):
        name = self.deal(gives)
        while depth <= 1 and CONDITION in OPERATIONS[name].takes and gives == CONDITION:
            name = self.deal(gives)
        takes = OPERATIONS[name].takes
        if takes != (NUMBER, NUMBER):
            return name, *(self.argument(kind, depth - 1) for kind in takes)
        first = self.number(depth - 1)
        second = self.rival(first) if gives == CONDITION else self.operand(depth - 1)
        return name, *self.rng.sample([first, second], 2)

    def deal(self, gives):
        """An operation from a shuffled deck, so that a few graphs hold them all."""
        if not (deck := self.decks[gives]):
            deck.extend(name for name, known in OPERATIONS.items() if known.gives == gives)
            self.rng.shuffle(deck)
        return deck.pop()

    def argument(self, kind, depth):
        if isinstance(kind, Count):
            return self.count(kind.least)
        if kind == CONDITION:
            return self.condition(max(depth, 1), most=0.95)
        return BARS if kind == BARS else self.number(depth)

    def operand(self, depth):
        if self.rng.random() < 0.35:
            return self.rng.choice([0.75, -2.0, "width", "tilt", "shift", "span"])
        return self.number(self.rng.randint(0, depth))

    def rival(self, tree):
        """Something of the same size, to compare the tree with."""
        if (style := self.rng.random()) < 0.6:
            name = self.rng.choice(["ago", "sma", "ema", "highest", "lowest"])
            return name, tree, self.count(2)
        middle = self.median(tree) * 1.0003
        return middle if style < 0.75 else ("mul", middle, ("add", 1, ("truediv", "tilt", 100)))

    def median(self, tree):
        present = sorted(value for value in self.samples[0](tree) if value is not None)
        return float(f"{present[len(present) // 2]:.4g}")

    def is_usable(self, tree):
        settled = first_doubt([tree], self.samples) == 120
        return settled and self.longest.warmup(tree) <= LONGEST_WARMUP
