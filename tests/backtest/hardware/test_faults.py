"""The torch engine on a fake GPU: where tensors live, what travels, and what a failure does."""

import pickle
from dataclasses import replace
from itertools import accumulate

import numpy as np
import pytest
import torch

from backtest.costs import Costs
from backtest.engines.base import open_worker_engine, share_features
from backtest.engines.torch.shared import Shared
from backtest.engines.torch.tensors import pad, scan
from backtest.hardware.devices import DeviceError, WorkerSpec, widest
from tests.backtest.engines.test_torch import MEGABYTE, STRATEGIES, problem
from tests.backtest.hardware.fake_gpu import FakeGpu

every_gpu = pytest.mark.parametrize("gpu", ["cuda", "mps"], indirect=True)


@pytest.fixture
def gpu(request, monkeypatch):
    with FakeGpu(getattr(request, "param", "cuda"), monkeypatch) as fake:
        yield fake


def spec_on(device, **changes):
    return replace(WorkerSpec("torch", device, None, 1, 256 * MEGABYTE, widest(device)), **changes)


def test_the_fake_gpu_notices_a_tensor_on_the_wrong_device(gpu):
    there = torch.ones(3).to(torch.device("cuda", 0))
    with pytest.raises(AssertionError, match="mixes"):
        there + torch.ones(3)
    with pytest.raises(AssertionError, match="host"):
        there.numpy()
    with pytest.raises(AssertionError, match="reciprocal"):
        there / 3
    with pytest.raises(AssertionError, match="order"):
        there.cumsum_(0)


@pytest.mark.parametrize("name", STRATEGIES)
@pytest.mark.parametrize("kind", ["cuda", "mps"])
def test_every_tensor_stays_on_the_gpu_and_scores_match_the_cpu(name, kind, monkeypatch):
    rules, candles, population, window = problem(name, 3000, 4)
    on_cpu = open_worker_engine(rules, candles, spec_on("cpu", precision=widest(kind)))
    expected = on_cpu.score(population, window, Costs())
    with FakeGpu(kind, monkeypatch):
        engine = open_worker_engine(rules, candles, spec_on(kind))
        tallies = engine.score(population, window, Costs())
    assert engine.device == kind
    assert expected["trades"].sum() > 0
    np.testing.assert_allclose(tallies.tolist(), expected.tolist(), rtol=1e-9, atol=1e-13)


def test_a_ruin_is_replayed_on_the_gpu(gpu):
    rules, candles, population, window = problem("ema_cross", 1500, 1)
    columns = {name: values.copy() for name, values in candles.columns.items()}
    engine = open_worker_engine(rules, candles, spec_on("cuda"))
    trades = engine.replay(population[0], window, Costs()).trades
    for values in columns.values():
        values[trades["entry_bar"][trades["direction"] < 0][0] + 1 :] *= 5
    engine = open_worker_engine(rules, replace(candles, columns=columns), spec_on("cuda"))
    assert engine.replay(population[0], window, Costs()).tally["equity"] == 0


@pytest.mark.parametrize("width", [1, 2, 3, 7, 32, 33, 100])
def test_the_scan_is_right_and_does_not_depend_on_the_shape(width):
    values = torch.from_numpy(np.random.default_rng(width).uniform(0.5, 1.5, (3, 2, width)))
    sums = scan(values.clone(), torch.Tensor.add_)
    assert sums[1, 1].tolist() == pytest.approx(list(accumulate(values[1, 1].tolist())), rel=1e-14)
    products = scan(values.clone(), torch.Tensor.mul_)
    for extra in (1, 5, 200):
        padded = scan(pad(values[1], 0, extra, 1), torch.Tensor.mul_)
        assert torch.equal(padded[:, :width], products[1])
        assert torch.equal(padded[:, -1], products[1, :, -1])


@every_gpu
def test_running_out_of_memory_halves_the_batch_and_changes_no_score(gpu):
    rules, candles, population, window = problem("restless", 1000, 8)
    engine = open_worker_engine(rules, candles, spec_on(gpu.kind))
    resting = gpu.in_use
    expected = engine.score(population, window, Costs())
    gpu.capacity = resting + (gpu.peak - resting) * 0.4
    gpu.emptied.clear()

    assert engine.score(population, window, Costs()).tobytes() == expected.tobytes()
    assert (gpu.refusals, engine.batch_size(window)) == (2, 2)
    # After two failures and four batches alike, no batch's tensor was left to hold memory.
    assert gpu.emptied == [resting] * 6
    engine.score(population[:4], window, Costs())
    assert gpu.refusals == 2


