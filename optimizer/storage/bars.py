"""What a run holds of its bars, by which it knows them again and can say where they changed.

A file's last bar is often unfinished, and is completed later. So the run holds that bar's values,
and puts them back: its figures then stay exactly what they were.

A portfolio's record is of the account's clock, and holds such a record for each of its symbols.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import AfterValidator, Field, model_validator

from ohlcv.candles import Candles, Integers
from ohlcv.options import DataOptions
from ohlcv.panel import Panel, join
from ohlcv.quality.anomalies import find_fillers
from ohlcv.support.notices import name_some, withholding
from ohlcv.timeframes import format_duration, format_instant, parse_timeframe, to_instant
from optimizer.storage.fingerprint import SAMPLE, sample_closes
from optimizer.storage.format import Record

Checksums: TypeAlias = NDArray[np.unsignedinteger[Any]]

# The closes in all of a portfolio's samples together, and the fewest in one.
_PANEL_SAMPLE, _LEAST_SAMPLE = 4_096, 16


def instant_of(time: str) -> int:
    return to_instant(datetime.fromisoformat(time))


def _real_time(time: str) -> str:
    instant_of(time)
    return time


# As `format_instant` writes it.
Time: TypeAlias = Annotated[
    str, Field(pattern=r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z$"), AfterValidator(_real_time)
]


class SeriesRecord(Record):
    """The traded bars, or those of a second symbol."""

    rows: int = Field(ge=1)
    first: Time
    last: Time
    last_bar: dict[str, float | None] = Field(default={})  # by column. Format 1 has only the close
    # Of the bars before the last. Format 1 has none.
    checksums: str = Field(default="", pattern="^([0-9a-f]{8})*$", repr=False)

    def put_back(self, candles: Candles) -> Candles:
        """As many bars as the run had, with the last as it was."""
        head = candles.head(self.rows)
        if not self._ends_with(head) or not self.is_completed(head):
            return head
        columns = dict(head.columns)
        for name in self.last_bar.keys() & columns.keys():
            columns[name] = np.append(columns[name][:-1], np.float64(self.last_bar[name]))
        halted = None if head.options.get("legacy") else find_fillers(columns)
        return replace(head, columns=columns, halted=halted)

    def is_completed(self, candles: Candles) -> bool:
        """Whether the bar in the place of the run's last has other values now."""
        now = _last_bar(candles.head(self.rows))
        return any(now.get(name) != value for name, value in self.last_bar.items())

    def locate_change(self, candles: Candles) -> str | None:
        """Where these bars differ, other than in the values of the last."""
        name, head = candles.source, candles.head(self.rows)
        if not len(head):
            return f"{name} has no bars of those dates."
        first, last = (format_instant(head.times[end]) for end in (0, -1))
        if first != self.first:
            return f"{name} begins at {first}, and the run's bars began at {self.first}."
        if len(head) < self.rows and last < self.last:
            return f"{name} ends at {last}, and the run's bars went on to {self.last}."
        if self.checksums and (columns := head.columns.keys() ^ self.last_bar.keys()):
            return f"{name} has gained or lost its column {min(columns)}."
        if self.checksums and len(places := _changed_places(head, self.rows, self.checksums)):
            since, until = (format_instant(head.times[places[end]]) for end in (0, -1))
            if since == until:
                return f"In {name}, the bar at {since} has changed."
            return f"In {name}, the first change is among the bars from {since} to {until}."
        if not self._ends_with(head):
            return f"{name} has gained or lost bars up to {self.last}."
        return None

    def _ends_with(self, head: Candles) -> bool:
        return len(head) == self.rows and format_instant(head.times[-1]) == self.last


class OtherRecord(SeriesRecord):
    """A second symbol's bars."""

    options: dict[str, Any] | None = None  # the DataOptions that they were read by

    @model_validator(mode="after")
    def _check(self) -> Self:
        _check_options(self.options or {})
        return self


