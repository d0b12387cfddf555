"""The pool's arithmetic, which needs no process."""

from dataclasses import replace

import numpy as np
import pytest

from ohlcv.candles import Spans
from ohlcv.times.sessions import Session
from optimizer.evaluators.base import Job
from optimizer.evaluators.pool import WorkerError
from optimizer.evaluators.pool.batches import Batches, Work, sharing_genes, sharing_order
from optimizer.evaluators.pool.process import (
    LEAST,
    TICK,
    WARM_UP,
    Throughput,
    Watchdog,
    default_timeout,
)
from optimizer.evaluators.pool.protocol import Payload
from tests.optimizer.evaluators.pools import RULES, WINDOW, draw, pool_stand_in, walk


@pytest.mark.parametrize(
    ("damage", "named"),
    [
        (lambda frame: frame.iloc[:0], "number of rows is 0"),
        (lambda frame: frame.tz_localize(None), "time zone is None"),
        (lambda frame: frame.tz_convert("Asia/Tokyo"), "time zone is Asia/Tokyo"),
        (lambda frame: frame.shift(freq="h"), "fingerprint"),
        (lambda frame: frame.astype("float32"), "fingerprint"),
    ],
)
def test_a_frame_that_differs_from_the_parents_is_refused(damage, named):
    payload = Payload.pack(walk(0))
    assert payload.accept(payload.frame()).fingerprint == walk(0).fingerprint
    with pytest.raises(WorkerError, match=named):
        payload.accept(damage(payload.frame()))


def test_the_first_bars_keep_the_bar_length_of_the_whole():
    candles = walk(0)
    candles.times[0] -= 5
    payload = Payload.pack(candles.head(2))
    assert payload.accept(payload.frame()).bar_length == candles.bar_length


def test_bars_arrive_with_their_ends_their_session_and_their_halts():
    bars = walk(0)
    timed = replace(
        bars,
        spans=Spans(bars.times + 1, bars.times + 2),
        session=Session("Asia/Tokyo", 0),
        halted=bars.times % 3 == 0,
    )
    payload = Payload.pack(timed)
    assert payload.accept(payload.frame()).key == timed.key != bars.key


def taken_by(batches, worker):
    return list(iter(lambda: batches.take(worker), None))


def lengths(batches):
    return [sum(places.stop - places.start for _, places in batch) for batch in batches]


@pytest.mark.parametrize("seed", range(20))
def test_every_individual_is_in_exactly_one_batch(seed):
    random = np.random.default_rng(seed)
    sizes = [*random.choice([0, 1, 2, 50], random.integers(0, 6)), 1]
    bars = random.integers(1, 10**6, len(sizes))
    batches = Batches(sizes, bars, int(random.integers(1, 9)), 10 ** random.uniform(-3, 2))
    seen = [np.zeros(size) for size in sizes]
    for batch in taken_by(batches, 0):
        for job, places in batch:
            seen[job][places] += 1
    assert (np.concatenate(seen) == 1).all()


def test_quick_work_takes_one_round_trip_for_each_worker_however_many_jobs():
    assert lengths(taken_by(Batches([10] * 30, [1000] * 30, 3, 0.01), 0)) == [100] * 3


def test_work_is_shared_by_its_bars():
    assert lengths(taken_by(Batches([10, 40], [4000, 1000], 2, 0.01), 0)) == [10, 40]


def test_batches_shrink_and_an_idle_worker_takes_the_smallest_of_anothers():
    own, others = [160, 80, 40, 20, 20], [20, 20, 40, 80, 160]
    assert lengths(taken_by(Batches([640], [1000], 2, 60), 1)) == own + others


def test_individuals_that_share_a_table_are_neighbours():
    population = draw(2000)
    slow = RULES.by_gene(population[sharing_order(population, sharing_genes(RULES))])["slow"]
    assert (np.diff(slow) >= 0).all()


def test_one_window_shares_out_the_workers_and_the_next_their_batches():
    pool, population = pool_stand_in(2), draw(2000)
    jobs = [Job(pool.load(walk(0)), WINDOW, population)]
    work = Work(jobs, sharing_genes(RULES), pool, Throughput(), pinned=True)
    slows = []
    for worker in (0, 1):
        batches = [work.batches.take(worker) for _ in range(5)]
        rows = [work.jobs_of(batch)[0].population for batch in batches]
        for batch, own in zip(batches, rows, strict=True):
            work.record(batch, [own[:, :1]])
        genes = RULES.by_gene(np.concatenate(rows))
        assert (np.diff(genes["fast"]) >= 0).all()
        slows.append(genes["slow"])
    assert slows[0].max() <= slows[1].min()
    assert np.array_equal(work.results[0][:, 0], population[:, 0])


def test_the_default_timeout_follows_the_work_and_the_measured_throughput():
    throughput, cells = Throughput(), 1000 * 5_000_000
    slowest_seen = cells / (160 * 26_178)  # torch on one core
    assert default_timeout(throughput.expect(cells), 0) > 100 * slowest_seen
    throughput.record(10**9, 1.0)
    assert throughput.expect(cells) == pytest.approx(5)
    assert default_timeout(0, 0) == LEAST
    assert default_timeout(5, 1) == 2 * default_timeout(5, 0) > 2 * LEAST


def seconds_until_overdue(watchdog, busy):
    ticks = (TICK * tick for tick in range(1, 10**6))
    return next(now for now in ticks if watchdog.overdue(now, now * busy))


@pytest.mark.parametrize(
    ("warming_up", "busy", "seconds"),
    [(False, 1, 10), (False, 0, 10), (True, 0, 10), (True, 0.05, 10 + WARM_UP)],
)
def test_only_a_busy_worker_that_is_warming_up_may_overrun(warming_up, busy, seconds):
    waited = seconds_until_overdue(Watchdog(10, warming_up, seen=0), busy)
    assert waited == pytest.approx(seconds, abs=3 * TICK)


def test_the_time_that_a_laptop_slept_does_not_count():
    watchdog = Watchdog(10, warming_up=False, seen=0)
    assert not watchdog.overdue(8 * 3600, 0)
