"""Faults in a strategy that are worth finding before a search. Every draw here is seeded."""

import re
from collections.abc import Mapping
from dataclasses import replace

from backtest.costs import Costs
from backtest.window import Moment, find_window
from ohlcv.candles import Candles
from ohlcv.support.notices import name_some
from optimizer.audit.conditions import check_conditions, check_trading
from optimizer.audit.exits import check_moving_levels
from optimizer.audit.findings import Finding
from optimizer.audit.genes import find_idle_genes, find_unused_genes
from optimizer.audit.levels import check_levels
from optimizer.audit.lockout import find_lockout
from optimizer.audit.lookahead import find_look_ahead, refuse_look_ahead
from optimizer.audit.orders import check_orders
from optimizer.audit.portfolio import check_slots, check_symbols, find_idle_priority
from optimizer.audit.rungs import check_rungs
from optimizer.audit.sample import Sample
from optimizer.audit.warmup import check_warmup
from strategy.rules import Rules

__all__ = ["Finding", "audit", "audit_symbols", "refuse_look_ahead"]

_FEW = 3  # symbols, which keep their own findings
_NUMBERS = re.compile(r"[-+]?\d[\d.,]*(e[-+]\d+)?")


def audit(
    rules: Rules,
    candles: Candles,
    *,
    start: Moment | None = None,
    end: Moment | None = None,
    costs: Costs | None = None,
) -> list[Finding]:
    """All that there is to say of a strategy on these bars, faults before remarks.

    The findings on a panel are of the account.
    """
    asked = find_window(candles, 0, start, end)
    candles = candles.head(asked.last + 1)
    sample = Sample(rules, candles, asked, costs or Costs())
    found = [*find_look_ahead(rules, sample.candles), *find_unused_genes(rules)]
    found += [*find_idle_priority(rules), *check_symbols(sample)]
    found += (late := check_warmup(sample))
    if len(sample.bars):
        blocks = [*check_conditions(sample), *check_levels(sample), *check_orders(sample)]
        blocks += find_lockout(sample)
        found += [*blocks, *check_moving_levels(sample), *check_rungs(sample)]
        found += check_trading(sample, explained=any(f.fault for f in [*late, *blocks]))
        found += [*find_idle_genes(sample), *check_slots(sample)]
    if any(finding.kind == "too_many_units" for finding in found):  # which is why they were cut
        found = [finding for finding in found if finding.kind != "capped_size"]
    return _in_order(found)


def audit_symbols(
    rules: Rules,
    symbols: Mapping[str, Candles],
    *,
    start: Moment | None,
    end: Moment | None,
    costs: Costs | None = None,
) -> list[Finding]:
    """Each symbol's findings. One that does not hold for all names its symbols."""
    reports = {
        name: audit(rules, bars, start=start, end=end, costs=costs)
        for name, bars in symbols.items()
    }
    groups: dict[Finding, dict[str, list[Finding]]] = {}
    for name, report in reports.items():
        for finding in report:
            key = _without_counts(finding) if len(reports) > _FEW else finding
            groups.setdefault(key, {}).setdefault(name, []).append(finding)
    found = []
    for group in groups.values():
        first, examples = next(iter(group.items()))
        if len(group) == len(reports) and all(own == examples for own in group.values()):
            leads = [""]
        elif len(group) == 1 or len(reports) <= _FEW:
            leads = [f"On {name}: " for name in group]
        else:
            names = name_some(list(group))
            leads = [f"On {len(group):,} of {len(reports):,} symbols ({names}), as on {first}: "]
        found += [replace(each, message=lead + each.message) for lead in leads for each in examples]
    return _in_order(found)


def _without_counts(finding: Finding) -> Finding:
    """What a finding has in common with others' like it. Its subject keeps its numbers."""
    subject, *rest = re.split(
        r" (?=is |has |needs |fills |never |starts |keeps )|\n", finding.message
    )
    if finding.kind == "capped_size":  # which begins with a share
        subject = _NUMBERS.sub("", subject)
    said = "" if finding.kind == "no_trades" else _NUMBERS.sub("", " ".join(rest))
    return replace(finding, message=f"{subject} {said}")


def _in_order(found: list[Finding]) -> list[Finding]:
    return sorted(dict.fromkeys(found), key=lambda finding: not finding.fault)
