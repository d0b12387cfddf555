"""The stretch of bars that is traded. Indicators see every bar before it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, time
from typing import TypeAlias

import numpy as np

from features.graph.node import DAY_RETURN, Node, state_read
from features.indicators.calendar import session_number
from ohlcv.candles import Candles, Integers
from ohlcv.panel import Panel
from ohlcv.support.errors import InputError
from ohlcv.support.notices import notify
from ohlcv.timeframes import DAY, YEAR, format_instant, to_instant

Moment: TypeAlias = str | date | datetime


@dataclass(frozen=True)
class Window:
    """Bars by their positions, both included."""

    first: int
    last: int

    def __len__(self) -> int:
        return self.last - self.first + 1

    def years(self, candles: Candles) -> float:
        return (int(candles.times[self.last]) - int(candles.times[self.first])) / YEAR

    def bounds(self, candles: Candles) -> tuple[str, str]:
        """Its first and last bar's times, which as `from` and `to` select it again."""
        return format_instant(candles.times[self.first]), format_instant(candles.times[self.last])


def find_window(candles: Candles, warmup: int, start: Moment | None, end: Moment | None) -> Window:
    """The bars from `start` to `end` that come after the warm-up."""
    opening, closing = int(candles.times[0]), int(candles.times[-1])
    earliest = None if start is None else moment_span(start, "from")[0]
    latest = None if end is None else moment_span(end, "to")[1]
    if earliest is not None and latest is not None and earliest > latest:
        raise InputError(f"from ({start}) is after to ({end}). Swap them.")
    first = 0 if earliest is None else _count_before(candles, earliest, start)
    last = len(candles) - 1 if latest is None else _count_before(candles, latest + 1, end) - 1
    if first > last:
        raise InputError(
            f"{candles.source} has no bars from {start or 'its start'} to {end or 'its end'}. Its "
            f"{len(candles):,} bars run from {format_instant(opening)} to "
            f"{format_instant(closing)}. Choose dates in that range."
        )
    if warmup and len(candles) == 1:  # with no bar length, a duration's count would be made up
        raise InputError(
            f"{candles.source} has only 1 bar, and the strategy needs more to warm up before it "
            "can trade. Give it more bars."
        )
    needed, warmup = warmup, candles.first_after(warmup)
    if warmup > last and isinstance(candles, Panel):
        raise InputError(
            f"The strategy needs {max(needed, candles.warmup):,} bars to warm up before it can "
            f"trade, and no symbol has more than that up to {format_instant(candles.times[last])}. "
            "Give it more bars, or shorter windows."
        )
    if warmup > last:
        raise InputError(
            f"The strategy needs {warmup:,} bars to warm up before it can trade, but "
            f"{candles.source} has only {last + 1:,} up to {format_instant(candles.times[last])}. "
            "Give it more bars, or shorter windows."
        )
    if start is not None and needed and warmup > first:
        notify(
            f"Trading starts at {format_instant(candles.times[warmup])}, not {start}, because the "
            f"strategy needs {needed:,} bars to warm up."
        )
    return Window(max(first, warmup), last)


def own_windows(panel: Panel, window: Window) -> dict[str, Window]:
    """Each symbol's own bars in the account's window, after its warm-up.

    If it has none, `first` is beyond `last`.
    """
    windows = {}
    for name, places in panel.places.items():
        first, end = places.searchsorted([window.first, window.last + 1]).tolist()
        windows[name] = Window(max(first, panel.warmup), end - 1)
    return windows


def each_window(candles: Candles, window: Window) -> list[Window]:
    """A window for each of `each_symbol`."""
    return list(own_windows(candles, window).values()) if isinstance(candles, Panel) else [window]


def _count_before(candles: Candles, instant: int, moment: Moment | None) -> int:
    """The bars before an instant. A date selects bars of a day or more by their trading dates."""
    by_date = type(_parse(moment)) is date
    times = candles.dates if by_date and candles.dates is not None else candles.times
    # Clamped first, because a far-off date does not fit in 64 bits of nanoseconds.
    return int(np.searchsorted(times, min(max(instant, int(times[0])), int(times[-1]) + 1)))


def moment_span(moment: Moment, name: str) -> tuple[int, int]:
    """The first and last instant that a date or a time covers: a date is its whole day in UTC."""
    parsed = _parse(moment)
    if isinstance(parsed, datetime) and parsed == parsed:  # NaT is a datetime too
        return to_instant(parsed), to_instant(parsed) + 999
    if type(parsed) is date:
        midnight = to_instant(datetime.combine(parsed, time()))
        return midnight, midnight + DAY - 1
    raise InputError(
        f"{name} is {moment!r}, which is not a date or a time. Write it like 2024-12-01 or "
        "2024-12-01T17:00:00Z."
    )


def _parse(moment: Moment | None) -> date | datetime | None:
    if not isinstance(moment, str):
        return moment
    # With the year first, no other mark leaves the order in doubt.
    text = re.sub(
        r"^(\d{4})([-/.])(\d\d?)\2(\d\d?)(?!\d)",
        lambda found: f"{found[1]}-{found[3]:0>2}-{found[4]:0>2}",
        moment.strip(),
    )
    text = re.sub(r"(?<=[ T])(?=\d:)", "0", text)
    for kind in (date, datetime):
        try:
            return kind.fromisoformat(text)
        except ValueError:
            continue
    return None


def previous_day_ends(candles: Candles, window: Window, roots: Iterable[Node]) -> Integers:
    """For `account.day_return`: at each bar of the window, its last one of the day before, or -1.

    Both count from the window's first.
    """
    names = (node.name for node in state_read(roots))
    zone = next((n[len(DAY_RETURN) + 1 : -1] for n in names if n.startswith(DAY_RETURN)), "UTC")
    opens = candles.times if candles.dates is None else candles.dates.view("datetime64[ns]")
    days = session_number(opens[window.first : window.last + 1], zone, 0)
    return np.searchsorted(days, days) - 1
