"""Random strategies on random bars: every engine against the reference."""

import random
from collections import Counter
from functools import cache

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from backtest.costs import Costs
from backtest.engines.base import open_engine
from backtest.metrics import as_mapping, derive_metrics
from backtest.records import Reason
from backtest.window import Window
from features.graph.node import WINDOWS, Op, walk
from tests.backtest.random_graphs import LONGEST, draw_candles, draw_params, draw_plan
from tests.backtest.random_managed_graphs import draw_costs, draw_managed_plan
from tests.backtest.support import assert_close, every_engine, plain_bars, run_backtest, seeded
from tests.reference.expressions import OPERATIONS, Evaluation, subtrees
from tests.reference.metrics import measure
from tests.reference.ties import settled_backtest, three_ways
from tests.reference.trading import PARTS

GRAPHS = 10  # for each engine; few, because each is compiled
INDIVIDUALS = 4
MARKETS = [
    ({}, Costs(0, 0)),
    ({"wild": True}, Costs(5, 5)),
    ({"tick": 0.25}, Costs(30, 0)),
    ({"wild": True, "count": 130}, Costs(0, 80)),
]
MANAGED_SEEDS = (1, 3, 5, 19, 27)  # few that between them reach all that the test asks for
# Each is a kind of order or a reason, where in the bar it fills, and who pays which fee.
FILLS = [
    ("market", "open", "taker"),
    ("enter_stop", "open", "taker"),
    ("enter_stop", "inside", "taker"),
    ("enter_limit", "open", "maker"),
    ("enter_limit", "open", "taker"),
    ("enter_limit", "inside", "maker"),
    ("signal", "open", "taker"),
    ("time", "open", "taker"),
    ("stop", "open", "taker"),
    ("stop", "inside", "taker"),
    ("target", "open", "maker"),
    ("target", "open", "taker"),
    ("target", "inside", "maker"),
    ("ruin", "close", "taker"),
    ("end", "close", "taker"),
]


@every_engine
def test_engine_agrees_with_the_reference(engine):
    seen = Counter()

    @seeded(GRAPHS)
    @given(st.integers(0, 2**32))
    def check(seed):
        seen.update(compare(engine, seed))

    check()
    # What the draws happened to miss, a rare operation or a ruin, comes from further seeds.
    for seed in range(200):
        if not all(seen[name] for name in draw_plan(seed).operations):
            seen.update(compare(engine, seed))
        elif all(seen[name] for name in OPERATIONS):
            if seen["short", "ruin"] or seed > 20:
                break
            seen.update(compare(engine, seed))

    # Agreement would be cheap if the strategies did not trade, or if ties cut the windows short.
    assert [name for name in OPERATIONS if not seen[name]] == []
    reasons = [reason for reason in Reason if reason != Reason.LIQUIDATION]  # needs an instrument
    ends = [(side, reason.name.lower()) for side in ("long", "short") for reason in reasons]
    assert [end for end in ends if not seen[end]] == [("long", "ruin")]
    assert seen["windows over tables with genes"]
    assert seen["trades"] > 8 * seen["backtests"]
    assert seen["bars compared"] > 0.75 * seen["bars"]


@every_engine
def test_engine_agrees_with_the_reference_on_managed_trades(engine):
    seen = sum((compare(engine, seed, managed=True) for seed in MANAGED_SEEDS), Counter())

    parts = [part for part in PARTS if part != "priority"]  # that is for portfolios
    wanted = [*FILLS, *parts, "ruin at the last close"]
    wanted += [
        (order, "left on its bar by", reason)
        for order in ("enter_stop", "enter_limit")
        for reason in ("stop", "target")
    ]
    assert [(d, what) for d in (1, -1) for what in wanted if not seen[d, what]] == []
    read = [f"trade.{name}" for name in ("entry_price", "bars", "best", "profit")]
    assert [
        what for what in (*read, "sma at the signal", "std at the signal") if not seen[what]
    ] == []
    assert seen["trades"] > 8 * seen["backtests"]
    assert seen["bars compared"] > 0.6 * seen["bars"]


