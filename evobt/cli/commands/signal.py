"""`evobt signal`"""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer
from rich.text import Text

from evobt.cli import options
from evobt.cli.console import print_json, print_lines, working
from evobt.cli.flags import Flags, locate_run, takes
from evobt.views.terminal import facts, page, paragraph
from ohlcv.support.errors import InputError

if TYPE_CHECKING:
    from backtest.next_orders import Entry
    from evobt.api.signal import Signal

Folder = Annotated[
    str | None, typer.Argument(metavar="RUN", help="A run's folder, or its name in `runs`.")
]
Run = Annotated[str | None, options.flag("--run", "DIR", "The same as RUN.")]
Latest = Annotated[
    list[str] | None, options.flag("--data", "FILE", "The latest bars.", "the run's own source")
]
Closed = Annotated[
    bool, typer.Option("--closed", help="The last bar is finished, whatever the clock says.")
]

_NO_ORDERS = "evobt places no orders. This is what the backtest would do next."
_REASONS = {"signal": "its exit rule holds", "time": "its time is up"}


@takes(last=[options.ticker, options.reading])
def signal(
    flags: Flags,
    folder: Folder = None,
    run: Run = None,
    member: options.Member = None,
    data: Latest = None,
    universe: options.Universe = None,
    others: options.Others = None,
    strategy: options.StrategyAgain = None,
    closed: Closed = False,
    as_json: options.Json = False,
) -> None:
    """Say what a run's winner wants now. It places no orders.

    The bars are those of --data or --ticker, else the run's own source as it is now.
    """
    from evobt.api.signal import find_signal
    from optimizer.storage.schema import read_run
    from optimizer.storage.tables import stored_member
    from optimizer.storage.verdicts import describe_verdict

    with working() as messages:
        if folder and run:
            raise InputError("signal takes one run. Name it as RUN or with --run, not both.")
        if not (run := folder or run):
            raise InputError("signal needs a run's winner. Name its folder, as RUN or --run DIR.")
        record = read_run(locate_run(run))
        given = flags.sources(flags.replay_settings(record))
        found = find_signal(record, given, member=member, closed=closed)
    if as_json:
        print_json(found.to_dict() | {"notices": messages.notices})
    else:
        print_lines(_describe(found, describe_verdict(stored_member(record, member))))


def _describe(found: Signal, verdict: str | None) -> list[Text]:
    from evobt.views.format import format_count
    from ohlcv.timeframes import format_span, parse_timeframe

    which = f"member {found.member} of the front" if found.member else "the winner"
    setting = {
        "Strategy": f"{found.strategy}, {which} in {found.run}",
        **({"Verdict": verdict} if verdict else {}),
        "Data": f"{found.source}, replayed from {found.start}",
        "Last bar": f"{found.last_bar} ({format_span(parse_timeframe(found.timeframe))}), which "
        f"closed at a price of {_price(found.close)}",
    }
    state = {**_position(found), "Next open": _order(found)}
    if found.cooldown:
        state["Cooldown"] = f"no position in the next {format_count(found.cooldown, 'bar')}"
    if found.open_passed and found.order.action != "none":
        state["Too late"] = "the open that this order is for has passed"
    if found.position and not found.order.reason:
        state |= _levels(found)
    blocks = setting, state, *map(_entry, found.entries)
    width = len("Next open  ")
    return page(*(facts(block, width=width) for block in blocks), paragraph(_NO_ORDERS, "dim"))


def _price(value: float) -> str:
    return f"{value:.8g}"


def _position(found: Signal) -> dict[str, str]:
    from evobt.views.format import format_count

    lines = {"Position": "flat"}
    if held := found.position:
        lines["Position"] = (
            f"{held.side} since {held.entry_time} at {_price(held.entry_price)}, held for "
            f"{format_count(held.bars_held, 'bar')}"
        )
    if left := found.last_exit:
        lines["Exited"] = f"a {left.side} in the last bar, at {_price(left.price)} ({left.reason})"
    return lines


def _order(found: Signal) -> str:
    order, steps = found.order, []
    if found.position and order.reason:
        steps.append(f"exit the {found.position.side} ({_REASONS[order.reason]})")
    if order.side == "both":
        steps.append("place both orders below; the first to fill cancels the other")
    elif order.action == "place":
        steps.append("place the order below")
    elif order.side:
        steps.append(f"enter {order.side}")
    words = ", then ".join(steps) or "no order"
    return f"reverse: {words}" if order.action == "reverse" else words


def _entry(entry: Entry) -> dict[str, str]:
    how = "at the market"
    if entry.price is not None:
        how = f"on a {entry.kind} order at {_price(entry.price)}, for the next bar only"
    lines = {"Entry": f"{entry.side} {how}", "Size": f"{100 * entry.size:.4g}% of equity"}
    lines |= _levels(entry)
    if entry.assumed_fill is not None:
        lines["Assumes"] = f"a fill at {_price(entry.assumed_fill)}; another moves these levels"
    return lines


def _levels(levels: Signal | Entry) -> dict[str, str]:
    stop, target = ("none" if x is None else _price(x) for x in (levels.stop, levels.target))
    trail = "" if levels.trail is None else f", with a trail of {_price(levels.trail)} included"
    return {"Stop": stop + trail, "Target": target}
