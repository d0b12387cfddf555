"""Searches side by side find what they find one after another."""

import threading
from dataclasses import replace

import pytest

from backtest.window import Window
from evobt import Float, Int, Long, indicator
from ohlcv.support.notices import collecting, notify
from optimizer.options import Acceleration
from optimizer.validation import searches
from optimizer.validation.searches import SearchTask, open_searcher
from tests.backtest.support import rules_of
from tests.optimizer.studies import solution_for, wander

CPU = Acceleration(device="cpu")
TASKS = [SearchTask(seed, (Window(100, 500 + 200 * seed),)) for seed in range(5)]


@indicator
def doubled(values):
    return 2 * values


def study_of(price=lambda close: close, **options):
    def dip(self, bars):
        return Long(enter=price(bars.close).zscore(self.window) < self.depth, max_bars=5)

    rules = rules_of(dip, window=Int(5, 60), depth=Float(-2.0, 0.0))
    study = solution_for(rules, wander(1), generations=1).study
    return replace(study, options=replace(study.options, **{"generations": 6} | options))


@pytest.fixture(autouse=True)
def threads(monkeypatch):
    """Those on which searches ran, as on a machine with four cores."""
    used, run = set(), searches.run_task

    def watched(study, symbols, evaluator, task, *rest):
        used.add(threading.current_thread())
        outcome = run(study, symbols, evaluator, task, *rest)
        notify(f"Search {task.seed} is done.")
        return outcome

    monkeypatch.setattr("backtest.hardware.devices.usable_cores", lambda: 4)
    monkeypatch.setattr(searches, "run_task", watched)
    return used


def found(study):
    with collecting() as notices, open_searcher(study, CPU) as searcher:
        return [replace(outcome, seconds=0) for outcome in searcher(TASKS)], notices


def test_the_outcomes_and_the_notices_are_the_same_and_in_order(monkeypatch, threads):
    together = found(study := study_of())
    assert len(threads) == 3
    assert together[1] == [f"Search {seed} is done." for seed in range(5)]
    monkeypatch.setattr(searches, "_MOST_LANES", 1)
    assert found(study) == together


def test_a_users_function_stays_on_the_callers_thread(threads):
    found(study_of(doubled, generations=1))
    assert threads == {threading.current_thread()}


def test_a_failure_ends_the_searches_beside_it(threads):
    endless, outside = study_of(generations=20_000), SearchTask(9, (Window(0, 500),))
    with open_searcher(endless, CPU) as searcher, pytest.raises(Exception, match="warm-up"):
        next(searcher([outside, *TASKS]))
    assert not any(thread.is_alive() for thread in threads)
