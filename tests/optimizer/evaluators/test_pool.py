"""One pool of real workers, put through everything that it should survive."""

import gc
import json
import multiprocessing
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

from backtest.hardware.devices import DeviceError
from backtest.metrics import METRICS
from backtest.window import Window
from ohlcv.candles import utc_index
from ohlcv.loader import open_candles
from ohlcv.support.errors import InputError
from ohlcv.support.notices import collecting, notify
from optimizer.evaluators.base import Job
from optimizer.evaluators.pool import PoolEvaluator, WorkerError
from optimizer.evaluators.pool.process import THREAD_COUNTS
from tests.optimizer.evaluators import pools
from tests.optimizer.evaluators.pools import (
    BARS,
    COSTS,
    RULES,
    WINDOW,
    Trap,
    assert_scores,
    die,
    draw,
    hang,
    in_process,
    pids,
    running,
    spec,
    walk,
)

CANDLES = walk(0)


@pytest.fixture(scope="module")
def pool():
    specs = [spec(visible="3"), spec(visible="GPU-b", threads=3)]
    with pytest.MonkeyPatch.context() as patch, closing(PoolEvaluator(RULES, COSTS, specs)) as pool:
        patch.setattr(pools, "SET_BY_THE_PARENT", True, raising=False)
        pool.load(CANDLES)
        yield pool


@contextmanager
def loaded(pool, candles):
    series = pool.load(candles)
    try:
        yield series
    finally:
        pool.drop(series)


def ask_a_worker(pool, question, answer=Path("answer.json")):
    """What a function returns in one of the workers."""
    answer = answer.resolve()
    window = Trap(WINDOW, lambda: answer.write_text(json.dumps(question())))
    pool.score([Job(CANDLES.key, window, draw(1))])
    return json.loads(answer.read_text())


def test_scores_are_those_of_this_process_to_the_bit(pool):
    with loaded(pool, other := walk(1)):
        work = [
            (CANDLES, WINDOW, draw(301, 1)),
            (other, WINDOW, draw(0)),
            (other, Window(700, 1500), draw(1, 2)),
            (CANDLES, Window(900, 1900), draw(40, 3)),
        ]
        results = pool.score([Job(c.key, window, rows) for c, window, rows in work])
    assert results[1].shape == (0, len(METRICS))
    for (candles, window, population), got in zip(work, results, strict=True):
        np.testing.assert_array_equal(got, in_process(candles, population, window))
    assert pool.score([]) == []


def test_several_threads_may_load_and_score_at_once(pool):
    def search(seed):
        with loaded(pool, candles := walk(10 + seed % 3)) as series:
            [got] = pool.score([Job(series, WINDOW, draw(30, seed))])
        np.testing.assert_array_equal(got, in_process(candles, draw(30, seed)))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(search, range(12)))


def test_each_worker_starts_with_its_own_gpu_and_threads(pool):
    seen = [(r.engine, r.device, r.visible, r.threads) for r in pool.reports]
    assert seen == [("numba", "cpu", "3", 1), ("numba", "cpu", "GPU-b", 3)]
    assert (pool.engine, pool.device, pool.workers) == ("numba", "cpu", 2)
    for report in pool.reports:
        at_birth = psutil.Process(report.pid).environ()
        assert at_birth["CUDA_VISIBLE_DEVICES"] == report.visible
        assert {at_birth[name] for name in THREAD_COUNTS} == {str(report.threads)}
    assert os.environ.get("CUDA_VISIBLE_DEVICES") not in ("3", "GPU-b")


def test_a_worker_inherits_no_memory(pool):
    def inherited():
        return [hasattr(pools, "SET_BY_THE_PARENT"), "pytest" in sys.modules]

    assert inherited() == [True, True]
    assert ask_a_worker(pool, inherited) == [False, False]


def test_the_global_start_method_is_left_alone(pool):
    assert multiprocessing.get_start_method(allow_none=True) != "loky"


@pytest.mark.parametrize(
    ("zone", "unit"),
    [
        ("America/New_York", "s"),
        ("Europe/Berlin", "ms"),
        ("Australia/Lord_Howe", "us"),
        ("Asia/Kathmandu", "ns"),
    ],
)
def test_any_zone_and_unit_arrive_intact_across_daylight_saving(pool, zone, unit):
    instants = pd.date_range("2024-09-20", periods=BARS, freq="h", tz="UTC")
    index = instants.tz_convert(zone).as_unit(unit)
    assert (index[0].utcoffset() != index[-1].utcoffset()) == (zone != "Asia/Kathmandu")
    candles = open_candles(pd.DataFrame(dict(walk(len(zone)).columns), index=index))

    def times_held():
        from optimizer.evaluators.pool.worker import Worker

        [worker] = [each for each in gc.get_objects() if type(each) is Worker]
        return [str(time) for time in utc_index(worker._series[series][0].times)]

    with loaded(pool, candles) as series:
        assert ask_a_worker(pool, times_held) == [str(time) for time in instants]
        assert_scores(pool, candles)


