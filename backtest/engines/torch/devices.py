"""Finding a device, giving its memory back, and telling its failures from our own bugs."""

import re
from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import TypeVar

import torch

from backtest.hardware import nvidia
from backtest.hardware.devices import DeviceError, first_line

T = TypeVar("T")

# Only CUDA's own allocator has a type for this. MPS, the CPU and CUDA's driver have only words.
_NO_MEMORY = re.compile(
    "out of memory|Invalid buffer size|can't allocate memory|not enough memory|bad_alloc"
)
_BROKEN = re.compile(
    "CUDA (error|driver|unknown error)|cuda runtime error|cudaGetDeviceCount|NVIDIA driver|NVML"
    "|No CUDA GPUs|re-initialize CUDA|the MPS device|MPS backend|MPS does not support|Metal"
)
# CUDA reports an index out of range as a failure of the device, but the mistake would be ours.
_OUR_BUG = re.compile("device-side assert|out of (bounds|range)")


class OutOfMemoryError(DeviceError):
    """Less work at once may still succeed."""


def find_device(name: str, visible: str | None = None) -> torch.device:
    """The device in this process, which may see more cards than the one that `visible` names."""
    if name == "cpu" or (name == "mps" and torch.backends.mps.is_available()):
        return torch.device(name)
    if name != "cuda" or not torch.cuda.is_available():
        raise DeviceError(
            f"torch {torch.__version__} finds no {name} device on this machine. Use the device "
            "cpu, or install a build of torch that supports your GPU."
        )
    ids = nvidia.visible_ids() or [str(index) for index in range(torch.cuda.device_count())]
    if visible is not None and visible not in ids:
        raise DeviceError(f"This process sees the GPUs {', '.join(ids)}, and not {visible}.")
    return torch.device("cuda", 0 if visible is None else ids.index(visible))


def attempt(device: torch.device, work: Callable[[], T]) -> T:
    """Do some work, and then empty the device's cache. Its failures become a DeviceError."""
    try:
        # With another card current, CUDA would put a context on that one too.
        current = torch.cuda.device(device) if device.type == "cuda" else nullcontext()
        with current, torch.inference_mode():
            result = work()
            _empty_cache(device)
        return result
    except (RuntimeError, MemoryError) as error:
        if (failure := _device_failure(device, error)) is None:
            raise
    # Only out here has the traceback let go of the work's tensors.
    with suppress(RuntimeError):
        _empty_cache(device)
    raise failure


def _empty_cache(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.empty_cache()
    elif device.type == "mps":
        torch.mps.empty_cache()


def _device_failure(device: torch.device, error: Exception) -> DeviceError | None:
    text = str(error)
    if isinstance(error, torch.OutOfMemoryError | MemoryError) or _NO_MEMORY.search(text):
        return OutOfMemoryError(
            f"The {device.type} device has too little memory left, even for one candidate at a "
            "time. Use fewer workers or fewer bars, or close what else is using it."
        )
    if device.type == "cpu" or _OUR_BUG.search(text):
        return None
    if isinstance(error, torch.AcceleratorError) or _BROKEN.search(text):
        return DeviceError(f"The {device.type} device failed: {first_line(error)}")
    return None
