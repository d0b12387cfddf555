"""Random strategies that scale and read the account, and random instruments to trade them on.

A graph takes seconds to compile, so each has every kind of rung, and its genes move them or switch
them off. Every operation is exact, so that no comparison rests on how a mean was rounded.
"""

import math
import random
from dataclasses import replace

import numpy as np

from backtest.costs import Costs
from evobt import Float, Int
from ohlcv.instruments import Instrument
from ohlcv.timeframes import DAY, HOUR
from tests.backtest.support import NEW_YEAR
from tests.reference.rungs import Rung
from tests.reference.trading import Side

BAR = 8 * HOUR
DAY_RETURN = "account.day_return America/New_York"
KINDS = (
    *[("add", "stop"), ("add", "limit"), ("reduce", "limit")] * 2,
    *[("add", "market"), ("reduce", "market"), ("reduce", "market")],
)
GENES = {
    "near": Int(2, 6),
    "hold": Int(2, 300),
    "rest": Int(0, 3),
    "stake": Float(0.05, 1.0),
    "boost": Float(1.0, 12.0),
    "room": Float(0.7, 9.0),
    "reach": Float(0.7, 9.0),
    "offset": Float(-0.6, 1.5),
    "busy": Float(0.0, 400.0),  # the least volume for an entry
    "slow": Float(1.0, 8.0),  # stretches every distance
    "caution": Float(0.0, 1.0),
    # An amount below zero is no order.
    **{f"amount{k}": Float(-0.3, 1.0) for k in range(len(KINDS))},
    **{f"step{k}": Float(-0.7, 4.0) for k in range(len(KINDS))},
}
# About a point unless it is stretched, and on no tick.
SPAN = ("mul", "slow", ("add", 0.613, ("mul", 0.307, ("sub", "high", "low"))))


def draw_params(rng):
    params = {
        name: (rng.randint if isinstance(gene, Int) else rng.uniform)(gene.low, gene.high)
        for name, gene in GENES.items()
    }
    if rng.random() < 0.7:  # and otherwise so little happens that a score skips most bars
        params |= {"busy": 0.0, "slow": 1.0, "hold": rng.randint(2, 30)}
    else:
        params["busy"] /= 2
        params |= {f"amount{k}": -0.1 for k in range(len(KINDS)) if rng.random() < 0.5}
    if rng.random() < 0.3:  # shares that add up to 1, and rungs that share a price
        for k in range(len(KINDS)):
            params[f"amount{k}"] = rng.choice([0.1, 0.2, 0.3, 0.5])
            params[f"step{k}"] = rng.choice([1.0, 2.0])
    return params | {
        "rest": rng.choice([0, params["rest"]]),
        "stake": params["stake"] ** 2 + 0.05 * (1 - params["stake"]),
    }