def test_bars_that_change_on_the_way_are_refused(pool):
    candles = walk(2)
    assert candles.fingerprint
    candles.times[-1] += 1
    with pytest.raises(WorkerError, match="changed on their way to a worker: their fingerprint"):
        pool.load(candles)
    assert_scores(pool, CANDLES)


def test_a_series_is_sent_once_to_each_worker_and_kept_until_its_last_drop(pool):
    source = Trap("walk", *[int] * 9)
    with loaded(pool, candles := walk(3, source)) as series:
        with loaded(pool, candles):
            assert_scores(pool, candles)
        assert_scores(pool, candles)
    assert source.sprung == 2
    with pytest.raises(KeyError):
        pool.score([Job(series, WINDOW, draw(1))])


def test_a_window_outside_the_bars_is_refused(pool):
    with pytest.raises(WorkerError, match="lies outside"):
        pool.score([Job(CANDLES.key, Window(700, BARS), draw(1))])


@pytest.mark.parametrize(
    ("raised", "heard"),
    [
        (ZeroDivisionError, WorkerError),
        (SystemExit, WorkerError),
        (DeviceError, DeviceError),
        (InputError, InputError),
    ],
)
def test_an_exception_arrives_with_its_traceback_and_is_no_score(pool, raised, heard):
    def deep_in_the_worker():
        raise raised("the cause")

    before = pids(pool)
    with pytest.raises(heard, match="the cause") as caught:
        pool.score([Job(CANDLES.key, Trap(WINDOW, deep_in_the_worker), draw(50))])
    account = str(caught.value) if heard is WorkerError else caught.value.__notes__[0]
    assert "Traceback" in account
    assert "in deep_in_the_worker" in account
    assert_scores(pool, CANDLES)
    assert pids(pool) == before


def test_a_workers_notice_reaches_the_caller(pool):
    with collecting() as notices:
        assert_scores(pool, CANDLES, Trap(WINDOW, lambda: notify("Said in a worker.")))
    assert notices == ["Said in a worker."]


def test_nothing_accumulates_in_the_parent_or_the_workers(pool):
    def objects():
        gc.collect()
        return len(gc.get_objects())

    def generations(seeds):
        for seed in seeds:
            with loaded(pool, walk(100 + seed)) as series:
                pool.score([Job(series, WINDOW, draw(8, seed))])

    def census():
        count = Path("count").resolve()

        def record():
            count.with_suffix(f".{os.getpid()}").write_text(str(objects()))

        # Unlike a batch, a series is sure to reach every worker.
        with loaded(pool, walk(99, Trap("walk", record, record))):
            return [objects(), *(int(Path(f"count.{pid}").read_text()) for pid in pids(pool))]

    generations(range(10))
    before = census()
    generations(range(10, 110))
    assert max(np.subtract(census(), before)) < 50


def test_a_worker_that_is_killed_in_a_batch_is_replaced_and_the_result_is_unchanged(pool):
    before, window = pids(pool), Trap(WINDOW, die)
    with collecting() as notices:
        assert_scores(pool, CANDLES, window)
    [lost] = set(before) - set(pids(pool))
    assert not psutil.pid_exists(lost)
    assert [report.visible for report in pool.reports] == ["3", "GPU-b"]
    assert len(notices) == 1
    assert "Another takes its place" in notices[0]


def test_a_worker_that_is_killed_while_idle_is_replaced(pool):
    psutil.Process(lost := pids(pool)[0]).kill()
    with loaded(pool, candles := walk(4)):
        assert lost not in pids(pool)
        assert_scores(pool, candles)
    assert_scores(pool, CANDLES)


def test_workers_that_hang_or_die_at_any_stage_are_replaced_a_bounded_number_of_times():
    rules = replace(RULES, name=Trap(RULES.name, die, hang))
    candles = walk(0, Trap("walk", hang))
    with closing(PoolEvaluator(rules, COSTS, [spec()], timeout=1)) as pool:
        with collecting() as notices:
            pool.load(candles)
        assert (rules.name.sprung, candles.source.sprung) == (2, 1)
        assert "gave no answer" in notices[-1]
        assert_scores(pool, candles)

        [stopped] = pids(pool)
        psutil.Process(stopped).suspend()
        assert_scores(pool, candles)
        assert not running(stopped)

        window = Trap(WINDOW, hang, die, die, die)
        with pytest.raises(WorkerError, match="3 workers in a row were lost"):
            pool.score([Job(candles.key, window, draw(1))])
        assert window.sprung == 3
        assert not running(*pids(pool))


def test_closing_ends_the_workers_and_any_call_that_waits_for_them():
    started = Path("started").resolve()

    def announce_and_hang():
        started.write_text(str(os.getpid()))
        hang()

    pool = PoolEvaluator(RULES, Trap(COSTS, announce_and_hang), [spec()])
    with ThreadPoolExecutor(1) as thread, closing(pool):
        loading = thread.submit(pool.load, CANDLES)
        pools.wait_until(lambda: started.exists() and started.read_text())
    with pytest.raises(WorkerError, match="closed"):
        loading.result()
    assert not psutil.pid_exists(int(started.read_text()))
    with pytest.raises(WorkerError, match="closed"):
        pool.load(CANDLES)
