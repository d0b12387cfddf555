"""What the figures were measured on."""

import platform
import re
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import psutil

from backtest.hardware.devices import usable_cores

_PACKAGES = ("numba", "torch", "vectorbt", "RaptorBT", "backtesting", "TA-Lib")


def processor() -> str:
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    name = re.search(r"model name\s*: (.+)", text)
    vectors = next((v for v in ("avx512f", "avx2", "asimd") if v in text.split()), None)
    named = name[1] if name else platform.processor() or platform.machine()
    return f"{named} ({vectors.upper()})" if vectors else named


def describe(names: Sequence[str] = _PACKAGES) -> str:
    packages = ", ".join(f"{name} {version(name)}" for name in names)
    return (
        f"{usable_cores()} cores of {processor()}, {psutil.virtual_memory().total / 1e9:.0f} GB, "
        f"{platform.system()}. Python {platform.python_version()}, {packages}."
    )
