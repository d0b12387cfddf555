"""Why a strategy does not trade: how often each step from a condition to an order is passed."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from backtest.engines.numpy_series import Host, PanelHost
from backtest.halts import tradable_prices
from backtest.window import Window, own_windows
from features.describe import clauses, describe
from features.errors import Site
from features.graph.node import Node
from ohlcv.candles import Candles, Floats, Integers
from ohlcv.panel import Panel, each_symbol
from strategy.rules import Rules, Side

Flags = NDArray[np.bool_]

ORDERS = ("enter_stop", "enter_limit")
LEVELS = ("stop", "target", "trail")
REQUIRED = (*ORDERS, *LEVELS, "size")  # what must be sound for a side to want to enter


class SignalBars:
    """The bars of a window whose signal could still be filled.

    Those of a panel are all its symbols', end to end, each from the end of its own warm-up.
    """

    def __init__(self, candles: Candles, window: Window) -> None:
        self._symbols = each_symbol(candles)
        self.host = PanelHost(candles) if isinstance(candles, Panel) else Host(candles)
        self.places: slice | Integers = slice(window.first, window.last)  # in the host's series
        if isinstance(candles, Panel):
            windows = zip(candles.starts, own_windows(candles, window).values(), strict=False)
            self.places = np.concatenate([at + np.arange(w.first, w.last) for at, w in windows])

    def __len__(self) -> int:
        return len(self.close)

    @cached_property
    def close(self) -> Floats:
        return np.concatenate([each.columns["close"] for each in self._symbols])[self.places]

    @cached_property
    def following(self) -> dict[str, Floats]:
        """The prices that can be traded on the bar after each."""
        prices = [tradable_prices(each) for each in self._symbols]
        return {
            name: np.concatenate([each[name] for each in prices])[1:][self.places]
            for name in ("open", "high", "low")
        }


@dataclass(frozen=True)
class Reader:
    """One individual's series at those bars."""

    bars: SignalBars
    genes: Mapping[str, float]

    @property
    def close(self) -> Floats:
        return self.bars.close

    def numbers(self, node: Node) -> Floats:
        return self.bars.host.series(node, self.genes)[self.bars.places]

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
        prices = self.bars.following
        if not (order := side.order_price):
            return ~np.isnan(prices["open"])
        if _is_above(side):
            return prices["high"] >= self.numbers(order)
        return prices["low"] <= self.numbers(order)


def explain_no_trades(rules: Rules, candles: Candles, individual: Floats, window: Window) -> str:
    """A few lines that count, for each side, the bars at which each condition of `enter` held."""
    if len(window) < 2:
        return "The window has one bar, and an order fills only at the next. Widen it."
    candles = candles.warming_up(rules.pinned(individual).warmup)
    if not len(bars := SignalBars(candles, window)):
        return (
            "No symbol has two bars in the window after its warm-up, and an order fills only at "
            "the next bar. Widen the window."
        )
    reader, scope = Reader(bars, rules.values_of(individual)), describe_bars(len(bars), candles)
    lines, wanting = [], np.zeros(len(bars), dtype=int)
    for side in rules.sides:
        steps, orders = _follow(rules, side, reader)
        lines.append(f"{side_name(side)}: how often the conditions of enter held, in {scope}")
        lines += steps
        wanting += orders
    if (both := np.count_nonzero(wanting > 1)) and not all(map(order_of, rules.sides)):
        lines.append(f"At {both:,} of these bars both sides wanted to enter, so neither did.")
    return "\n".join(lines)


def describe_bars(count: int, candles: Candles) -> str:
    symbols = len(each_symbol(candles))
    return f"{count:,} bars" + (f" of {symbols:,} symbols" if symbols > 1 else "")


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

    lines = []
    for flags, text in rows:
        count = np.count_nonzero(flags)
        share = "never" if not count else "<0.1%" if count < bars / 1000 else f"{count / bars:.1%}"
        lines.append(f"  {count:>{len(f'{bars:,}')},} {share:>6}  {text}")
    return lines, wanting


def _file_name(site: Site) -> str:
    return site.file.replace("\\", "/").rpartition("/")[2]
