"""What `evobt signal` prints."""

from __future__ import annotations

from rich.text import Text

from backtest.next_orders import Entry, NextOrders, RungOrder
from evobt.api.signal import AnySignal, PortfolioSignal, Signal, Signals
from evobt.views.format import format_count
from evobt.views.terminal import facts, page, paragraph
from ohlcv.timeframes import format_span, parse_timeframe

NO_ORDERS = "evobt places no orders. This is what the backtest would do next."
_REASONS = {"signal": "its exit rule holds", "time": "its time is up"}
_UNFILLED = {"no_slot": "No slot", "no_money": "No money"}


def describe_signal(found: AnySignal, verdict: str | None) -> list[Text]:
    lines = (facts(block, width=len("Next open  ")) for block in signal_blocks(found, verdict))
    return page(*lines, paragraph(NO_ORDERS, "dim"))


def signal_html(found: AnySignal) -> str:
    """For a notebook."""
    from backtest.plots.notebook import TEMPLATE

    rows = [list(line) for block in signal_blocks(found) for line in block.items()]
    return TEMPLATE.render(tables=[("", rows)], footnotes=[NO_ORDERS], notices=found.notices)


def signal_blocks(found: AnySignal, verdict: str | None = None) -> list[dict[str, str]]:
    """Groups of labelled lines, for any medium. The first says what was replayed."""
    which = f"member {found.member} of the front" if found.member else "the winner"
    values = ", ".join(f"{name}={value}" for name, value in found.params.items())
    given = "with the rule below" if found.rule else f"with {values or 'no parameters'}"
    whose = f"{which} in {found.run}" if found.run else given
    lines = {"Strategy": f"{found.strategy}, {whose}", "Rule": found.rule, "Verdict": verdict}
    heading = {label: text for label, text in lines.items() if text}
    if not isinstance(found, Signals):
        return _account(found, heading)
    each = (_account(own, {"Symbol": name}) for name, own in found.symbols.items())
    return [
        heading,
        *(block for setting, state, *rest in each for block in (setting | state, *rest)),
    ]


def _account(found: Signal | PortfolioSignal, heading: dict[str, str]) -> list[dict[str, str]]:
    account, span = found.account, format_span(parse_timeframe(found.timeframe))
    source = f"{found.source} (simulated)" if found.simulated else found.source
    setting = heading | {
        "Data": f"{source}, replayed from {found.start}",
        "Last bar": f"{found.last_bar} ({span})",
        "Account": f"an equity of {account.equity:,.2f}, for which all units are sized",
    }
    if isinstance(found, Signal):
        setting["Last bar"] += f", which closed at a price of {_number(found.close)}"
        return [setting, *_symbol(found, found)]
    setting["Slots"] = f"{account.positions} of {account.max_positions} are taken"
    return [setting, *_portfolio(found)]


def _portfolio(found: PortfolioSignal) -> list[dict[str, str]]:
    """A block for each symbol with a position or an order, and the others' names."""
    blocks, rest = [], {}
    for name, own in found.symbols.items():
        if own.position or own.entries or own.last_exit:
            state, *entries = _symbol(own, found)
            blocks += [{"Symbol": f"{name}, last at {_number(own.close)}", **state}, *entries]
    for cause, label in _UNFILLED.items():
        if names := [name for name, own in found.symbols.items() if own.unfilled == cause]:
            rest[label] = ", ".join(names)
    return [*blocks, rest] if blocks or rest else [{"Orders": "none, and no position is open"}]


def _symbol(own: NextOrders, found: Signal | PortfolioSignal) -> list[dict[str, str]]:
    # Orders with a price rest during the next bar, wherever market orders fill.
    resting = own.order.action == "adjust" and all(rung.price is not None for rung in own.rungs)
    moment = "open" if resting else found.fill
    state = {**_position(own), "Next open" if moment == "open" else "At close": _order(own)}
    if own.unfilled:
        state["Signal"] = f"to enter, but there is {_UNFILLED[own.unfilled].lower()} for it"
    if own.cooldown:
        state["Cooldown"] = f"no position in the next {format_count(own.cooldown, 'bar')}"
    if found.open_passed and own.order.action != "none":
        state["Too late"] = f"the {moment} that this order is for has passed"
    if own.position and not own.order.reason:
        state |= _levels(own) | _rungs(own)
    return [state, *map(_entry, own.entries)]


def _number(value: float) -> str:
    return f"{value:.8g}"


def _units(units: float) -> str:
    return f"{_number(units)} {'unit' if units == 1 else 'units'}"


def _position(own: NextOrders) -> dict[str, str]:
    lines = {"Position": "flat"}
    if held := own.position:
        lines["Position"] = (
            f"{held.side} since {held.entry_time} at {_number(held.entry_price)}, held for "
            f"{format_count(held.bars_held, 'bar')}"
        )
        lines["Holds"] = _units(held.units)
    if left := own.last_exit:
        lines["Exited"] = f"a {left.side} in the last bar, at {_number(left.price)} ({left.reason})"
    return lines


def _order(own: NextOrders) -> str:
    order, steps = own.order, []
    if own.position and order.reason:
        steps.append(f"exit the {own.position.side} ({own.exit_name or _REASONS[order.reason]})")
    if order.side == "both":
        steps.append("place both orders below; the first to fill cancels the other")
    elif order.action == "place":
        steps.append("place the order below")
    elif order.action == "adjust":
        steps.append("keep the position, and place the orders below for one bar")
    elif order.side:
        steps.append(f"enter {order.side}")
    words = ", then ".join(steps) or "no order"
    return f"reverse: {words}" if order.action == "reverse" else words


def _entry(entry: Entry) -> dict[str, str]:
    how = _how(entry) + ("" if entry.price is None else ", for the next bar only")
    how += f" ({entry.name})" if entry.name else ""
    size = f"{100 * entry.size:.4g}% of equity, {_units(entry.units)}"
    lines = {"Entry": f"{entry.side} {how}", "Size": size} | _levels(entry) | _rungs(entry)
    if entry.assumed_fill is not None:
        lines["Assumes"] = f"a fill at {_number(entry.assumed_fill)}; another moves these levels"
    return lines


def _how(order: Entry | RungOrder) -> str:
    if order.price is None:
        return "at the market"
    return f"on a {order.kind} order at {_number(order.price)}"


def _rungs(own: NextOrders | Entry) -> dict[str, str]:
    def words(rung: RungOrder) -> str:
        units = _units(rung.units) if rung.units else "less than a lot"
        return f"{rung.action} {units} {_how(rung)}"

    lines = {f"Order {number}": words(rung) for number, rung in enumerate(own.rungs, 1)}
    if own.unfunded:
        lines["No money"] = f"to {' or to '.join(map(words, own.unfunded))}, so that has no order"
    return lines


def _levels(levels: NextOrders | Entry) -> dict[str, str]:
    stop, target = ("none" if x is None else _number(x) for x in (levels.stop, levels.target))
    trail = "" if levels.trail is None else f", with a trail of {_number(levels.trail)} included"
    return {"Stop": stop + trail, "Target": target}
