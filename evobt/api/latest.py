"""Parameters on the bars as they are now, up to the last that has closed.

`signal`, `monitor` and `refit` all begin here.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from backtest.costs import Costs
from backtest.window import Moment, find_window
from evobt.api.hints import spell
from evobt.api.inputs import Inputs, Sources, symbol_sources
from evobt.api.replay import plan_replay
from evobt.api.runs import admit_params, open_run
from features.genes.domain import Param
from ohlcv.candles import Candles
from ohlcv.panel import Panel, join, traded_symbols
from ohlcv.support.errors import InputError
from ohlcv.support.notices import grouping, notify, withholding
from ohlcv.timeframes import DAY, MINUTE, format_duration, format_instant
from ohlcv.times.periods import is_multiple
from optimizer.audit.lookahead import QUICK, find_look_ahead
from optimizer.discovery.writing import describe_params
from optimizer.storage.bars import BarsRecord, instant_of, other_symbols
from optimizer.storage.code import may_be_runs
from optimizer.storage.fingerprint import SeriesMatcher
from optimizer.storage.restore import data_flag, replay_change
from optimizer.storage.schema import RunRecord, SymbolRecord
from optimizer.storage.tables import ParamsFile, stored_member
from strategy.rules import Rules

_RESTORE = "Restore the strategy, or search again."


class Closed(NamedTuple):
    """The bars of one symbol, or of a portfolio."""

    candles: Candles
    start: Moment | None  # where a replay begins, if not as soon as it has warmed up
    left_out: int | None  # the time of a last bar that may still be open


@dataclass(frozen=True, eq=False, kw_only=True)
class Latest:
    inputs: Inputs  # with every bar that was read
    rules: Rules
    params: Mapping[str, Param]
    costs: Costs
    symbols: Mapping[str, Closed]
    now: int  # from before the bars were read, which may take a while
    run: RunRecord | None = None  # with the `params` of whichever member was picked

    @cached_property
    def rule(self) -> str | None:
        """A discovery's, in words, which its `params` only encode."""
        return describe_params(self.rules, self.params)


def open_latest(
    run: RunRecord, given: Sources, now: int, *, member: int | None = None, closed: bool = False
) -> Latest:
    """A run's winner. With `closed`, the last bar counts as finished, whatever the clock says."""
    picked = stored_member(run, member)
    inputs = open_run(run, given, exact=False, latest=True)
    for candles in inputs.symbols.values():
        _check_length(candles, run)
    if not may_be_runs(run, inputs.strategy, rules := inputs.rules):
        raise InputError(
            f"The rules of {rules.name} are not those that the run in {run.folder} searched, "
            f"so its winner does not apply to them. {_RESTORE}"
        )
    inputs.check_window()
    rules = admit_params(admit_params(rules, run), picked)
    warmup, symbols = rules.pinned(rules.encode(picked.params)).warmup, {}
    with grouping(symbol_sources(inputs.symbols)) as about:
        for name, read in inputs.symbols.items():
            with about(name):
                symbol = run.symbol(name, read) or run
                latest = _as_in_run(read, symbol.bars, run.bar_length)
                candles, left_out = closed_bars(latest, now, given.end, last_is_closed=closed)
                own = symbol.bars.restore(latest)  # the run may have had the bar that is left out
                start = _find_start(candles, run, symbol, warmup, same_bars=own is not None)
                _check_replay(run, symbol, rules, own)
            symbols[name] = Closed(candles, start, left_out)
    return Latest(
        inputs=inputs,
        rules=rules,
        params=picked.params,
        costs=run.costs,
        symbols=symbols,
        now=now,
        run=picked,
    )


def open_chosen(
    sources: Sources,
    costs: Costs,
    now: int,
    *,
    file: ParamsFile | None = None,
    params: Mapping[str, object],
    closed: bool = False,
) -> Latest:
    """Parameters that are no run's. `params` outrank the file's, and the rest are defaults."""
    if not sources.names_bars:
        raise InputError(
            f"With no run, the bars must be named. Give {spell('data')} or {spell('universe')}."
        )
    replay = plan_replay(sources, costs, run=None, file=file, overrides=params, combine=None)
    inputs, symbols = replay.inputs, {}
    individual = (rules := inputs.rules).encode(replay.params)
    rules.notify_of_breach(individual)
    alone = replace(rules, constraints=()).pinned(individual)
    for name, read in inputs.symbols.items():
        candles, left_out = closed_bars(read, now, None, last_is_closed=closed)
        find_window(candles, alone.warmup, None, None)  # which refuses too few bars
        for finding in find_look_ahead(alone, candles.warming_up(alone.warmup), QUICK):
            notify(f"Do not trust these orders. {finding.explain()}")
        symbols[name] = Closed(candles, sources.start, left_out)
    decoded = rules.decode(individual)
    return Latest(inputs=inputs, rules=rules, params=decoded, costs=costs, symbols=symbols, now=now)


