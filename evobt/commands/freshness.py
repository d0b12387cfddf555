"""Which of the latest bars a run's winner is replayed on, and what to know about them."""

from dataclasses import replace

import numpy as np

from backtest.window import moment_span
from evobt.commands.layout import format_count, format_span
from ohlcv.candles import Candles
from ohlcv.clock import MINUTE, format_duration, format_instant
from ohlcv.errors import InputError
from ohlcv.notices import notify
from ohlcv.sessions import closed_until
from optimizer.store.reading import StoredRun, StoredSymbol


def check_length(candles: Candles, run: StoredRun, length: int) -> None:
    if len(candles) > 1 and candles.bar_length != length:
        wanted = format_duration(length)
        finer = length % candles.bar_length == 0
        raise InputError(
            f"The run in {run.folder} traded bars of {wanted}, but {candles.source} has bars of "
            f"{format_duration(candles.bar_length)}, on which its parameters mean something else. "
            + (f"Add --timeframe {wanted}." if finer else f"Give it bars of {wanted}.")
        )


def closed_bars(candles: Candles, now: int) -> Candles:
    """The bars that have closed by the clock. An open one's signal could still vanish."""
    count = int(np.searchsorted(candles.times, now - candles.bar_length, side="right"))
    if count == len(candles):
        return candles
    first, clock = format_instant(candles.times[count]), format_instant(now - now % MINUTE)
    if count and count == len(candles) - 1 and candles.times[count] <= now:
        notify(f"The last bar, at {first}, cannot have closed by {clock}, so it is left out.")
        return candles.head(count)
    # No feed has bars that have yet to open, so the times are wrong, the earlier ones too.
    raise InputError(
        f"{candles.source} has {format_count(len(candles) - count, 'bar')} from {first} on, which "
        f"cannot have closed by {clock}. Check the clock, and that each time is a bar's open in "
        "the right zone (--tz)."
    )


def note_staleness(candles: Candles, now: int) -> None:
    closed = int(candles.times[-1]) + candles.bar_length
    if now >= closed + candles.bar_length and not closed_until(
        candles.times, now - candles.bar_length + 1
    ):
        age = now - closed
        notify(
            f"The bars are stale: the last of {candles.source} closed at {format_instant(closed)}, "
            f"{format_span(age - age % MINUTE or age)} ago. If the market has traded since, the "
            "open that this order is for has passed. Get fresh bars."
        )
    for name, other in candles.others.items():
        if (ended := int(other.times[-1]) + other.bar_length) + other.bar_length <= closed:
            notify(
                f"The bars of {name} end at {format_instant(ended)}, before those of "
                f"{candles.source}. If its market has traded since, get fresh ones for --with."
            )


def anchor(
    candles: Candles, run: StoredRun, past: StoredRun | StoredSymbol, warmup: int
) -> tuple[Candles, str | None]:
    """The bars to replay, and the run's first traded bar if they reach back that far."""
    began = past.train[0]
    if candles.times[-1] < _instant(began):
        raise InputError(
            f"{candles.source} ends at {format_instant(candles.times[-1])}, before the run in "
            f"{run.folder} began to trade, at {began}. Give it later bars."
        )
    # History that the run did not have would change its averages. The span is its first symbol's.
    spanned = past.fingerprint == run.fingerprint
    if spanned and (skipped := int(np.searchsorted(candles.times, _instant(run.span[0])))):
        columns = {name: values[skipped:] for name, values in candles.columns.items()}
        candles = replace(candles, times=candles.times[skipped:], columns=columns)
    remedy = f"all the bars that the run had{f', from {run.span[0]} on' if spanned else ''}"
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
        return candles, None
    if not past.has_data(candles):
        files = " or ".join(each.source for each in (candles, *candles.others.values()))
        notify(
            f"{files} does not begin with the very bars of the run in {run.folder}, so "
            "the position may differ from the run's own. Check that it is the same symbol, and "
            f"give it {remedy}."
        )
    return candles, began


def _instant(time: str) -> int:
    return moment_span(time, "a time")[0]
