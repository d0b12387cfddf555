"""Leaving a GPU for the CPU: never in silence, and never against the user's word."""

from dataclasses import asdict, dataclass
from typing import Any

from backtest.hardware.devices import DeviceError
from ohlcv.support.errors import EvobtError, InputError
from ohlcv.support.notices import notify


@dataclass(frozen=True)
class Fallback:
    device: str  # the one that was given up; auto if no GPU was named and none could start
    cause: str


def is_device_failure(error: Exception) -> bool:
    """Whether the CPU may succeed where a GPU raised this. Bad input fails anywhere."""
    return isinstance(error, EvobtError | RuntimeError) and not isinstance(error, InputError)


def fall_back(device: str, error: Exception, *, allowed: bool, engine: str = "numba") -> Fallback:
    """Warn that the work goes on with `engine` on the CPU, or else raise `DeviceError`."""
    gpu = "the GPU" if device == "auto" else device
    cause = str(error).strip() or type(error).__name__
    if not allowed:
        raise DeviceError(
            f"Cannot run on {gpu}. {cause}\nFalling back to the CPU is turned off. To use the "
            "CPU, give --fallback or --device cpu."
        ) from error
    notify(f"Going on with {engine} on the CPU, not on {gpu}. {cause}")
    return Fallback(device, cause)


def describe_fallback(fallback: Fallback | None) -> dict[str, Any] | None:
    return None if fallback is None else asdict(fallback)
