"""Other bars beside the traded ones, and which of them has closed by the close of each."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from features.clock_fields import wall_clock
from features.timeline import Hop, Longer
from ohlcv.candles import Candles, Integers
from ohlcv.clock import WEEK, format_duration
from ohlcv.errors import InputError
from ohlcv.resampling import bar_starts, merge_bars, on_utc_grid


class Alignment(NamedTuple):
    candles: Candles
    latest: Integers  # for each of our bars, the last of those that may be seen, or -1


def align(candles: Candles, hop: Hop) -> Alignment:
    if isinstance(hop, Longer):
        return _longer(candles, hop)
    other = candles.others[hop.name]
    ours, theirs = candles.times + candles.bar_length, other.times + other.bar_length
    latest = np.searchsorted(theirs, ours, side="right") - 1
    # After a short bar the order fills early, so what closes later must stay hidden.
    ends = candles.ends()
    if len(short := np.flatnonzero(ends < ours)):
        over = np.searchsorted(other.ends(), ends[short], side="right") - 1
        latest[short] = np.minimum(latest[short], over)
    if not len(other):
        return Alignment(other, latest)
    # A value outlives a weekend or a holiday, but not the end of its data.
    stale = ours - theirs[latest] > max(WEEK, 2 * other.bar_length)
    return Alignment(other, np.where(stale, -1, latest))


def _longer(candles: Candles, hop: Longer) -> Alignment:
    """A longer bar closes by the clock. That no more bars came is known only afterwards."""
    if hop.length % candles.bar_length:
        raise InputError(
            f"The strategy resamples to {format_duration(hop.length)}, which is not a multiple of "
            f"the {format_duration(candles.bar_length)} bars of {candles.source}. Use a multiple, "
            "or finer data."
        )
    if not len(candles):
        return Alignment(candles, candles.times)

    def period(instants: Integers) -> Integers:
        if hop.zone:
            instants = wall_clock(instants, hop.zone)
        else:
            instants = on_utc_grid(instants, candles.bar_length)
        return bar_starts(instants - hop.offset, hop.length)

    # A period that has closed takes no more bars, even when the clocks go back into it.
    at_close = np.maximum.accumulate(period(candles.times + candles.bar_length))
    own = period(candles.times)
    own[1:] = np.maximum(own[1:], at_close[:-1])
    own = np.maximum.accumulate(own)
    begins = np.append(True, own[1:] != own[:-1])
    firsts = np.flatnonzero(begins)
    columns = merge_bars(candles, firsts)
    longer = replace(candles, times=candles.times[firsts], columns=columns, bar_length=hop.length)
    return Alignment(longer, np.cumsum(begins) - 1 - (at_close <= own))
