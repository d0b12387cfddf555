"""Where the account, and not the rules, shaped a backtest: orders cut, dropped or ended early."""

from collections.abc import Iterator, Mapping

import numpy as np

from backtest.broker.account import FORGIVEN
from backtest.engines.numpy_series import Host
from backtest.readings import Readings
from backtest.records import SIDE_NAMES, FillKind, Reason, Records, Replay
from backtest.trades import real_units
from backtest.window import Window
from features.series import Series, constant
from ohlcv.candles import Candles, Flags, Floats
from ohlcv.instruments import Instrument
from ohlcv.panel import Panel, each_symbol
from ohlcv.support.notices import name_some
from ohlcv.timeframes import format_instant
from strategy.rules import Rules, Side

_MUCH, _MANY = 0.9, 0.1  # a size is cut if it got less than this; a notice takes so many trades
_ENOUGH = 20  # trades or signals; fewer may be chance


def remarks_on(readings: Readings) -> dict[str, str]:
    """Each by its subject, so that a run says it of one window only."""
    rules, replay, candles = readings.rules, readings.replay, readings.candles
    remarks: dict[str, str | None] = {}
    if isinstance(candles, Panel):
        remarks["early exits"] = _early_exits(replay, candles, readings.window)
        if rules.max_positions:
            remarks["idle slots"] = _idle_slots(rules, rules.slots(readings.genes), candles)
            remarks["order of names"] = _order_of_names(rules, replay)
    if rules.needs_account:
        remarks |= _cuts(readings)
    if not isinstance(candles, Panel):  # whose contributions count the dropped signals
        remarks["dropped"] = _dropped(replay)
        for side in () if rules.needs_account else rules.sides:
            capping = describe_capping(side, Host(candles), readings.genes, replay.trades)
            remarks[f"capped {side.direction}"] = capping and " ".join(capping)
    remarks |= _idle_rungs(rules, replay)
    remarks["liquidations"] = _liquidations(replay.trades)
    return {subject: text for subject, text in remarks.items() if text}


def describe_capping(
    side: Side, host: Host, genes: Mapping[str, float], trades: Records
) -> tuple[str, str] | None:
    """For one plain position: if `max_leverage` cut many of a side's trades, with the remedy."""
    own = trades[trades["direction"] == side.direction]
    if side.wanted_size is None or not len(own):
        return None
    signals = own["signal_bar"]
    wanted = host.series(side.wanted_size, genes)[signals]
    got = own["size"] / wanted
    if (share := (got < 1 - 1e-6).mean()) < _MANY:
        return None
    text = f"{share:.0%} of the {SIDE_NAMES[side.direction]} trades were cut to max_leverage"
    if side.risk is None:
        text += (
            f", which is 1 unless it is given. Their mean size was {own['size'].mean():.3g}, "
            f"where size asked for {wanted.mean():.3g}."
        )
        return text, "To borrow, give max_leverage."
    risk = host.series(side.risk, genes)[signals]
    text += (
        f", so a stop risked {np.mean(risk * got):.2%} of equity on average, where risk asked for "
        f"{risk.mean():.2%}."
    )
    return text, "Lower risk, widen the stop, or raise max_leverage."


def describe_cuts(rules: Rules, trades: Records) -> tuple[str, str] | None:
    """Where orders claim money: if many entries got much less than they asked for, with the remedy.

    An equal share of the account is cut whenever the other positions have won, which is no news.
    """
    sized = [side.direction for side in rules.sides if side.given_size or side.units]
    granted = trades["granted"][np.isin(trades["direction"], sized)]
    cut = granted < _MUCH
    if not len(granted) or cut.mean() < _MANY:
        return None
    text = (
        f"{cut.mean():.0%} of the entries were cut, on average to {granted[cut].mean():.0%} of "
        "what they asked for: by the money that was free, by max_leverage or the margin, or to "
        "whole lots."
    )
    return text, "Ask for less, use more capital, or to borrow, give max_leverage."


def _cuts(readings: Readings) -> Iterator[tuple[str, str]]:
    """A number of units is meant exactly, so one cut is news. A size is only ever approached."""
    others = readings.replay.trades
    for side in readings.rules.sides:
        if text := _cut_units(readings, side):
            others = others[others["direction"] != side.direction]
            yield f"units {side.direction}", text
        if text := _cut_adds(readings, side):
            yield f"adds {side.direction}", text
    if cut := describe_cuts(readings.rules, others):
        yield "sizes", " ".join(cut)


def _cut_units(readings: Readings, side: Side) -> str | None:
    own = readings.replay.trades["direction"] == side.direction
    if not (side.units and own.any()):
        return None
    trades, candles = readings.replay.trades[own], readings.candles
    symbols, asked = trades["symbol"], np.empty(len(trades))
    for symbol in np.unique(symbols).tolist():
        signals = trades["signal_bar"][symbols == symbol]
        asked[symbols == symbol] = readings.when_flat(symbol, signals).read(side.units)
    bought = readings.costs.capital * np.abs(readings.entries["units"][own])
    got = real_units(candles, symbols, bought)
    cut = _falls_short(got, asked, _lots(candles)[symbols], FORGIVEN)
    if not cut.any():
        return None
    worst = np.argmin(np.where(cut, got / asked, 1))
    return (
        f"{cut.sum():,} of the {len(trades):,} {SIDE_NAMES[side.direction]} entries got fewer "
        f"units than they asked for, at worst {got[worst]:,.6g} of {asked[worst]:,.6g}, because "
        "the account could not pay for more. Use more capital or fewer units, or check the margin "
        "and max_leverage."
    )


