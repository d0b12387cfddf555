"""What can be learnt of NVIDIA's cards without torch, and without starting CUDA."""

import ctypes
import os
import subprocess
import sys
from functools import lru_cache
from itertools import takewhile
from pathlib import Path

_PCI_DEVICES = Path("/sys/bus/pci/devices")
_VENDOR, _DISPLAY_CLASS = "0x10de", "0x03"
_FIRST_DRIVER_FOR_CUDA_13 = 580


def visible_ids() -> list[str] | None:
    """The cards that CUDA_VISIBLE_DEVICES names, in CUDA's order, or None if it is not set.

    As in CUDA, an entry that names no card, such as -1, hides those after it too.
    """
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is None:
        return None
    entries = (entry.strip() for entry in listed.split(","))
    return list(takewhile(lambda id_: id_.isdigit() or id_.startswith(("GPU-", "MIG-")), entries))


def has_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def has_card() -> bool:
    """Whether a card is plugged in, driver or none. Only Linux tells."""
    try:
        return _has_card_in(_PCI_DEVICES, tuple(os.listdir(_PCI_DEVICES)))  # noqa: PTH208
    except OSError:
        return False


@lru_cache(1)
def _has_card_in(folder: Path, slots: tuple[str, ...]) -> bool:
    return any(
        (folder / slot / "vendor").read_text("ascii").startswith(_VENDOR)
        and (folder / slot / "class").read_text("ascii").startswith(_DISPLAY_CLASS)
        for slot in slots
    )


def read_cards() -> tuple[str | None, dict[str, int]]:
    """The driver's version and each card's free bytes by its UUID, as far as nvidia-smi says."""
    query = ["--query-gpu=uuid,memory.free,driver_version", "--format=csv,noheader,nounits"]
    try:
        answer = subprocess.run(
            ["nvidia-smi", *query], capture_output=True, encoding="latin-1", timeout=20, check=True
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None, {}
    rows = [[cell.strip() for cell in line.split(",")] for line in answer.splitlines()]
    rows = [row for row in rows if len(row) == 3]
    free = {uuid: int(megabytes) << 20 for uuid, megabytes, _ in rows if megabytes.isdigit()}
    return rows[0][2] if rows else None, free


def install_command(driver: str | None) -> str:
    """What installs a torch with CUDA that this driver can run."""
    major = (driver or "").partition(".")[0]
    build = "cu126" if major.isdigit() and int(major) < _FIRST_DRIVER_FOR_CUDA_13 else "cu130"
    return (
        "pip install uv && "
        f"python -m uv pip install --reinstall-package torch --torch-backend {build} torch"
    )
