"""Why a strategy does not trade: how often each step from a condition to an order is passed."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from backtest.host import Host
from backtest.window import Window
from backtest.wording import clauses, word
from features.graph import Node
from features.mistakes import Site
from ohlcv.candles import Candles, Floats
from strategy.rules import Rules, Side

Flags = NDArray[np.bool_]

LEVELS = ("stop", "target", "trail")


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
        series = np.broadcast_to(self.host.series(node, self.genes), len(self.candles))
        return series[self.window.first : self.window.last]

    def holds(self, condition: Node) -> Flags:
        return self.numbers(condition).astype(bool)

    def signals(self, side: Side) -> Flags:
        """Where `enter` is true, and the side's own `exit` is not."""
        entering = self.holds(side.enter)
        return entering if side.exit is None else entering & ~self.holds(side.exit)

    def sound(self, side: Side, level: str) -> Flags:
        """Where a level is present, and on its proper side of the close."""
        values = self.numbers(side.nodes[level])
        if level == "trail":
            return values > 0
        above = (level == "target") == (side.direction > 0)
        return values > self.close if above else values < self.close


def explain_no_trades(rules: Rules, candles: Candles, individual: Floats, window: Window) -> str:
    """A few lines that count, for each side, the bars at which each condition of `enter` held."""
    if len(window) < 2:
        return "The window has one bar, and an order fills only at the next. Widen it."
    reader = Reader(Host(candles), candles, gene_values(rules, individual), window)
    lines, wanting = [], np.zeros(len(window) - 1, dtype=int)
    for side in rules.sides:
        steps, orders = _follow(rules, side, reader)
        lines += steps
        wanting += orders
    if both := np.count_nonzero(wanting > 1):
        lines.append(f"At {both:,} of these bars both sides wanted to enter, so neither did.")
    return "\n".join(lines)


def gene_values(rules: Rules, individual: Floats) -> dict[str, float]:
    return dict(zip(rules.domains, individual.tolist(), strict=True))


def side_name(side: Side) -> str:
    return "Long" if side.direction > 0 else "Short"


def proper_place(side: Side, level: str) -> str:
    if level == "trail":
        return "above zero"
    return "above the close" if (level == "target") == (side.direction > 0) else "below the close"


def site_of(rules: Rules, *nodes: Node) -> Site | None:
    """The user's line for the first of these nodes that has one."""
    return next(filter(None, map(rules.sites.get, nodes)), None)


def _follow(rules: Rules, side: Side, reader: Reader) -> tuple[list[str], Flags]:
    """A side's lines, and the bars at which it wants to enter."""
    bars = len(reader.close)
    rows: list[tuple[Flags, str]] = []

    def row(flags: Flags, text: str, *nodes: Node) -> None:
        site = site_of(rules, *nodes)
        rows.append((flags, f"{text}  ({_file_name(site)}, line {site.line})" if site else text))

    parts = clauses(side.enter)
    for part in parts:
        row(reader.holds(part), word(part), part, *part.args[:1], side.enter)
    wanting = reader.holds(side.enter)
    if len(parts) > 1:
        row(wanting, "all of them together")
    blocks = [] if side.exit is None else [(reader.holds(side.exit), "exit was true", side.exit)]
    for level in LEVELS:
        if (node := side.nodes.get(level)) is not None:
            missing = np.isnan(reader.numbers(node))
            blocks.append((missing, f"{level} had no value", node))
            reason = f"{level} was not {proper_place(side, level)}"
            blocks.append((~reader.sound(side, level), reason, node))
    for blocking, reason, node in blocks:
        if (wanting & blocking).any():
            row(wanting & blocking, f"of those were dropped, because {reason}", node)
        wanting = wanting & ~blocking

    lines = [f"{side_name(side)}: how often the conditions of enter held, in {bars:,} bars"]
    for flags, text in rows:
        count = np.count_nonzero(flags)
        share = "never" if not count else "<0.1%" if count < bars / 1000 else f"{count / bars:.1%}"
        lines.append(f"  {count:>{len(f'{bars:,}')},} {share:>6}  {text}")
    return lines, wanting


def _file_name(site: Site) -> str:
    return site.file.replace("\\", "/").rpartition("/")[2]
