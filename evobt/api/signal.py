"""`signal`: the orders that a run's winner wants after the latest closed bar."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from time import time_ns
from typing import Any, Literal

import numpy as np

from backtest.next_orders import Account, NextOrders, find_next_orders
from evobt.api.hints import spell
from evobt.api.inputs import Data, Sources
from evobt.api.runs import RunOrFolder, admit_params, open_run, record_of
from features.genes.domain import Param
from ohlcv.candles import Candles
from ohlcv.loader import DataSpec
from ohlcv.panel import ALONE, Panel, each_symbol, join
from ohlcv.support.errors import InputError
from ohlcv.support.notices import collecting, name_some, notify, withholding
from ohlcv.timeframes import DAY, MINUTE, format_duration, format_instant, format_span
from ohlcv.times.periods import SATURDAY, is_multiple, trading_weekdays, weekdays
from ohlcv.times.sessions import closed_until
from optimizer.options import flag
from optimizer.run import Run, solution_of
from optimizer.storage.bars import BarsRecord, instant_of, other_symbols
from optimizer.storage.code import may_be_runs
from optimizer.storage.restore import replay_change
from optimizer.storage.schema import RunRecord, SymbolRecord
from optimizer.storage.tables import stored_member
from strategy.loader import StrategySpec, stop_if_loading
from strategy.rules import Rules

_RESTORE = "Restore the strategy, or search again."


@dataclass(frozen=True, kw_only=True)
class _Replayed:
    run: Path
    strategy: str
    source: str
    simulated: bool
    timeframe: str
    member: int | None  # of the Pareto front, if one stands in for the winner
    params: Mapping[str, Param]
    from_run_start: bool  # whether the replay began where the run did
    open_passed: bool  # whether the bar that the order is for has opened already
    fill: Literal["open", "close"]  # where market orders fill: at the next open, or the last close
    account: Account
    notices: tuple[str, ...]

    def _describe(self, orders: Mapping[str, Any]) -> dict[str, Any]:
        return {
            "run": str(self.run),
            "strategy": self.strategy,
            "data": self.source,
            "simulated": self.simulated,
            "timeframe": self.timeframe,
            **({"member": self.member} if self.member else {}),
            "params": dict(self.params),
            "from_run_start": self.from_run_start,
            "open_passed": self.open_passed,
            "fill": self.fill,
            "account": asdict(self.account),
            **orders,
            "notices": list(self.notices),
        }


@dataclass(frozen=True, kw_only=True)
class Signal(_Replayed, NextOrders):
    """The position after the last closed bar, and the orders for the next."""

    def to_dict(self) -> dict[str, Any]:
        """What `evobt signal --json` prints."""
        orders = NextOrders(**{each.name: getattr(self, each.name) for each in fields(NextOrders)})
        return self._describe(orders.to_dict())


@dataclass(frozen=True, kw_only=True)
class PortfolioSignal(_Replayed):
    """The same for each symbol of an account. It has no `order`, which would be only one's."""

    start: str
    last_bar: str  # the account's
    symbols: Mapping[str, NextOrders]

    def to_dict(self) -> dict[str, Any]:
        """What `evobt signal --json` prints."""
        symbols = {name: each.to_dict() for name, each in self.symbols.items()}
        return self._describe({"from": self.start, "last_bar": self.last_bar, "symbols": symbols})


def signal(
    run: RunOrFolder,
    data: Data | None = None,
    *,
    member: int | None = None,
    strategy: StrategySpec | None = None,
    universe: DataSpec | None = None,
    others: Mapping[str, Data] | None = None,
    closed: bool = False,
) -> Signal | PortfolioSignal:
    """What a stored run's winner wants now. No order is placed.

    `data` is the latest bars, by default the run's own source as it is now. With `closed`, the
    last bar counts as finished, whatever the clock says.
    """
    stop_if_loading("signal")
    record = record_of(run, "signal")
    if strategy is None and isinstance(run, Run):
        strategy = solution_of(run).study.strategy
    given = Sources(strategy=strategy, data=data, universe=universe, others=others)
    return find_signal(record, given, member=member, closed=flag("closed", closed))


