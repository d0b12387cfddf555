"""What the stored runs say of their bars and their searches. No trials are read."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from features.genes.domain import Domain
from ohlcv.timeframes import parse_timeframe, to_instant
from optimizer.options import SearchOptions
from optimizer.storage.format import DAMAGE, FORMAT
from optimizer.validation.seeds import seeds_tried


class Span(NamedTuple):
    """From the open of one bar to the close of another."""

    start: int
    end: int

    def shared(self, other: Span) -> int:
        return max(0, min(self.end, other.end) - max(self.start, other.start))


class Attempt(NamedTuple):
    """Searches that agree in all of this are one attempt, whatever their ranges."""

    digest: str
    bar_length: int
    seed: int
    aim: tuple[object, ...]


@dataclass(frozen=True, kw_only=True)
class EarlierSeries:
    source: str
    fingerprint: str
    bar_length: int
    sample: Mapping[str, float]
    train: Span
    held: Span | None

    def is_like(self, other: EarlierSeries) -> bool:
        """Whether both are of one series, as far as their records alone can tell."""
        shared = self.sample.keys() & other.sample.keys()
        same = sum(self.sample[time] == other.sample[time] for time in shared)
        if len(shared) > 1:  # since one may be of a bar that was unfinished
            return 2 * same >= len(shared)
        return bool(same) or self.source == other.source != "DataFrame"


@dataclass(frozen=True, kw_only=True)
class EarlierRun:
    folder: Path
    created: str
    attempt: Attempt
    genes: tuple[Domain, ...]
    series: tuple[EarlierSeries, ...]
    seeds: frozenset[int]  # that it was validated with


def aim_of(settings: Mapping[str, Any]) -> tuple[object, ...]:
    """All that decides which candidate wins, from a search's options as JSON holds them."""
    return (
        str(settings["objective"]),
        int(settings["min_trades"]),
        frozenset(settings.get("require", ())),
        str(settings.get("combine", SearchOptions.combine)),
    )


def read_earlier(folders: Iterable[Path], own: Path | None) -> tuple[list[EarlierRun], list[Path]]:
    """The runs in these folders, each once and without `own`, and those that cannot be read."""
    runs: list[EarlierRun] = []
    unread: list[Path] = []
    seen = set()
    if own is not None:
        with suppress(OSError):
            seen.add(_identity(own.expanduser() / "run.json"))
    for folder in _run_folders(folders, unread):
        try:
            if (identity := _identity(path := folder / "run.json")) not in seen:
                seen.add(identity)
                runs.append(_parse(json.loads(path.read_bytes()), folder))
        except (FileNotFoundError, NotADirectoryError):
            continue  # it is no run
        except DAMAGE:
            unread.append(folder)
    return runs, list(dict.fromkeys(unread))


def read_one(folder: Path) -> EarlierRun | None:
    """None if it cannot be read."""
    with suppress(*DAMAGE):
        return _parse(json.loads((folder / "run.json").read_bytes()), folder)
    return None


def _run_folders(folders: Iterable[Path], unread: list[Path]) -> Iterator[Path]:
    for folder in folders:
        try:
            entries = sorted(folder.expanduser().iterdir(), key=os.fspath)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            unread.append(folder)
        else:
            yield from (entry for entry in entries if not entry.name.startswith(".partial"))


def _identity(path: Path) -> object:
    """The same by whatever path or link a file is reached. Some drives have no inodes."""
    status = path.stat()
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()


def _parse(document: Any, folder: Path) -> EarlierRun:
    if not 1 <= document["format"] <= FORMAT:
        raise ValueError("unknown format")
    series = tuple(map(_series, document.get("symbols", {"": document}).values()))
    strategy = document["strategy"]
    return EarlierRun(
        folder=folder,
        created=str(document.get("created")),
        attempt=Attempt(
            str(strategy["digest"]),
            series[0].bar_length,
            int(document["seed"]),
            aim_of(document["settings"]),
        ),
        genes=tuple(_gene(name, stored) for name, stored in strategy["genes"].items()),
        series=series,
        seeds=seeds_tried(folder),
    )


def _series(stored: Any) -> EarlierSeries:
    data = stored["data"]
    bar_length = parse_timeframe(data["timeframe"])

    def span(window: Any) -> Span:
        first, last = (to_instant(datetime.fromisoformat(window[end])) for end in ("from", "to"))
        return Span(first, last + bar_length)

    return EarlierSeries(
        source=str(data["source"]),
        fingerprint=str(data["fingerprint"]),
        bar_length=bar_length,
        sample=dict(data["sample"]),
        train=span(stored["train"]),
        held=None if stored["holdout"] is None else span(stored["holdout"]),
    )


def _gene(name: str, stored: Any) -> Domain:
    if "options" in stored:
        options = tuple(stored["options"])
        if not all(isinstance(option, int | float | str) for option in options):
            raise ValueError("not an option")
        return Domain(name, 0.0, len(options) - 1.0, 0.0, whole=True, options=options)
    low, high, step = float(stored["low"]), float(stored["high"]), float(stored.get("step", 0))
    if not (math.isfinite(high - low + step) and low <= high and step >= 0):
        raise ValueError("not a range")
    whole = isinstance(stored["low"], int)
    return Domain(name, low, high, low, whole, step=step or None, log=bool(stored.get("log")))
