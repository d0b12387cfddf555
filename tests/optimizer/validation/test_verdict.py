"""The permutation test, the walk-forward and the rule that joins them."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import pytest

from evobt import Float, Int, Long
from ohlcv.timeframes import DAY
from optimizer.holdout import split_symbols
from optimizer.options import Acceleration, SearchOptions
from optimizer.study import Study
from optimizer.validation.permutation import PermutationTest, permutations_for, run_permutation_test
from optimizer.validation.searches import open_searcher
from optimizer.validation.validate import ValidationOptions, decide
from optimizer.validation.verdict import expect, judge
from optimizer.validation.walk_forward import WalkForward, plan_folds
from tests.backtest.support import FREE, make_candles, rules_of

LOCAL = partial(open_searcher, acceleration=Acceleration(engine="numba"))


def luck_of(blind, walked=None, permutations=199, attempts=1, seed=1):
    walked = np.zeros(blind.shape[1]) if walked is None else walked
    options = {"permutations": permutations, "attempts": attempts, "seed": seed}
    return run_permutation_test(blind, walked, years=4.0, **options)


def test_with_nothing_to_find_no_p_value_comes_more_often_than_it_says():
    random, found = np.random.default_rng(0), []
    for seed in range(400):  # candidates that are alike, on a market with fat tails
        returns = (1 + random.normal(size=(21, 100))) * random.standard_t(3, 100)
        found.append(luck_of(returns[1:], returns[0], 39, seed=seed).p_value)
    for level in (0.05, 0.2, 0.5):
        share = np.mean(np.array(found) <= level)
        assert abs(share - level) < 3 * np.sqrt(level * (1 - level) / 400)


@pytest.mark.parametrize(("rows", "lead"), [(slice(1, None), 0.1), (1, 0.25), (0, 0.2)])
def test_an_edge_is_found_in_many_candidates_in_one_or_in_the_walk_forward_alone(rows, lead):
    returns = np.random.default_rng(0).normal(size=(101, 625))
    assert luck_of(returns[1:], returns[0]).p_value > 0.1
    returns[rows] += lead
    luck = luck_of(returns[1:], returns[0])
    assert luck.p_value <= 0.02
    assert luck.as_good == sum(score >= luck.score for score in luck.lucky_scores)


def test_candidates_that_never_trade_give_no_evidence():
    luck = luck_of(np.zeros((5, 50)))
    assert (luck.score, luck.p_value, luck.candidates) == (None, 1, 0)


def test_other_attempts_multiply_the_p_value_and_call_for_more_permutations():
    assert [permutations_for(attempts) for attempts in (1, 5, 7, 500)] == [999, 999, 1399, 19_999]
    assert luck_of(np.ones((1, 50)), permutations=139, attempts=7).corrected_p_value == 0.05


LUCK = PermutationTest(
    p_value=0.01,
    corrected_p_value=0.01,
    permutations=999,
    planned=999,
    as_good=9,
    score=3.0,
    lucky_scores=[],
    lucky_sharpes=[],
    candidates=128,
    walk_t=1.0,
    years=2.0,
)
WALK = WalkForward(
    rolling=False,
    folds=[],
    years=1.0,
    trades=20,
    total_return=0.58,
    drift_return=0.13,
    excess_t=1.0,
    excess_t_at_close=1.0,
    sharpe=2.0,
    max_drawdown=0.1,
    survival=0.5,
)


def at(p_value):
    return {"p_value": p_value, "corrected_p_value": p_value}


@pytest.mark.parametrize(
    ("luck", "walk", "word", "said"),
    [
        ({}, {}, "edge", "no promise"),
        (at(0.04), {}, "edge", "p = 0.04"),
        (at(0.05) | {"planned": 19, "as_good": 0}, {}, "edge", "none of"),
        (at(0.041), {}, "inconclusive", "not proven"),
        # ((1.751 + 0.842) / 1.405) ** 2 is 3.4 times the bars.
        (at(0.08), {}, "inconclusive", "4.8 more years of bars to settle it, or 3 more unrelated"),
        (at(0.21), {}, "no edge", "adds 3.0 or more"),  # 1 + 1.2 * 1.645
        (at(0.08), {"total_return": 0.1}, "no edge", "+13.0% at the same exposure"),
        ({}, {"total_return": -0.1, "drift_return": -0.4}, "inconclusive", "both make money"),
        ({"walk_t": -0.1}, {}, "inconclusive", "jumped over"),
        ({}, {"wipeouts": 1}, "inconclusive", "wiped out"),
        ({}, {"next_open_return": -0.01}, "inconclusive", 'without fill="close"'),
        ({}, {"bad_print_share": 0.7}, "inconclusive", "70% of that profit comes from"),
        (at(0.1), {"bad_print_share": 1.2}, "no edge", "100% of that profit comes from"),
        ({}, {"trades": 19}, "inconclusive", "too few trades"),
        (at(0.9), {"trades": 19}, "inconclusive", "about 1.1 times as many bars"),
        ({"corrected_p_value": 0.06}, {}, "inconclusive", "bars that no attempt has seen"),
        ({"planned": 18, "p_value": 1 / 19}, {}, "inconclusive", "--permutations 19"),
        ({"score": None}, {}, "inconclusive", "no evidence"),
    ],
)
def test_the_rule(luck, walk, word, said):
    verdict = judge(replace(LUCK, **luck), replace(WALK, **walk), attempts=1)
    assert verdict.word == word
    assert said in " ".join(verdict.reasons)


@pytest.mark.parametrize(("sharpe", "value"), [(2, 1.875), (0.4, 0), (-1, -0.75)])
def test_the_ratio_to_expect_is_shrunk_by_its_noise(sharpe, value):
    found = expect(replace(WALK, sharpe=sharpe, years=4.0))
    ends = sharpe - 0.987, sharpe + 0.987
    assert (found.value, found.low, found.high) == pytest.approx((value, *ends), abs=1e-3)


def market(seed, count=1500, *, drift=0.0, rebound=0.0, times=None):
    steps = np.random.default_rng(seed).normal(0, 0.01, count)
    for t in range(1, count):
        steps[t] -= rebound * steps[t - 1]
    close = 100 * np.exp(np.cumsum(steps + drift))
    opens = np.append(100, close[:-1])
    high, low = np.maximum(opens, close) * 1.001, np.minimum(opens, close) * 0.999
    return make_candles({"open": opens, "high": high, "low": low, "close": close}, times=times)


def dips(self, bars):
    return Long(enter=bars.close.roc(self.window) < -self.fall, max_bars=self.hold)


DIPS = rules_of(dips, window=Int(1, 6), fall=Float(0, 2), hold=Int(1, 5))


def study_of(rules=DIPS, **symbols):
    return Study(
        rules=rules,
        parts=split_symbols(symbols, rules.warmup, None, None, 0.25),
        options=SearchOptions(population=24, generations=2, min_trades=1),
        costs=FREE,
        seed=3,
    )


def decided(study, searcher=LOCAL, **options):
    return decide(study, ValidationOptions(**{"permutations": 199} | options), searcher)


def test_a_rebound_is_an_edge_and_a_rising_market_is_none():
    assert decided(study_of(a=market(1, rebound=0.4))).verdict.word == "edge"
    rising = decided(study_of(a=market(1, drift=0.002)))
    assert rising.walk_forward.total_return > 0.5
    assert rising.verdict.word == "no edge"


def test_holding_throughout_earns_what_the_drift_does():
    held = rules_of(lambda self, bars: Long(enter=bars.close > 0))
    walk = decided(study_of(held, a=market(2, drift=0.001)), permutations=1).walk_forward
    assert walk.total_return > 0.3
    assert abs(walk.excess_t) < 0.25  # not zero, as it is flat on each stretch's first bar
    assert 1 + walk.drift_return == pytest.approx(1 + walk.total_return, rel=0.05)
    by_fold = np.prod([1 + fold.test["metrics"]["total_return"] for fold in walk.folds])
    assert 1 + walk.total_return == pytest.approx(by_fold)


def test_a_stop_that_the_market_jumps_over_leads_the_drift_only_at_its_own_price():
    falls = np.random.default_rng(0).random(1500) < 0.05
    close = 100 * np.cumprod(np.where(falls, 1 - 0.038, 1.002))  # a fair game
    opens = np.append(100, close[:-1])
    bars = {"high": np.maximum(opens, close), "low": np.minimum(opens, close)}
    candles = make_candles({"open": opens, "close": close, **bars})
    tight = rules_of(lambda self, bars: Long(enter=bars.close > 0, trail=0.005 * bars.close))
    walk = decided(study_of(tight, a=candles), permutations=1).walk_forward
    assert walk.excess_t > 10
    assert abs(walk.excess_t_at_close) < 0.5


@pytest.mark.parametrize("rolling", [False, True])
def test_changing_a_folds_test_bars_leaves_its_genes_alone(rolling):
    candles, other = market(4), market(5)
    study = study_of(a=candles)
    cut = plan_folds([study.parts["a"]], 5, rolling=rolling)[2].test[0].first
    spliced = {n: np.append(v[:cut], other.columns[n][cut:]) for n, v in candles.columns.items()}
    before, after = (
        decided(each, permutations=1, rolling=rolling).walk_forward.folds
        for each in (study, study_of(a=make_candles(spliced)))
    )
    assert [fold.params for fold in before[:3]] == [fold.params for fold in after[:3]]
    assert before[2].test != after[2].test
    assert [fold.params for fold in before[3:]] != [fold.params for fold in after[3:]]


def test_the_defaults_play_no_part():
    genes = tuple(replace(gene, default=gene.high) for gene in DIPS.genes)
    studies = (study_of(rules, a=market(6)) for rules in (DIPS, replace(DIPS, genes=genes)))
    one, other = (decided(study, permutations=3) for study in studies)
    assert (one.permutation_test, one.walk_forward) == (other.permutation_test, other.walk_forward)


@pytest.mark.parametrize("rolling", [False, True])
def test_folds_cut_every_symbol_at_one_instant_and_cover_the_held_out_bars(rolling):
    sparse = market(2, 600, times=DAY * (100 + 2 * np.arange(600)))
    parts = list(study_of(a=market(1, times=DAY * np.arange(1500)), b=sparse).parts.values())
    folds = plan_folds(parts, 4, rolling=rolling)
    for fold in folds:
        times = [part.candles.times for part in parts]
        seen = max(each[window.last] for each, window in zip(times, fold.train, strict=True))
        assert all(each[w.first] > seen for each, w in zip(times, fold.test, strict=True))
    for one, later in pairwise(folds):
        assert [w.last + 1 for w in one.test] == [w.first for w in later.test]
        assert (later.train[0].first > one.train[0].first) == rolling
    assert [w.last for w in folds[-1].test] == [part.held.last for part in parts]


def test_too_few_bars_are_inconclusive_with_no_search():
    decision = decided(study_of(a=market(1, 120)), None)
    assert decision.verdict.word == "inconclusive"
    assert "too little data" in decision.verdict.reasons[0]
