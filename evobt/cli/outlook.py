"""What a run's winner wants on the latest bars, for people and for programs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from time import time_ns
from typing import Any

from rich.text import Text

from backtest.next_orders import Entry as EntryOrder
from backtest.next_orders import NextOrders, find_intent
from evobt.api.replay import as_searched
from evobt.api.signal import (
    check_length,
    closed_bars,
    find_start,
    from_run_start,
    has_opened,
    note_staleness,
)
from evobt.cli.inputs import Sources, settle_inputs
from evobt.config.envfile import Entry
from evobt.views.format import facts, format_count, format_span, page, paragraph
from ohlcv.candles import Candles
from ohlcv.support.errors import InputError
from ohlcv.timeframes import format_duration
from optimizer.pareto import stored_member
from optimizer.storage.code import may_be_runs
from optimizer.storage.reading import StoredRun, StoredSymbol, read_run
from optimizer.storage.restore import replay_change
from optimizer.validation.storage import describe_verdict
from strategy.rules import Rules

_RESTORE = "Restore the strategy, or search again."
_NO_ORDERS = "evobt places no orders. This is what the backtest would do next."
_REASONS = {"signal": "its exit rule holds", "time": "its time is up"}


@dataclass(frozen=True)
class Outlook:
    run: StoredRun
    candles: Candles
    intent: NextOrders
    anchored: bool  # whether the replay began where the run did
    open_passed: bool  # whether the bar that the order is for has opened already

    def to_dict(self) -> dict[str, Any]:
        return {
            "run": str(self.run.folder),
            "strategy": self.run.strategy_name,
            "data": self.candles.source,
            "simulated": self.candles.simulated,
            "timeframe": format_duration(self.candles.bar_length),
            **({"member": self.run.member} if self.run.member else {}),
            "params": dict(self.run.params),
            "from_run_start": self.anchored,
            "open_passed": self.open_passed,
            **self.intent.to_dict(),
        }

    def describe(self) -> list[Text]:
        intent, candles = self.intent, self.candles
        which = f"member {self.run.member} of the front" if self.run.member else "the winner"
        setting = {
            "Strategy": f"{self.run.strategy_name}, {which} in {self.run.folder}",
            **({"Verdict": verdict} if (verdict := describe_verdict(self.run)) else {}),
            "Data": f"{candles.source}, replayed from {intent.start}",
            "Last bar": f"{intent.last_bar} ({format_span(candles.bar_length)}), which closed at "
            f"a price of {_price(intent.close)}",
        }
        wish = {**_position(intent), "Next open": _order(intent), **_cooldown(intent)}
        if self.open_passed and intent.order.action != "none":
            wish["Too late"] = "the open that this order is for has passed"
        if intent.position and not intent.order.reason:
            wish |= _levels(intent)
        orders = map(_entry, intent.entries)
        blocks = (facts(block, width=len("Next open  ")) for block in (setting, wish, *orders))
        return page(*blocks, paragraph(_NO_ORDERS, "dim"))


def find_outlook(
    folder: str,
    flags: Mapping[str, Entry],
    reading: Mapping[str, Any],
    sources: Sources,
    *,
    member: int | None = None,
    closed: bool = False,
) -> Outlook:
    run, now = read_run(folder), time_ns()  # before the bars are read, which may take a while
    picked = stored_member(run, member)
    if "ticker" in run.data_options:
        # A start with no end asks the store for the latest bars, not only for the run's.
        flags = {**flags, "start": Entry(run.train[0], str(run.folder / "run.json"))}
    _, inputs = settle_inputs(flags, reading, run, sources)
    rules, candles = inputs.rules, inputs.candles
    check_length(candles, run, run.bar_length)
    if not may_be_runs(run, inputs.strategy, rules):
        raise InputError(
            f"The rules of {rules.name} are not those that the run in {run.folder} searched, so "
            f"its winner does not apply to them. {_RESTORE}"
        )
    rules = as_searched(as_searched(rules, run), picked)
    individual = rules.encode(picked.params)
    past = run.symbol(next(iter(inputs.symbols)), candles) or run
    given = from_run_start(candles.at_length(run.bar_length), past)
    candles = closed_bars(given, now, last_is_closed=closed)
    own = past.bars.restore(given)  # the run may have had the bar that is left out
    warmup = rules.pinned(individual).warmup
    first = find_start(candles, run, past, warmup, same_bars=own is not None)
    _check_replay(run, past, rules, own)
    left_out, opened = len(candles) < len(given), has_opened(candles, now)
    note_staleness(candles, now, opened=opened and not left_out)
    intent = find_intent(rules, candles, individual, start=first, costs=run.costs)
    return Outlook(picked, candles, intent, first is not None, opened or left_out)


def _check_replay(run: StoredRun, past: StoredSymbol, rules: Rules, bars: Candles | None) -> None:
    """`bars` are the run's own, if the latest begin with them."""
    if bars is None and not run.has_rules(rules):
        raise InputError(
            f"The rules of {rules.name} have another digest than in the run in {run.folder}, as an "
            "@indicator has under another Python, and only the run's own bars can show that they "
            f"are the same. Give it all of those, from {past.span[0]} on."
        )
    if bars is not None and (change := replay_change(run, past, rules, bars)):
        raise InputError(f"{change} {_RESTORE}")


def _price(value: float) -> str:
    return f"{value:.8g}"


def _position(intent: NextOrders) -> dict[str, str]:
    lines = {"Position": "flat"}
    if held := intent.position:
        lines["Position"] = (
            f"{held.side} since {held.entry_time} at {_price(held.entry_price)}, held for "
            f"{format_count(held.bars_held, 'bar')}"
        )
    if left := intent.last_exit:
        lines["Exited"] = f"a {left.side} in the last bar, at {_price(left.price)} ({left.reason})"
    return lines


def _order(intent: NextOrders) -> str:
    order, steps = intent.order, []
    if intent.position and order.reason:
        steps.append(f"exit the {intent.position.side} ({_REASONS[order.reason]})")
    if order.side == "both":
        steps.append("place both orders below; the first to fill cancels the other")
    elif order.action == "place":
        steps.append("place the order below")
    elif order.side:
        steps.append(f"enter {order.side}")
    words = ", then ".join(steps) or "no order"
    return f"reverse: {words}" if order.action == "reverse" else words


def _cooldown(intent: NextOrders) -> dict[str, str]:
    bars = format_count(intent.cooldown, "bar")
    return {"Cooldown": f"no position in the next {bars}"} if intent.cooldown else {}


def _entry(entry: EntryOrder) -> dict[str, str]:
    how = "at the market"
    if entry.price is not None:
        how = f"on a {entry.kind} order at {_price(entry.price)}, for the next bar only"
    lines = {"Entry": f"{entry.side} {how}", "Size": f"{100 * entry.size:.4g}% of equity"}
    lines |= _levels(entry)
    if entry.assumed_fill is not None:
        lines["Assumes"] = f"a fill at {_price(entry.assumed_fill)}; another moves these levels"
    return lines


def _levels(levels: NextOrders | EntryOrder) -> dict[str, str]:
    stop, target = ("none" if x is None else _price(x) for x in (levels.stop, levels.target))
    trail = "" if levels.trail is None else f", with a trail of {_price(levels.trail)} included"
    return {"Stop": stop + trail, "Target": target}
