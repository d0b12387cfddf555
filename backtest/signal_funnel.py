"""Why a strategy does not trade: how often each step from a condition to an order is passed."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from backtest.broker.account import FORGIVEN
from backtest.costs import Costs
from backtest.engines.numpy_series import Host, PanelHost
from backtest.halts import tradable_prices
from backtest.open_trades import Figures, read_series, untouched
from backtest.window import Window, own_windows
from features.describe import clauses, describe
from features.errors import Site
from features.graph.node import ONE, Node
from ohlcv.candles import PRICES, Candles, Floats, Integers
from ohlcv.instruments import Instrument
from ohlcv.panel import Panel, each_symbol
from strategy.rules import Rules, Side

Flags = NDArray[np.bool_]

ORDERS = ("enter_stop", "enter_limit")
LEVELS = ("stop", "target", "trail")
REQUIRED = (*ORDERS, *LEVELS, "units", "size")  # must be sound for a side to want to enter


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
    def tradable(self) -> dict[str, Floats]:
        """The prices that can be traded, at all the host's bars."""
        prices = [tradable_prices(each) for each in self._symbols]
        return {name: np.concatenate([each[name] for each in prices]) for name in PRICES}

    @cached_property
    def following(self) -> dict[str, Floats]:
        """Those of the bar after each."""
        return {name: prices[1:][self.places] for name, prices in self.tradable.items()}

    @cached_property
    def lot_units(self) -> Floats:
        """For each symbol, the money that a lot makes on a point of price. 0 if it has none."""
        return np.array([(own.lot or 0) * own.multiplier for own in self._instruments])

    def instrument(self, key: str) -> Floats:
        """A key of each bar's instrument, or NaN."""
        values = [getattr(own, key) or np.nan for own in self._instruments]
        return np.repeat(values, list(map(len, self._symbols)))[self.places]

    @property
    def _instruments(self) -> list[Instrument]:
        return [each.instrument or Instrument() for each in self._symbols]


@dataclass(frozen=True)
class Reader:
    """One individual's series at those bars."""

    bars: SignalBars
    genes: Mapping[str, float]
    figures: Figures  # of the account

    @property
    def close(self) -> Floats:
        return self.bars.close

    def numbers(self, node: Node) -> Floats:
        return read_series(node, self.bars.host, self.genes, self.figures)[self.bars.places]

    def holds(self, condition: Node) -> Flags:
        return self.numbers(condition).astype(bool)

    def signals(self, side: Side) -> Flags:
        """Where `enter` is true, and the side's own `exit` is not."""
        entering = self.holds(side.enter)
        exits = side.account_exit or side.flat_exit
        return entering & ~self.holds(exits) if exits else entering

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

    def wants(self, side: Side, *, but: Collection[str] = ()) -> Flags:
        """Where a side wants to enter, or would, `but` for some levels."""
        wanting = self.signals(side)
        for level in side.nodes.keys() & set(REQUIRED) - set(but):
            wanting = wanting & self.sound(side, level)
        return wanting

    def fills(self, side: Side) -> Flags:
        """Where the next bar trades, and reaches the price of a side's entry order."""
        if side.fills_at_close:
            return ~np.isnan(self.bars.tradable["open"][self.bars.places])
        prices = self.bars.following
        if not (order := side.order_price):
            return ~np.isnan(prices["open"])
        if _is_above(side):
            return prices["high"] >= self.numbers(order)
        return prices["low"] <= self.numbers(order)


