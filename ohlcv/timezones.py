"""Time zones by name, their wall clocks, and the time at which a trading day ends."""

import re
from dataclasses import dataclass
from datetime import UTC, timedelta, timezone, tzinfo
from typing import Self, TypeAlias
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ohlcv.support.errors import InputError, suggest
from ohlcv.timeframes import DAY, MINUTE, parse_time_of_day

_Times: TypeAlias = NDArray[np.int64]

_OFFSET = re.compile(r"(?:UTC|GMT)? ?([-+])([01]?\d)(?::?([0-5]\d))?")
_REGIONS = {
    **{"ET": "America/New_York", "CT": "America/Chicago"},
    **{"MT": "America/Denver", "PT": "America/Los_Angeles"},
}


def find_zone(name: str) -> tzinfo:
    """The zone of a name such as Europe/Berlin, in any case, or of an offset such as UTC-5."""
    name = name.strip()
    if name.upper() in ("UTC", "GMT", "Z"):
        return UTC
    if offset := _OFFSET.fullmatch(name.upper()):
        sign, hours, minutes = offset.groups("0")
        return timezone(timedelta(hours=int(sign + hours), minutes=int(sign + minutes)))
    try:
        return ZoneInfo(_REGIONS.get(name.upper(), name))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        known = {zone.lower(): zone for zone in sorted(available_timezones())}
    wanted = name.lower().replace(" ", "_")
    if wanted in known:
        return ZoneInfo(known[wanted])
    cities = [zone for key, zone in known.items() if key.endswith(f"/{wanted}")]
    hint = suggest(cities[0] if cities else name[:60], known.values())
    if not hint.endswith("?"):
        hint = "Name one such as America/New_York, or an offset such as UTC-5."
    raise InputError(f"There is no time zone {name[:60]!r}. {hint}")


def wall_clock(instants: _Times, zone: tzinfo) -> _Times:
    """What the zone's clocks show, counted as if it were UTC."""
    utc = pd.DatetimeIndex(instants.astype("datetime64[ns]"), copy=False).tz_localize("UTC")
    shown: pd.DatetimeIndex = utc.tz_convert(zone).tz_localize(None)
    return shown.to_numpy(dtype="datetime64[ns]").astype(np.int64)


def latest_instants(wall: _Times, zone: tzinfo) -> _Times:
    """When the zone's clocks passed these times. A skipped or repeated time is no error."""
    return localize(wall, zone, False, "shift_forward")


def localize(wall: _Times, zone: tzinfo, summer: bool | None, skipped: str = "NaT") -> _Times:
    repeated = "NaT" if summer is None else np.full(len(wall), summer)
    index = pd.DatetimeIndex(wall.view("datetime64[ns]"))
    zoned = index.tz_localize(zone, ambiguous=repeated, nonexistent=skipped)  # type: ignore[arg-type]
    return zoned.tz_convert(None).to_numpy().astype(np.int64)


@dataclass(frozen=True)
class Session:
    """The time at which one trading day ends and the next begins."""

    zone: str
    start: int  # from its date's midnight; below zero if it begins the day before

    @classmethod
    def closing_at(cls, time_of_day: int, zone: str) -> Self:
        """A day has the date on which most of it lies."""
        return cls(zone, time_of_day - DAY if time_of_day >= DAY // 2 else time_of_day)

    @classmethod
    def parse(cls, text: str, default_zone: str | None) -> Self:
        """From text such as `17:00 America/New_York`."""
        time, _, zone = text.strip().partition(" ")
        find_zone(zone := zone.strip() or default_zone or "UTC")
        return cls.closing_at(parse_time_of_day(time), zone)

    def __str__(self) -> str:
        hours, minutes = divmod(self.start % DAY // MINUTE, 60)
        return f"{hours:02}:{minutes:02} {self.zone}"

    def clock(self, instants: _Times) -> _Times:
        """These times on a clock whose midnight is the start of each trading day."""
        # When the clocks go back over the start, the day does not.
        return np.maximum.accumulate(wall_clock(instants, find_zone(self.zone)) - self.start)

    def starts(self, dates: _Times) -> _Times:
        """The instant at which each of these trading days begins."""
        return latest_instants(dates + self.start, find_zone(self.zone))
