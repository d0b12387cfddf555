"""The keys of the system that evobt replaces, read as the settings that they stand for."""

from collections.abc import Mapping

from backtest.hardware.devices import usable_cores
from evobt.config.envfile import Entry
from ohlcv.support.errors import InputError
from ohlcv.support.notices import notify

# From the highest rank to the lowest.
LEGACY_KEYS = ("USE_SPECTRE_TRADING", "USE_SPECTRE_CUDA", "GA_ACCELERATION")

_TRUE = ("true", "1", "yes", "on", "y", "t")
_FALSE = ("false", "0", "no", "off", "n", "f")


class LegacyEntry(Entry):
    """A value that an old key implies."""


def translate(found: Mapping[str, Entry], *, settled: Mapping[str, object]) -> dict[str, Entry]:
    """What the old keys of one source add to `settled`, by field name.

    `settled` holds the settings that something of a higher rank gives. A bad value of a key that
    could only give those does no harm.
    """
    entries: dict[str, Entry] = {}
    for key in LEGACY_KEYS:
        if key not in found:
            continue
        value, origin = found[key].value, f"{key} ({found[key].origin})"
        meanings = _meanings(key)
        if meaning := meanings.get(value.lower()):
            setting, implied = meaning
            if setting not in settled:
                entries.setdefault(setting, LegacyEntry(implied, origin))
        elif value.lower() not in meanings and any(
            setting not in settled for setting, _ in filter(None, meanings.values())
        ):
            wanted = "multicore, cpu, gpu or auto" if key == "GA_ACCELERATION" else "true or false"
            raise InputError(f"{origin} must be {wanted}, but it is {value!r}.")
    return entries


def without_conflict(ranked: Mapping[str, Entry]) -> dict[str, Entry]:
    """numba has no GPU. Where an old key has a part in asking for that, the lower rank gives way.

    `ranked` runs from the highest rank to the lowest.
    """
    kept = dict(ranked)
    pair = {name: entry for name, entry in ranked.items() if name in ("engine", "device")}
    asked = {name: entry.value.lower() for name, entry in pair.items()}
    conflict = asked.get("engine") == "numba" and asked.get("device") in ("cuda", "mps")
    if conflict and any(isinstance(entry, LegacyEntry) for entry in pair.values()):
        higher, lower = pair
        notify(
            f"{kept.pop(lower).origin} is ignored, because {pair[higher].origin} chooses "
            f"{asked[higher]}, and the numba engine runs only on the CPU."
        )
    return kept


def _meanings(key: str) -> dict[str, tuple[str, str] | None]:
    """The setting and value that each value of a key stands for. None sets nothing."""
    if key == "GA_ACCELERATION":
        return {
            "auto": None,
            "multicore": ("workers", str(usable_cores())),
            **dict.fromkeys(("cpu", "single", "none", *_FALSE), ("workers", "1")),
            **dict.fromkeys(("gpu", "cuda"), ("device", "cuda")),
        }
    setting, on, off = {
        "USE_SPECTRE_CUDA": ("device", "cuda", "cpu"),
        "USE_SPECTRE_TRADING": ("engine", "torch", "numba"),
    }[key]
    return {
        **dict.fromkeys(_TRUE, (setting, on)),
        **dict.fromkeys(_FALSE, (setting, off)),
    }
