"""On a fair random walk nothing earns money, so a rung that does was filled too kindly.

The walk moves a point at a time, and the levels lie on whole points, so that none is overshot.
"""

import math
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from backtest.costs import Costs
from backtest.engines.base import open_engine
from backtest.window import find_window
from ohlcv.instruments import Instrument
from ohlcv.timeframes import HOUR
from tests.backtest.account.ladder import BUY, SELL, ladder, params_of
from tests.backtest.support import make_candles, plain_bars
from tests.reference import portfolio, rungs
from tests.reference.expressions import Evaluation

BARS, STEPS, UNSEEN = 40_000, 20, 2  # of a bar's steps, the first few are the gap before it
COSTS = Costs(0, 0, capital=1e9)  # so that every order has room, and returns are profits
CHANCE = 3.5  # standard errors; luck passes it once in 4,000 times

RUNGS = {
    "stop_add": [(2, 2), (2, 4)],
    "limit_add": [(2, -1), (2, -3)],
    "market_add": [(2, 1), (2, 2)],
    "limit_reduce": [(0.5, 1), (0.4, 3)],
    "market_reduce": [(0.5, 1), (0.5, 2)],
}
# With both levels a bar's doubt goes against the trader, which could hide a rung's gain.
EXITS = {
    "time": {},
    "stop": {"stop": -4},
    "target": {"target": 5},
    "near stop": {"stop": -2},
    "both": {"stop": -4, "target": 5},
}


def walk(signal, count=BARS, **instrument):
    steps = np.random.default_rng(signal).choice([-1.0, 1.0], count * STEPS)
    path = (20_000 + steps.cumsum()).reshape(count, STEPS)[:, UNSEEN:]
    prices = {"open": path[:, 0], "high": path.max(1), "low": path.min(1), "close": path[:, -1]}
    candles = make_candles(prices | {"volume": np.full(count, signal)}, bar_length=HOUR)
    return replace(candles, instrument=Instrument(**instrument))


def off_the_points(settings):
    """Each level most of a point nearer to the signal's close, from where a tick rounds it back."""

    def nearer(points):
        return points - math.copysign(0.9, points)

    return {
        name: [(amount, nearer(at)) for amount, at in value] if name in RUNGS else nearer(value)
        for name, value in settings.items()
    }


def standard_errors(candles, fill, cases):
    """For each case, by how many the mean return of a bar lies above zero."""
    rules = ladder(fill, bar_length=HOUR)[1]
    population = np.array([rules.encode(params_of(**case, max_bars=4)) for case in cases])
    window = find_window(candles, rules.warmup, None, None)
    tallies = open_engine(rules, candles).score(population, window, COSTS)
    assert (tallies["trades"] > BARS / 6).all()
    return tallies["returns"] / np.sqrt(tallies["squares"])


@pytest.mark.parametrize("signal", [BUY, SELL], ids=["long", "short"])
@pytest.mark.parametrize(("fill", "tick"), [("open", None), ("close", None), ("open", 1)])
def test_no_kind_of_rung_earns_money(signal, fill, tick):
    ladders = {"none": {}, **{kind: {kind: RUNGS[kind]} for kind in RUNGS}, "all": RUNGS}
    cases = {(a, b): ladders[a] | EXITS[b] for a, b in product(ladders, EXITS)}
    given = map(off_the_points, cases.values()) if tick else cases.values()
    found = dict(zip(cases, standard_errors(walk(signal, tick=tick), fill, given), strict=True))

    assert {case: z for case, z in found.items() if z > CHANCE} == {}
    for kind, level in product(RUNGS, ("time", "stop", "target", "both")):
        assert found[kind, level] != found["none", level]  # so it has filled
    # Where a bar leaves no doubt, nothing is lost either.
    certain = [(kind, "time") for kind in ladders if kind != "all"]
    certain += [("stop_add", "target"), ("limit_reduce", "target"), ("limit_add", "stop")]
    assert {case: found[case] for case in certain if found[case] < -CHANCE} == {}


def test_a_stop_add_would_be_caught_if_it_filled_where_the_walk_never_was():
    case = off_the_points({"stop_add": RUNGS["stop_add"]})
    assert standard_errors(walk(BUY), "open", [case])[0] > CHANCE


def test_reductions_that_filled_before_a_stop_would_be_caught_on_far_fewer_bars(monkeypatch):
    def kinder(orders, d, bar, ending):
        return rungs.rung_fills(
            orders, d, bar, ending if ending and ending.when == "open" else None
        )

    monkeypatch.setattr(portfolio, "rung_fills", kinder)
    case = {"limit_reduce": RUNGS["limit_reduce"], **EXITS["near stop"]}
    values = Evaluation(plain_bars(walk(BUY, 1_500)), params_of(**case, max_bars=4))
    sides = ladder(bar_length=HOUR)[0]
    account = portfolio.trade_portfolio(
        sides, {"A": values}, 0, 2**62, max_positions=1, **vars(COSTS)
    )
    profits = np.diff(account.equity)
    assert profits.sum() / math.sqrt(profits @ profits) > CHANCE