def _cut_adds(readings: Readings, side: Side) -> str | None:
    """A fill does not say which add it was, so it counts as cut only if it fits none of them."""
    replay, candles = readings.replay, readings.candles
    amounts = [rung.amount for rung in side.rungs if rung.adds]
    adds = replay.fills[replay.fills["kind"] == FillKind.ADD]
    adds = adds[replay.trades["direction"][adds["trade"]] == side.direction]
    if not len(adds) or any(amount.varies for amount in amounts):
        return None
    trades = replay.trades[adds["trade"]]
    got, first = (
        real_units(candles, trades["symbol"], readings.costs.capital * np.abs(fills["units"]))
        for fills in (adds, readings.entries[adds["trade"]])
    )
    anywhere = readings.when_flat(int(trades["symbol"][0]), trades["signal_bar"][:1])
    asked = np.array([anywhere.read(amount) * first for amount in amounts])
    short = _falls_short(
        got, asked, _lots(candles)[trades["symbol"]], FORGIVEN if side.units else 1 - _MUCH
    )
    cut = ~(~short & (got <= asked * (1 + FORGIVEN))).any(axis=0)
    if not cut.any() or (cut.mean() < _MANY and not side.units):
        return None
    return (
        f"{cut.sum():,} of the {len(adds):,} {SIDE_NAMES[side.direction]} adds were cut to the "
        "money that was free. Make the entry or the adds smaller, or check the margin and "
        "max_leverage."
    )


def _lots(candles: Candles) -> Floats:
    return np.array([(each.instrument or Instrument()).lot or 0 for each in each_symbol(candles)])


def _falls_short(got: Floats, asked: Floats, lots: Floats, share: float) -> Flags:
    """By over this share. Rounding down to whole lots takes less than one, and does not count."""
    return asked - got > np.maximum((1 - FORGIVEN) * lots, share * asked)


def _dropped(replay: Replay) -> str | None:
    if not (count := sum(int(book.position["no_money"]) for book in replay.books)):
        return None
    return (
        f"{count:,} {'signals were' if count > 1 else 'signal was'} not traded, because the order, "
        "or what the account could pay for, was under one lot. Use more capital, a larger size or "
        "a smaller lot."
    )


def _early_exits(replay: Replay, panel: Panel, window: Window) -> str | None:
    trades, names = replay.trades, list(panel.members)
    early = [
        f"{names[symbol]} at {format_instant(panel.members[names[symbol]].times[bar])}"
        for symbol, bar in trades[trades["reason"] == Reason.END][["symbol", "exit_bar"]].tolist()
        if panel.places[names[symbol]][bar] < window.last
    ]
    if not early:
        return None
    return (
        f"a position left at its symbol's last close while the account went on: {name_some(early)}."
        " A trader would not have known that it was the last, and a delisting can cost more."
    )


def _idle_slots(rules: Rules, slots: int, panel: Panel) -> str | None:
    count = len(panel.members)
    if slots <= count or all(side.given_size or side.units for side in rules.sides):
        return None
    return (
        f"there are {slots:,} slots and only {count:,} {'symbols' if count > 1 else 'symbol'}. "
        f"A position takes 1/{slots} of the equity, so about {1 - count / slots:.0%} of the "
        "money or more stays idle. Lower max_positions, or give a size."
    )


def _order_of_names(rules: Rules, replay: Replay) -> str | None:
    dropped = sum(int(book.position["no_slot"]) for book in replay.books)
    if dropped <= max(len(replay.trades), _ENOUGH) or any(s.priority for s in rules.sides):
        return None
    resting = " An entry order holds its slot even if it does not fill."
    return (
        f"{dropped:,} signals found no slot, and with no priority the symbols whose names come "
        f"first get the slots.{resting if any(s.order_price for s in rules.sides) else ''} "
        "Give each side a priority."
    )


def _idle_rungs(rules: Rules, replay: Replay) -> Iterator[tuple[str, str]]:
    """If the figures are those of a side without its adds, or without its reductions."""
    for side in rules.sides:
        own = replay.trades["direction"] == side.direction
        kinds = replay.fills["kind"][own[replay.fills["trade"]]] if side.rungs else ()
        for kind, adds in ((FillKind.ADD, True), (FillKind.REDUCE, False)):
            amounts = [rung.amount for rung in side.rungs if rung.adds == adds]
            # A reduction of everything is recorded as the trade's exit.
            seen = adds or all((constant(Series(each)) or 1) < 1 for each in amounts)
            if amounts and seen and own.sum() >= _ENOUGH and kind not in kinds:
                cause = "the entry leaves no money free" if adds else "it comes to less than a lot"
                text = (
                    f"no {kind.name.title()} filled in the {own.sum():,} "
                    f"{SIDE_NAMES[side.direction]} trades, as happens if {cause} or its price is "
                    "out of reach. check tells why."
                )
                yield f"idle {kind.name} {side.direction}", text


def _liquidations(trades: Records) -> str | None:
    if not (count := int((trades["reason"] == Reason.LIQUIDATION).sum())):
        return None
    return (
        f"{count:,} of {len(trades):,} trades ended in a liquidation, as the equity fell to the "
        "maintenance margin. A broker's fee for that is not counted. Use a smaller size or a "
        "nearer stop."
    )
