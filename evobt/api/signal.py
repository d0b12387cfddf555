"""`signal`: the orders that a winner, or any parameters, want after the latest closed bar."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from time import time_ns
from typing import Any, Literal, TypeAlias, cast

import numpy as np

from backtest.costs import Costs
from backtest.next_orders import Account, NextOrders, find_next_orders
from backtest.window import Moment
from evobt.api.hints import spell
from evobt.api.inputs import Data, Sources, Symbols, check_params, make_costs
from evobt.api.latest import Closed, Latest, open_chosen, open_latest
from evobt.api.runs import RunOrFolder, stored_with
from features.genes.domain import Param
from ohlcv.candles import Candles
from ohlcv.instrument_tables import InstrumentSpec, read_instruments
from ohlcv.loader import DataSpec
from ohlcv.panel import ALONE, Panel, each_symbol
from ohlcv.support.errors import InputError
from ohlcv.support.notices import collecting, grouping, name_some, notify
from ohlcv.timeframes import DAY, MINUTE, format_duration, format_instant, format_span
from ohlcv.times.periods import SATURDAY, trading_weekdays, weekdays
from ohlcv.times.sessions import closed_until
from optimizer.options import flag
from optimizer.storage.schema import RunRecord
from optimizer.storage.tables import ParamsFile
from strategy.loader import StrategySpec, stop_if_loading


class _Shown:
    def _repr_html_(self) -> str:
        from evobt.views.signal import signal_html

        return signal_html(cast("AnySignal", self))


@dataclass(frozen=True, kw_only=True)
class _Replayed(_Shown):
    run: Path | None  # None for parameters that are no stored run's
    strategy: str
    source: str
    simulated: bool
    timeframe: str
    member: int | None  # of the Pareto front, if one stands in for the winner
    params: Mapping[str, Param]
    rule: str | None = None  # a discovery's, in words, which `params` only encode
    from_run_start: bool  # whether the replay began where the run did
    open_passed: bool  # whether the bar that the order is for has opened already
    fill: Literal["open", "close"]  # where market orders fill: at the next open, or the last close
    account: Account
    notices: tuple[str, ...]

    def _describe(self, orders: Mapping[str, Any]) -> dict[str, Any]:
        return {
            "run": self.run and str(self.run),
            "strategy": self.strategy,
            "data": self.source,
            "simulated": self.simulated,
            "timeframe": self.timeframe,
            **({"member": self.member} if self.member else {}),
            "params": dict(self.params),
            **({"rule": self.rule} if self.rule else {}),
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


@dataclass(frozen=True, kw_only=True)
class Signals(_Shown):
    """Those of symbols that are traded apart, each on an account of its own."""

    run: Path | None
    strategy: str
    member: int | None
    params: Mapping[str, Param]
    rule: str | None = None
    symbols: Mapping[str, Signal]
    notices: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """What `evobt signal --json` prints."""
        each = {name: own.to_dict() for name, own in self.symbols.items()}
        first = next(iter(each.values()))
        shared = {key: first[key] for key in first if key in _SHARED}
        symbols = {n: {k: own[k] for k in own if k not in shared} for n, own in each.items()}
        return shared | {"symbols": symbols, "notices": list(self.notices)}


AnySignal: TypeAlias = Signal | PortfolioSignal | Signals
_SHARED = ("run", "strategy", "timeframe", "member", "params", "rule", "fill", "notices")


def signal(
    run: RunOrFolder | None = None,
    data: Symbols = None,
    *,
    member: int | None = None,
    strategy: StrategySpec | None = None,
    params: Mapping[str, object] | None = None,
    universe: DataSpec | None = None,
    others: Mapping[str, Data] | None = None,
    closed: bool = False,
    max_positions: int | None = None,
    instruments: InstrumentSpec | None = None,
    start: Moment | None = None,
    fee_bp: float | None = None,
    slippage_bp: float | None = None,
    maker_fee_bp: float | None = None,
    taker_fee_bp: float | None = None,
    long_rate_pct: float | None = None,
    short_rate_pct: float | None = None,
    capital: float | None = None,
) -> AnySignal:
    """What a stored run's winner wants now, or else a `strategy` with `params`. No order is placed.

    `data` is the latest bars, by default the run's own source as it is now. With `closed`, the
    last bar counts as finished, whatever the clock says. The options after that are those of
    `backtest`, and a run has its own.
    """
    stop_if_loading("signal")
    closed = flag("closed", closed)
    costs = {
        "fee_bp": fee_bp,
        "slippage_bp": slippage_bp,
        "maker_fee_bp": maker_fee_bp,
        "taker_fee_bp": taker_fee_bp,
        "long_rate_pct": long_rate_pct,
        "short_rate_pct": short_rate_pct,
        "capital": capital,
    }
    given = Sources(strategy=strategy, data=data, universe=universe, others=others)
    if run is not None:
        own: dict[str, object] = {"params": params, "max_positions": max_positions, **costs}
        own |= {"instruments": instruments, "start": start}
        refuse_beside_run([spell(name) for name, value in own.items() if value is not None])
        return find_signal(*stored_with(run, given, "signal"), member=member, closed=closed)
    if strategy is None:
        raise InputError("signal needs a run, or else strategy= with params=.")
    if member is not None:
        raise InputError("member= picks from a run's front. Give the run, or leave it out.")
    given = replace(
        given, start=start, max_positions=max_positions, instruments=read_instruments(instruments)
    )
    chosen = make_costs(**{name: value for name, value in costs.items() if value is not None})
    return find_chosen_signal(given, chosen, params=check_params(params), closed=closed)


def refuse_beside_run(options: list[str]) -> None:
    if options:
        raise InputError(
            f"A run's signal is that of its own parameters, costs and dates, so it takes no "
            f"{options[0]}. Leave that out, or give {spell('strategy')} and {spell('params')} in "
            "place of the run."
        )


def find_signal(run: RunRecord, given: Sources, *, member: int | None, closed: bool) -> AnySignal:
    with collecting() as notices:
        return signal_of(open_latest(run, given, time_ns(), member=member, closed=closed), notices)


def find_chosen_signal(
    sources: Sources,
    costs: Costs,
    *,
    file: ParamsFile | None = None,
    params: Mapping[str, object],
    closed: bool,
) -> AnySignal:
    """Of parameters that are no run's."""
    with collecting() as notices:
        latest = open_chosen(sources, costs, time_ns(), file=file, params=params, closed=closed)
        return signal_of(latest, notices)


