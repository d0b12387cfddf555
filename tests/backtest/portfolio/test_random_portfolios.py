"""Random portfolios: against the reference, against their own future, and against one position."""

import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import evobt
from backtest.engines.base import open_engine
from backtest.metrics import as_mapping, derive_metrics
from backtest.result import backtest_individual
from backtest.window import find_window
from ohlcv.panel import join
from ohlcv.timeframes import DAY, format_instant
from strategy.base import trace
from tests.backtest.portfolio.agreement import assert_agrees
from tests.backtest.portfolio.drawing import (
    draw_basket,
    draw_portfolio_plan,
    draw_symbol,
    strategy_of,
    with_holes,
)
from tests.backtest.random_graphs import LONGEST, draw_params
from tests.backtest.random_managed_graphs import draw_costs
from tests.backtest.support import NEW_YEAR, plain_bars
from tests.reference.expressions import Evaluation
from tests.reference.ties import settled_portfolio, three_universes
from tests.reference.trading import PARTS

SEEDS = (0, 1, 2, 3, 4, 5, 10, 12)  # few, because each is compiled
STYLES = ({}, {"wild": True}, {"tick": 0.25}, {"wild": True})
INDIVIDUALS = 4


def test_portfolios_agree_with_the_reference():
    seen = sum(map(compare, SEEDS), Counter())

    # Agreement would be cheap if the symbols never competed, or if ties cut the windows short.
    wanted = [*PARTS, "cross_rank", "cross_mean", "no_slot", "no_money", "cut"]
    wanted += ["signal", "time", "stop", "target", "end", "ruin", "ruin of several"]
    wanted += ["early end", "held over a hole", "order over a hole", "order for a filler"]
    wanted += ["never warm", "close fills", *(f"{count} held" for count in range(5))]
    wanted += [f"{count} symbols" for count in range(1, 7)]
    assert [what for what in wanted if not seen[what]] == []
    assert seen["trades"] > 12 * seen["backtests"]
    assert seen["bars compared"] > 0.6 * seen["bars"]


def compare(seed):
    """Check one strategy on several baskets and individuals, and count what that covered."""
    rng, plan, seen = random.Random(seed), draw_portfolio_plan(seed), Counter()
    print(f"draw_portfolio_plan({seed}):\n{plan}")  # pytest shows it on a failure
    rules = trace(strategy_of(plan.sides), DAY)
    for style in STYLES:
        basket = draw_basket(rng, rng.randint(1, 6), **style)
        costs = replace(draw_costs(rng), close_fills=rng.random() < 0.25)
        panel, bars = join(basket), {name: plain_bars(each) for name, each in basket.items()}
        longest = max(map(Evaluation(next(iter(bars.values())), LONGEST).warmup, plan.trees))
        assert rules.warmup == longest
        times = panel.times.tolist()
        people = [draw_params(rng) | {"slots": rng.randint(1, 4)} for _ in range(INDIVIDUALS)]
        population = np.array([rules.encode(params) for params in people])

        for row, params in enumerate(people):
            # Every other one has a search's warm-up and is scored among the rest.
            together = row % 2 == 1
            start, end = times[rng.choice([0, 0, 40])], times[-rng.randint(1, 9)]
            options = {"max_positions": params["slots"], "warmup": longest if together else None}
            universes = three_universes(bars, params)
            accounts = settled_portfolio(
                plan.sides, universes, start, end, **options, **vars(costs)
            )
            seen.update(backtests=1, bars=times.index(end) - times.index(start))
            if not accounts:
                continue
            end, where = accounts[0].times[-1], f"seed {seed}, {style}, {costs}, {params}"

            warm = panel.warming_up(longest if together else rules.pinned(population[row]).warmup)
            dates = {"start": format_instant(start), "end": format_instant(end)}
            result = backtest_individual(rules, warm, population[row], **dates, costs=costs)
            assert_agrees(result, accounts, where)
            # A score skips bars and a replay skips none, and that must not change a bit.
            window = find_window(warm, 0, result.start, result.end)
            batch = population if together else population[row : row + 1]
            tallies = open_engine(rules, warm).score(batch, window, costs)
            scores = derive_metrics(tallies, warm, window, costs)
            assert as_mapping(scores[row if together else 0]) == result.metrics, where

            seen.update(covered(accounts[0]))
            seen["bars compared"] += times.index(end) - times.index(start)
    if seen["trades"]:
        seen.update(plan.operations)
    return seen