def find_signal(
    run: RunRecord, given: Sources, *, member: int | None, closed: bool
) -> Signal | PortfolioSignal:
    now = time_ns()  # before the bars are read, which may take a while
    with collecting() as notices:
        picked = stored_member(run, member)
        inputs = open_run(run, given, exact=False, latest=True)
        rules, candles = inputs.rules, inputs.candles
        _check_length(candles, run)
        if not may_be_runs(run, inputs.strategy, rules):
            raise InputError(
                f"The rules of {rules.name} are not those that the run in {run.folder} searched, "
                f"so its winner does not apply to them. {_RESTORE}"
            )
        rules = admit_params(admit_params(rules, run), picked)
        individual = rules.encode(picked.params)
        symbol = run.symbol(next(iter(inputs.symbols)), candles) or run
        latest = _as_in_run(candles, symbol.bars, run.bar_length)
        candles = _closed_bars(latest, now, last_is_closed=closed)
        own = symbol.bars.restore(latest)  # the run may have had the bar that is left out
        warmup = rules.pinned(individual).warmup
        first = _find_start(candles, run, symbol, warmup, same_bars=own is not None)
        _check_replay(run, symbol, rules, own)
        left_out, opened = len(candles) < len(latest), _has_opened(candles, now)
        _note_staleness(candles, now, opened=opened and not left_out)
        account, orders = find_next_orders(rules, candles, individual, start=first, costs=run.costs)
        if isinstance(candles, Panel):
            _note_symbols(candles, orders)
    replayed = _Replayed(
        run=run.folder,
        strategy=run.rules.name,
        source=candles.source,
        simulated=candles.simulated,
        timeframe=format_duration(candles.bar_length),
        member=picked.member,
        params=dict(picked.params),
        from_run_start=first is not None,
        open_passed=opened or left_out,
        fill="close" if rules.sides[0].fills_at_close else "open",
        account=account,
        notices=tuple(notices),
    )
    if not isinstance(candles, Panel):
        return Signal(**vars(orders[ALONE]), **vars(replayed))
    start, last_bar = next(iter(orders.values())).start, format_instant(candles.times[-1])
    return PortfolioSignal(start=start, last_bar=last_bar, symbols=orders, **vars(replayed))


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


def _closed_bars(candles: Candles, now: int, *, last_is_closed: bool) -> Candles:
    """The bars that have closed by the clock. An open one's signal could still vanish."""
    count = int(np.searchsorted(candles.ends, now, side="right"))
    if count == len(candles):
        return candles
    first, clock = format_instant(candles.times[count]), format_instant(now - now % MINUTE)
    # A date may be that of a week's last day, or of a day that began before midnight in UTC.
    earliest = candles.ends[count] - candles.bar_length - DAY
    opened = candles.times[count] if candles.dates is None else earliest
    if count and count == len(candles) - 1 and opened <= now:
        if last_is_closed:
            return candles
        notify(
            f"The last bar, at {first}, may not have closed by {clock}, so it is left out. Any "
            "order below is then for that bar's open, which has passed. If its session has "
            f"closed, add {spell('closed', True)}, or name the time with {spell('session_close')}."
        )
        return candles.head(count)
    late = len(candles) - count
    # No feed has bars that have yet to open, so the times are wrong, the earlier ones too.
    raise InputError(
        f"{candles.source} has {late:,} {'bar' if late == 1 else 'bars'} from {first} on, which "
        f"cannot have closed by {clock}. Check the clock, the zone ({spell('tz')}), and whether "
        f"each time is a bar's open or its end ({spell('stamps')})."
    )


def _has_opened(candles: Candles, now: int) -> bool:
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


def _note_staleness(candles: Candles, now: int, *, opened: bool) -> None:
    """`opened` is whether the order's bar is known to have opened, with no notice of that yet."""
    closed = int(candles.ends[-1])
    if opened and (candles.dates is not None or now >= closed + candles.bar_length):
        age = now - closed
        notify(
            f"The bars are stale: the last of {candles.source} closed by {format_instant(closed)}, "
            f"{format_span(age - age % MINUTE or age)} ago. If the market has traded since, the "
            "open that this order is for has passed. Get fresh bars."
        )
    for name, other in each_symbol(candles)[0].others.items():
        if len(other) and (ended := int(other.known[-1])) + other.bar_length <= closed:
            notify(
                f"The bars of {name} end at {format_instant(ended)}, before those of "
                f"{candles.source}. If its market has traded since, get fresh ones for "
                f"{spell('others')}."
            )


def _note_symbols(panel: Panel, orders: Mapping[str, NextOrders]) -> None:
    if ended := [name for name in panel.members if name not in orders]:
        notify(
            f"The bars of {name_some(ended)} ended over a week before the others'. The replay "
            "takes that for a delisting, and has left any position at the last close. If that "
            "market still trades, the orders here are wrong: get fresh bars."
        )
    if behind := [name for name in orders if panel.places[name][-1] < len(panel) - 1]:
        notify(
            f"There is no bar of {name_some(behind)} at {format_instant(panel.times[-1])}. Unless "
            "that market was closed, ranks, slots and orders may all be wrong: get fresh bars."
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
