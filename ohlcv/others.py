"""Second symbols: bars that the rules read and never trade."""

import os
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from ohlcv.candles import Candles
from ohlcv.clock import format_duration, format_instant
from ohlcv.demo import DEMO_PREFIX
from ohlcv.errors import InputError
from ohlcv.notices import notify
from ohlcv.options import DataOptions
from ohlcv.resampling import resample
from ohlcv.source import DataSpec, further_columns, open_candles


def open_others(
    wanted: Mapping[str, Collection[str]],
    given: Mapping[str, DataSpec | Candles],
    options: DataOptions,
) -> dict[str, Candles]:
    """The bars for each name that the rules read, with the columns that they read of it."""
    if missing := sorted(wanted.keys() - given.keys()):
        name = missing[0]
        instead = f" Given: {', '.join(map(repr, given))}." if given else ""
        raise InputError(
            f"The strategy reads bars.other({name!r}), but no bars have that name.{instead} Add "
            f"--with {name}=FILE, or in Python others={{{name!r}: FILE}}."
        )
    for name in given:
        if name not in wanted:
            notify(f"The strategy does not read bars.other({name!r}), so those bars are not used.")
    return {name: _open(name, given[name], wanted[name], options) for name in sorted(wanted)}


def attach_others(candles: Candles, others: Mapping[str, Candles]) -> Candles:
    """Their bars after the last of `candles` are left out, so that more of them is no change."""
    if not others:
        return candles
    end = int(candles.times[-1]) + candles.bar_length
    for name, other in others.items():
        if other.times[0] + other.bar_length > end or other.times[-1] < candles.times[0]:
            raise InputError(
                f"{name} ({other.source}) runs from {_span(other)}, and {candles.source} from "
                f"{_span(candles)}. Give {name} bars of the same dates."
            )
        if late := _future_shown(candles, other):
            length = format_duration(candles.bar_length)
            raise InputError(
                f"The bars of {name} ({other.source}) and of {candles.source} lie on different "
                f"grids, so --timeframe {length} would show the rules up to "
                f"{format_duration(late)} of the future. Use finer bars, or leave out --timeframe "
                f"and use bars.other({name!r}).resample({length!r}) in the rules."
            )
    return replace(candles, others=others).head(len(candles))


def note_coverage(candles: Candles, first: int, last: int) -> None:
    """Say which second symbols fall short of the bars at these positions."""
    opening, closing = int(candles.times[first]), int(candles.times[last]) + candles.bar_length
    for name, other in candles.others.items():
        which = f"{name} ({other.source}) does not cover the window of {candles.source}: its"
        if other.times[0] >= opening + candles.bar_length:
            notify(
                f"{which} first bar is at {format_instant(other.times[0])}. Until then it has no "
                "values, and no comparison with it holds."
            )
        if other.times[-1] + 2 * other.bar_length <= closing:
            notify(
                f"{which} last bar is at {format_instant(other.times[-1])}. After that the rules "
                "see no new value of it."
            )


def _future_shown(candles: Candles, other: Candles) -> int:
    """The most by which a bar that the rules see really ends after their order really fills."""
    if candles.spans is None and other.spans is None:
        return 0
    seen = np.searchsorted(other.ends(), candles.ends()[:-1], side="right") - 1
    late = other.real_spans().ends[seen] - candles.real_spans().opens[1:]
    return int(late[seen >= 0].max(initial=0))


def _open(
    name: str, data: DataSpec | Candles, columns: Collection[str], options: DataOptions
) -> Candles:
    if data is None:  # which elsewhere stands for the simulated bars
        raise InputError(f"others[{name!r}] is None. Give it a file's path or a DataFrame.")
    built_in = isinstance(data, str) and data.startswith(DEMO_PREFIX)
    reading = DataOptions() if built_in else replace(options, timeframe=None)
    candles = open_candles(data, reading, further_columns(sorted(columns)))
    if not isinstance(data, str | os.PathLike | Candles):
        candles = replace(candles, source=f"the DataFrame {name}")
    if missing := sorted(set(columns) - candles.columns.keys()):
        raise InputError(
            f"The strategy reads the {missing[0]} of {name}, but {candles.source} has none. Use "
            "bars that have it."
        )
    length = options.bar_length()
    return resample(candles, length) if length and length > candles.bar_length else candles


def _span(candles: Candles) -> str:
    return f"{format_instant(candles.times[0])} to {format_instant(candles.times[-1])}"
