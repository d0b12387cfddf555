"""Other bars beside the traded ones, and which of them has closed by the close of each."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from features.graph.tables import Hop, Longer
from ohlcv.candles import Candles, Integers, Spans
from ohlcv.resample import merge_bars, on_utc_grid
from ohlcv.support.errors import InputError
from ohlcv.timeframes import WEEK, format_duration, months_in, whole_days
from ohlcv.times.periods import bar_starts, bar_stops, is_multiple
from ohlcv.timezones import find_zone, wall_clock


class Alignment(NamedTuple):
    candles: Candles
    latest: Integers  # for each of our bars, the last of those that may be seen, or -1


def align(candles: Candles, hop: Hop) -> Alignment:
    if isinstance(hop, Longer):
        return _longer(candles, hop)
    other = candles.others[hop.name]
    ours, theirs = candles.ends, other.known
    latest = np.searchsorted(theirs, ours, side="right") - 1
    if not len(other):
        return Alignment(other, latest)
    # A value outlives a weekend or a holiday, but not the end of its data.
    stale = ours - theirs[latest] > max(WEEK, 2 * other.bar_length)
    return Alignment(other, np.where(stale, -1, latest))


def _longer(candles: Candles, hop: Longer) -> Alignment:
    """A longer bar closes by the clock. That no more bars came is known only afterwards."""
    if not is_multiple(hop.length, candles.bar_length):
        raise InputError(
            f"The strategy resamples to {format_duration(hop.length)}, which is not a multiple of "
            f"the {format_duration(candles.bar_length)} bars of {candles.source}. Use a multiple, "
            "or finer data."
        )
    if not len(candles):
        return Alignment(candles, candles.times)

    session = None if hop.zone or hop.offset or not whole_days(hop.length) else candles.session

    def period(instants: Integers) -> Integers:
        if candles.dates is not None:
            clock = instants  # a date is the same in every zone
        elif hop.zone:
            clock = wall_clock(instants, find_zone(hop.zone))
        else:
            clock = (
                session.clock(instants) if session else on_utc_grid(instants, candles.bar_length)
            )
        return bar_starts(clock - hop.offset, hop.length)

    opens, closes = candles.times, candles.ends
    if candles.dates is not None:
        opens, closes = candles.dates, bar_stops(candles.dates, candles.bar_length)
    # A period that has closed takes no more bars, even when the clocks go back into it.
    at_close = np.maximum.accumulate(period(closes))
    own = period(opens)
    own[1:] = np.maximum(own[1:], at_close[:-1])
    own = np.maximum.accumulate(own)
    begins = np.append(True, own[1:] != own[:-1])
    firsts = np.flatnonzero(begins)
    times, spans = candles.times[firsts], None
    from_the_eve = whole_days(hop.length) and (session or hop.offset < 0)
    if candles.dates is not None or months_in(hop.length) or from_the_eve:
        # Its first bar's time would put it on another date, or give its month a fixed length.
        dates = candles.dates[firsts] if candles.dates is not None else own[firsts]
        ends = candles.ends[np.append(firsts[1:], len(candles)) - 1]
        spans = Spans(ends, ends, dates)
    columns = merge_bars(candles, firsts)
    longer = replace(
        candles, times=times, columns=columns, bar_length=hop.length, spans=spans, halted=None
    )
    return Alignment(longer, np.cumsum(begins) - 1 - (at_close <= own))
