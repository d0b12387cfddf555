"""A backtest that a user asks for, on one symbol or several, with what they should be told."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from backtest.costs import Costs
from backtest.diagnosis import explain_no_trades
from backtest.result import Result, backtest_individual
from backtest.window import Moment, find_window
from ohlcv.candles import Candles, Floats
from ohlcv.notices import notify
from ohlcv.others import note_coverage
from optimizer.audit.foresight import QUICK, find_look_ahead
from optimizer.options import Acceleration
from optimizer.results import combine_results
from strategy.rules import Rules


def backtest_symbols(
    rules: Rules,
    symbols: Mapping[str, Candles],
    individual: Floats,
    dates: Mapping[str, tuple[Moment | None, Moment | None]],
    *,
    costs: Costs,
    acceleration: Acceleration,
    combine: str,
) -> Result:
    """Trade each symbol on its own, between its own two dates."""
    rules.notify_of_breach(individual)
    results = {}
    for name, candles in symbols.items():
        start, end = dates[name]
        results[name] = result = backtest_individual(
            rules,
            candles,
            individual,
            start=start,
            end=end,
            costs=costs,
            engine=acceleration.engine,
            device=acceleration.device,
            fallback=acceleration.fallback,
        )
        window = find_window(candles, 0, result.start, result.end)
        note_coverage(candles, window.first, window.last)
        alone = replace(rules, constraints=()).pinned(individual)
        for finding in find_look_ahead(alone, candles.head(window.last + 1), QUICK):
            notify(f"Do not trust these figures. {finding.explain()}")
        result.notify_of_wipeout()
        if not len(result.trades):
            which = f" on {name}" * (len(symbols) > 1)
            cause = explain_no_trades(rules, candles, individual, window)
            notify(f"No trade was made{which} from {result.start} to {result.end}.\n{cause}")
    return combine_results(results, combine)
