"""Which of the latest bars a run's winner is replayed on, and what to know about them."""

import numpy as np

from backtest.window import moment_span
from evobt.views.format import format_count, format_span
from ohlcv.candles import Candles
from ohlcv.quality.sessions import closed_until
from ohlcv.support.errors import InputError
from ohlcv.support.notices import notify
from ohlcv.timeframes import DAY, MINUTE, format_duration, format_instant
from ohlcv.times.periods import SATURDAY, is_multiple, trading_weekdays, weekdays
from optimizer.storage.reading import StoredRun, StoredSymbol


def check_length(candles: Candles, run: StoredRun, length: int) -> None:
    if len(candles) > 1 and candles.bar_length != length:
        wanted = format_duration(length)
        finer = is_multiple(length, candles.bar_length)
        raise InputError(
            f"The run in {run.folder} traded bars of {wanted}, but {candles.source} has bars of "
            f"{format_duration(candles.bar_length)}, on which its parameters mean something else. "
            + (f"Add --timeframe {wanted}." if finer else f"Give it bars of {wanted}.")
        )


def closed_bars(candles: Candles, now: int, *, last_is_closed: bool) -> Candles:
    """The bars that have closed by the clock. An open one's signal could still vanish."""
    count = int(np.searchsorted(candles.ends, now, side="right"))
    if count == len(candles):
        return candles
    first, clock = format_instant(candles.times[count]), format_instant(now - now % MINUTE)
    # A date may be that of a week's last day, or of a day that began before midnight in UTC.
    opened = candles.times[count] if candles.dates is None else _earliest_open(candles, count)
    if count and count == len(candles) - 1 and opened <= now:
        if last_is_closed:
            return candles
        notify(
            f"The last bar, at {first}, may not have closed by {clock}, so it is left out. Any "
            "order below is then for that bar's open, which has passed. If its session has "
            "closed, add --closed, or name the time with --session-close."
        )
        return candles.head(count)
    # No feed has bars that have yet to open, so the times are wrong, the earlier ones too.
    raise InputError(
        f"{candles.source} has {format_count(len(candles) - count, 'bar')} from {first} on, which "
        f"cannot have closed by {clock}. Check the clock, the zone (--tz), and whether each time "
        "is a bar's open or its end (--stamps)."
    )


def has_opened(candles: Candles, now: int) -> bool:
    """Whether the bar after the last is known to be under way, or over, by more than a moment."""
    since = now - int(candles.ends[-1])
    if since <= max(MINUTE, min(candles.bar_length, DAY) // 10):
        return False
    if not (spans := candles.spans) or spans.dates is None:
        return not closed_until(candles.times, now + 1)
    date = int(candles.shared_ends[-1])
    if spans.closes_at_weekends:
        daily = candles.bar_length == DAY and len(candles) > 7
        trades = trading_weekdays(spans.dates) if daily else np.arange(7) < SATURDAY
        date += DAY * int(np.roll(trades, -weekdays(np.array([date]))[0]).argmax())
    if spans.opens_at is not None:
        return now > date + spans.opens_at
    # With no hour to go by, a market that closes has surely opened only once that date is over.
    return not spans.closes_at_weekends or since >= date + DAY - int(candles.shared_ends[-1])


def note_staleness(candles: Candles, now: int, *, opened: bool) -> None:
    """`opened` is whether the order's bar is known to have opened, with no notice of that yet."""
    closed = int(candles.ends[-1])
    if opened and (candles.dates is not None or now >= closed + candles.bar_length):
        age = now - closed
        notify(
            f"The bars are stale: the last of {candles.source} closed by {format_instant(closed)}, "
            f"{format_span(age - age % MINUTE or age)} ago. If the market has traded since, the "
            "open that this order is for has passed. Get fresh bars."
        )
    for name, other in candles.others.items():
        if (ended := int(other.known[-1])) + other.bar_length <= closed:
            notify(
                f"The bars of {name} end at {format_instant(ended)}, before those of "
                f"{candles.source}. If its market has traded since, get fresh ones for --with."
            )


def from_run_start(candles: Candles, past: StoredSymbol) -> Candles:
    """Without history that the run did not have, which would change its averages."""
    skipped = int(np.searchsorted(candles.times, _instant(past.span[0])))
    return candles.take(slice(skipped, None)) if 0 < skipped < len(candles) else candles


def find_start(
    candles: Candles, run: StoredRun, past: StoredSymbol, warmup: int, *, same_bars: bool
) -> str | None:
    """The run's first traded bar, if the bars reach back that far."""
    began = past.train[0]
    if candles.times[-1] < _instant(began):
        raise InputError(
            f"{candles.source} ends at {format_instant(candles.times[-1])}, before the run in "
            f"{run.folder} began to trade, at {began}. Give it later bars."
        )
    remedy = f"all the bars that the run had, from {past.span[0]} on"
    if len(candles) < (needed := max(warmup, 1) + 1):
        raise InputError(
            f"The winner needs {needed:,} closed bars for its first signal, but {candles.source} "
            f"has only {len(candles):,}. Give it more, at best {remedy}."
        )
    if candles.times[warmup] > _instant(began):
        notify(
            f"{candles.source} does not reach back to the run's start, so the replay begins flat "
            f"at {format_instant(candles.times[warmup])}, not at {began}. The position may differ "
            f"from the run's own. To be sure of it, give it {remedy}."
        )
        return None
    if not same_bars:
        files = " or ".join(each.source for each in (candles, *candles.others.values()))
        notify(
            f"{files} does not begin with the very bars of the run in {run.folder}, so "
            "the position may differ from the run's own. Check that it is the same symbol, and "
            f"give it {remedy}."
        )
    return began


def _earliest_open(candles: Candles, bar: int) -> int:
    return int(candles.ends[bar]) - candles.bar_length - DAY


def _instant(time: str) -> int:
    return moment_span(time, "a time")[0]
