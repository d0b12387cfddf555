"""The parts that read the open trade, judged on the trades that the sample makes."""

import numpy as np

from backtest.open_trades import OpenTrades
from backtest.signal_funnel import side_name, site_of
from features.errors import Site
from features.graph.node import BEST_PRICE, Node, negate, walk
from ohlcv.candles import Floats
from optimizer.audit.findings import Finding
from optimizer.audit.genes import ENOUGH_TRADES
from optimizer.audit.levels import ENOUGH_SIGNALS, FAR, TRIED, typically
from optimizer.audit.sample import Sample
from strategy.rules import Side

MOVING = ("moving_stop", "moving_target")


def check_in_trades(
    sample: Sample, condition: Node, title: str, site: Site | None
) -> Finding | None:
    """A condition that is never true, or always, at the closes at which it is read."""
    trades, met, failed = 0, False, False
    for side in sample.rules.sides:
        parts = {name for name, part in side.managing.items() if condition in walk([part])}
        for rung in side.rungs:
            parts |= {rung.kind} if condition in walk(rung.nodes.values()) else set()
        for held in sample.open_trades(side) if parts else ():
            read = ~held.at_fill if parts <= {"exit", "market"} else slice(None)
            met = met or bool(held.read(condition)[read].any())
            failed = failed or bool(held.read(negate(condition))[read].any())
            if met and failed:
                return None
            trades += int(held.at_fill.sum())
    if not trades:
        return None
    scope = f"while a trade is open, in the {trades:,} trades that were tried."
    remedy = (
        "Compare the scales of its two sides: trade.profit is a fraction, so 2% is 0.02. See also "
        "whether another exit always comes first."
    )
    if met:
        return Finding("always_true", f"{title} is always true {scope}", remedy, site, fault=False)
    fault = trades >= ENOUGH_TRADES
    return Finding("never_true", f"{title} is never true {scope}", remedy, site, fault)


def check_moving_levels(sample: Sample) -> list[Finding]:
    sides = sample.rules.sides
    found = (_check(sample, side, name) for side in sides for name in MOVING if name in side.nodes)
    return [finding for finding in found if finding]


def _check(sample: Sample, side: Side, name: str) -> Finding | None:
    node, sign, stop = side.nodes[name], side.direction, name == "moving_stop"
    rows: list[Floats] = []
    trades, used, near = 0, 0, False
    for held in sample.open_trades(side):
        rows.append(_first_values(held, node))
        trades, used = trades + int(held.at_fill.sum()), used + rows[-1].shape[1]
        ratios = held.read(node) / held.entry_price
        near = near or bool(((ratios > 1 / FAR) & (ratios < FAR)).any())
        if len(rows) >= TRIED and near:
            break
    if not trades:
        return None
    example = f"{name}={0.98 if stop == (sign > 0) else 1.02} * trade.entry_price"
    remedy = f"A {name} is a price, not a distance or a percentage. Write it like {example}."

    def finding(kind: str, text: str, remedy: str = remedy, *, fault: bool = True) -> Finding:
        site = site_of(sample.rules, node, side.enter)
        return Finding(kind, f"The {name} of {side_name(side)} {text}", remedy, site, fault)

    if not used:
        text = f"never has a value in the {trades:,} trades that were tried."
        remedy = "Let it start sooner, or remove it. A profit is a fraction, so 2% is 0.02."
        return finding("idle_level", text, remedy, fault=trades >= ENOUGH_TRADES)
    values, best, at_fill = np.hstack(rows)
    # A stop may be set beyond the entry price later on, and a target short of it.
    wrong = sign * values >= sign * best if stop else (sign * values <= sign * best) & (at_fill > 0)
    if wrong.mean() > 0.5:
        place = "above" if stop == (sign > 0) else "below"
        text = (
            f"starts at or {place} the price in {wrong.mean():.0%} of the trades that have it, "
            f"which then end at once: {typically(values[wrong], best[wrong])}"
        )
        return finding("wrong_side", text, fault=used >= ENOUGH_SIGNALS or bool(wrong.all()))
    if not near:
        return finding("far_level", f"is too far away to be reached: {typically(values, best)}")
    return None


def _first_values(held: OpenTrades, level: Node) -> Floats:
    """A level's first value in each trade, the best price then, and whether it was at the fill."""
    values = held.read(level)
    present = np.flatnonzero(~np.isnan(values))
    firsts = present[np.unique(held.signal[present], return_index=True)[1]]
    return np.array([values, held.read(BEST_PRICE), held.at_fill])[:, firsts]