class BarsRecord(SeriesRecord):
    """One symbol's bars, with those of the second symbols that its rules read, or a `Panel`."""

    source: str  # what the user called the data
    spec: str | None  # loads it from any folder; None for a DataFrame, a ticker or a universe's
    options: dict[str, Any]  # the DataOptions that were given
    simulated: bool = False
    timeframe: str
    fingerprint: str
    sample: dict[Time, float] = Field(repr=False)
    others: dict[str, str | None] = Field(default={})  # like `spec`, for each second symbol
    other_bars: dict[str, OtherRecord] = Field(default={})  # format 1 has none
    # Only a portfolio has these, as in `Panel`.
    members: dict[str, BarsRecord] = Field(default={}, alias="symbols", min_length=1, repr=False)
    warmup: int = Field(default=0, ge=0)

    @model_validator(mode="after")
    def _check(self) -> Self:
        parse_timeframe(self.timeframe)
        if instant_of(self.first) > instant_of(self.last):
            raise ValueError("data ends before it starts")
        _check_options(self.options)
        return self

    def restore(self, candles: Candles) -> Candles | None:
        """The bars as the run saw them. None if a bar before the last has changed.

        Of format 1, the bars with a completed last one are only likely to be the run's. The caller
        then replays the winner on them.
        """
        if self.members or isinstance(candles, Panel):
            return self._restore_panel(candles)
        if (head := candles.head(self.rows)).fingerprint == self.fingerprint:
            return head
        restored = self.put_back(candles)
        others = {
            name: self.other_bars[name].put_back(other) if name in self.other_bars else other
            for name, other in restored.others.items()
        }
        restored = replace(restored, others=others)
        if restored.fingerprint == self.fingerprint or self._is_likely(head, restored):
            return restored
        return None

    def completed(self, candles: Candles) -> Iterator[tuple[str, str]]:
        """The source and time of each last bar that has changed, in bars that `restore` takes."""
        for stored, series in self._paired(candles):
            if stored.is_completed(series):
                yield series.source, stored.last

    def find_change(self, candles: Candles) -> str | None:
        """A sentence on where the bars differ from the run's, if the run holds enough to tell."""
        if self.members or isinstance(candles, Panel):
            return self._find_change_of_members(candles)
        for stored, series in self._paired(candles):
            if change := stored.locate_change(series):
                return change
        now = sample_closes(candles.head(self.rows))
        for time, close in list(self.sample.items())[:-1]:
            if now.get(time, close) != close:
                return f"In {candles.source}, the close at {time} was {close}, and is {now[time]}."
        return None

    def match(self, symbols: Mapping[str, Candles]) -> dict[str, str]:
        """Today's name of each member that is among these: the same, or else by its bars."""
        names = {name: name for name in self.members if name in symbols}
        spare = {name: each for name, each in symbols.items() if name not in names}
        for name in [name for name in self.members if name not in names]:
            own = self.members[name]
            if now := next((n for n, each in spare.items() if own.is_in(each)), None):
                names[name] = now
                del spare[now]
        return names

    def is_in(self, candles: Candles) -> bool:
        """Whether `restore` takes these bars."""
        # One close rules most others out, so that two universes are not digested pair by pair.
        first, closes = next(iter(self.sample.values()), None), candles.columns.get("close")
        if self.rows > 1 and first and closes is not None and first not in closes[:1]:
            return False
        return self.restore(candles) is not None

    def _restore_panel(self, candles: Candles) -> Panel | None:
        """By the run's names, which decide ties, and with its warm-up."""
        if not isinstance(candles, Panel) or len(candles.members) != len(self.members):
            return None
        names, members = self.match(candles.members), {}
        for name, own in self.members.items():
            if name not in names or (bars := own.restore(candles.members[names[name]])) is None:
                return None
            members[name] = bars
        with withholding():  # all was said when the bars were first joined
            return join(members, candles.source).warming_up(self.warmup)

    def _find_change_of_members(self, candles: Candles) -> str | None:
        if not (self.members and isinstance(candles, Panel)):
            return None
        names = self.match(candles.members)
        said = [
            other_symbols(
                self.members.keys() - names.keys(), candles.members.keys() - {*names.values()}
            )
        ]
        pairs = {name: (self.members[name], candles.members[now]) for name, now in names.items()}
        if changed := [name for name, (own, bars) in pairs.items() if own.restore(bars) is None]:
            own, bars = pairs[changed[0]]
            said += [f"The bars of {name_some(changed)} have changed.", own.find_change(bars) or ""]
        return " ".join(filter(None, said)) or None

    def _paired(self, candles: Candles) -> Iterator[tuple[SeriesRecord, Candles]]:
        if isinstance(candles, Panel):
            for name, now in self.match(candles.members).items():
                yield from self.members[name]._paired(candles.members[now])
            return
        yield self, candles
        for name, other in candles.others.items():
            if name in self.other_bars:
                yield self.other_bars[name], other

    def _is_likely(self, head: Candles, restored: Candles) -> bool:
        """Format 1: the last bar has been at the stored close, and the sample of closes agrees."""
        if self.checksums or self.locate_change(head) or not self.is_completed(head):
            return False
        low, high, close = (restored.columns[name][-1] for name in ("low", "high", "close"))
        return bool(low <= close <= high) and sample_closes(restored) == self.sample


