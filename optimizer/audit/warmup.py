"""A warm-up that leaves too few bars to trade."""

import numpy as np

from backtest.signal_funnel import describe_bars, site_of
from features import warmup
from features.describe import clauses, describe
from features.errors import Site
from features.graph.node import Node, Op, walk
from ohlcv.candles import Integers
from ohlcv.panel import each_symbol
from optimizer.audit.findings import Finding
from optimizer.audit.sample import Sample

FAULT, REMARK = 0.5, 0.2  # shares of the window
TRIED = 4  # individuals, among which are the defaults and the longest windows

_REMEDY = "Give it more bars, or shorten the longest windows."


def check_warmup(sample: Sample) -> list[Finding]:
    """In a portfolio each symbol warms up on its own bars, and the shares are of them all."""
    rules = sample.rules
    begins, ends = np.array([(own.first, own.last) for own in sample.own_asked]).T
    spans, bars = (ends - begins).clip(min=1) * (ends >= begins), int((ends - begins + 1).sum())
    scope = describe_bars(bars, sample.candles)

    def share_of(first: int | Integers) -> float:
        return float(np.clip(first - begins, 0, spans).sum() / spans.sum())

    def of_window(first: int | Integers) -> str:
        return f"which takes {share_of(first):.0%} of the {scope} to be traded."

    found = []
    if (share := share_of(rules.warmup)) > REMARK:
        message = f"A search needs {rules.warmup:,} bars to warm up, {of_window(rules.warmup)}"
        if share == 1:
            message += " So conditions, levels and trades were not checked."
        found.append(Finding("warmup", message, _REMEDY, _slowest(sample), share > FAULT))
    if share > FAULT:
        return found

    # The graph does not know when a function, a column or another symbol has its first value.
    starts = {node: _start(sample, node) for node in _needed(sample)}
    node = max(starts, key=lambda node: starts[node].sum(), default=None)
    if node is not None and share_of(first := starts[node]) - share > REMARK:
        which = f"its first {first.max():,} bars"
        if len(first) > 1:
            which = f"up to {first.max():,} of a symbol's first bars"
        late = f"has no value for {which}, {of_window(first)}"
        message = f"{describe(node)} {'never has a value.' if (first > ends).all() else late}"
        remedy = "Give it data that starts earlier, or shorter windows, or start later with --from."
        site = site_of(rules, node, *_needed(sample)[node])
        found.append(Finding("warmup", message, remedy, site, share_of(first) > FAULT))
    return found


def _needed(sample: Sample) -> dict[Node, tuple[Node, ...]]:
    """Each series that the sides compare or use as a level, and the nodes that it is part of."""
    needed: dict[Node, tuple[Node, ...]] = {}
    # These may well have no value for long, and hold up no entry.
    optional = ("moving_", "priority", "add ", "reduce ")
    parts = (part for side in sample.rules.sides for part in side.nodes.items())
    for root in (node for name, node in parts if not name.startswith(optional)):
        for clause in clauses(root, (Op.AND, Op.OR)):
            comparison = clause.args[0] if clause.op in (Op.AND, Op.OR) else clause
            compared = comparison.args if root.is_condition else [root]
            for series in walk(compared, lambda node: node.reads_trade):
                if series.varies and not (series.reads_trade or series.is_condition):
                    needed.setdefault(series, (clause, comparison, root))
    return needed


def _start(sample: Sample, node: Node) -> Integers:
    """Each symbol's latest first value. An individual with none may have switched a series off."""
    lengths = np.array([len(each) for each in each_symbol(sample.candles)])
    firsts: list[list[int]] = []
    for place, individual in enumerate(sample.varying(node)):
        if firsts and place >= TRIED:
            break
        present = ~np.isnan(sample.host.series(node, sample.rules.values_of(individual)))
        if present.any():
            each = np.split(present, lengths.cumsum()[:-1])
            firsts.append([int(own.argmax()) if own.any() else len(own) for own in each])
    return np.max(firsts, axis=0) if firsts else lengths


def _slowest(sample: Sample) -> Site | None:
    """The line of the longest window, if it is what counts, or else of the slowest series."""
    rules, needed = sample.rules, _needed(sample)
    # A count of bars held is checked as a window is, but needs no warm-up.
    held = {arg for node in walk(rules.roots) if node.reads_trade for arg in node.args}
    lengths = {
        use: warmup.largest(use.length, rules.domains)
        for use in rules.windows
        if use.name not in ("max_bars", "cooldown") and use.length not in held
    }
    if lengths and lengths[use := max(lengths, key=lengths.__getitem__)] >= rules.warmup / 4:
        return use.site
    starts = {node: warmup.largest(warmup.warmup([node]), rules.domains) for node in needed}
    node = max(starts, key=starts.__getitem__, default=None)
    return site_of(rules, node, *needed[node]) if node else None
