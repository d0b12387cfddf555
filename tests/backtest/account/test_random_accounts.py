"""Random strategies that scale, on instruments: against the reference, and their own future."""

import random
from collections import Counter
from dataclasses import replace
from functools import cache
from pprint import pformat

import numpy as np
import pandas as pd
import pytest

from backtest.engines.base import open_engine
from backtest.metrics import as_mapping, derive_metrics
from backtest.result import backtest_individual
from backtest.window import find_window
from ohlcv.panel import join
from strategy.base import trace
from tests.backtest.account.drawing import (
    BAR,
    GENES,
    draw_costs,
    draw_instrument,
    draw_params,
    draw_sides,
    equipped,
)
from tests.backtest.portfolio.agreement import assert_agrees
from tests.backtest.portfolio.drawing import draw_basket, draw_symbol, strategy_of, with_holes
from tests.backtest.portfolio.test_random_portfolios import fills_until
from tests.backtest.support import NEW_YEAR, plain_bars
from tests.reference.expressions import Evaluation, together
from tests.reference.instruments import Instrument
from tests.reference.portfolio import trade_portfolio

GRAPHS = ((0, True), (1, True), (2, False), (3, False))  # seed, and if a portfolio
BASKETS, INDIVIDUALS = 8, 3


@cache
def traced(seed, portfolio):
    sides = draw_sides(seed)
    rules = trace(strategy_of(sides, portfolio=portfolio, genes=GENES), BAR)
    return sides, replace(rules, has_instruments=True)


def draw_market(rng, portfolio):
    """Bars by name, and their instruments' keys."""
    style = rng.choice([{}, {}, {"wild": True}, {"tick": 0.25}])
    basket = draw_basket(rng, rng.randint(2, 4) if portfolio else 1, **style)
    tables = {name: draw_instrument(rng) if rng.random() < 0.85 else {} for name in basket}
    if "tick" in style:  # so that levels lie exactly on highs and lows
        tables = {name: keys | {"tick": 0.25} for name, keys in tables.items()}
    return {name: equipped(rng, basket[name], tables[name]) for name in basket}, tables


def draw_individual(rng, portfolio):
    return draw_params(rng) | ({"slots": rng.randint(1, 4)} if portfolio else {})


def candles_of(basket, portfolio):
    return join(basket) if portfolio else next(iter(basket.values()))


def test_accounts_agree_with_the_reference():
    seen = Counter()
    for graph in GRAPHS:
        print(f"draw_sides({graph[0]}):\n{pformat(traced(*graph)[0], compact=True)}")
        for basket in range(BASKETS):
            seen += compare(*graph, basket)

    # Agreement would be cheap if a rule never came into play.
    fills = ["entry market close taker", "entry enter_stop inside taker"]
    fills += ["entry enter_limit inside maker", "exit signal close taker"]
    fills += [
        f"{kind} market {when} taker" for kind in ("add", "reduce") for when in ("open", "close")
    ]
    fills += ["add stop open taker", "add stop inside taker", "exit liquidation inside taker"]
    for how in ("open taker", "open maker", "inside maker"):
        fills += [f"add limit {how}", f"reduce limit {how}", f"exit target {how}"]
    wanted = [f"{side} {fill}" for side in ("long", "short") for fill in fills]
    wanted += [f"stop add, {line}" for line in "bcde"]
    wanted += [f"limit add, {line}" for line in (*"bce", "liquidation")]
    wanted += [f"limit reduce, {line}" for line in "bde"]
    wanted += [
        f"{kind} reduce of {what}" for kind in ("limit", "market") for what in ("all", "no lot")
    ]
    wanted += ["add cut", "add dropped", "cut", "no_money"]
    wanted += ["no_slot", "ruin", "several liquidated", "add after a reduction", "size", "units"]
    wanted += ["risk", "spread column", "stress", *Instrument._fields]
    assert [what for what in wanted if not seen[what]] == []
    assert seen["trades"] > 15 * len(GRAPHS) * BASKETS * INDIVIDUALS


