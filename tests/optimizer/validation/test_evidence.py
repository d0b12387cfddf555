import json
import math
from dataclasses import asdict, replace
from itertools import combinations

import numpy as np
import pytest
from scipy import signal, stats

from backtest.result import backtest_individual
from evobt import Choice, Float, Int, Long, Short
from optimizer.replays import Replays
from optimizer.validation.diagnostics.bootstrap import block_length, bootstrap, intervals, resample
from optimizer.validation.diagnostics.deflated_sharpe import (
    deflate,
    effective_trials,
    expected_maximum,
)
from optimizer.validation.diagnostics.pbo import cross_validate
from optimizer.validation.diagnostics.sample import Sample, sample_of, unselected_candidates
from optimizer.validation.diagnostics.stress import stress_test
from optimizer.validation.diagnostics.warnings import warnings
from tests.backtest.support import FREE, make_candles, rules_of
from tests.optimizer.studies import solution_for, wander, with_study


def dip(self, bars):
    return Long(enter=bars.close.zscore(self.window) < self.depth, max_bars=self.hold)


DIP = rules_of(dip, window=Int(3, 60), depth=Float(-1.5, 1.0), hold=Choice([1, 2, 5]))
PINNED = DIP.pinned(DIP.defaults)


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape)


def pbo_of(returns):
    return cross_validate(Sample(np.ones(len(returns), dtype=int), returns, returns**2))


def everything(solution):
    """All the evidence, which must be strict JSON, and its warnings."""
    sample = sample_of(solution)
    found = (
        deflate(solution, sample),
        cross_validate(sample),
        intervals(solution),
        stress_test(solution),
    )
    json.dumps([each and asdict(each) for each in found], allow_nan=False)
    return *found, " ".join(warnings(*found))


def test_pbo_is_a_half_on_noise_and_nothing_with_a_true_best():
    noise = [pbo_of(normal(seed, 320, 20)).pbo for seed in range(60)]
    assert np.mean(noise) == pytest.approx(0.5, abs=0.06)
    found = pbo_of(normal(0, 320, 20) + 0.6 * (np.arange(20) == 7))
    assert found.pbo < 0.01
    assert found.loss_probability < 0.01
    assert (found.splits, found.candidates) == (12_870, 20)


def test_pbo_is_what_the_plain_definition_gives():
    returns = normal(3, 48, 6)
    returns[:, 5] = returns[:, 4]  # ties share their ranks
    blocks, splits = returns.reshape(16, 3, 6), list(combinations(range(16), 8))

    def sharpes(halves):
        rows = blocks[np.array(halves)].reshape(len(halves), -1, 6)
        return rows.mean(axis=1) / rows.std(axis=1)

    inside, outside = sharpes(splits), sharpes([sorted({*range(16)} - {*s}) for s in splits])
    best = np.arange(len(splits)), inside.argmax(axis=1)
    share = stats.rankdata(outside, axis=1)[best] / 7
    found = pbo_of(returns)
    assert found.pbo == np.mean(np.log(share / (1 - share)) <= 0)
    assert found.loss_probability == np.mean(outside[best] <= 0)


def test_the_sample_holds_no_bred_candidate_and_not_the_defaults():
    solution = solution_for(DIP, wander(0))
    depths, trials = unselected_candidates(solution)[:, 1], solution.trials
    assert len(set(depths)) == len(trials) == 96
    assert set(depths) & set(trials["param_depth"]) == set(trials["param_depth"][1:32])
    other_bars = solution_for(DIP, wander(1))
    assert np.array_equal(unselected_candidates(other_bars), unselected_candidates(solution))


