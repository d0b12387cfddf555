"""Conditions that decide nothing, for all of the genes' values or for some."""

import linecache
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile

from backtest.signal_funnel import explain_no_trades, rung_name, side_name, site_of
from features.describe import PROFITS, clauses, describe
from features.errors import Site
from features.genes.domain import Domain
from features.graph.node import Node, Op, negate, reads_open_trade, walk
from features.graph.tables import columns_read
from ohlcv.candles import Floats
from optimizer.audit.exits import check_in_trades
from optimizer.audit.findings import Finding
from optimizer.audit.sample import Sample, distinct

VALUES = 21  # of a gene's range that are tried
OTHERS = 16  # sets of the other genes that may yet meet a condition
WASTED = 0.2  # the share of a range that makes a fault of a remark

_COMPARING = re.compile(r"[<>]=?|[=!]=|crosses_")


def check_conditions(sample: Sample) -> list[Finding]:
    rules, found = sample.rules, []
    constant: set[Node] = set()
    written = _written(sample)
    for condition, site in written.items():
        if finding := _check_constant(sample, condition, describe(condition), site):
            constant.update([condition] if finding.fault or condition.reads_trade else [])
            found.append(finding)
        elif not condition.reads_trade:
            found += _check_ranges(sample, condition, site)
    for side in rules.sides:
        parts = {f"{name} of {side_name(side)}": side.nodes.get(name) for name in ("enter", "exit")}
        parts |= {f"when of {rung_name(side, n)}": rung.when for n, rung in enumerate(side.rungs)}
        for name, part in ((name, part) for name, part in parts.items() if part):
            joined = part.varies and part not in written
            if joined and constant.isdisjoint(walk([part])):
                title = f"The {name}, taken as a whole,"
                finding = _check_constant(sample, part, title, site_of(rules, part))
                found += [finding] if finding else []
    return found


def check_trading(sample: Sample, *, explained: bool) -> list[Finding]:
    """That the defaults make no trade, or that nothing does, unless a fault already says why."""
    rules = sample.rules
    if explained or sample.score(sample.individuals[:1])["trades"][0]:
        return []
    trades = sample.tallies["trades"]
    counts = explain_no_trades(rules, sample.candles, rules.defaults, sample.window, sample.costs)
    who = "The default parameters make no trade, though others do."
    if not trades.any():
        who = "No parameters that were tried make a trade. With the defaults:"
    remedy = "Loosen the step at which the count falls to nothing."
    site = site_of(rules, rules.sides[0].enter)
    return [Finding("no_trades", f"{who}\n{counts}\n", remedy, site, not trades.any())]


def _written(sample: Sample) -> dict[Node, Site | None]:
    """The comparisons that the user wrote, and their lines.

    A switch, which is the same at every bar, is meant to be always or never true. So may be one
    of the comparisons inside an indicator, which shows in its line having more than it spells out.
    """
    rules = sample.rules
    written: dict[Node, Site | None] = {}
    for root in rules.roots:
        for clause in clauses(root, (Op.AND, Op.OR)) if root.is_condition else ():
            written.setdefault(clause, site_of(rules, clause, clause.args[0], root))
    inner: defaultdict[Site, list[Node]] = defaultdict(list)
    for node in reversed(walk(rules.roots)):  # so a `where` shows its own condition first
        for argument in () if node.is_condition or node in PROFITS else node.args:
            for clause in clauses(argument, (Op.AND, Op.OR)) if argument.is_condition else ():
                site = site_of(rules, clause, clause.args[0])
                if site and not {clause, negate(clause)} & {*written, *inner[site]}:
                    inner[site].append(clause)
    for site, found in inner.items():
        spelt = len(_COMPARING.findall(linecache.getline(site.file, site.line).partition("#")[0]))
        if len(found) + list(written.values()).count(site) <= spelt:
            written.update(dict.fromkeys(found, site))
    return {clause: site for clause, site in written.items() if clause.varies}


def _check_constant(
    sample: Sample, condition: Node, title: str, site: Site | None
) -> Finding | None:
    if reads_open_trade(condition):
        return check_in_trades(sample, condition, title, site)
    if condition.reads_trade:
        return _check_guard(sample, condition, title, site)
    scope = f"in {sample.scope}"
    if condition.genes:
        scope += f", for any value of {', '.join(condition.genes)} that was tried"
    remedy = "Compare the scales of its two sides, and the direction of the comparison."
    if len(clauses(condition, (Op.AND, Op.OR))) > 1:
        remedy = "See whether its parts exclude or complete each other, and whether & should be |."
    if not sample.ever(condition):
        return Finding("never_true", f"{title} is never true {scope}.", remedy, site)
    if not sample.ever(negate(condition)):
        message = f"{title} is always true {scope}."
        if not any(columns_read([condition]).values()):  # as a market's hours are, on its own bars
            remedy = "It reads only the clock, so it may matter on other bars."
            return Finding("always_true", message, remedy, site, fault=False)
        return Finding("always_true", message, remedy, site)
    return None


def _check_guard(sample: Sample, condition: Node, title: str, site: Site | None) -> Finding | None:
    """A rule on the account may well be a safety net that these bars never need."""
    if not sample.tallies["trades"].any():  # the account never moved, and other findings say why
        return None
    remedy = "It may matter on other bars. A drawdown or a return is a fraction, so 2% is 0.02."
    for word, sought in (("never", condition), ("always", negate(condition))):
        if not sample.ever(sought):
            message = f"{title} is {word} true in {sample.scope}, with all that was tried."
            return Finding(f"{word}_true", message, remedy, site, fault=False)
    return None


def _check_ranges(sample: Sample, condition: Node, site: Site | None) -> Iterator[Finding]:
    """Values of one gene with which no values of the others meet the condition."""
    genes = sample.rules.genes
    for column, gene in enumerate(genes):
        if gene.name not in condition.genes or _is_switch(gene):
            continue
        rest = [n for n, other in enumerate(genes) if other.name in condition.genes and n != column]
        others = distinct(sample.individuals, rest)[:OTHERS]

        def met(value: float, others: Floats = others, column: int = column) -> bool:
            others[:, column] = value
            allowed = sample.allowed(others)  # what the constraints rule out is never searched
            return not len(allowed) or sample.ever(condition, allowed)

        values = gene.spread(len(gene.options) or VALUES).tolist()
        if gene.options:
            stretches = [[value] for value in values if not met(value)]
        else:  # from each bound inwards, for that is where a range overshoots
            stretches = [
                list(takewhile(lambda v: not met(v), way)) for way in (values, values[::-1])
            ]
        if 0 < (dead := sum(map(len, stretches))) < len(values):
            shown = " or ".join(_stretch(gene, stretch) for stretch in stretches if stretch)
            yield Finding(
                "dead_range",
                f"{describe(condition)} is never true when {gene.name} is {shown}, which is about "
                f"{dead / len(values):.0%} of its range ({gene.describe()}).",
                f"Narrow the range of {gene.name}, so that the search wastes no candidates there.",
                site,
                fault=dead / len(values) >= WASTED,
            )


def _is_switch(gene: Domain) -> bool:
    return any(isinstance(option, str | bool) for option in gene.options)


def _stretch(gene: Domain, values: list[float]) -> str:
    ends = (gene.decode(value) for value in (min(values), max(values)))
    return " to ".join(dict.fromkeys(f"{end:.6g}" for end in ends))
