"""The machine's cores and GPUs, and a worker's share of them.

Importing torch takes seconds, so it is asked only where there is a sign of a GPU.
"""

import os
import platform
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Literal, TypeAlias

from backtest.hardware import nvidia
from ohlcv.support.errors import EvobtError, InputError, suggest

ENGINES = ("auto", "numba", "torch", "triton")
DEVICES = ("auto", "cuda", "mps", "cpu")

GB = 1 << 30  # as cards are sold
DEFAULT_MEMORY = GB

OLDEST_TRITON = (3, 6)
TRITON_NEEDS_CUDA = "The triton engine runs only on an NVIDIA GPU."

Precision: TypeAlias = Literal["float64", "float32"]


class DeviceError(EvobtError):
    """A GPU is missing or failed, or memory ran out at a batch of one."""


@dataclass(frozen=True)
class WorkerSpec:
    """Where one worker runs, and what it may use there."""

    engine: str
    device: str
    visible: str | None  # its CUDA_VISIBLE_DEVICES
    threads: int
    memory: int  # bytes on the device, for shared features and batches
    precision: Precision


@dataclass(frozen=True)
class Gpu:
    kind: str  # the device: cuda or mps
    name: str
    visible: str | None  # what selects it in CUDA_VISIBLE_DEVICES
    total: int
    free: int


@dataclass(frozen=True)
class Hardware:
    cores: int
    gpus: tuple[Gpu, ...] = ()
    versions: Mapping[str, str] = field(default_factory=dict)
    cause: str | None = None  # why a GPU that is there cannot be used; None if there is none


def widest(device: str) -> Precision:
    """The best precision that a device has."""
    return "float32" if device == "mps" else "float64"


def check_choice(engine: str, device: str) -> None:
    """Refuse an engine or a device that does not exist, or a pair that cannot work."""
    for kind, value, known in (("engine", engine, ENGINES), ("device", device, DEVICES)):
        if value not in known:
            raise InputError(f"There is no {kind} {value!r}. {suggest(str(value), known)}")
    if engine == "numba" and device not in ("auto", "cpu"):
        raise InputError(f"The numba engine runs only on the CPU. For {device}, use torch.")
    if engine == "triton" and (device == "mps" or (device == "cpu" and not interprets_triton())):
        other = "torch" if device == "mps" else "numba"
        raise InputError(f"{TRITON_NEEDS_CUDA} For {device}, use {other}.")


def interprets_triton() -> bool:
    """Whether Triton is told to run its kernels on the CPU, in NumPy. That is for tests."""
    return os.environ.get("TRITON_INTERPRET") == "1"


def check_triton() -> None:
    """Raise `DeviceError` unless a Triton that is new enough can be imported."""
    oldest = ".".join(map(str, OLDEST_TRITON))
    try:
        import_torch()
        import triton
    except ImportError as error:
        found = f"it cannot be imported: {first_line(error)}"
    else:
        if tuple(map(int, triton.__version__.split(".")[:2])) >= OLDEST_TRITON:
            return
        found = f"this is {triton.__version__}."
    raise DeviceError(
        f"The triton engine needs Triton {oldest} or later, but {found} It comes with torch's "
        "CUDA builds for Linux. Install one of those, or use the torch engine."
    )


def find_hardware(*, engine: str = "auto", device: str = "auto") -> Hardware:
    """What this process may use. GPUs are not looked for if the engine or device rules them out."""
    versions = {name: _version(name) for name in ("numba", "torch")}
    gpus: list[Gpu] = []
    cause = None
    try:
        if engine == "numba" or device == "cpu":
            pass
        elif _is_apple_silicon():
            gpus = [_apple_gpu(versions)]
        elif nvidia.visible_ids() != []:
            gpus = _nvidia_gpus(versions)
    except DeviceError as error:
        cause = str(error)
    except (ImportError, OSError, RuntimeError) as error:
        cause = f"torch {versions['torch']} cannot use the GPU: {first_line(error)}"
    return Hardware(usable_cores(), tuple(gpus), versions, cause)


