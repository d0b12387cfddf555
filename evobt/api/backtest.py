"""`backtest`: one set of parameters, on one symbol or several, and what users should be told."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from backtest.costs import Costs
from backtest.result import Result, backtest_individual, notify_of_capping, notify_of_wipeout
from backtest.signal_funnel import explain_no_trades
from backtest.window import Moment, find_window
from evobt.api.arguments import among, costs_among
from evobt.api.inputs import Data, Symbols, open_inputs
from ohlcv.candles import Candles, Floats
from ohlcv.informative import note_coverage
from ohlcv.support.errors import InputError
from ohlcv.support.notices import collecting, notify
from optimizer.audit.lookahead import QUICK, find_look_ahead
from optimizer.options import Acceleration, SearchOptions
from optimizer.results import combine_results
from strategy.builtin import DEFAULT
from strategy.loader import StrategySpec, stop_if_loading
from strategy.rules import Rules


def backtest(
    strategy: StrategySpec = DEFAULT,
    data: Symbols = None,
    *,
    params: Mapping[str, object] | None = None,
    others: Mapping[str, Data] | None = None,
    combine: str = SearchOptions.combine,
    start: Moment | None = None,
    end: Moment | None = None,
    fee_bp: float = Costs.fee_bp,
    slippage_bp: float = Costs.slippage_bp,
    maker_fee_bp: float | None = None,
    taker_fee_bp: float | None = None,
    long_rate_pct: float = Costs.long_rate_pct,
    short_rate_pct: float = Costs.short_rate_pct,
    capital: float = Costs.capital,
    engine: str = "auto",
    device: str = "auto",
    fallback: bool = True,
) -> Result:
    """Backtest one set of parameters. Genes that `params` leaves out take their defaults.

    With a list or a mapping as `data`, each symbol is traded on its own. See `Result.symbols`.
    """
    arguments = dict(locals())
    stop_if_loading("backtest")
    costs = costs_among(arguments)
    acceleration = among(Acceleration, arguments)
    SearchOptions(combine=combine)
    if not isinstance(params, Mapping | pd.Series | None):
        raise InputError(
            f"params must map genes' names to values, but it is {type(params).__name__}. Give a "
            "dict such as {'window': 50}, or a run's .params."
        )
    with collecting() as notices:
        _, rules, symbols = open_inputs(strategy, data, others)
        result = backtest_symbols(
            rules,
            symbols,
            rules.encode({} if params is None else params),
            dict.fromkeys(symbols, (start, end)),
            costs=costs,
            acceleration=acceleration,
            combine=combine,
        )
    return replace(result, notices=tuple(notices))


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
        notify_of_wipeout(result)
        notify_of_capping(result)
        if not len(result.trades):
            which = f" on {name}" * (len(symbols) > 1)
            cause = explain_no_trades(rules, candles, individual, window)
            notify(f"No trade was made{which} from {result.start} to {result.end}.\n{cause}")
    return combine_results(results, combine)
