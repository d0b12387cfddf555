"""Why a strategy does not trade: how often each step from a condition to an order is passed."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from backtest.engines.numpy_series import Host
from backtest.halts import tradable_prices
from backtest.window import Window
from features.describe import clauses, describe
from features.errors import Site
from features.graph.node import Node
from ohlcv.candles import Candles, Floats
from strategy.rules import Rules, Side

Flags = NDArray[np.bool_]

ORDERS = ("enter_stop", "enter_limit")
LEVELS = ("stop", "target", "trail")
REQUIRED = (*ORDERS, *LEVELS, "size")  # what must be sound for a side to want to enter


@dataclass(frozen=True)
class Reader:
    """One individual's series, at the bars of a window whose signal could still be filled."""

    host: Host
    candles: Candles
    genes: Mapping[str, float]
    window: Window

    @property
    def close(self) -> Floats:
        return self.candles.columns["close"][self.window.first : self.window.last]

    def numbers(self, node: Node) -> Floats:
        return self.host.series(node, self.genes)[self.window.first : self.window.last]

    def holds(self, condition: Node) -> Flags:
        return self.numbers(condition).astype(bool)

    def signals(self, side: Side) -> Flags:
        """Where `enter` is true, and the side's own `exit` is not."""
        entering = self.holds(side.enter)
        return entering & ~self.holds(side.flat_exit) if side.flat_exit else entering

    def expected(self, side: Side) -> Floats:
        """The price from which a side's levels are measured."""
        if not (order := side.order_price):
            return self.close
        expected: Floats = (np.fmax if _is_above(side) else np.fmin)(
            self.close, self.numbers(order)
        )
        return expected

    def sound(self, side: Side, level: str) -> Flags:
        """Where a level is present, and in its proper place."""
        values = self.numbers(side.nodes[level])
        if level not in ("stop", "target"):
            return values > 0
        above = (level == "target") == (side.direction > 0)
        return values > self.expected(side) if above else values < self.expected(side)

    def wants(self, side: Side, *, but: str | None = None) -> Flags:
        """Where a side wants to enter, or would, `but` for one level."""
        wanting = self.signals(side)
        for level in side.nodes.keys() & set(REQUIRED) - {but}:
            wanting = wanting & self.sound(side, level)
        return wanting

    def fills(self, side: Side) -> Flags:
        """Where the next bar trades, and reaches the price of a side's entry order."""
        later, prices = (
            slice(self.window.first + 1, self.window.last + 1),
            tradable_prices(self.candles),
        )
        if not (order := side.order_price):
            return ~np.isnan(prices["open"][later])
        if _is_above(side):
            return prices["high"][later] >= self.numbers(order)
        return prices["low"][later] <= self.numbers(order)


def explain_no_trades(rules: Rules, candles: Candles, individual: Floats, window: Window) -> str:
    """A few lines that count, for each side, the bars at which each condition of `enter` held."""
    if len(window) < 2:
        return "The window has one bar, and an order fills only at the next. Widen it."
    reader = Reader(Host(candles), candles, rules.values_of(individual), window)
    lines, wanting = [], np.zeros(len(window) - 1, dtype=int)
    for side in rules.sides:
        steps, orders = _follow(rules, side, reader)
        lines += steps
        wanting += orders
    if (both := np.count_nonzero(wanting > 1)) and not all(map(order_of, rules.sides)):
        lines.append(f"At {both:,} of these bars both sides wanted to enter, so neither did.")
    return "\n".join(lines)


def order_of(side: Side) -> str | None:
    """Which entry order a side declares."""
    return next((name for name in ORDERS if name in side.nodes), None)


def side_name(side: Side) -> str:
    return "Long" if side.direction > 0 else "Short"


def proper_place(side: Side, level: str) -> str:
    if level not in ("stop", "target"):
        return "above zero"
    price = "the expected entry price" if order_of(side) else "the close"
    return f"{'above' if (level == 'target') == (side.direction > 0) else 'below'} {price}"


def site_of(rules: Rules, *nodes: Node) -> Site | None:
    """The user's line for the first of these nodes that has one."""
    return next(filter(None, map(rules.sites.get, nodes)), None)


def _is_above(side: Side) -> bool:
    """Whether the price must rise to reach its entry order."""
    return (side.enter_limit is None) == (side.direction > 0)


def _follow(rules: Rules, side: Side, reader: Reader) -> tuple[list[str], Flags]:
    """A side's lines, and the bars at which it wants to enter."""
    bars = len(reader.close)
    rows: list[tuple[Flags, str]] = []

    def row(flags: Flags, text: str, *nodes: Node) -> None:
        site = site_of(rules, *nodes)
        rows.append((flags, f"{text}  ({_file_name(site)}, line {site.line})" if site else text))

    parts = clauses(side.enter)
    for part in parts:
        row(reader.holds(part), describe(part), part, *part.args[:1], side.enter)
    wanting = reader.holds(side.enter)
    if len(parts) > 1:
        row(wanting, "all of them together")
    blocks = []
    if side.exit and side.flat_exit:
        blocks.append((reader.holds(side.flat_exit), "exit was true", side.exit))
    for level in REQUIRED:
        if (node := side.nodes.get(level)) is not None:
            missing = np.isnan(reader.numbers(node))
            blocks.append((missing, f"{level} had no value", node))
            reason = f"{level} was not {proper_place(side, level)}"
            blocks.append((~reader.sound(side, level), reason, node))
    for blocking, reason, node in blocks:
        if (wanting & blocking).any():
            row(wanting & blocking, f"of those were dropped, because {reason}", node)
        wanting = wanting & ~blocking
    if (lapsed := wanting & ~reader.fills(side)).any():
        order = order_of(side)
        cause = f"did not reach {order}" if order else "was a filler, with no trade in it"
        row(lapsed, f"of those lapsed, because the next bar {cause}", side.nodes[order or "enter"])

    lines = [f"{side_name(side)}: how often the conditions of enter held, in {bars:,} bars"]
    for flags, text in rows:
        count = np.count_nonzero(flags)
        share = "never" if not count else "<0.1%" if count < bars / 1000 else f"{count / bars:.1%}"
        lines.append(f"  {count:>{len(f'{bars:,}')},} {share:>6}  {text}")
    return lines, wanting


def _file_name(site: Site) -> str:
    return site.file.replace("\\", "/").rpartition("/")[2]
