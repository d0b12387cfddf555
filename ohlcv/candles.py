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

from ohlcv.clock import DAY

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]

PRICES = ("open", "high", "low", "close")
COLUMNS = (*PRICES, "volume")

_PIECE = 1 << 15  # values that are digested at a time, which stay in the cache


class Spans(NamedTuple):
    """When the bars of these times really opened and ended."""

    times: Integers
    opens: Integers
    ends: Integers


@dataclass(frozen=True, eq=False)
class Candles:
    """Checked bars in order of time. Nobody writes to the arrays."""

    times: Integers  # each bar's open
    columns: Mapping[str, Floats]  # the prices, and volume if the source has it
    bar_length: int
    source: str = "DataFrame"  # what the user called it
    simulated: bool = False
    options: Mapping[str, object] = field(default_factory=dict)  # the DataOptions that were given
    others: Mapping[str, Candles] = field(default_factory=dict)  # symbols that the rules consult
    next_open: int | None = None  # of the first bar that `head` cut off
    spans: Spans | None = None  # of resampled bars, if those that they merge lay off their grid

    @classmethod
    def from_frame(
        cls, frame: pd.DataFrame, *, source: str = "DataFrame", simulated: bool = False
    ) -> Candles:
        """Copy a frame of sound bars. A column with no values is left out."""
        times = frame.index.to_numpy(dtype="datetime64[ns]").astype(np.int64)
        columns = {str(name): np.array(frame[name], dtype=np.float64) for name in frame.columns}
        present = {name: values for name, values in columns.items() if not np.isnan(values).all()}
        return cls(times, present, usual_spacing(times), source, simulated)

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(dict(self.columns), index=utc_index(self.times))

    def __len__(self) -> int:
        return len(self.times)

    def head(self, count: int) -> Candles:
        """The first bars, at the same bar length, with the others' that had then closed."""
        columns = {name: values[:count] for name, values in self.columns.items()}
        times = self.times[:count]
        end = times[-1] + self.bar_length if len(times) else np.iinfo(np.int64).min
        others = {
            name: other.head(int(np.searchsorted(other.times + other.bar_length, end, "right")))
            for name, other in self.others.items()
        }
        next_open = int(self.times[count]) if count < len(self) else self.next_open
        return replace(self, times=times, columns=columns, others=others, next_open=next_open)

    def ends(self) -> Integers:
        """When each bar is over: after its length, or sooner if the next opens, as in February."""
        ends = self.times + self.bar_length
        np.minimum(ends[:-1], self.times[1:], out=ends[:-1])
        if self.next_open is not None:
            ends[-1:] = np.minimum(ends[-1:], self.next_open)
        return ends

    def real_spans(self) -> Spans:
        if self.spans is None:
            return Spans(self.times, self.times, self.ends())
        kept = np.searchsorted(self.spans.times, self.times)
        return Spans(*(instants[kept] for instants in self.spans))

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
    return pd.DatetimeIndex(times.astype("datetime64[ns]"), name="time", copy=False).tz_localize(
        "UTC"
    )


def usual_spacing(times: Integers) -> int:
    """The commonest distance between bars, the shortest of equals. One bar counts as daily."""
    distances = np.diff(times)
    if not len(distances):
        return DAY
    likely = distances[len(distances) // 2]
    if 2 * np.count_nonzero(distances == likely) > len(distances):  # which spares a sort
        return int(likely)
    spacings, counts = np.unique(distances, return_counts=True)
    return int(spacings[counts.argmax()])