def signal_of(latest: Latest, notices: list[str]) -> AnySignal:
    """`notices` are being collected."""
    found = {}
    with grouping({name: own.candles.source for name, own in latest.symbols.items()}) as about:
        for name, own in latest.symbols.items():
            with about(name):
                found[name] = _signal(latest, own)
    first, *rest = (replace(own, notices=tuple(notices)) for own in found.values())
    if not rest:
        return first
    return Signals(
        run=first.run,
        strategy=first.strategy,
        member=first.member,
        params=first.params,
        rule=first.rule,
        symbols={name: own for name, own in found.items() if isinstance(own, Signal)},
        notices=first.notices,
    )


def _signal(latest: Latest, own: Closed) -> Signal | PortfolioSignal:
    rules, run, now, candles = latest.rules, latest.run, latest.now, own.candles
    if own.left_out is not None:
        notify(
            f"The last bar, at {format_instant(own.left_out)}, may not have closed by "
            f"{format_instant(now - now % MINUTE)}, so it is left out. Any order below is then for "
            "that bar's open, which has passed. If its session has closed, add "
            f"{spell('closed', True)}, or name the time with {spell('session_close')}."
        )
    left_out, opened = own.left_out is not None, _has_opened(candles, now)
    _note_staleness(candles, now, opened=opened and not left_out)
    account, orders = find_next_orders(
        rules, candles, rules.encode(latest.params), start=own.start, costs=latest.costs
    )
    replayed = _Replayed(
        run=run.folder if run else None,
        strategy=rules.name,
        source=candles.source,
        simulated=candles.simulated,
        timeframe=format_duration(candles.bar_length),
        member=run.member if run else None,
        params=dict(latest.params),
        rule=latest.rule,
        from_run_start=run is not None and own.start is not None,
        open_passed=opened or left_out,
        fill="close" if rules.sides[0].fills_at_close else "open",
        account=account,
        notices=(),
    )
    if not isinstance(candles, Panel):
        return Signal(**vars(orders[ALONE]), **vars(replayed))
    _note_symbols(candles, orders)
    start, last_bar = next(iter(orders.values())).start, format_instant(candles.times[-1])
    return PortfolioSignal(start=start, last_bar=last_bar, symbols=orders, **vars(replayed))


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
