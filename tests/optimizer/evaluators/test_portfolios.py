"""A portfolio in a pool, and on a machine with a GPU. test_ray.py has it on a cluster."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from backtest.window import Window
from evobt import DeviceError, Int, Long, Portfolio, Strategy, load, optimize
from ohlcv.panel import join
from optimizer.evaluators.base import Job
from optimizer.evaluators.pool.batches import Work
from optimizer.evaluators.pool.process import Throughput
from optimizer.evaluators.pool.protocol import Payload, WorkerError
from tests.optimizer.evaluators.fake_gpu import FakeGpu
from tests.optimizer.evaluators.pools import draw, pool_stand_in, walk


class Laggards(Strategy):
    window = Int(2, 40, default=5)
    slots = Int(1, 3, default=2)

    def rules(self, bars):
        fall = -bars.close.roc(self.window)
        side = Long(enter=fall.cross_rank() <= 2, max_bars=4, priority=fall)
        return Portfolio(side, max_positions=self.slots)


def search_portfolio(**options):
    """One symbol starts late, and one has no bar before the hold-out. Instruments travel too."""
    bars = load("demo:noise")
    spans = {"A": 0, "B": 0, "late": 200, "unborn": 500}
    data = {
        name: bars.iloc[600 * n : 600 * (n + 1)].set_axis(bars.index[:600]).iloc[first:]
        for n, (name, first) in enumerate(spans.items())
    }
    data["A"] = data["A"].assign(
        spread=data["A"]["close"] / 1000, funding=np.linspace(0, 1e-4, 600)
    )
    options["instruments"] = {"*": {"min_fee": 3}, "A": {"spread": "spread", "funding": "funding"}}
    return optimize(Laggards, data, population=12, generations=3, seed=7, min_trades=2, **options)


@pytest.fixture(scope="module")
def alone():
    return search_portfolio(device="cpu")


def test_a_pool_gives_the_history_and_the_winner_of_one_process(alone):
    run = search_portfolio(device="cpu", workers=2)
    assert (run.workers, run.params) == (2, alone.params)
    assert run.trials.equals(alone.trials)
    assert run.history.equals(alone.history)


def test_a_gpu_is_left_with_one_notice_or_an_error(monkeypatch, alone):
    gpu = FakeGpu(monkeypatch)
    run = search_portfolio()
    assert (run.engine, run.device, run.fallback.device, gpu.calls) == ("numba", "cpu", "cuda", 0)
    assert sum("on the CPU, not on" in notice for notice in run.notices) == 1
    assert run.trials.equals(alone.trials)
    with pytest.raises(DeviceError, match="torch engine cannot run Laggards"):
        search_portfolio(fallback=False)


def test_each_member_of_a_panel_is_checked_on_arrival():
    late = walk(1, "late").take(slice(100, None))
    panel = join({"early": walk(0, "early"), "late": late}).warming_up(7)
    for sent in (panel, panel.head(50)):
        arrived = pickle.loads(pickle.dumps(Payload.pack(sent))).unpack()
        assert (arrived.key, arrived.warmup) == (sent.key, 7)
        np.testing.assert_array_equal(arrived.places["late"], sent.places["late"])
    payload = pickle.loads(pickle.dumps(Payload.pack(panel)))
    own = payload.members["late"]
    columns = {**own.candles.columns, "low": own.candles.columns["low"] / 2}
    payload.members["late"] = replace(own, candles=replace(own.candles, columns=columns))
    with pytest.raises(WorkerError, match="The bars of late changed on their way"):
        payload.unpack()


def test_work_is_shared_out_by_symbols_times_bars():
    one, pool = walk(0), pool_stand_in(2)
    panel = join({str(n): walk(n) for n in range(9)}, "nine")
    jobs = [Job(pool.load(candles), Window(0, 99), draw(10)) for candles in (panel, one)]
    work = Work(jobs, [], pool, Throughput())
    first, second = work.batches.take(0), work.batches.take(1)
    assert work.cells == work.cells_of(first) + work.cells_of(second) == 10 * 100 * (9 + 1)
    assert {job.series for job in work.jobs_of(second)} == {panel.key, one.key}