@pytest.mark.parametrize(
    ("distinct", "trials", "least", "most"),
    [(200, 200, 170, 200), (200, 10_000, 7000, 10_000), (10, 10_000, 8, 12), (1, 10_000, 1, 1)],
)
def test_copies_count_once_and_independent_trials_in_full(distinct, trials, least, most):
    returns = np.tile(normal(0, 1024, distinct), 200 // distinct)
    assert least <= effective_trials(returns, trials, np.random.default_rng(1)) <= most


def test_the_benchmark_is_about_what_searches_find_in_noise():
    solutions = [
        solution_for(DIP, wander(seed, 600), seed=seed, population=16) for seed in range(12)
    ]
    found = [deflate(solution, sample_of(solution)) for solution in solutions]
    luck = np.mean([each.sharpe for each in found])
    assert np.mean([each.benchmark_sharpe for each in found]) == pytest.approx(luck, rel=0.3)
    assert sum(each.probability > 0.95 for each in found) <= 1
    assert all(1 < each.effective_trials < each.trials == 48 for each in found)


def test_the_benchmark_grows_with_the_spread_of_the_trials_but_has_a_floor():
    solution = solution_for(DIP, wander(0, 600))
    alike, apart = (
        deflate(
            replace(solution, trials=solution.trials.assign(sharpe=[-size, size] * 48)),
            sample_of(solution),
        )
        for size in (0.01, 3)
    )
    part = solution.study.parts["S0"]
    assert alike.sharpe_deviation == pytest.approx(part.train.years(part.candles) ** -0.5, rel=0.01)
    assert apart.sharpe_deviation == pytest.approx(3 * math.sqrt(96 / 95))
    expected = apart.sharpe_deviation * expected_maximum(apart.effective_trials)
    assert apart.benchmark_sharpe == pytest.approx(expected)
    assert apart.probability < alike.probability


def test_a_real_edge_survives_deflation_and_the_figures_are_the_backtests():
    close = 100 + signal.lfilter([1], [1, -0.3], normal(0, 1500))
    candles = make_candles({"open": np.append(100, close[:-1]), "close": close})
    solution = solution_for(DIP, candles, holdout=0.25)
    deflation, overfit, held, _, said = everything(solution)
    train, test = (
        backtest_individual(DIP, candles, solution.winner, start=a, end=b, costs=FREE).metrics
        for a, b in (window.bounds(candles) for window in solution.study.parts["S0"][1:])
    )
    assert deflation.sharpe == pytest.approx(train["sharpe"])
    assert held.sharpe.value == pytest.approx(test["sharpe"])
    assert held.total_return.value == pytest.approx(test["total_return"])
    assert deflation.probability > 0.99
    assert overfit.pbo < 0.05
    assert 0 < held.sharpe.low < held.sharpe.value < held.sharpe.high
    assert held.years_needed < held.years
    assert "Sharpe" not in said
    assert "one bar late" in said


@pytest.mark.parametrize("count", [1000, 130_000])
def test_the_interval_has_the_width_that_theory_gives(count):
    found = bootstrap(0.001 * normal(0, count), years=4, trades=99, seed=1)
    assert found.sharpe.high - found.sharpe.low == pytest.approx(2 * 1.96 / 2, rel=0.12)
    growth = math.log((1 + found.total_return.high) / (1 + found.total_return.low))
    assert growth == pytest.approx(2 * 1.96 * 0.001 * math.sqrt(count), rel=0.12)


def test_returns_that_persist_widen_the_interval():
    returns = 0.001 * signal.lfilter([1], [1, -0.6], normal(0, 2000))
    found = bootstrap(returns, years=4, trades=99, seed=1)
    assert found.sharpe.high - found.sharpe.low == pytest.approx(2 * 1.96, rel=0.2)


def test_symbols_are_weighted_equally_on_their_own_times():
    rules = rules_of(lambda self, bars: Long(enter=bars.close > 0))
    one = make_candles({"close": [10, 10, 11, 22]})
    other = make_candles({"close": [5, 5, 4]}, times=one.times[[0, 1, 3]])
    replays = Replays.on_training(solution_for(rules, one, other).study)
    assert replays.returns(replays.of(rules.defaults)) == pytest.approx([0, 0.05, 0.4])


@pytest.mark.parametrize("objective", ["sharpe", "max_drawdown", lambda m: m["total_return"]])
def test_any_objective_on_several_symbols_is_repeatable(objective):
    solution = solution_for(DIP, wander(1, 400), wander(2, 420), objective=objective, holdout=0.25)
    found = everything(solution)
    assert found == everything(replace(solution))
    assert found[2] != intervals(with_study(solution, seed=2))
    best = solution.study.options.primary.better * solution.trials["score"]
    assert found[3].score == solution.trials["score"][best.idxmax()]
    assert all(curve.kept is not None for curve in found[3].curves[:2])


def test_with_every_gene_pinned_nothing_was_selected():
    deflation, overfit, held, fragile, _ = everything(solution_for(PINNED, wander(0)))
    assert (deflation.trials, deflation.effective_trials, deflation.benchmark_sharpe) == (1, 1, 0)
    assert 0 < deflation.probability < 1
    assert (overfit.pbo, held, fragile.curves) == (None, None, [])


def test_with_no_trade_there_is_nothing_to_measure():
    flat = make_candles({"close": [5] * 200})
    deflation, overfit, held, fragile, said = everything(
        solution_for(DIP, flat, winner={}, holdout=0.3)
    )
    assert deflation.probability is overfit.pbo is held is fragile.score is None
    assert fragile.break_even_bp is fragile.best_trade_share is None
    assert said == "The winner makes no profit even on the in-sample bars."


def test_ruin_is_a_total_loss():
    rules = rules_of(lambda self, bars: Short(enter=bars.close > 0))
    candles = make_candles({"close": np.repeat([10, 30, 30, 90], 25)})
    deflation, _, held, fragile, said = everything(solution_for(rules, candles, holdout=0.5))
    assert deflation.sharpe < 0
    assert fragile.total_return == held.total_return.value == held.total_return.low == -1
    assert held.years_needed is None
    assert "rest on 1 trade," in said


@pytest.mark.parametrize("count", [20, 57, 2048])
@pytest.mark.parametrize("memory", [-0.5, 0, 0.6, 0.99])
def test_the_bootstrap_is_archs(count, memory):
    from arch.bootstrap import StationaryBootstrap, optimal_block_length

    values = signal.lfilter([1], [1, -memory], np.random.default_rng(count).normal(size=count))
    length = optimal_block_length(values)["stationary"].iloc[0]
    assert block_length(values) == pytest.approx(length, rel=1e-9)
    block, random = math.ceil(length), np.random.default_rng(3)
    for (rows,), _ in StationaryBootstrap(block, np.arange(count), seed=3).bootstrap(3):
        assert resample(count, block, random).tolist() == rows.tolist()