def covered(account):
    """What one run of the reference has put to the test."""
    yield f"{len(account.symbols)} symbols"
    yield from {f"{len(held)} held" for held in account.positions}
    if account.close_fills and account.trades:
        yield "close fills"
    if sum(trade.reason == "ruin" for trade in account.trades) > 1:
        yield "ruin of several"
    for symbol in account.symbols:
        places = {time: place for place, time in enumerate(account.times)}
        place = [places.get(time) for time in symbol.bars["time"]]
        if symbol.first >= len(place):
            yield "never warm"
        for bar, outcome in symbol.claims:
            yield outcome
            if place[bar] > place[bar - 1] + 1:
                yield "order over a hole"
            if symbol.bars["halted"][bar]:
                yield "order for a filler"
        for trade in symbol.trades:
            yield from ("trades", trade.reason, *trade.order.side.parts)
            if place[trade.exit_bar] - place[trade.entry_bar] > trade.exit_bar - trade.entry_bar:
                yield "held over a hole"
            if trade.reason == "end" and place[trade.exit_bar] < len(places) - 1:
                yield "early end"


@pytest.mark.parametrize("seed", SEEDS)
def test_no_fill_depends_on_a_later_bar(seed):
    rng, strategy = random.Random(seed), strategy_of(draw_portfolio_plan(seed).sides)
    compared = moved = 0
    for style in STYLES[:3]:
        basket, costs = draw_basket(rng, rng.randint(3, 6), **style), draw_costs(rng).to_dict()
        options = {"params": draw_params(rng) | {"slots": rng.randint(1, 4)}, **costs}
        result = evobt.backtest(strategy, basket, **options)
        # At a fill, so that something is at stake on the very bar.
        moments = result.fills["time"][result.fills["time"] < result.equity.index[-1]].tolist()
        for cut in rng.sample(moments, min(3, len(moments))):
            changed = {name: with_another_future(rng, c, cut.value) for name, c in basket.items()}
            other = evobt.backtest(strategy, changed, **options)
            pd.testing.assert_series_equal(
                other.equity[:cut], result.equity[:cut], check_exact=True
            )
            earlier = fills_until(result, cut)
            pd.testing.assert_frame_equal(fills_until(other, cut), earlier, check_exact=True)
            compared += len(earlier)
            moved += not other.fills.equals(result.fills)
    assert compared > 30
    assert moved > 2


def with_another_future(rng, candles, cut):
    """Other prices on other days after the cut. A symbol that had ended by then stays ended."""
    kept = int(np.searchsorted(candles.times, cut, "right"))
    if kept == len(candles):
        return candles
    first = (cut - NEW_YEAR) // DAY + rng.choice([1, 1, 2, 5])
    days = with_holes(rng, list(range(first, first + rng.choice([1, 2, 30, 30]) + (not kept))))
    past, future = candles.take(slice(kept)), draw_symbol(rng, days)
    return replace(
        past,
        times=np.r_[past.times, future.times],
        columns={name: np.r_[past.columns[name], future.columns[name]] for name in past.columns},
        halted=np.r_[past.halted, future.halted],
    )


def fills_until(result, cut):
    """A later ruin closes a symbol that has no bar then at its last close, which is earlier."""
    fills = result.fills[result.fills["time"] <= cut]
    if result.equity[cut] > 0:
        ruined = result.trades[result.trades["reason"] == "ruin"]
        for name in ruined["symbol"][ruined["exit_time"] <= cut]:
            fills = fills.drop(fills.index[fills["symbol"] == name][-1])
    return fills.reset_index(drop=True)


@pytest.mark.parametrize("seed", range(4))
def test_one_symbol_with_one_slot_trades_as_a_single_position(seed):
    rng, plan = random.Random(seed), draw_portfolio_plan(seed, across=False)
    strategy, count = strategy_of(plan.sides, portfolio=False), 0
    for style in STYLES * 2:
        basket = draw_basket(rng, 1, **style)
        options = {"params": draw_params(rng), **draw_costs(rng).to_dict()}
        single = evobt.backtest(strategy, *basket.values(), **options)
        account = evobt.backtest(strategy, basket, max_positions=1, **options)

        close = {"rtol": 1e-9, "atol": 1e-12 * single.equity.max()}
        pd.testing.assert_frame_equal(account.trades.drop(columns="symbol"), single.trades, **close)
        pd.testing.assert_series_equal(account.equity, single.equity, **close)
        assert account.metrics == pytest.approx(single.metrics, rel=1e-9, abs=1e-11)
        count += len(single.trades)
    assert count > 30
