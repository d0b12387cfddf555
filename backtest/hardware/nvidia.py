"""What can be learnt of NVIDIA's cards without torch, and without starting CUDA."""

import ctypes
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import TypeAlias

_PCI_DEVICES = Path("/sys/bus/pci/devices")
_VENDOR, _DISPLAY_CLASS = "0x10de", "0x03"
_FIRST_DRIVER_FOR_CUDA_13 = 580
# Compute capabilities: torch's builds for CUDA 12.6 end before Blackwell, and those for 13.0 begin
# with Turing.
_MAXWELL, _TURING, _BLACKWELL = (5, 0), (7, 5), (10, 0)

Capability: TypeAlias = tuple[int, int]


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
    rows = [row for row in _query("uuid,memory.free,driver_version") if len(row) == 3]
    free = {uuid: int(megabytes) << 20 for uuid, megabytes, _ in rows if megabytes.isdigit()}
    return rows[0][2] if rows else None, free


def read_capabilities() -> list[Capability]:
    """Each card's. This is a query of its own, since old drivers refuse it."""
    found = (re.fullmatch(r"(\d+)\.(\d+)", row[0]) for row in _query("compute_cap"))
    return [(int(each[1]), int(each[2])) for each in found if each]


def is_supported(capability: Capability, built_for: Sequence[str]) -> bool:
    """Machine code such as sm_80 serves later cards of its generation, and compute_80 all."""
    targets = [re.match(r"(sm|compute)_(\d+)(\d)", name) for name in built_for]
    return not any(targets) or any(
        (int(major), int(minor)) <= capability and (kind != "sm" or int(major) == capability[0])
        for kind, major, minor in (each.groups() for each in targets if each)
    )


def install_advice(driver: str | None, capabilities: Sequence[Capability]) -> str:
    """How to get a torch that runs on this driver and the newest of these cards, as a clause."""
    major, newest = (driver or "").partition(".")[0], max(capabilities, default=_TURING)
    old_driver = major.isdigit() and int(major) < _FIRST_DRIVER_FOR_CUDA_13
    if newest < _MAXWELL:
        return "you would need a newer one: no torch that evobt can use supports it."
    build = "cu126" if newest < _TURING or (old_driver and newest < _BLACKWELL) else "cu130"
    update = f"update NVIDIA's driver to {_FIRST_DRIVER_FOR_CUDA_13} or later, and then "
    return (
        f"{update * (old_driver and build == 'cu130')}run: pip install uv && "
        f"python -m uv pip install --reinstall-package torch --torch-backend {build} torch"
    )


def _query(fields: str) -> list[list[str]]:
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader,nounits"]
    try:
        answer = subprocess.run(
            command, capture_output=True, encoding="latin-1", timeout=20, check=True
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    return [[cell.strip() for cell in line.split(",")] for line in answer.splitlines()]
