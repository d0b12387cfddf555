"""The symbols of one account, on one clock: the union of their bars' times."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np

from ohlcv.candles import Candles, Integers, Peers, Spans
from ohlcv.support import limits
from ohlcv.support.errors import InputError
from ohlcv.support.notices import name_some, notify
from ohlcv.timeframes import HOUR, format_instant

PORTFOLIO = "portfolio"  # its name, where a search or a run lists its series
ALONE = ""  # the name of a symbol that is no member of a portfolio


@dataclass(frozen=True, eq=False)
class Panel(Candles):
    """To a search it is one series. It has the account's bars, which have times and no prices."""

    members: Mapping[str, Candles] = field(default_factory=dict)  # by name, in that order
    places: Mapping[str, Integers] = field(default_factory=dict)  # the account's bar for each own
    # Each symbol trades only after so many of its own bars. A search sets the longest warm-up of
    # its genes, so that a replay of one candidate trades the same bars.
    warmup: int = 0

    @cached_property
    def starts(self) -> Integers:
        """Where each symbol's bars begin if all are laid end to end, and then their number."""
        return np.cumsum([0, *map(len, self.members.values())])

    def member(self, name: str) -> Candles:
        """One symbol's bars, on which `cross_rank` and `cross_mean` still see the others."""
        return replace(self.members[name], peers=Peers(self, name))

    def warming_up(self, warmup: int) -> Panel:
        return self if warmup <= self.warmup else replace(self, warmup=warmup)

    def first_after(self, warmup: int) -> int:
        warmup = max(warmup, self.warmup)
        ready = (int(own[warmup]) for own in self.places.values() if len(own) > warmup)
        return min(ready, default=len(self))

    def take(self, bars: slice) -> Candles:
        raise TypeError("A panel can be cut only by `head`")

    def head(self, count: int) -> Panel:
        """A symbol that has no bar yet stays, with none."""
        places = {name: own[: np.searchsorted(own, count)] for name, own in self.places.items()}
        return replace(
            self,
            times=self.times[:count],
            spans=self.spans and self.spans.take(slice(count)),
            members={name: each.head(len(places[name])) for name, each in self.members.items()},
            places=places,
        )

    @cached_property
    def key(self) -> str:
        return _digest([self.warmup, *((name, each.key) for name, each in self.members.items())])

    @cached_property
    def fingerprint(self) -> str:
        return _digest([(name, each.fingerprint) for name, each in self.members.items()])


def each_symbol(candles: Candles) -> list[Candles]:
    """The bars that have prices: those of a panel's symbols, or else these."""
    return list(candles.members.values()) if isinstance(candles, Panel) else [candles]


def traded_symbols(symbols: Mapping[str, Candles]) -> Mapping[str, Candles]:
    """The bars that have prices, by name: a portfolio's members, or else these."""
    first = next(iter(symbols.values()), None)
    return first.members if isinstance(first, Panel) else symbols


def join(symbols: Mapping[str, Candles], source: str | None = None) -> Panel:
    """Bars of one length. Those of a day or more are joined by their trading dates."""
    members = dict(sorted(symbols.items()))
    first, dated = next(iter(members.values())), any(e.dates is not None for e in members.values())
    opens = {name: e.times if e.dates is None else e.dates for name, e in members.items()}
    stops = {name: _stops(each, opens[name]) for name, each in members.items()}
    keys = stops if dated else opens  # a week that starts on a holiday still ends with the others
    clock = reduce(np.union1d, keys.values())
    check_size(len(members), len(clock))
    places = {name: np.searchsorted(clock, own) for name, own in keys.items()}

    def over_symbols(extreme: np.ufunc, values: Mapping[str, Integers]) -> Integers:
        limit = np.iinfo(np.int64)
        joined = np.full(len(clock), limit.max if extreme is np.minimum else limit.min)
        for name, own in places.items():
            joined[own] = extreme(joined[own], values[name])
        return joined

    earliest, latest = over_symbols(np.minimum, opens), over_symbols(np.maximum, stops)
    if len(overlaps := np.flatnonzero(earliest[1:] < latest[:-1])):
        at = overlaps[0]
        raise _overlap(members, _having(stops, latest[at]), _having(opens, earliest[at + 1]))
    _notify_of_mixed_stamps(members)
    times, spans = earliest, None
    if dated or any(each.spans for each in members.values()):
        ends = over_symbols(np.maximum, {name: each.ends for name, each in members.items()})
        known = over_symbols(np.maximum, {name: each.known for name, each in members.items()})
        spans = Spans(ends, known, earliest, latest) if dated else Spans(ends, known)
    if dated:
        _notify_of_closing_hours(members)
        stamps = {name: each.times for name, each in members.items()}
        if ((shared := over_symbols(np.minimum, stamps)) == over_symbols(np.maximum, stamps)).all():
            times = shared  # and otherwise the dates
    return Panel(
        times,
        {},
        first.bar_length,
        source or describe_symbols(members),
        any(each.simulated for each in members.values()),
        first.options,
        spans=spans,
        members=members,
        places=places,
    )


