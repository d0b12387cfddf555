"""Instants and durations. Inside evobt both are whole nanoseconds, and instants are UTC."""

import re
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from functools import lru_cache

from ohlcv.support.errors import InputError

SECOND = 10**9
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
YEAR = 36525 * DAY // 100
MONTH = YEAR // 12  # an average one. As a bar length, it stands for calendar months

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_UNITS = {
    "ms": SECOND // 1000,
    **dict.fromkeys(("s", "sec", "second", "seconds"), SECOND),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), MINUTE),
    **dict.fromkeys(("h", "hr", "hour", "hours"), HOUR),
    **dict.fromkeys(("d", "day", "days"), DAY),
    **dict.fromkeys(("w", "wk", "week", "weeks"), WEEK),
}
_PART = r"(\d+(?:\.\d+)?)\s*([A-Za-z]+)\s*"


def parse_duration(value: str | timedelta) -> int:
    """The nanoseconds in a duration such as `15min`, `4h`, `7d` or `1h30min`."""
    if isinstance(value, timedelta):
        length = value // timedelta(microseconds=1) * 1000
    else:
        length = _written_length(str(value).strip())
    if length <= 0:
        raise InputError(
            f"{value!r} is not a duration above zero. Write it like 30s, 15min, 4h, 7d or 2w."
        )
    return length


def parse_timeframe(value: str | timedelta) -> int:
    """A bar length: a duration, or calendar months such as `1mo` or `3M`."""
    if months := re.fullmatch(r"([1-9]\d?)\s*(?:M|(?i:mo|mon|months?))", str(value).strip()):
        return int(months[1]) * MONTH
    return parse_duration(value)


def months_in(length: int) -> int:
    """How many calendar months a bar length stands for, or 0 if it is a plain duration."""
    return 0 if length % MONTH else length // MONTH


def whole_days(length: int) -> bool:
    """Whether bars of this length belong to trading dates, as days, weeks and months do."""
    return length % DAY == 0 or bool(months_in(length))


def parse_time_of_day(text: object) -> int:
    """The nanoseconds from midnight to a time such as 09:30."""
    found = re.fullmatch(r"(\d\d?):([0-5]\d)", str(text))
    if not found or (since := int(found[1]) * HOUR + int(found[2]) * MINUTE) > DAY:
        raise InputError(f'{text!r} is not a time of day. Write it like "09:30" or "16:00".')
    return since


@lru_cache(256)
def _written_length(text: str) -> int:
    """Zero for text that is no duration."""
    parts = re.findall(_PART, text) if re.fullmatch(f"(?:{_PART})+", text) else []
    # Exchanges write a month as 1M, so a capital M is never taken for a minute.
    known = all(unit != "M" and unit.lower() in _UNITS for _, unit in parts)
    return known and round(sum(Fraction(n) * _UNITS[unit.lower()] for n, unit in parts))


def format_duration(length: int) -> str:
    """A duration in the largest unit that divides it, such as `15m` or `84h`."""
    if months := months_in(length):
        return f"{months}mo"
    for unit in ("w", "d", "h", "m", "s"):
        if length % _UNITS[unit] == 0:
            return f"{length // _UNITS[unit]}{unit}"
    return f"{length / _UNITS['ms']:g}ms"


def format_span(length: int) -> str:
    """A duration in all its units, such as `1d 2h 15min`."""
    parts = []
    for unit in ("d", "h", "min", "s"):
        count, length = divmod(length, _UNITS[unit])
        parts += [f"{count}{unit}"] if count else []
    return " ".join([*parts, format_duration(length)] if length else parts)


def to_instant(moment: datetime) -> int:
    """The instant of a datetime. One with no zone is read as UTC."""
    aware = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return (aware - EPOCH) // timedelta(microseconds=1) * 1000


def format_instant(instant: int) -> str:
    """An instant as `2024-12-10T17:00:00Z`, with a fraction of a second only if it has one."""
    moment = EPOCH + timedelta(microseconds=int(instant) // 1000)
    return moment.isoformat().replace("+00:00", "Z")
