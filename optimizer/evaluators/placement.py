"""What some work really ran on, for its record."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from backtest.hardware.fallback import Fallback, describe_fallback

_REPORTED = ("engine", "device", "visible", "threads")


@dataclass(frozen=True, eq=False, kw_only=True)
class Placement:
    """After a fallback, the engine, the device and the workers are those that finished the work."""

    engine: str
    device: str
    workers: int
    precision: str  # the lowest in which any candidate was scored
    worker_reports: tuple[Mapping[str, Any], ...] = field(repr=False)  # what each worker got
    worker_cap: str | None  # why a GPU had fewer workers than were wanted
    fallback: Fallback | None


def describe_placement(placement: Placement) -> dict[str, Any]:
    """Its fields, ready for JSON."""
    return {
        "engine": placement.engine,
        "device": placement.device,
        "workers": placement.workers,
        "precision": placement.precision,
        "worker_reports": [dict(report) for report in placement.worker_reports],
        "worker_cap": placement.worker_cap,
        "fallback": describe_fallback(placement.fallback),
    }


def describe_worker(report: object) -> dict[str, Any]:
    """The part of a worker's report that is the same whenever a run is repeated."""
    return {name: getattr(report, name) for name in _REPORTED}