def describe_symbols(members: Mapping[str, Candles]) -> str:
    if len(members) == 1:
        return next(iter(members.values())).source
    names = list(members)
    return ", ".join(names if len(names) <= 8 else [*names[:5], f"{len(names) - 5:,} more"])


def check_size(symbols: int, bars: int) -> None:
    if symbols * bars > limits.PORTFOLIO_BARS:
        raise InputError(
            f"The portfolio has {symbols:,} symbols, which have bars at {bars:,} different times. "
            f"That makes {symbols * bars:,}, and the limit is {limits.PORTFOLIO_BARS:,}. Leave "
            "some symbols out, or use fewer or longer bars."
        )


def _stops(candles: Candles, opens: Integers) -> Integers:
    """A short bar, as before a change of the clocks, is over when the symbol's next one opens."""
    following = np.append(opens[1:], np.iinfo(np.int64).max)
    return np.where(following < candles.shared_ends, following, candles.shared_ends)


def _having(values: Mapping[str, Integers], wanted: int) -> tuple[str, int]:
    """The first symbol with a bar of this value, and that bar."""
    return next(
        (n, int(np.searchsorted(own, wanted))) for n, own in values.items() if wanted in own
    )


def _overlap(members: Mapping[str, Candles], *bars: tuple[str, int]) -> InputError:
    earlier, later = (f"{name} at {format_instant(members[name].times[at])}" for name, at in bars)
    return InputError(
        f"The bar of {earlier} is still open when that of {later} begins. In one account, bars "
        "that overlap would show one symbol another's future. Give all symbols one grid: check "
        "--tz and --stamps, or make them all from finer bars with --timeframe."
    )


def _notify_of_mixed_stamps(members: Mapping[str, Candles]) -> None:
    """A thinly traded symbol misses the opening bell, which is what shows that stamps are ends."""
    ends, opens = (
        [name for name, each in members.items() if each.inferred_stamps == at]
        for at in ("close", "open")
    )
    if ends and opens:
        notify(
            f"The times of {name_some(ends)} are read as the ends of their bars, and those of "
            f"{name_some(opens)} as the opens. If all are from one provider, some are off by a "
            "bar, and the account may see the future. Add --stamps close or --stamps open."
        )


def _notify_of_closing_hours(members: Mapping[str, Candles]) -> None:
    dated = {name: each.spans for name, each in members.items() if each.spans}
    hours = {
        name: float(np.median(spans.ends - members[name].shared_ends)) / HOUR
        for name, spans in dated.items()
    }
    early, late = min(hours, key=hours.__getitem__), max(hours, key=hours.__getitem__)
    by_week = {spans.closes_at_weekends: name for name, spans in dated.items()}
    if hours[late] - hours[early] > 1 or len(by_week) > 1:
        one, other = (early, late) if hours[late] - hours[early] > 1 else by_week.values()
        notify(
            f"{one} and {other} seem to be of markets that close at different hours, and their "
            "bars are joined by date. One symbol's close may then come after another's next open, "
            "so rules that compare symbols, and the account's slots and money, may see the future. "
            "If so, use intraday bars, or the symbols of one market."
        )


def _digest(parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