def draw_sides(seed):
    """Any four seeds in a row have each way to enter, and each way to size."""
    rng = random.Random(seed)
    entry = ("market", "close", "enter_stop", "enter_limit")[seed % 4]
    sizings = ("size", "units", "risk", "usual")
    return [_side(rng, d, entry, sizings[(seed + seed // 4 + (d < 0)) % 4]) for d in (1, -1)]


def _side(rng, d, entry, sizing):
    def ahead(price, steps, span=SPAN):
        return "add", price, ("mul", d, ("mul", steps, span))

    move = ("mul", d, ("sub", "close", ("ago", "close", "near")))
    allowed = rng.choice(
        [
            ("or", ("lt", "last_trade.losing_streak", 2), ("ge", "last_trade.bars_ago", 3)),
            ("gt", DAY_RETURN, ("mul", "caution", -0.021)),
            ("lt", "account.positions", ("add", 1, ("mul", "caution", 4))),
        ]
    )
    allowed = ("and", allowed, ("ge", "volume", "busy"))
    parts = {
        "enter": ("and", ("gt", move, -0.3 if entry.startswith("enter") else 0.1), allowed),
        "exit": ("or", rng.choice(_OF_TRADE), rng.choice(_OF_ACCOUNT)),
        "max_bars": "hold",
        "cooldown": "rest",
        "priority": rng.choice([move, "last_trade.profit", ("neg", "last_trade.losing_streak")]),
    }
    if entry.startswith("enter"):
        parts[entry] = ahead("close", "offset" if entry == "enter_stop" else ("neg", "offset"))

    frozen = ("at_signal", SPAN)
    anchor = rng.choice(["trade.entry_price", "trade.last_price", "trade.best"])
    stops = {
        "stop": ahead("close", ("neg", ("add", "room", "last_trade.losing_streak"))),
        "trail": ("mul", "room", ("mul", 1.3, SPAN)),
        "moving_stop": ahead(anchor, ("mul", -1.1, "room"), frozen),
    }
    parts |= dict(rng.sample(sorted(stops.items()), rng.randint(1, 2)))
    targets = [
        {"target": ahead("close", "reach")},
        {"moving_target": ahead("trade.entry_price", "reach", frozen)},
        {"moving_target": ("net_target", ("mul", "reach", ("mul", "slow", 0.0103)))},
    ]
    parts |= rng.choice(targets)

    less = ("where", ("gt", "account.drawdown", ("mul", "caution", 0.11)), 0.53, 1)
    if sizing == "size":
        parts |= {
            "size": ("mul", ("mul", "stake", "boost"), less),
            "max_leverage": ("mul", "boost", 1.7),
        }
    elif sizing == "units":
        parts["units"] = ("mul", ("mul", "stake", "boost"), ("truediv", "account.equity", 317))
    elif sizing == "risk":
        parts["risk"] = ("mul", ("mul", "stake", 0.07), less)
    else:
        parts["max_leverage"] = ("mul", "boost", 0.9)

    rungs = []
    for k, (action, kind) in sorted(enumerate(KINDS), key=lambda pair: (pair[1][0], rng.random())):
        amount, step = f"amount{k}", f"step{k}"
        if kind == "market":
            when = rng.choice(
                [
                    ("gt", "trade.bars", step),
                    ("gt", "trade.net_profit", ("mul", ("sub", step, 1.13), 0.007)),
                    ("lt", "trade.profit", ("mul", ("sub", 0.37, step), 0.006)),
                ]
            )
            rungs.append(Rung(action, amount, when))
            continue
        anchor = rng.choice(
            ["trade.first_price"] * 3 + ["trade.entry_price", "trade.last_price", "close"]
        )
        level = ahead(anchor, ("neg", step) if (action, kind) == ("add", "limit") else step, frozen)
        when = rng.choice([None] * 4 + _OF_RUNGS)
        rungs.append(Rung(action, amount, when, **{kind: level}))
    return Side(d, **parts, rungs=tuple(rungs), fill="close" if entry == "close" else "open")


_OF_TRADE = (
    ("lt", "trade.net_profit", ("mul", "room", ("mul", "slow", -0.0071))),
    ("gt", ("add", "trade.adds", "trade.reductions"), ("add", 2, "near")),
    ("lt", "account.equity", ("mul", 0.93, ("at_signal", "account.equity"))),
)
_OF_ACCOUNT = (
    ("lt", DAY_RETURN, ("sub", -0.013, ("mul", "caution", 0.1))),
    ("and", ("gt", "account.drawdown", "caution"), ("gt", "volume", 170)),
    ("and", ("lt", "last_trade.profit", -0.003), ("gt", "volume", 200)),
)
_OF_RUNGS = [
    ("ge", "trade.adds", 1),
    ("eq", "trade.reductions", 0),
    ("gt", "volume", 70),
    ("lt", "account.drawdown", "caution"),
]


def draw_costs(rng):
    """A fill always costs something, or rounding would decide whether a flat trade had lost."""
    return Costs(
        rng.choice([1, 7]),
        rng.choice([0, 4, 30]),
        maker_fee_bp=rng.choice([None, 2, -0.4]),
        long_rate_pct=rng.choice([0, 40]),
        short_rate_pct=rng.choice([0, 25, -10]),
        capital=rng.choice([10_000, 73_000]),
        close_fills=rng.random() < 0.15,
    )


def draw_instrument(rng):
    choices = {
        "multiplier": [0.5, 3, 10],
        "lot": [0.1, 1, 5],
        "margin": [0.04, 0.15, 0.6],
        "maintenance_margin": [0.03, 0.09, 0.3],
        "fee_per_unit": [0.03],
        "min_fee": [1.5, 12],
        "spread": [0.06, "spread"],
        "funding": ["funding"],
        "tick": [0.25, 0.1, 1],
    }
    keys = {key: rng.choice(values) for key, values in choices.items() if rng.random() < 0.55}
    keys |= {"spread_unit": 0.5} if keys.get("spread") == "spread" and "lot" in keys else {}
    return keys | ({"slippage_ticks": rng.choice([0, 1, 2])} if "tick" in keys else {})


def equipped(rng, candles, keys):
    """Daily bars as three a day, with an instrument and its columns, which have holes."""
    count = len(candles)
    spread = [rng.uniform(0, 0.3) if rng.random() < 0.7 else math.nan for _ in range(count)]
    funding = [rng.gauss(0, 0.002) if rng.random() < 0.4 else math.nan for _ in range(count)]
    spread[0] = 0.1  # before the first that is known, a later one would stand in
    return replace(
        candles,
        times=NEW_YEAR + (candles.times - NEW_YEAR) // DAY * BAR,
        bar_length=BAR,
        columns={**candles.columns, "spread": np.array(spread), "funding": np.array(funding)},
        instrument=Instrument(**keys),
    )
