"""How many workers run where, each with its share of the threads and the memory."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from backtest.hardware import nvidia
from backtest.hardware.devices import (
    DEFAULT_MEMORY,
    GB,
    TRITON_NEEDS_CUDA,
    DeviceError,
    Gpu,
    Hardware,
    WorkerSpec,
    check_choice,
    interprets_triton,
    widest,
)
from backtest.hardware.fallback import Fallback
from ohlcv.support.errors import InputError

# What one worker needs of a GPU: its context, and a batch worth running.
WORKER_MEMORY = 5 * GB // 2
# Left on each GPU for the main process's context and the display.
RESERVE = GB
# Of a worker's share, what its context and torch's allocator take.
_OVERHEAD = 3 * GB // 4
# However many workers share the host's budget, each must hold its tables and a batch.
_LEAST_HOST_MEMORY = GB // 8


@dataclass(frozen=True)
class Allocation:
    specs: tuple[WorkerSpec, ...]  # one for each worker
    pool: bool  # a process for each worker; otherwise there is one worker, in this process
    note: str | None = None  # why there are fewer workers than were asked for, or than cards
    fallback: Fallback | None = None  # why it is on the CPU, if a GPU was given up

    @property
    def on_gpu(self) -> bool:
        return self.specs[0].device != "cpu"


def allocate(
    hardware: Hardware,
    *,
    engine: str = "auto",
    device: str = "auto",
    workers: int | None = None,
    worker_memory: int = WORKER_MEMORY,
) -> Allocation:
    """With no GPU that works, `auto` takes the CPU; `hardware.cause` says if that is a loss."""
    check_choice(engine, device)
    if workers is not None and workers < 1:
        raise InputError(f"There must be at least 1 worker, not {workers}.")
    if not worker_memory > 0:
        raise InputError("The memory of a worker must be above 0.")
    if engine != "numba":
        for kind in ("cuda",) if engine == "triton" else ("cuda", "mps"):
            gpus = [gpu for gpu in hardware.gpus if gpu.kind == kind]
            if gpus and device in ("auto", kind):
                name = "torch" if engine == "auto" else engine
                return _on_gpus(name, gpus, hardware.cores, workers, int(worker_memory))
    if device not in ("auto", "cpu"):
        raise DeviceError(_why_missing(device, hardware))
    if engine == "triton" and not interprets_triton():
        raise DeviceError(f"{TRITON_NEEDS_CUDA} {_why_missing('cuda', hardware)}")
    return _on_cpu("numba" if engine == "auto" else engine, hardware.cores, workers or 1)


def allocate_or_fall_back(
    hardware: Hardware, *, engine: str, device: str, **options: Any
) -> Allocation:
    """As `allocate`, but a GPU that cannot be had is recorded as a fallback, and not raised."""
    try:
        allocation = allocate(hardware, engine=engine, device=device, **options)
    except DeviceError as error:
        return replace(on_numba(hardware), fallback=Fallback(device, str(error)))
    wanted = device != "cpu" and engine != "numba"
    if wanted and hardware.cause and allocation.specs[0].device == "cpu":
        return replace(allocation, fallback=Fallback(device, hardware.cause))
    return allocation


def on_numba(hardware: Hardware) -> Allocation:
    """Where work falls back to: numba, on every core of this process."""
    return _on_cpu("numba", hardware.cores, 1)


def _on_cpu(engine: str, cores: int, workers: int) -> Allocation:
    memory = max(DEFAULT_MEMORY // workers, _LEAST_HOST_MEMORY)
    specs = (
        WorkerSpec(engine, "cpu", None, n, memory, "float64") for n in _threads(cores, workers)
    )
    return Allocation(tuple(specs), pool=workers > 1)


def _on_gpus(
    engine: str, gpus: list[Gpu], cores: int, workers: int | None, need: int
) -> Allocation:
    room = {gpu: max(0, gpu.free - RESERVE) // need for gpu in gpus}
    limits = "; ".join(
        f"{gpu.name} has {_gb(gpu.free)} free, which is room for {room[gpu]}" for gpu in gpus
    )
    limits += f" (a worker needs {_gb(need)}, and {_gb(RESERVE)} is kept in reserve)"
    if not (capacity := sum(room.values())):
        raise DeviceError(
            f"The GPU is too full for one worker: {limits}. Close what else is using it, or "
            "lower --worker-vram-gb."
        )
    # One worker's batches fill a card, and a second worker would only wait for them.
    wanted = workers or sum(map(bool, room.values()))
    count = min(wanted, capacity, cores)
    note = None
    if count < wanted:
        reason = limits if capacity <= cores else f"the cores allow only {cores}"
        note = f"Using {count} worker{'s' * (count > 1)}, not {wanted}: {reason}."

    # Every card gets one before any gets a second, the emptiest first.
    ranked = sorted(gpus, key=lambda gpu: -gpu.free)
    taken = [gpu for turn in range(count) for gpu in ranked if turn < room[gpu]][:count]
    sharers = Counter(taken)
    specs = []
    for gpu, threads in zip(taken, _threads(cores, count), strict=True):
        share = (gpu.free - RESERVE) // sharers[gpu]
        memory = max(share - _OVERHEAD, share // 4)
        specs.append(WorkerSpec(engine, gpu.kind, gpu.visible, threads, memory, widest(gpu.kind)))
    return Allocation(tuple(specs), pool=workers != 1, note=note)


def _threads(cores: int, workers: int) -> list[int]:
    each, spare = divmod(cores, workers)
    return [max(1, each + (worker < spare)) for worker in range(workers)]


def _why_missing(device: str, hardware: Hardware) -> str:
    missing = f"There is no {device} device to use."
    if hardware.cause:
        return f"{missing} {hardware.cause}"
    if device == "mps":
        return f"{missing} It takes a Mac with Apple silicon."
    if nvidia.visible_ids() == []:
        return f"{missing} CUDA_VISIBLE_DEVICES hides every card."
    return f"{missing} It takes an NVIDIA card and its driver."


def _gb(size: int) -> str:
    return f"{size / GB:.1f} GB"