def _check_options(options: Mapping[str, Any]) -> None:
    try:
        DataOptions(**options)
    except TypeError:
        raise ValueError(f"data.options cannot be {str(options)[:60]}") from None


def other_symbols(lost: Collection[str], new: Collection[str]) -> str:
    """Sentences on the symbols of then that are not here, and the reverse. Empty if none."""
    kinds = {"Missing": sorted(lost), "New": sorted(new)}
    return " ".join(f"{kind}: {name_some(names)}." for kind, names in kinds.items() if names)


def describe_bars(candles: Candles, spec: str | None, sample: int = SAMPLE) -> dict[str, Any]:
    """For JSON, with the keys of `BarsRecord`."""
    others = {
        name: _describe(other) | {"options": dict(other.options)}
        for name, other in candles.others.items()
        if len(other)
    }
    return {
        **_describe_source(candles, spec),
        **_describe(candles),
        "fingerprint": candles.fingerprint,
        "sample": sample_closes(candles, sample),
        **({"other_bars": others} if others else {}),
    }


def describe_panel(panel: Panel, specs: Mapping[str, str | None]) -> dict[str, Any]:
    """Likewise. `specs` are by member."""
    sample = min(max(_PANEL_SAMPLE // len(panel.members), _LEAST_SAMPLE), SAMPLE)
    members = panel.members.items()
    return {
        **_describe_source(panel, None),
        **_describe_extent(panel),
        "fingerprint": panel.fingerprint,
        "sample": {},
        "warmup": panel.warmup,
        "symbols": {name: describe_bars(each, specs.get(name), sample) for name, each in members},
    }


def _describe_source(candles: Candles, spec: str | None) -> dict[str, Any]:
    return {
        "source": candles.source,
        "spec": spec,
        "options": dict(candles.options),
        "simulated": candles.simulated,
        "timeframe": format_duration(candles.bar_length),
    }


def _describe_extent(candles: Candles) -> dict[str, Any]:
    return {
        "rows": len(candles),
        "first": format_instant(candles.times[0]),
        "last": format_instant(candles.times[-1]),
    }


def _describe(candles: Candles) -> dict[str, Any]:
    return {
        **_describe_extent(candles),
        "last_bar": _last_bar(candles),
        "checksums": _checksums(candles, len(candles)).tobytes().hex(),
    }


def _last_bar(candles: Candles) -> dict[str, float | None]:
    last = {name: float(values[-1]) for name, values in candles.columns.items() if len(values)}
    return {name: value if math.isfinite(value) else None for name, value in last.items()}


def _checksums(candles: Candles, rows: int) -> Checksums:
    """The bars before the last, laid out as a square: a checksum for each row and each column.

    One changed bar spoils one of each, so a few kilobytes find it among a million.
    """
    count, side = min(len(candles), rows - 1), math.isqrt(rows) + 1
    hashes = candles.times[:count].astype(np.uint64)
    for name in sorted(candles.columns):
        values = candles.columns[name][:count] + 0.0
        values[np.isnan(values)] = np.nan  # NaN has many bit patterns, and zero has two
        hashes = pd.util.hash_array(hashes ^ values.view(np.uint64))
    square = np.pad(hashes, (0, side * side - count)).reshape(side, side)
    sums: Checksums = np.stack([square.sum(axis=1), square.sum(axis=0)]) >> 32
    return sums.astype(">u4")


def _changed_places(candles: Candles, rows: int, checksums: str) -> Integers:
    """The positions among which the first changed bar lies."""
    now, then = _checksums(candles, rows), np.frombuffer(bytes.fromhex(checksums), ">u4")
    if now.size != then.size:
        return np.arange(0)
    across, down = map(np.flatnonzero, now != then.reshape(now.shape))
    places: Integers = across[0] * now.shape[1] + down if len(across) else across
    return places.clip(max=len(candles) - 1)
