"""Longer bars from shorter ones. They lie on a grid in UTC, but days follow the sessions."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ohlcv.candles import Candles, Floats, Integers, Spans
from ohlcv.instruments import NO_COLUMNS, InstrumentColumns
from ohlcv.support.errors import InputError
from ohlcv.support.notices import notify
from ohlcv.timeframes import DAY, format_duration, format_instant, whole_days
from ohlcv.times.periods import (
    SATURDAY,
    SUNDAY,
    bar_starts,
    bar_stops,
    is_multiple,
    most_common,
    trading_weekdays,
    weekdays,
)
from ohlcv.times.sessions import closed_until

_RECENT = 3  # bars, which show the hour of the open in this season


def on_utc_grid(times: Integers, bar_length: int) -> Integers:
    """Times of bars, with those of whole days moved to the nearest midnight in UTC."""
    # A day that begins at midnight east of Greenwich has the UTC date of the day before.
    return bar_starts(times + DAY // 2, DAY) if whole_days(bar_length) else times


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


def resample(candles: Candles, length: int, terms: InstrumentColumns = NO_COLUMNS) -> Candles:
    """A bar for each stretch that holds any. An unfinished last one is dropped, with a notice."""
    if length == candles.bar_length:
        return candles
    wanted, own = format_duration(length), format_duration(candles.bar_length)
    if not is_multiple(length, candles.bar_length):
        cause = "is finer than" if length < candles.bar_length else "is not a multiple of"
        raise InputError(
            f"--timeframe {wanted} {cause} the {own} bars of {candles.source}. Use a multiple of "
            f"{own}, or finer data."
        )
    session = candles.session if whole_days(length) else None
    if candles.dates is not None:
        clock, closes = candles.dates, bar_stops(candles.dates, candles.bar_length)
    else:
        times = candles.times
        clock = session.clock(times) if session else on_utc_grid(times, candles.bar_length)
        closes = clock + (candles.ends - times)
    starts = bar_starts(clock, length)
    over = closes if candles.dates is None else candles.shared_ends  # a date may be a week's last
    if len(across := np.flatnonzero(over > bar_stops(starts, length))):
        notify(
            f"The {own} bars of {candles.source} do not fit the grid of {wanted} bars: the one at "
            f"{format_instant(candles.times[across[0]])} ends in the next. Each counts where it "
            f"opens, so a {wanted} bar may close later than its time says. Finer data avoids that."
        )
    firsts = np.flatnonzero(np.append(True, starts[1:] != starts[:-1]))
    starts = starts[firsts]
    longer = replace(
        candles,
        times=session.starts(starts) if session else starts,
        columns=merge_bars(candles, firsts)
        | _traded_prices(candles, firsts)
        | _merge_terms(candles, firsts, terms),
        bar_length=length,
        spans=None if candles.options.get("legacy") else _spans(candles, clock, firsts, length),
        session=None if whole_days(length) else candles.session,
        halted=None if candles.halted is None else np.logical_and.reduceat(candles.halted, firsts),
    )
    if candles.dates is None and length == DAY:
        _say_how_days_are_cut(candles, starts)
    end = int(bar_stops(starts[-1:], length)[0])
    if closes[-1] >= end or closed_until(clock, end):
        return longer
    if len(longer) == 1:
        raise InputError(
            f"{candles.source} does not fill one bar of {wanted}. Use a shorter --timeframe."
        )
    notify(
        f"The last {wanted} bar of {candles.source}, at {format_instant(longer.times[-1])}, is "
        "unfinished, so it is dropped."
    )
    return longer.head(len(longer) - 1)


def _merge_terms(candles: Candles, firsts: Integers, terms: InstrumentColumns) -> dict[str, Floats]:
    """The last spread that is known, and all the funding since the open of the bar before.

    Funding is paid at an open by whoever held until then, so what falls inside a bar waits.
    """
    lasts, merged = np.append(firsts[1:], len(candles)) - 1, {}
    for name, values in candles.columns.items():
        if name in terms.spreads:
            merged[name] = pd.Series(values).ffill().to_numpy(np.float64)[lasts]
        elif name in terms.fundings and not np.isnan(values).all():
            due = np.nan_to_num(values[: firsts[-1] + 1])
            merged[name] = np.add.reduceat(due, np.append(0, firsts[:-1] + 1))
    return merged


def _traded_prices(candles: Candles, firsts: Integers) -> dict[str, Floats]:
    """Where longer bars begin with fillers, their open, high and low from the first trade on."""
    if candles.halted is None:
        return {}
    bars, columns = np.arange(len(candles)), candles.columns
    lasts = np.append(firsts[1:], len(candles)) - 1
    opening = np.minimum.reduceat(np.where(candles.halted, len(candles), bars), firsts)
    opening = np.minimum(opening, lasts)
    early = bars < np.repeat(opening, lasts - firsts + 1)
    return {
        "open": columns["open"][opening],
        "high": np.maximum.reduceat(np.where(early, -np.inf, columns["high"]), firsts),
        "low": np.minimum.reduceat(np.where(early, np.inf, columns["low"]), firsts),
    }


def _spans(candles: Candles, clock: Integers, firsts: Integers, length: int) -> Spans | None:
    """A longer bar is over by the clock, or with its last part if that ends later."""
    lasts = np.append(firsts[1:], len(candles)) - 1
    starts = bar_starts(clock[firsts], length)
    stops, parts, ends = bar_stops(starts, length), candles.spans, candles.ends[lasts]
    if parts and parts.stops is not None:
        by_clock = stops + ends - parts.stops[lasts]
    elif candles.session and whole_days(length):
        by_clock = candles.session.starts(stops)
    else:
        by_clock = stops
    ends = np.maximum(ends, by_clock)
    known = np.maximum(candles.known[lasts], ends)
    if not whole_days(length):
        return None if np.array_equal(known, stops) else Spans(ends, known)
    if parts and parts.dates is not None:
        return replace(parts, ends=ends, known=known, dates=starts, stops=stops, or_else=None)
    closes = trading_weekdays(np.unique(clock // DAY) * DAY).sum() <= 5
    opens_at = most_common((candles.times[firsts] - starts)[-_RECENT:])
    return Spans(ends, known, starts, stops, bool(closes), opens_at)


def _say_how_days_are_cut(candles: Candles, dates: Integers) -> None:
    if candles.options.get("session_close") or candles.options.get("legacy"):
        return
    remedy = 'as in --session-close "17:00 America/New_York"'
    days = np.bincount(weekdays(dates), minlength=7)
    if candles.session:
        notify(
            f"The sessions of {candles.source} run through midnight in UTC, so its days are cut at "
            f"{candles.session}, when it is closed. To choose, name the time, {remedy}."
        )
    elif days[SUNDAY] > 1 and not days[SATURDAY]:
        notify(
            f"The days of {candles.source} are cut at midnight in UTC, which cuts its sessions and "
            f"leaves a short bar each Sunday. Name the time at which its day ends, {remedy}."
        )
