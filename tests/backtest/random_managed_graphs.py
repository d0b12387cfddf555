"""Random strategies that place entry orders, size and manage their trades, and random costs."""

import random

from backtest.costs import Costs
from tests.backtest.random_graphs import Drawing, Plan

# One plan after another takes the next pair, so that a few plans hold every way to enter.
ORDERS = [
    ("enter_stop", "enter_stop"),
    ("enter_limit", "enter_limit"),
    (None, None),
    ("enter_stop", "enter_limit"),
    ("enter_limit", None),
]


def draw_managed_plan(seed):
    drawing = _ManagedDrawing(random.Random(seed))
    long, short = ORDERS[seed % len(ORDERS)][:: drawing.rng.choice([1, -1])]
    return Plan((drawing.managed_side(1, long), drawing.managed_side(-1, short)))


def draw_costs(rng):
    return Costs(
        rng.choice([0, 4, 25]),
        rng.choice([0, 7, 90]),
        maker_fee_bp=rng.choice([None, -3, 1.5]),
        taker_fee_bp=rng.choice([None, 11]),
        long_rate_pct=rng.choice([0, 12, -30, 400]),
        short_rate_pct=rng.choice([0, 45, -8]),
        capital=rng.choice([10_000, 37.5]),
    )


class _ManagedDrawing(Drawing):
    def managed_side(self, direction, order):
        rng = self.rng
        self.direction = direction
        self.against, self.towards = ("sub", "add")[::direction]
        side = self.side(direction)
        # Fewer of the frozen exits, so that trades last until the moving ones matter.
        parts = {name: None for name in side.parts if name != "enter" and rng.random() < 0.4}
        if order:
            parts[order] = self.order_price(order)
            # Both sides then often want to enter at once.
            parts["enter"] = ("or", side.enter, ("gt", "close", "open"))
        drawn = {
            "exit": self.managed_exit,
            "moving_stop": self.moving_stop,
            "moving_target": self.moving_target,
            "cooldown": lambda: rng.choice(["shift", ("sub", "near", 2), 1]),
        }
        parts |= {name: draw() for name, draw in drawn.items() if rng.random() < 0.6}
        side = side._replace(**parts)
        return side._replace(**self.sizing(side))

    def order_price(self, order):
        """Mostly beyond the close, and at times short of it, where the order fills at once."""
        away = self.towards if order == "enter_stop" else self.against
        return self.rng.choice(
            [
                ("high", "low")[away == "sub"],
                ("sma", "close", "near"),
                (away, "open", ("mul", 0.3, self.distance())),
                (away, "close", ("add", "tilt", 0.5)),
            ]
        )

    def sizing(self, side):
        rng = self.rng
        leverage = rng.choice([None, 3, 25, 25])
        if {"stop", "trail", "moving_stop"} & set(side.parts) and rng.random() < 0.5:
            return {"risk": rng.choice([0.02, ("truediv", "width", 40)]), "max_leverage": leverage}
        by_volume = ("truediv", ("sub", "volume", 50), 60)  # at times missing, or below zero
        size = rng.choice([0.4, "width", by_volume, ("mul", "stretch", 3)])
        if size == 0.4 and rng.random() < 0.5:
            return {}
        return {"size": size, "max_leverage": leverage}

    def frozen_distance(self):
        """Windows are among these, as an engine may hold them otherwise than other series."""
        spread = ("std", "close", self.count(2))
        mean = ("sma", ("sub", "high", "low"), self.count(2))
        return "at_signal", self.rng.choice(
            [spread, mean, ("mul", "width", spread), self.distance()]
        )

    def moving_stop(self):
        against, towards, entry = self.against, self.towards, "trade.entry_price"
        trailing = (against, "trade.best", self.frozen_distance())
        far = (against, entry, ("mul", "width", 4))
        return self.rng.choice(
            [
                trailing,
                ("where", ("gt", "trade.profit", 0.0053), trailing, far),
                ("where", ("ge", "trade.bars", "near"), entry, far),
                (towards, far, ("mul", "trade.bars", self.distance())),
                (against, ("at_signal", ("sma", "close", self.count(2))), self.distance()),
                (against, ("ema", "close", self.count(2)), self.distance()),
            ]
        )

    def moving_target(self):
        towards, entry = self.towards, "trade.entry_price"
        decaying = ("sub", self.frozen_distance(), ("mul", "trade.bars", 0.43))
        table = ("where", ("lt", "trade.bars", "shift"), 0.0317, 0.0041)
        return self.rng.choice(
            [
                (towards, entry, decaying),
                ("mul", entry, (towards, 1, table)),
                (towards, "close", ("truediv", self.distance(), "trade.bars")),
                (towards, ("sma", "close", self.count(2)), self.distance()),
            ]
        )

    def managed_exit(self):
        rng = self.rng
        number = self.number(2)
        given_back = ("abs", ("sub", "trade.best", "close"))
        first, second = rng.sample(
            [
                ("gt", "trade.profit", ("truediv", "tilt", 61)),
                ("ge", "trade.bars", "near"),
                ("gt", given_back, self.frozen_distance()),
                ("lt", "close", ("at_signal", ("sma", "close", self.count(2)))),
                ("gt", ("sub", number, ("at_signal", number)), 0.0137 * self.median(number) + 1e-3),
            ],
            2,
        )
        plain = self.condition(1, most=0.45)
        return rng.choice(
            [
                first,
                ("and", plain, first),
                ("or", plain, first),
                ("invert", ("or", first, ("invert", plain))),
                ("or", ("and", plain, first), second),
            ]
        )