def compare(seed, portfolio, number):
    """Check several individuals on one basket, and count what that covered."""
    rng, seen = random.Random(f"{seed} {number}"), Counter()
    (sides, rules), (basket, tables) = traced(seed, portfolio), draw_market(rng, portfolio)
    costs, candles = draw_costs(rng), candles_of(basket, portfolio).warming_up(rules.warmup)
    people = [draw_individual(rng, portfolio) for _ in range(INDIVIDUALS)]
    population = np.array([rules.encode(params) for params in people])
    window = find_window(candles, rules.warmup, None, None)
    start, end = window.bounds(candles)
    tallies = open_engine(rules, candles).score(population, window, costs)
    scores = derive_metrics(tallies, candles, window, costs)

    for params, individual, score in zip(people, population, scores, strict=True):
        where = f"compare({seed}, {portfolio}, {number}): {tables}, {costs}, {params}"
        universe = together({n: Evaluation(plain_bars(c), params) for n, c in basket.items()})
        options = {"max_positions": params.get("slots", 1), "warmup": rules.warmup, **vars(costs)}
        account = trade_portfolio(sides, universe, 0, 2**62, instruments=tables, **options)
        result = backtest_individual(rules, candles, individual, start=start, end=end, costs=costs)
        assert_agrees(result, [account], where)
        # A score skips bars and a replay skips none, and that must not change a bit.
        assert as_mapping(score) == result.metrics, where
        seen += account.seen + Counter(covered(account, tables))
    return seen


def covered(account, tables):
    ended = Counter()
    if account.close_fills and account.trades:
        yield "stress"
    for symbol in account.symbols:
        yield from (outcome for _, outcome in symbol.claims)
        for trade in symbol.trades:
            yield from ("trades", trade.reason, *trade.order.side.parts, *tables[symbol.name])
            if symbol.instrument.spread == "spread":
                yield "spread column"
            if "reduce add" in " ".join(order.action for order in trade.filled.values()):
                yield "add after a reduction"
            ended[symbol.bars["time"][trade.exit_bar]] += trade.reason == "liquidation"
    if max(ended.values(), default=0) > 1:
        yield "several liquidated"


@pytest.mark.parametrize(("seed", "portfolio"), GRAPHS)
def test_no_fill_depends_on_a_later_bar(seed, portfolio):
    rng, rules, compared, moved = random.Random(seed), traced(seed, portfolio)[1], Counter(), 0

    def run(basket):
        candles = candles_of(basket, portfolio)
        return backtest_individual(rules, candles, individual, start=None, end=None, costs=costs)

    def fills(result, cut):
        return fills_until(result, cut) if portfolio else result.fills[result.fills["time"] <= cut]

    for _ in range(6):
        (basket, tables), costs = draw_market(rng, portfolio), draw_costs(rng)
        individual = rules.encode(draw_individual(rng, portfolio))
        result = run(basket)
        # At a fill of each kind, so that something is at stake on the very bar.
        early = result.fills[result.fills["time"] < result.equity.index[-1]]
        for kind, moments in early.groupby("kind")["time"]:
            cut = rng.choice(moments.tolist())
            other = run(
                {n: with_another_future(rng, c, tables[n], cut.value) for n, c in basket.items()}
            )
            pd.testing.assert_series_equal(
                other.equity[:cut], result.equity[:cut], check_exact=True
            )
            pd.testing.assert_frame_equal(fills(other, cut), fills(result, cut), check_exact=True)
            compared[kind] += 1
            moved += not other.fills.equals(result.fills)
    assert set(compared) == {"entry", "add", "reduce", "exit"}
    assert moved > 8


def with_another_future(rng, candles, keys, cut):
    """Other prices, spreads and funding after the cut. A symbol that had ended stays ended."""
    kept = int(np.searchsorted(candles.times, cut, "right"))
    if kept == len(candles):
        return candles
    first = (cut - NEW_YEAR) // BAR + rng.choice([1, 1, 2, 5])
    bars = with_holes(rng, list(range(first, first + rng.choice([2, 30, 30]))))
    past, future = candles.take(slice(kept)), equipped(rng, draw_symbol(rng, bars), keys)
    return replace(
        past,
        times=np.r_[past.times, future.times],
        columns={name: np.r_[past.columns[name], future.columns[name]] for name in past.columns},
        halted=np.r_[past.halted, future.halted],
    )
