"""Faults in a strategy that are worth finding before a search. Every draw here is seeded."""

from collections.abc import Mapping
from dataclasses import replace

from backtest.window import Moment, find_window
from ohlcv.candles import Candles
from optimizer.audit.conditions import check_conditions, check_trading
from optimizer.audit.exits import check_moving_levels
from optimizer.audit.findings import Finding
from optimizer.audit.genes import find_idle_genes, find_unused_genes
from optimizer.audit.levels import check_levels
from optimizer.audit.lookahead import find_look_ahead, refuse_look_ahead
from optimizer.audit.orders import check_orders
from optimizer.audit.sample import Sample
from optimizer.audit.warmup import check_warmup
from strategy.rules import Rules

__all__ = ["Finding", "audit", "audit_symbols", "refuse_look_ahead"]


def audit(
    rules: Rules, candles: Candles, *, start: Moment | None = None, end: Moment | None = None
) -> list[Finding]:
    """All that there is to say of a strategy on these bars, faults before remarks."""
    asked = find_window(candles, 0, start, end)
    candles = candles.head(asked.last + 1)
    sample = Sample(rules, candles, asked)
    found = [*find_look_ahead(rules, candles), *find_unused_genes(rules)]
    found += (late := check_warmup(sample))
    if len(sample.window) > 1:
        blocks = [*check_conditions(sample), *check_levels(sample), *check_orders(sample)]
        found += [*blocks, *check_moving_levels(sample)]
        found += check_trading(sample, explained=any(f.fault for f in [*late, *blocks]))
        found += find_idle_genes(sample)
    return _in_order(found)


def audit_symbols(
    rules: Rules, symbols: Mapping[str, Candles], *, start: Moment | None, end: Moment | None
) -> list[Finding]:
    """Each symbol's findings. One that does not hold for all names its symbol."""
    reports = {name: audit(rules, bars, start=start, end=end) for name, bars in symbols.items()}
    found = [
        finding
        if all(finding in other for other in reports.values())
        else replace(finding, message=f"On {name}: {finding.message}")
        for name, report in reports.items()
        for finding in report
    ]
    return _in_order(found)


def _in_order(found: list[Finding]) -> list[Finding]:
    return sorted(dict.fromkeys(found), key=lambda finding: not finding.fault)
