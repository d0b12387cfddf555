"""Random baskets of symbols, and random strategies for one account."""

import random
from dataclasses import replace

import numpy as np

from evobt import Add, Int, Long, Portfolio, Reduce, Short, Strategy
from ohlcv.timeframes import DAY
from tests.backtest.random_graphs import GENES, LONGEST, Plan, draw_candles, draw_params, spell
from tests.backtest.random_managed_graphs import ORDERS, _ManagedDrawing
from tests.backtest.support import NEW_YEAR, plain_bars
from tests.reference.expressions import ACROSS, NUMBER
from tests.reference.rungs import Rung
from tests.reference.ties import three_universes

NAMES = ("ADA", "BTC", "ETH", "LINK", "SOL", "XRP")
DAYS = 170


def strategy_of(sides, *, portfolio=True, genes=GENES):
    """Trees as a strategy. A portfolio's number of slots is the gene `slots`."""

    def rules(self, bars):
        def spelt(trees):
            return {name: spell(tree, self, bars) for name, tree in trees if tree is not None}

        def rungs(side, action, kind):
            chosen = (rung[1:] for rung in side.rungs if rung.action == action)
            listed = (spelt(zip(Rung._fields[1:], rung, strict=True)) for rung in chosen)
            return [kind(parts.pop("amount"), **parts) for parts in listed]

        written = [
            (Long if side.direction > 0 else Short)(
                **spelt(side.parts.items()),
                add=rungs(side, "add", Add),
                reduce=rungs(side, "reduce", Reduce),
                fill=side.fill,
            )
            for side in sides
        ]
        return Portfolio(*written, max_positions=self.slots) if portfolio else written

    genes = genes | ({"slots": Int(1, 4)} if portfolio else {})
    return type("Drawn", (Strategy,), {**genes, "rules": rules})


def draw_basket(rng, count, **style):
    """Symbols, in no order of name, that may start late, end early and have holes."""
    calendar = np.cumsum(rng.choices([1, 3], [4, 1], k=DAYS)).tolist()
    basket = {}
    for name in rng.sample(NAMES, count):
        # The first one is long enough for any warm-up. Another may never warm up.
        start = rng.choice([0, 0, rng.randrange(DAYS // 2)]) if basket else rng.randrange(5)
        stops = [DAYS] * 4 + [start + 6, *rng.sample(range(start + 9, DAYS), 2)]
        stop = rng.choice(stops) if basket else DAYS
        basket[name] = draw_symbol(rng, with_holes(rng, calendar[start:stop]), **style)
    return basket


def with_holes(rng, days):
    """Some of the days, the first two always among them."""
    chance, kept, hole = rng.choice([0, 0.03, 0.08]), days[:2], 0
    for day in days[2:]:
        hole = hole - 1 if hole else rng.choice([1, 1, 2, 6]) if rng.random() < chance else 0
        kept += [] if hole else [day]
    return kept


def draw_symbol(rng, days, **style):
    times = NEW_YEAR + DAY * np.array(days, dtype=np.int64)
    return replace(draw_candles(rng, len(days), **style), times=times, others={})


def draw_portfolio_plan(seed, *, across=True):
    """Without `across`, no part of it speaks of other symbols."""
    drawing = _PortfolioDrawing(random.Random(seed), across)
    orders = ORDERS[seed % len(ORDERS)][:: drawing.rng.choice([1, -1])]
    sides = [drawing.managed_side(*pair) for pair in zip((1, -1), orders, strict=True)]
    return Plan(tuple(sides if seed % 4 else [drawing.rng.choice(sides)]))


class _PortfolioDrawing(_ManagedDrawing):
    def __init__(self, rng, across):
        super().__init__(rng)
        self.across = across
        symbols = {name: plain_bars(draw_symbol(rng, range(120))) for name in NAMES[:4]}
        self.samples = [universe["BTC"] for universe in three_universes(symbols, draw_params(rng))]
        self.longest = three_universes(symbols, LONGEST)[0]["BTC"]

    def deal(self, gives):
        name = super().deal(gives)
        return self.deal(gives) if name == "peer_ema" else name  # these bars have no peer

    def operation(self, gives, depth):
        if self.across and gives == NUMBER and self.rng.random() < 0.15:
            return self.rng.choice(sorted(ACROSS)), self.number(depth - 1)
        return super().operation(gives, depth)

    def managed_side(self, direction, order):
        side = super().managed_side(direction, order)
        if not self.across:
            return side
        rising = ("sub", "close", ("ago", "close", "near"))
        leading = ("le", ("cross_rank", rising), 2)
        enter = self.rng.choice([side.enter, ("or", side.enter, leading)])
        return side._replace(enter=enter, priority=self.priority())

    def priority(self):
        return self.rng.choice(
            [
                None,
                "tilt",  # all tie
                ("floordiv", "close", 4),  # many tie
                ("log", ("sub", "close", "open")),  # often missing, and often below zero
                ("neg", ("cross_rank", "volume")),
                ("sub", "close", ("cross_mean", ("sma", "close", "near"))),
                self.number(2),
                self.number(2),
            ]
        )

    def sizing(self, side):
        if (style := self.rng.random()) < 0.4:
            return super().sizing(side)
        by_volume = ("truediv", ("sub", "volume", 50), 30)  # at times missing, or below zero
        if style < 0.55:
            return {"size": "stretch", "max_leverage": 40}  # so that several are ruined together
        if style < 0.7:
            return {"max_leverage": self.rng.choice([None, 0.6, "width", by_volume])}
        size = self.rng.choice([0.47, ("truediv", "width", 3.1), ("mul", "width", 1.3)])
        return {"size": size, "max_leverage": self.rng.choice([None, 2, by_volume])}