def has_sign_of_gpu() -> bool:
    """Whether `find_hardware` would ask torch, which takes seconds."""
    return _is_apple_silicon() or (nvidia.visible_ids() != [] and nvidia.has_driver())


def may_be_float32(engine: str, device: str) -> bool:
    return _is_apple_silicon() and engine in ("auto", "torch") and device in ("auto", "mps")


def first_line(error: BaseException | Warning) -> str:
    """The cause as a sentence, without the lines of advice on debugging that CUDA adds."""
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(". ") + "."


def import_torch() -> None:
    """Load torch as the engine wants it: threads that spin between operations starve the rest."""
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # OpenMP reads this on loading
    import torch  # noqa: F401


@cache
def _version(package: str) -> str:
    """The CPU's engine runs without torch, which a new Python may not have yet."""
    from importlib.metadata import PackageNotFoundError, version

    try:
        return version(package)
    except PackageNotFoundError:
        return "not installed"


def _is_apple_silicon() -> bool:
    return sys.platform == "darwin" and platform.machine() == "arm64"


def _apple_gpu(versions: dict[str, str]) -> Gpu:
    import_torch()
    import psutil
    import torch

    if not torch.backends.mps.is_available():
        raise DeviceError(
            f"torch {torch.__version__} cannot use this Mac's GPU. Update macOS, and then run: "
            "pip install --upgrade torch"
        )
    versions["macOS"] = platform.mac_ver()[0]
    total = torch.mps.recommended_max_memory()
    # The GPU's memory is the machine's, so other programs take from it too.
    return Gpu("mps", "Apple silicon", None, total, min(total, psutil.virtual_memory().available))


def _nvidia_gpus(versions: dict[str, str]) -> list[Gpu]:
    if not nvidia.has_driver():
        if nvidia.has_card():
            raise DeviceError("There is an NVIDIA card, but no driver for it. Install NVIDIA's.")
        return []
    import_torch()
    import torch

    driver, cards = nvidia.read_cards()
    if driver:
        versions["NVIDIA driver"] = driver
    if not torch.backends.cuda.is_built():  # type: ignore[no-untyped-call]
        raise DeviceError(
            f"There is an NVIDIA card, but torch {torch.__version__} is built for the CPU only. "
            f"To use the card, {nvidia.install_advice(driver, nvidia.read_capabilities())}"
        )
    versions["CUDA"] = str(torch.version.cuda)
    try:
        torch.cuda.init()  # type: ignore[no-untyped-call]
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        raise DeviceError(
            f"torch {torch.__version__} cannot start CUDA: {first_line(error)} Check the driver "
            "and CUDA_VISIBLE_DEVICES. For a torch that suits the card and its driver, "
            + nvidia.install_advice(driver, nvidia.read_capabilities())
        ) from error

    gpus, failure = [], None
    count = torch.cuda.device_count()
    for index, visible in enumerate(nvidia.visible_ids() or map(str, range(count))):
        if index == count:
            break
        try:
            gpus.append(_nvidia_gpu(index, visible, cards, driver))
        except (DeviceError, RuntimeError) as error:  # one card does not spoil the rest
            failure = error
    if failure and not gpus:
        raise failure
    return gpus


def _nvidia_gpu(index: int, visible: str, cards: Mapping[str, int], driver: str | None) -> Gpu:
    import torch

    card = torch.cuda.get_device_properties(index)
    if not nvidia.is_supported(capability := (card.major, card.minor), torch.cuda.get_arch_list()):
        raise DeviceError(
            f"torch {torch.__version__} has no code for the {card.name}. To use the card, "
            + nvidia.install_advice(driver, [capability])
        )
    # Asking CUDA leaves a context of some hundred megabytes on the card, so the driver's tool goes
    # first. It cannot speak for a slice of a card, nor for one that shares the host's memory.
    free = None if visible.startswith("MIG-") else cards.get(f"GPU-{card.uuid}")
    if free is None or free > card.total_memory:
        free = torch.cuda.mem_get_info(index)[0]
    return Gpu("cuda", card.name, visible, card.total_memory, free)


def usable_cores() -> int:
    """Those that this process may run on, within a container's CPU quota."""
    from loky import cpu_count

    return int(cpu_count())
