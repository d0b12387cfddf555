"""Choosing among the bars that `fetch` has stored. This never touches the network."""

import os
import time
from pathlib import Path

import numpy as np
import pandas as pd

from ohlcv.download.cache import POLYGON, BarCache, CachedBars, instants, source_name, within
from ohlcv.download.ranges import TimeRange, missing
from ohlcv.support.errors import InputError, suggest
from ohlcv.support.files import shell_words
from ohlcv.support.notices import notify
from ohlcv.timeframes import DAY, HOUR, MINUTE, format_duration, months_in, parse_timeframe
from ohlcv.times.periods import is_multiple
from ohlcv.timezones import Session, find_zone, latest_instants

# Providers publish late, so even a fetch that has just ended can stop this far short of now.
_RECENT = 2 * DAY
_BELLS = 9 * HOUR + 30 * MINUTE, 16 * HOUR  # in New York, between which a stock's daily bar lies


def stored_bars(
    data_dir: str | os.PathLike[str],
    ticker: str,
    timeframe: str | None,
    *,
    exchange: str | None = None,
    start: int | None = None,
    end: int | None = None,
    session: Session | None = None,
    program: str = "evobt",
) -> pd.DataFrame:
    """The bars up to the instant `end`, with the unbroken history before `start`.

    Where the timeframe itself is not stored, finer bars that divide it are returned, for the
    caller to resample. So they are where `session` ends a day inside the stored daily bars.
    `program` starts the commands that messages offer.
    """
    folder = Path(data_dir).expanduser()
    length = parse_timeframe(timeframe) if timeframe else None
    start, end = (None if at is None else min(max(at, 0), 2**62) for at in (start, end))
    if start is not None and end is not None and start > end:
        raise InputError("--from is after --to. Swap them.")
    everything = BarCache.all_in(folder)
    named = [
        cache
        for cache in everything
        if cache.ticker == ticker and (not exchange or cache.source == source_name(exchange))
    ]
    fitting = [cache for cache in named if not length or is_multiple(length, cache.bar_length)]
    if not fitting:
        source = exchange or (named[0].source if named else "binance" if "/" in ticker else None)
        # No provider is asked for months, which are made from days.
        words = _fetch_words(source_name(source), ticker, DAY if months_in(length or 0) else length)
        words += [] if start is None else ["--from", TimeRange(start, start + 1).bounds()[0]]
        words += [] if end is None else ["--to", TimeRange(0, end + 1).bounds()[1]]
        others = {cache.ticker for cache in everything}
        hint = f" {suggest(ticker, sorted(others))}" if others and ticker not in others else ""
        raise InputError(
            f"{folder} holds no {f'{format_duration(length)} ' if length else ''}bars of "
            f"{ticker}.{hint} To download them, run:\n{_command(program, words)}"
        )
    if len(sources := sorted({cache.source for cache in fitting})) > 1:
        raise InputError(
            f"{ticker} is stored from {' and '.join(sources)}. Choose one with --exchange."
        )
    if not length and len(fitting) > 1:
        stored = " and ".join(cache.timeframe for cache in fitting)
        raise InputError(f"{ticker} is stored as {stored} bars. Choose one with --timeframe.")

    refusals, miscut = [], []
    for cache in reversed(fitting):  # the coarsest first
        cached = cache.read()
        if cached.bars.empty:
            raise InputError(f"{cache.file} holds no bars. Delete it and fetch the bars again.")
        if session and _cuts_days(session, cache, cached):
            miscut.append(_why_miscut(session, cache, cached, program))
            continue
        stop = None if end is None else end + 1
        if stop is not None and length and length != cache.bar_length:
            stop += -stop % min(length, DAY)  # the last coarse bar needs all of its fine ones
        if refusal := _why_unusable(cache, cached, start, stop, program):
            refusals.append(refusal)
            continue
        begun = [period for period in cached.covered if start is not None and period.start <= start]
        first = (begun[-1] if begun else cached.covered[0]).start
        bars = within(cached.bars, TimeRange(first, stop or cached.covered[-1].stop))
        if bars.empty:
            raise InputError(f"{cache.source} had no bars of {ticker} then. Choose other dates.")
        return bars
    raise InputError([*refusals, *miscut][0])


def _cuts_days(session: Session, cache: BarCache, cached: CachedBars) -> bool:
    """Whether these are days or weeks that the provider has cut at another time."""
    if cache.bar_length < DAY:
        return False
    opens = instants(cached.bars)
    closes = opens + DAY
    if cache.source == POLYGON and not cache.ticker.startswith(("X:", "C:")):
        zone = find_zone("America/New_York")
        opens, closes = (latest_instants(opens + bell, zone) for bell in _BELLS)
    return not np.array_equal(session.clock(opens) // DAY, session.clock(closes - 1) // DAY)


def _why_miscut(session: Session, cache: BarCache, cached: CachedBars, program: str) -> str:
    since, until = TimeRange(cached.covered[0].start, cached.covered[-1].stop).bounds()
    words = _fetch_words(cache.source, cache.ticker, 15 * MINUTE)
    command = _command(program, [*words, "--from", since, "--to", until])
    return (
        f"The days in the stored {cache.timeframe} bars of {cache.ticker} do not end at {session}. "
        f"Leave out --session-close, or download finer bars to cut with --timeframe "
        f"{cache.timeframe}:\n{command}"
    )


def _why_unusable(
    cache: BarCache, cached: CachedBars, start: int | None, stop: int | None, program: str
) -> str | None:
    """Why these bars do not serve from `start` to `stop`, if they do not."""
    now, covered = time.time_ns(), cached.covered
    if start is not None and start > now:
        return "--from is in the future. Choose an earlier date."
    first = covered[0].start if start is None else start
    last = covered[-1].stop if stop is None else min(stop, now)
    if first >= last:  # the one given date lies outside all that is stored
        first, last = (last - 365 * DAY, last) if start is None else (first, now)
    gaps = missing(TimeRange(max(first, 0), last), covered)
    if not gaps:
        return None
    since, until = TimeRange(gaps[0].start, gaps[-1].stop).bounds()
    words = _fetch_words(cache.source, cache.ticker, cache.bar_length)
    command = _command(program, [*words, "--from", since, "--to", until])
    what = f"{cache.timeframe} bars of {cache.ticker}"
    if gaps[0].start == covered[-1].stop > max(first, now - _RECENT - 2 * cache.bar_length):
        notify(f"The stored {what} end at {covered[-1].bounds()[1]}. For newer ones: {command}")
        return None
    return (
        f"The {what} {_listed(gaps)} are not stored, only those {_listed(covered)}. Keep --from "
        f"and --to within those, or download the rest:\n{command}"
    )


def _listed(periods: list[TimeRange]) -> str:
    more = f" and {len(periods) - 3} more ranges" if len(periods) > 3 else ""
    return " and ".join(map(str, periods[:3])) + more


def _fetch_words(source: str, ticker: str, bar_length: int | None) -> list[str]:
    words = ["fetch", *([] if source == POLYGON else ["--exchange", source]), "--ticker", ticker]
    return words + (["--timeframe", format_duration(bar_length)] if bar_length else [])


def _command(program: str, words: list[str]) -> str:
    return f"  {program} {shell_words(words)}"