@every_gpu
def test_running_out_at_a_batch_of_one_is_a_device_error(gpu):
    rules, candles, population, window = problem("breakout", 1100, 3)
    engine = open_worker_engine(rules, candles, spec_on(gpu.kind))
    gpu.capacity = gpu.in_use
    with pytest.raises(DeviceError, match="too little memory"):
        engine.score(population, window, Costs())
    assert engine.batch_size(window) == 1


def test_features_do_without_their_tables_before_they_fail_for_memory(gpu):
    rules, candles, _, _ = problem("seller_exhaustion", 3000, 2)
    open_worker_engine(rules, candles, spec_on("cuda", memory=0))
    gpu.capacity = gpu.peak
    assert open_worker_engine(rules, candles, spec_on("cuda")).device == "cuda"
    assert gpu.refusals == 1
    gpu.capacity = 1000
    with pytest.raises(DeviceError, match="too little memory"):
        share_features(rules, candles, spec_on("cuda"))


@pytest.mark.parametrize(
    ("fault", "raised"),
    [
        (torch.AcceleratorError("CUDA error: unspecified launch failure\nAdvice"), DeviceError),
        (RuntimeError("CUDA error: no kernel image is available for execution"), DeviceError),
        (NotImplementedError("'aten::x' is not implemented for the MPS device."), DeviceError),
        (torch.AcceleratorError("CUDA error: device-side assert triggered"), RuntimeError),
        (RuntimeError("Expected all tensors on one device, found cuda:0 and cpu"), RuntimeError),
        (IndexError("list index out of range"), IndexError),
    ],
)
def test_a_gpus_failure_is_a_device_error_and_a_bug_is_not(gpu, fault, raised):
    rules, candles, population, window = problem("breakout", 1100, 2)
    engine = open_worker_engine(rules, candles, spec_on("cuda"))
    for work in (
        lambda: engine.score(population, window, Costs()),
        lambda: share_features(rules, candles, spec_on("cuda")),
    ):
        gpu.fault = fault
        with pytest.raises(raised) as caught:
            work()
        assert str(fault).splitlines()[0] in str(caught.value)


@every_gpu
def test_shared_features_travel_as_host_arrays_and_free_the_gpu(gpu, monkeypatch):
    rules, candles, population, window = problem("seller_exhaustion", 3000, 4)
    spec = spec_on(gpu.kind)
    sent = pickle.dumps(share_features(rules, candles, spec))
    assert gpu.peak > 0 == gpu.emptied[-1]
    assert b"_rebuild_tensor" not in sent
    expected = open_worker_engine(rules, candles, spec).score(population, window, Costs())

    monkeypatch.delattr(Shared, "build")
    held = []
    for memory in (spec.memory, MEGABYTE):
        engine = open_worker_engine(
            rules, candles, replace(spec, memory=memory), pickle.loads(sent)
        )
        held.append(gpu.in_use)
        assert engine.score(population, window, Costs()).tobytes() == expected.tobytes()
        del engine
    assert held[1] < min(held[0], MEGABYTE)


def test_features_in_float32_never_serve_a_worker_in_float64():
    rules, candles, population, window = problem("breakout", 1500, 2)
    coarse = share_features(rules, candles, spec_on("cpu", precision="float32"))
    sent, own = (
        open_worker_engine(rules, candles, spec_on("cpu"), shared) for shared in (coarse, None)
    )
    scores = [engine.score(population, window, Costs()).tobytes() for engine in (sent, own)]
    assert scores[0] == scores[1]


def test_the_numba_engine_shares_nothing():
    rules, candles, _, _ = problem("breakout", 1100, 1)
    assert share_features(rules, candles, spec_on("cpu", engine="numba")) is None


@pytest.mark.parametrize(
    ("listed", "visible", "index"), [(None, "1", 1), ("3,GPU-a", "GPU-a", 1), ("3", "3", 0)]
)
def test_a_worker_finds_its_card_among_those_that_the_process_sees(
    gpu, monkeypatch, listed, visible, index
):
    if listed:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", listed)
    rules, candles, _, _ = problem("ema_cross", 1100, 1)
    open_worker_engine(rules, candles, spec_on("cuda", visible=visible))
    assert gpu.indices == {index}
    with pytest.raises(DeviceError, match="and not 7"):
        open_worker_engine(rules, candles, spec_on("cuda", visible="7"))


def test_a_worker_on_a_missing_gpu_is_a_device_error(gpu):
    rules, candles, _, _ = problem("ema_cross", 1100, 1)
    with pytest.raises(DeviceError, match="no mps device"):
        open_worker_engine(rules, candles, spec_on("mps"))