class Amounts(NamedTuple):
    """Values in money at each bar, for an entry by an account that is flat and has its capital."""

    asked: Floats
    most: Floats  # that the account can hold
    lot: Floats  # NaN without lots

    @classmethod
    def of(cls, rules: Rules, side: Side, reader: Reader, costs: Costs) -> "Amounts":
        bars, price = reader.bars, reader.expected(side)
        leverage = 1 / bars.instrument("margin")
        if side.given_leverage:
            leverage = np.fmin(leverage, reader.numbers(side.given_leverage))
        most = costs.capital * np.where(np.isnan(leverage), 1, leverage)
        unit = price * bars.instrument("multiplier")
        if side.units:
            return cls(reader.numbers(side.units) * unit, most, bars.instrument("lot") * unit)
        if not (side.order_price or side.fills_at_close):  # its lots are counted again at the fill
            unit = unit * np.fmax(1, bars.following["open"] / price)
        size = side.in_portfolio(rules.max_positions or ONE).size or ONE
        lot = bars.instrument("lot") * unit * (1 + costs.taker_fee + costs.slippage)
        return cls(costs.capital * reader.numbers(size), most, lot)

    def shortfalls(self, side: Side, signals: Flags) -> list[tuple[Flags, str]]:
        """The signals that come to no lot, by cause."""
        least, part = self.lot * (1 - FORGIVEN), "units" if side.units else "size"
        costly = signals & (self.most < least)
        small = signals & ~costly & (self.asked < least)
        causes = [
            (costly, self.most, "the account could not pay for a lot: it can hold"),
            (small, self.asked, f"{part} was under a lot: worth"),
        ]
        return [
            (
                flags,
                f"{text} {np.median(values[flags]):,.0f}, and a lot is worth about "
                f"{np.median(self.lot[flags]):,.0f}",
            )
            for flags, values, text in causes
            if flags.any()
        ]


def explain_no_trades(
    rules: Rules, candles: Candles, individual: Floats, window: Window, costs: Costs | None = None
) -> str:
    """A few lines that count, for each side, the bars at which each condition of `enter` held."""
    if len(window) < 2:
        return "The window has one bar, and an order fills only at the next. Widen it."
    candles = candles.warming_up(rules.pinned(individual).warmup)
    if not len(bars := SignalBars(candles, window)):
        return (
            "No symbol has two bars in the window after its warm-up, and an order fills only at "
            "the next bar. Widen the window."
        )
    costs, scope = costs or Costs(), describe_bars(len(bars), candles)
    reader = Reader(bars, rules.values_of(individual), untouched(costs.capital))
    lines, wanting = [], np.zeros(len(bars), dtype=int)
    for side in rules.sides:
        steps, orders = _follow(rules, side, reader, costs)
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


def rung_name(side: Side, number: int) -> str:
    """Adds and reductions are each counted as they are listed."""
    adds = side.rungs[number].adds
    place = sum(rung.adds == adds for rung in side.rungs[: number + 1])
    return f"{'Add' if adds else 'Reduce'} {place} of {side_name(side)}"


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


def _follow(rules: Rules, side: Side, reader: Reader, costs: Costs) -> tuple[list[str], Flags]:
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
    if side.exit and (exits := side.account_exit or side.flat_exit):
        blocks.append((reader.holds(exits), "exit was true", side.exit))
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
    placed = wanting
    if rules.has_instruments:
        for small, cause in Amounts.of(rules, side, reader, costs).shortfalls(side, wanting):
            sized = side.units or side.size or side.enter
            row(small, f"of those were dropped, because {cause}", sized, side.enter)
            placed = placed & ~small
    if (lapsed := placed & ~reader.fills(side)).any():
        order = order_of(side)
        cause = f"did not reach {order}" if order else "was a filler, with no trade in it"
        bar = "their bar" if side.fills_at_close else "the next bar"
        row(lapsed, f"of those lapsed, because {bar} {cause}", side.nodes[order or "enter"])

    lines = []
    for flags, text in rows:
        count = np.count_nonzero(flags)
        share = "never" if not count else "<0.1%" if count < bars / 1000 else f"{count / bars:.1%}"
        lines.append(f"  {count:>{len(f'{bars:,}')},} {share:>6}  {text}")
    return lines, wanting


def _file_name(site: Site) -> str:
    return site.file.replace("\\", "/").rpartition("/")[2]
