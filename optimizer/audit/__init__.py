"""Faults in a strategy that are worth finding before a search. Every draw here is seeded."""

from backtest.window import Moment, find_window
from ohlcv.candles import Candles
from optimizer.audit.conditions import check_conditions, check_trading
from optimizer.audit.findings import Finding
from optimizer.audit.foresight import find_look_ahead, refuse_look_ahead
from optimizer.audit.genes import find_idle_genes, find_unused_genes
from optimizer.audit.levels import check_levels
from optimizer.audit.sample import Sample
from optimizer.audit.warmup import check_warmup
from strategy.rules import Rules

__all__ = ["Finding", "audit", "refuse_look_ahead"]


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
        blocks = [*check_conditions(sample), *check_levels(sample)]
        found += blocks
        found += check_trading(sample, explained=any(f.fault for f in [*late, *blocks]))
        found += find_idle_genes(sample)
    return sorted(dict.fromkeys(found), key=lambda finding: not finding.fault)