def require_same_markets(run: RunRecord, inputs: Inputs) -> None:
    """A run's evidence is about all its symbols together, and about no others."""
    traded = traded_symbols(inputs.symbols)
    if run.is_portfolio:
        pairs = {now: run.bars.members[name] for name, now in run.bars.match(traded).items()}
    else:
        found = {now: run.symbol(now, bars) if run.symbols else run for now, bars in traded.items()}
        pairs = {now: symbol.bars for now, symbol in found.items() if symbol}
    kept = {id(bars) for bars in pairs.values()}
    if not len(kept) == len(traded) == len(run.traded):
        stored = run.bars.members or {name: each.bars for name, each in run.symbols.items()}
        lost = [name for name, bars in stored.items() if id(bars) not in kept]
        changes = other_symbols(lost, traded.keys() - pairs.keys()) or f"It had only {run.source}."
        raise InputError(
            f"These are not the symbols of the run in {run.folder}. {changes} Give "
            f"{data_flag(run)} the run's own, or search these with optimize."
        )
    for now, bars in pairs.items():
        if SeriesMatcher(traded[now]).matches(bars.sample, run.bar_length) is False:
            raise InputError(
                f"{traded[now].source} has other prices than {bars.source} had in the run in "
                f"{run.folder}, so it is another market. Give the run's own, or search this one "
                "with optimize."
            )


def closed_bars(
    candles: Candles, now: int, end: Moment | None, *, last_is_closed: bool
) -> tuple[Candles, int | None]:
    """Those up to `end` that have closed by the clock, and the time of one that may not have.

    An open bar's signal could still vanish.
    """
    if end is not None:
        candles = candles.head(find_window(candles, 0, None, end).last + 1)
    count = int(np.searchsorted(candles.ends, now, side="right"))
    if count == len(candles):
        return candles, None
    # A date may be that of a week's last day, or of a day that began before midnight in UTC.
    earliest = candles.ends[count] - candles.bar_length - DAY
    opened = candles.times[count] if candles.dates is None else earliest
    if count and count == len(candles) - 1 and opened <= now:
        return (candles, None) if last_is_closed else (candles.head(count), int(candles.times[-1]))
    first, clock = format_instant(candles.times[count]), format_instant(now - now % MINUTE)
    late = len(candles) - count
    # No feed has bars that have yet to open, so the times are wrong, the earlier ones too.
    raise InputError(
        f"{candles.source} has {late:,} {'bar' if late == 1 else 'bars'} from {first} on, which "
        f"cannot have closed by {clock}. Check the clock, the zone ({spell('tz')}), and whether "
        f"each time is a bar's open or its end ({spell('stamps')})."
    )


def _check_length(candles: Candles, run: RunRecord) -> None:
    length = run.bar_length
    if len(candles) > 1 and candles.bar_length != length:
        wanted = format_duration(length)
        finer = is_multiple(length, candles.bar_length)
        raise InputError(
            f"The run in {run.folder} traded bars of {wanted}, but {candles.source} has bars of "
            f"{format_duration(candles.bar_length)}, on which its parameters mean something else. "
            + (f"Add {spell('timeframe', wanted)}." if finer else f"Give it bars of {wanted}.")
        )


def _as_in_run(candles: Candles, stored: BarsRecord, bar_length: int) -> Candles:
    """Without history that the run did not have, which would change its averages.

    A portfolio's symbols get the run's names, which decide ties.
    """
    if not isinstance(candles, Panel):
        skipped = int(np.searchsorted(candles.times, instant_of(stored.first)))
        candles = candles.at_length(bar_length)
        return candles.take(slice(skipped, None)) if 0 < skipped < len(candles) else candles
    names = {now: name for name, now in stored.match(candles.members).items()}
    lost, new = stored.members.keys() - names.values(), candles.members.keys() - names.keys()
    if lost or new:
        changes = other_symbols(lost, new)
        notify(f"These are not the run's symbols, so this is another portfolio. {changes}")
    members = {
        names.get(now, now): _as_in_run(
            own, stored.members.get(names.get(now, ""), stored), bar_length
        )
        for now, own in candles.members.items()
    }
    with withholding():  # all was said when the bars were first joined
        return join(members, candles.source).warming_up(stored.warmup)


def _find_start(
    candles: Candles, run: RunRecord, symbol: SymbolRecord, warmup: int, *, same_bars: bool
) -> str | None:
    """The run's first traded bar, if the bars reach back that far."""
    began = symbol.train[0]
    if candles.times[-1] < instant_of(began):
        raise InputError(
            f"{candles.source} ends at {format_instant(candles.times[-1])}, before the run in "
            f"{run.folder} began to trade, at {began}. Give it later bars."
        )
    advice = f"all the bars that the run had, from {symbol.bars.first} on"
    if len(candles) < (needed := max(warmup := candles.first_after(warmup), 1) + 1):
        raise InputError(
            f"The winner needs {needed:,} closed bars for its first signal, but {candles.source} "
            f"has only {len(candles):,}. Give it more, at best {advice}."
        )
    if candles.times[warmup] > instant_of(began):
        notify(
            f"{candles.source} does not reach back to the run's start, so the replay begins flat "
            f"at {format_instant(candles.times[warmup])}, not at {began}. The position may differ "
            f"from the run's own. To be sure of it, give it {advice}."
        )
        return None
    if not same_bars:
        files = " or ".join(each.source for each in (candles, *candles.others.values()))
        notify(
            f"{files} does not begin with the very bars of the run in {run.folder}, so "
            "the position may differ from the run's own. Check that it is the same symbol, and "
            f"give it {advice}."
        )
    return began


def _check_replay(run: RunRecord, symbol: SymbolRecord, rules: Rules, bars: Candles | None) -> None:
    """`bars` are the run's own, if the latest begin with them."""
    if bars is None and not run.has_rules(rules):
        raise InputError(
            f"The rules of {rules.name} have another digest than in the run in {run.folder}, as an "
            "@indicator has under another Python, and only the run's own bars can show that they "
            f"are the same. Give it all of those, from {symbol.bars.first} on."
        )
    if bars is not None and (change := replay_change(run, symbol, rules, bars)):
        raise InputError(f"{change} {_RESTORE}")
