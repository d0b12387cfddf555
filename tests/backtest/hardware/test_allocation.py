"""Who sits where: the choice of device, the cap by memory, and the sharing out."""

from collections import Counter

import pytest

from backtest.hardware.allocation import RESERVE, Allocation, allocate
from backtest.hardware.devices import DEFAULT_MEMORY, GB, DeviceError, Gpu, Hardware, WorkerSpec
from ohlcv.support.errors import InputError

APPLE = Gpu("mps", "Apple silicon", None, 12 * GB, 8 * GB)


def machine(*free, cores=16):
    gpus = (Gpu("cuda", f"Card {n}", str(n), 80 * GB, int(gb * GB)) for n, gb in enumerate(free))
    return Hardware(cores, tuple(gpus))


def test_a_10_gb_card_asked_for_14_workers_gets_3_and_the_reason():
    allocation = allocate(machine(10), workers=14)
    assert [spec.threads for spec in allocation.specs] == [6, 5, 5]
    assert allocation.note == (
        "Using 3 workers, not 14: Card 0 has 10.0 GB free, which is room for 3 "
        "(a worker needs 2.5 GB, and 1.0 GB is kept in reserve)."
    )


def test_a_card_gets_a_pool_of_one_unasked():
    assert len(allocate(machine(24)).specs) == 1
    small = allocate(machine(4))
    assert (len(small.specs), small.pool) == (1, True)


def test_a_gpu_never_has_more_workers_than_cores():
    assert allocate(machine(80, cores=4)).note is None
    allocation = allocate(machine(80, cores=4), workers=6)
    assert len(allocation.specs) == 4
    assert "cores allow only 4" in allocation.note


def test_the_need_of_a_worker_sets_the_cap():
    assert len(allocate(machine(10), workers=16, worker_memory=GB).specs) == 9


@pytest.mark.parametrize("workers", [None, 1, 2, 5])
def test_the_shares_fit_each_card_with_room_for_the_contexts(workers):
    hardware = machine(7, 24)
    specs = allocate(hardware, workers=workers).specs
    for gpu in hardware.gpus:
        shares = [spec.memory + GB // 2 for spec in specs if spec.visible == gpu.visible]
        assert not shares or (gpu.free - RESERVE) * 0.8 < sum(shares) <= gpu.free - RESERVE


def test_workers_are_spread_over_the_cards_that_have_room():
    def spread(workers):
        return Counter(s.visible for s in allocate(machine(7, 2, 24), workers=workers).specs)

    assert spread(2) == {"2": 1, "0": 1}
    assert spread(7) == {"2": 5, "0": 2}
    assert spread(None) == {"2": 1, "0": 1}


def test_one_worker_is_no_process_and_has_every_core():
    allocation = allocate(machine(7, 24), workers=1)
    assert not allocation.pool
    assert [(spec.visible, spec.threads) for spec in allocation.specs] == [("1", 16)]


def test_a_card_too_full_for_one_worker_is_a_device_error():
    with pytest.raises(DeviceError, match=r"too full.*3\.0 GB free"):
        allocate(machine(3))


def test_auto_takes_cuda_then_mps_then_the_cpu():
    card = machine(10).gpus[0]
    specs = [allocate(Hardware(4, gpus)).specs[0] for gpus in ((APPLE, card), (APPLE,), ())]
    assert [(spec.engine, spec.device, spec.precision) for spec in specs] == [
        ("torch", "cuda", "float64"),
        ("torch", "mps", "float32"),
        ("numba", "cpu", "float64"),
    ]


@pytest.mark.parametrize("choice", [{"engine": "numba"}, {"device": "cpu"}])
def test_the_cpu_gets_threads_in_one_process(choice):
    spec = WorkerSpec("numba", "cpu", None, 16, DEFAULT_MEMORY, "float64")
    assert allocate(machine(10), **choice) == Allocation((spec,), pool=False)


@pytest.mark.parametrize(("cores", "threads"), [(8, [3, 3, 2]), (2, [1, 1, 1])])
def test_workers_on_the_cpu_share_out_threads_and_memory(cores, threads):
    allocation = allocate(Hardware(cores), engine="torch", workers=3)
    assert allocation.pool
    assert [spec.threads for spec in allocation.specs] == threads
    assert {(s.engine, s.memory) for s in allocation.specs} == {("torch", DEFAULT_MEMORY // 3)}


def test_a_named_device_that_is_missing_is_a_device_error_with_the_cause(monkeypatch):
    with pytest.raises(DeviceError, match=r"no cuda device.*The driver is old"):
        allocate(Hardware(2, cause="The driver is old."), device="cuda")
    with pytest.raises(DeviceError, match=r"no mps device.*Apple"):
        allocate(machine(10), device="mps")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    with pytest.raises(DeviceError, match="CUDA_VISIBLE_DEVICES"):
        allocate(Hardware(2), device="cuda")


@pytest.mark.parametrize(
    ("choice", "words"),
    [
        ({"engine": "numba", "device": "cuda"}, "only on the CPU"),
        ({"device": "cdua"}, "Did you mean 'cuda'"),
        ({"workers": 0}, "at least 1"),
        ({"worker_memory": 0}, "above 0"),
    ],
)
def test_a_bad_choice_is_refused(choice, words):
    with pytest.raises(InputError, match=words):
        allocate(machine(10), **choice)
