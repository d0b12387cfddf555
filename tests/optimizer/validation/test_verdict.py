"""The permutation test, the walk-forward and the rule that joins them."""

import random
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import pytest

from backtest.window import Window
from evobt import Float, Int, Long
from ohlcv.timeframes import DAY
from optimizer.holdout import split_symbols
from optimizer.options import Acceleration, SearchOptions
from optimizer.study import Study
from optimizer.validation.permutation import PermutationTest, permutations_for, run_permutation_test
from optimizer.validation.searches import Outcome, open_searcher
from optimizer.validation.validate import ValidationOptions, decide
from optimizer.validation.verdict import MIN_T, MIN_TRADES, judge
from optimizer.validation.walk_forward import WalkForward, plan_folds
from tests.backtest.support import FREE, make_candles, rules_of

LOCAL = partial(open_searcher, acceleration=Acceleration(engine="numba"))


def luck_of(scores, permutations=99, better=1, attempts=1):
    scores = iter(scores)

    def searcher(searches):
        assert searches[0].flip_seed is None
        assert len({search.flip_seed for search in searches}) == len(searches)
        yield from (Outcome((0.0,), next(scores), 1.0, 1, 0.0) for _ in searches)

    options = {"better": better, "permutations": permutations, "attempts": attempts}
    return run_permutation_test(
        searcher, (Window(0, 9),), seed=1, report=lambda *_: None, **options
    )


@pytest.mark.parametrize(
    ("permuted", "p_value", "run"),
    [
        ([0] * 99, 0.01, 99),
        ([2] * 4 + [None] * 95, 0.05, 99),
        ([0] * 94 + [2] * 5, 5 / 99, 99),
        ([2, 0, 1, 0, 2, 2, 0, 1], 5 / 8, 8),  # a tie counts against it
    ],
)
def test_the_luck_test_stops_once_it_cannot_be_significant(permuted, p_value, run):
    luck = luck_of([1, *permuted])
    assert (luck.p_value, luck.permutations) == (pytest.approx(p_value), run)


def test_a_lower_score_is_better_where_the_objective_says_so():
    assert luck_of([1] + [2] * 99, better=-1).p_value == 0.01


def test_with_nothing_to_find_no_p_value_comes_more_often_than_it_says():
    rng = random.Random(0)
    found = np.array([luck_of(iter(rng.random, None), 39).p_value for _ in range(600)])
    for level in (0.05, 0.2, 0.5):
        assert abs((found <= level).mean() - level) < 3 * np.sqrt(level * (1 - level) / 600)


def test_other_attempts_multiply_the_p_value_and_call_for_more_permutations():
    assert [permutations_for(attempts) for attempts in (1, 5, 7, 500)] == [99, 99, 139, 999]
    assert luck_of([1] + [0] * 139, 139, attempts=7).corrected_p_value == 0.05


LUCK = PermutationTest(
    p_value=0.01,
    corrected_p_value=0.01,
    permutations=99,
    planned=99,
    as_good=0,
    score=3.0,
    lucky_scores=[1.0, 2.0, 3.0],
    lucky_sharpes=[1.0, 2.0, 3.0],
)
WALK = WalkForward(
    rolling=False,
    folds=[],
    years=1.0,
    trades=MIN_TRADES,
    total_return=0.3,
    drift_return=0.1,
    excess_t=MIN_T,
    excess_t_at_close=MIN_T,
    sharpe=2.0,
    max_drawdown=0.1,
    survival=0.5,
)


@pytest.mark.parametrize(
    ("luck", "walk", "word", "said"),
    [
        ({}, {}, "edge", "no promise"),
        ({"p_value": 0.05, "corrected_p_value": 0.05}, {}, "edge", "p = 0.05"),
        ({"p_value": 0.051}, {}, "no edge", "below 4.1 could"),  # 2 + 1.645 * 1 + 0.842 / 2
        ({}, {"total_return": 0.09, "excess_t": -0.1}, "no edge", "+10.0% at the same exposure"),
        ({}, {"total_return": -0.1, "drift_return": -0.4}, "no edge", "-10.0% after costs"),
        ({}, {"excess_t": MIN_T / 2}, "inconclusive", "4.00 years"),
        ({}, {"excess_t_at_close": MIN_T / 2}, "inconclusive", "jumped over"),
        ({"p_value": 0.9}, {"trades": MIN_TRADES - 1}, "inconclusive", "too few trades"),
        ({"corrected_p_value": 0.06}, {}, "inconclusive", "bars that no attempt has seen"),
        ({"planned": 18, "p_value": 1 / 19}, {}, "inconclusive", "--permutations 19"),
        ({"score": None}, {}, "inconclusive", "no candidate that qualifies"),
    ],
)
def test_the_rule(luck, walk, word, said):
    verdict = judge(replace(LUCK, **luck), replace(WALK, **walk), attempts=1, years=4.0)
    assert verdict.word == word
    assert said in " ".join(verdict.reasons)


@pytest.mark.parametrize(
    ("permuted", "unnoticed"),
    [
        ([2.35], 2.35 + 0.8416 / 2),  # the test stopped after one
        ([2.35, None], 2.35 + 0.8416 / 2),
        ([0.0] * 98 + [2.34], 2.4),  # one far above the rest
    ],
)
def test_the_ratio_that_could_go_unnoticed_is_never_below_lucks(permuted, unnoticed):
    luck = replace(LUCK, p_value=1.0, lucky_sharpes=permuted)
    verdict = judge(luck, replace(WALK, years=4.0), attempts=1, years=4.0)
    assert verdict.unnoticed_sharpe == pytest.approx(unnoticed, abs=1e-4)
    assert f"below {unnoticed:.1f} could" in verdict.reasons[-1]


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
    return decide(study, ValidationOptions(**{"permutations": 19} | options), searcher)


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


def test_only_the_luck_test_fills_at_the_close_and_workers_start_once_for_each_test():
    opened = []

    @contextmanager
    def watched(ground):
        opened.append(ground.costs.close_fills)
        with LOCAL(ground) as searcher:
            yield searcher

    decided(study_of(a=market(7)), watched, permutations=2)
    assert opened == [True, False]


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