@cache
def worked_out(seed, managed):
    """A random graph's markets, and on each what the reference makes of several individuals."""
    rng, plan = random.Random(seed), (draw_managed_plan if managed else draw_plan)(seed)
    rules, markets, seen = plan.rules(), [], Counter()
    for style, plain_costs in MARKETS:
        costs = draw_costs(rng) if managed else plain_costs
        candles = draw_candles(rng, **style)
        bars, runs = plain_bars(candles), []
        assert rules.warmup == max(map(Evaluation(bars, LONGEST).warmup, plan.trees))
        people = [draw_params(rng) for _ in range(INDIVIDUALS)]
        population = np.array([rules.encode(params) for params in people])

        for row, params in enumerate(people):
            evaluations = three_ways(bars, params)
            warmup = max(map(evaluations[0].warmup, plan.trees))
            assert rules.pinned(population[row]).warmup == warmup
            # Every other one is scored among the rest, and the others alone, from their own start.
            together = row % 2 == 1
            first = rules.warmup + rng.randrange(10) if together else warmup
            last = len(candles) - 1 - rng.randrange(3)
            seen.update(backtests=1, bars=last - first + 1)
            if not (
                settled := settled_backtest(plan.sides, evaluations, first, last, **vars(costs))
            ):
                continue
            if managed and together and (ruin := ruined_at(settled[1][0])):
                settled = settled_backtest(plan.sides, evaluations, first, ruin, **vars(costs))
            window = Window(first, settled[0])
            where = f"seed {seed}, {style}, {costs}, {params}, {window}"
            runs.append((row, together, window, settled[1], where))
        markets.append((candles, bars, costs, population, runs))
    return markets, seen


def compare(engine, seed, *, managed=False):
    """Check one random graph on several markets and individuals, and count what that covered."""
    draw = draw_managed_plan if managed else draw_plan
    plan = draw(seed)
    print(f"{draw.__name__}({seed}):\n{plan}")  # pytest shows it on a failure
    rules, (markets, drawn) = plan.rules(), worked_out(seed, managed)
    seen = drawn.copy()
    for candles, bars, costs, population, runs in markets:
        opened = open_engine(rules, candles, engine=engine, device="cpu")
        for row, together, window, accounts, where in runs:
            result = run_backtest(opened, rules, candles, population[row], window, costs)
            assert_same_trades(result, accounts, bars, where)
            assert_close(result.equity, [a.equity for a in accounts], f"equity; {where}")
            batch = population if together else population[row : row + 1]
            scores = derive_metrics(opened.score(batch, window, costs), candles, window, costs)
            expected = [measure(account, bars, window.first, window.last) for account in accounts]
            for metrics in (result.metrics, as_mapping(scores[row if together else 0])):
                assert list(metrics) == list(expected[0])
                for name, value in metrics.items():
                    wanted = [[run[name]] for run in expected]
                    assert_close([value], wanted, f"{name}; {where}", floor=1e-11)

            seen.update({"bars compared": len(window), "trades": len(result.trades)})
            seen.update(zip(result.trades["side"], result.trades["reason"], strict=True))
            for trade in accounts[0].trades:
                seen.update((trade.direction, what) for what in covered(trade, window))
    if seen["trades"]:
        for part in (part for tree in plan.trees for part in subtrees(tree)):
            if isinstance(part, str) and part.startswith("trade."):
                seen[part] += 1
            elif isinstance(part, tuple) and part[0] == "at_signal" and isinstance(part[1], tuple):
                seen[f"{part[1][0]} at the signal"] += 1
        seen.update(plan.operations)
        under = walk(node.args[0] for node in walk(rules.roots) if node.op in WINDOWS)
        tables = [node for node in under if node.op is Op.TABLE and node.genes]
        seen["windows over tables with genes"] += len(tables)
    return seen


def ruined_at(account):
    return next((trade.exit_bar for trade in account.trades if trade.reason == "ruin"), None)


def covered(trade, window):
    """What one trade of the reference has put to the test."""
    yield from trade.fills
    yield from trade.order.side.parts
    (order, when, _), (reason, _, _) = trade.fills
    if when == "inside" and trade.exit_bar == trade.entry_bar:
        yield order, "left on its bar by", reason
    if reason == "ruin" and trade.exit_bar == window.last:
        yield "ruin at the last close"


def assert_same_trades(result, accounts, bars, where):
    trades, times = result.trades, bars["time"]
    assert [
        (t.side, times.index(t.entry_time.value), times.index(t.exit_time.value), t.reason)
        for t in trades.itertuples()
    ] == [
        ("long" if t.units > 0 else "short", t.entry_bar, t.exit_bar, t.reason)
        for t in accounts[0].trades
    ], where
    signals = [times.index(time.value) for time in trades["signal_time"]]
    assert signals == [t.order.signal_bar for t in accounts[0].trades], where
    records = [[trade.record() for trade in account.trades] for account in accounts]
    money = dict.fromkeys(("profit", "holding_cost"), 1e-12 * result.equity.max())
    floors = money | dict.fromkeys(("return", "best", "worst"), 1e-12)
    for name in records[0][0] if records[0] else ():
        wanted = [[record[name] for record in run] for run in records]
        assert_close(trades[name], wanted, f"{name}; {where}", floor=floors.get(name, 0.0))
