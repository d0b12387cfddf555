"""Longer bars from shorter ones. They lie on a grid in UTC, whose weeks start on Monday."""

from dataclasses import replace

import numpy as np

from ohlcv.candles import Candles, Floats, Integers, Spans
from ohlcv.clock import DAY, WEEK, format_duration, format_instant
from ohlcv.errors import InputError
from ohlcv.notices import notify
from ohlcv.sessions import MONDAY, closed_until


def bar_starts(times: Integers, length: int) -> Integers:
    """The open of the bar of this length that holds each time."""
    origin = MONDAY if length % WEEK == 0 else 0
    return times - (times - origin) % length


def on_utc_grid(times: Integers, bar_length: int) -> Integers:
    """Times of bars, with those of whole days moved to the nearest midnight in UTC."""
    # A day that begins at midnight east of Greenwich has the UTC date of the day before.
    return times if bar_length % DAY else bar_starts(times + DAY // 2, DAY)


def merge_bars(candles: Candles, firsts: Integers) -> dict[str, Floats]:
    """The columns of longer bars, each of which runs from one of `firsts` to the next."""
    lasts = np.append(firsts[1:], len(candles)) - 1
    columns = {}
    for name, values in candles.columns.items():
        if combine := {"high": np.maximum, "low": np.minimum, "volume": np.add}.get(name):
            columns[name] = combine.reduceat(values, firsts)
        else:
            columns[name] = values[firsts if name == "open" else lasts]
    return columns


def resample(candles: Candles, length: int) -> Candles:
    """A bar for each stretch that holds any. An unfinished last one is dropped, with a notice."""
    if length == candles.bar_length:
        return candles
    wanted, own = format_duration(length), format_duration(candles.bar_length)
    if length % candles.bar_length:
        cause = "is finer than" if length < candles.bar_length else "is not a multiple of"
        raise InputError(
            f"--timeframe {wanted} {cause} the {own} bars of {candles.source}. Use a multiple of "
            f"{own}, or finer data."
        )
    times = on_utc_grid(candles.times, candles.bar_length)
    starts = bar_starts(times, length)
    if len(across := np.flatnonzero(times + candles.bar_length > starts + length)):
        notify(
            f"The {own} bars of {candles.source} do not fit the UTC grid of {wanted} bars: the one "
            f"at {format_instant(times[across[0]])} ends in the next. Each counts where it opens, "
            f"so a {wanted} bar may close later than its time says. Finer data avoids that."
        )
    firsts = np.flatnonzero(np.append(True, starts[1:] != starts[:-1]))
    columns = merge_bars(candles, firsts)
    longer = replace(candles, times=starts[firsts], columns=columns, bar_length=length)
    _, opens, ends = candles.real_spans()
    if (opens % candles.bar_length).any():
        spans = Spans(longer.times, opens[firsts], np.maximum.reduceat(ends, firsts))
        longer = replace(longer, spans=spans)

    end = int(starts[-1]) + length
    if times[-1] + candles.bar_length >= end or closed_until(times, end):
        return longer
    if len(longer) == 1:
        raise InputError(
            f"{candles.source} does not fill one bar of {wanted}. Use a shorter --timeframe."
        )
    notify(
        f"The last {wanted} bar of {candles.source}, at {format_instant(starts[-1])}, is "
        "unfinished, so it is dropped."
    )
    return longer.head(len(longer) - 1)
