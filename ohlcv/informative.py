"""Second symbols: bars that the rules read and never trade."""

import os
from collections.abc import Collection, Mapping
from dataclasses import replace

from ohlcv.candles import Candles
from ohlcv.demo import DEMO_PREFIX
from ohlcv.loader import DataSpec, further_columns, open_candles
from ohlcv.options import DataOptions
from ohlcv.panel import Panel
from ohlcv.resample import resample
from ohlcv.support.errors import InputError
from ohlcv.support.notices import notify, notify_grouped, withholding
from ohlcv.timeframes import format_instant
from ohlcv.times.pairing import align


def open_others(
    wanted: Mapping[str, Collection[str]],
    given: Mapping[str, DataSpec | Candles],
    options: DataOptions,
    own: Mapping[str, DataOptions] | None = None,
) -> dict[str, Candles]:
    """The bars for each name that the rules read, with the columns that they read of it.

    Those with their `own` options are read by them, and not as the traded bars are.
    """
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
    options.check_second_symbols(given)
    own = own or {}
    return {n: _open(n, given[n], wanted[n], options, own.get(n)) for n in sorted(wanted)}


def attach_others(candles: Candles, others: Mapping[str, Candles]) -> Candles:
    """Their bars after the last of `candles` are left out, so that more of them is no change."""
    if not others:
        return candles
    aligned = {name: align(candles, other, name) for name, other in others.items()}
    for name, other in aligned.items():
        if other.known[0] > candles.ends[-1] or other.times[-1] < candles.times[0]:
            raise InputError(
                f"{name} ({other.source}) runs from {_dates(other)}, and {candles.source} from "
                f"{_dates(candles)}. Give {name} bars of the same dates."
            )
    return replace(candles, others=aligned).head(len(candles))


def note_coverage(candles: Candles, first: int, last: int) -> None:
    """Say which second symbols fall short of the bars at these positions."""
    if isinstance(candles, Panel):
        _note_coverage_of_members(candles, first, last)
        return
    for name, other in candles.others.items():
        which = f"{name} ({other.source}) does not cover the window of {candles.source}: its"
        if other.known[0] - other.bar_length >= candles.ends[first]:
            notify(
                f"{which} first bar is at {format_instant(other.times[0])}. Until then it has no "
                "values, and no comparison with it holds."
            )
        if other.known[-1] + max(other.bar_length, candles.bar_length) <= candles.ends[last]:
            notify(
                f"{which} last bar is at {format_instant(other.times[-1])}. After that the rules "
                "see no new value of it."
            )


def _note_coverage_of_members(panel: Panel, first: int, last: int) -> None:
    said = {}
    for name, places in panel.places.items():
        start, stop = places.searchsorted([first, last + 1]).tolist()
        with withholding() as said[name]:
            if (start := max(start, panel.warmup)) < stop:
                note_coverage(panel.members[name], start, stop - 1)
    notify_grouped(said, {name: each.source for name, each in panel.members.items()})


def _open(
    name: str,
    data: DataSpec | Candles,
    columns: Collection[str],
    options: DataOptions,
    own: DataOptions | None,
) -> Candles:
    if data is None:  # which elsewhere stands for the simulated bars
        raise InputError(f"others[{name!r}] is None. Give it a file's path or a DataFrame.")
    built_in = isinstance(data, str) and data.startswith(DEMO_PREFIX)
    reading = DataOptions(legacy=options.legacy) if built_in else options.for_second_symbol(name)
    candles = open_candles(data, own or reading, further_columns(sorted(columns)), second=name)
    if not isinstance(data, str | os.PathLike | Candles):
        candles = replace(candles, source=f"the DataFrame {name}")
    if missing := sorted(set(columns) - candles.columns.keys()):
        raise InputError(
            f"The strategy reads the {missing[0]} of {name}, but {candles.source} has none. Use "
            "bars that have it."
        )
    length = options.bar_length()
    if not length or length <= candles.bar_length:
        return candles
    if candles.dates is None and (session := options.session()):
        # The traded market's close says where to cut this one's days, and not when its bars end.
        given = {**candles.options, "session_close": options.session_close}
        candles = replace(candles, session=session, options=given)
    return resample(candles, length)


def _dates(candles: Candles) -> str:
    return f"{format_instant(candles.times[0])} to {format_instant(candles.times[-1])}"
