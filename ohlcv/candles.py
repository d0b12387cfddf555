"""One series of bars as plain arrays: what the engines read."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ohlcv.instruments import Instrument
from ohlcv.timeframes import DAY
from ohlcv.timezones import Session

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]

PRICES = ("open", "high", "low", "close")
COLUMNS = (*PRICES, "volume")

_PIECE = 1 << 15  # values that are digested at a time, which stay in the cache


@dataclass(frozen=True, eq=False)
class Spans:
    """When each bar is over, where its time and the bar length do not say.

    The two ends differ where a file leaves that in doubt. Each then errs away from look-ahead.
    """

    ends: Integers  # its own rules may see what was traded until then
    known: Integers  # another symbol's rules may see it from then on
    # Bars of a day or more have these too. A date is its midnight in UTC.
    dates: Integers | None = None  # the trading date that its time stands for
    stops: Integers | None = None  # the date after its last
    closes_at_weekends: bool = False
    opens_at: int | None = None  # how long after its date's midnight a bar opens, if that is known
    utc_offset: int | None = None  # of the market's zone, if the file names one
    or_else: Spans | None = None  # another way to read the stamps, if nothing rules that out

    def take(self, bars: slice | Integers) -> Spans:
        dates, stops = (None if each is None else each[bars] for each in (self.dates, self.stops))
        ends, known = self.ends[bars], self.known[bars]
        or_else = self.or_else and self.or_else.take(bars)
        return replace(self, ends=ends, known=known, dates=dates, stops=stops, or_else=or_else)


class Peers(NamedTuple):
    """The `Panel` that some bars are a member of, and their name there."""

    panel: Candles
    name: str


@dataclass(frozen=True, eq=False)
class Candles:
    """Checked bars in order of time. Nobody writes to the arrays."""

    times: Integers  # each bar's open. A bar of a day or more keeps its stamp
    columns: Mapping[str, Floats]  # the prices, and volume if the source has it
    bar_length: int
    source: str = "DataFrame"  # what the user called it
    simulated: bool = False
    options: Mapping[str, object] = field(default_factory=dict)  # the DataOptions that were given
    others: Mapping[str, Candles] = field(default_factory=dict)  # symbols that the rules consult
    spans: Spans | None = None  # None if each bar ends `bar_length` after its time
    session: Session | None = None  # where its days are cut, if not at midnight in UTC
    halted: Flags | None = None  # which bars are fillers, on which nothing trades
    instrument: Instrument | None = None  # None for fractional units, with costs in basis points
    peers: Peers | None = None  # only from `Panel.member`
    headers: tuple[str, ...] = field(default=(), kw_only=True)  # the source's, beside the prices
    # "open" or "close", if only the times themselves showed what these intraday bars' stamps are.
    inferred_stamps: str | None = field(default=None, kw_only=True)

    def __len__(self) -> int:
        return len(self.times)

    @property
    def ends(self) -> Integers:
        """When each bar is over, and its rules are read."""
        return self.spans.ends if self.spans else self.times + self.bar_length

    @property
    def known(self) -> Integers:
        """From when the rules of another symbol may see each bar."""
        return self.spans.known if self.spans else self.ends

    @property
    def dates(self) -> Integers | None:
        """Each bar's trading date, if the bars are a day or longer."""
        return self.spans.dates if self.spans else None

    @property
    def shared_ends(self) -> Integers:
        """The ends by which traded symbols are lined up. Days end with their trading date."""
        return self.ends if not self.spans or self.spans.stops is None else self.spans.stops

    def warming_up(self, warmup: int) -> Candles:
        """For rules with this warm-up. Only a `Panel` needs to know, since a window cannot say."""
        return self

    def first_after(self, warmup: int) -> int:
        """The first bar that can trade after this warm-up."""
        return warmup

    def take(self, bars: slice) -> Candles:
        """Some of the bars, beside all of the second symbols'."""
        return replace(
            self,
            times=self.times[bars],
            columns={name: values[bars] for name, values in self.columns.items()},
            spans=self.spans and self.spans.take(bars),
            halted=None if self.halted is None else self.halted[bars],
        )

    def at_length(self, bar_length: int) -> Candles:
        """As bars of a length that is known from elsewhere, where their spacing may mislead."""
        same = bar_length == self.bar_length
        return self if same else replace(self, bar_length=bar_length, spans=None)

    def head(self, count: int) -> Candles:
        """The first bars, at the same bar length, with the others' that had then closed."""
        first = self.take(slice(count))
        if not self.others:
            return first
        end = first.ends[-1] if len(first) else np.iinfo(np.int64).min
        others = {
            name: other.head(int(np.searchsorted(other.known, end, "right")))
            for name, other in self.others.items()
        }
        return replace(first, others=others)

    @cached_property
    def key(self) -> str:
        """The fingerprint, with all else about the bars that a backtest depends on."""
        digest = hashlib.sha256(f"{self.fingerprint} {self.bar_length} {self.session}".encode())
        spans = (self.ends, self.known, self.dates) if self.spans else ()
        for values in (*spans, self.halted):
            digest.update(b"-" if values is None else np.ascontiguousarray(values).data)
        for name in sorted(self.others):
            digest.update(self.others[name].key.encode())
        if self.instrument:
            digest.update(repr(self.instrument).encode())
        if self.peers:
            digest.update(f"{self.peers.panel.key} {self.peers.name}".encode())
        return digest.hexdigest()[:32]

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the times and values, whatever file they came from."""
        digest = hashlib.sha256(np.ascontiguousarray(self.times).data)
        for name in sorted(self.columns):
            values = self.columns[name]
            digest.update(name.encode())
            for start in range(0, len(values), _PIECE):
                # NaN has many bit patterns, and zero has two.
                piece = values[start : start + _PIECE] + 0.0
                piece[np.isnan(piece)] = np.nan
                digest.update(piece.data)
        for name in sorted(self.others):
            digest.update(f"{name}={self.others[name].fingerprint}".encode())
        return digest.hexdigest()[:32]


def utc_index(times: Integers) -> pd.DatetimeIndex:
    index = pd.DatetimeIndex(times.astype("datetime64[ns]"), name="time", copy=False)
    return index.tz_localize("UTC")


def usual_spacing(times: Integers) -> int:
    """The most common distance between bars, the shortest of equals. One bar counts as daily."""
    distances = np.diff(times)
    if not len(distances):
        return DAY
    likely = distances[len(distances) // 2]
    if 2 * np.count_nonzero(distances == likely) > len(distances):  # which spares a sort
        return int(likely)
    spacings, counts = np.unique(distances, return_counts=True)
    return int(spacings[counts.argmax()])
