import numpy as np
import pytest

from backtest.costs import Costs
from backtest.hardware.devices import GB, WorkerSpec
from backtest.window import Window
from ohlcv.loader import open_candles
from ohlcv.support.errors import InputError
from optimizer.evaluators.base import Job, LocalEvaluator
from optimizer.evaluators.factory import open_evaluator
from optimizer.ga.algorithm import GeneticSearch
from optimizer.holdout import Part, split_window
from optimizer.options import Acceleration, SearchOptions
from optimizer.search import Search
from optimizer.study import Study
from strategy.base import trace
from strategy.builtin import BUILT_IN


@pytest.fixture(scope="module")
def candles():
    return open_candles("demo:noise").head(3000)


@pytest.fixture(scope="module")
def rules(candles):
    return trace(BUILT_IN["ema_cross"], candles.bar_length)


def test_the_last_share_of_the_window_is_held_out():
    assert split_window(Window(10, 109), 0.25) == (Window(10, 84), Window(85, 109))
    assert split_window(Window(10, 109), 0) == (Window(10, 109), None)


@pytest.mark.parametrize("holdout", [0.001, 0.99])
def test_a_part_too_short_to_score_is_refused(holdout):
    with pytest.raises(InputError, match="100 bars after the warm-up"):
        split_window(Window(10, 109), holdout)


def test_the_evaluator_gets_no_bar_after_the_window_and_drops_the_rest(rules, candles, monkeypatch):
    loaded = []

    class Watched(LocalEvaluator):
        def load(self, candles):
            loaded.append(candles)
            return super().load(candles)

    monkeypatch.setattr("optimizer.evaluators.machine.LocalEvaluator", Watched)
    options, parts = (
        SearchOptions(population=8, generations=2),
        {"": Part(candles, Window(700, 1999), None)},
    )
    study = Study(rules=rules, parts=parts, options=options, costs=Costs(), seed=1)
    with open_evaluator(rules, Costs(), Acceleration(device="cpu")) as evaluator:
        with Search(study, GeneticSearch(rules, options, 1), evaluator) as search:
            assert search.step()
        assert [len(series) for series in loaded] == [2000]
        with pytest.raises(KeyError):
            evaluator.drop(loaded[0].key)


def test_an_evaluator_holds_each_series_until_its_last_drop(rules, candles):
    evaluator = LocalEvaluator(rules, Costs(), WorkerSpec("numba", "cpu", None, 2, GB, "float64"))
    one = evaluator.load(candles)
    assert evaluator.load(candles) == one == candles.key
    other = evaluator.load(open_candles("demo:sp500"))
    jobs = [Job(series, Window(700, 2999), rules.defaults[None]) for series in (one, other, one)]
    first, second, third = evaluator.score(jobs)
    assert np.array_equal(first, third)
    assert not np.array_equal(first, second)
    evaluator.drop(one)
    assert np.array_equal(evaluator.score(jobs[:1])[0], first)
    evaluator.drop(one)
    with pytest.raises(KeyError):
        evaluator.score(jobs[:1])
    with pytest.raises(IndexError, match="lies outside"):
        evaluator.score([jobs[1]._replace(window=Window(700, 10**6))])
