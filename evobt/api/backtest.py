"""`backtest`: one set of parameters, on one symbol or several, and what users should be told."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from backtest.costs import Costs
from backtest.result import Result, backtest_individual, notify_of_trades, notify_of_wipeout
from backtest.signal_funnel import explain_no_trades
from backtest.window import Moment, find_window
from evobt.api.inputs import (
    Data,
    Inputs,
    Sources,
    Symbols,
    check_params,
    make_costs,
    note_idle_combine,
    resolve,
    symbol_sources,
)
from evobt.api.instruments import note_default_rates, note_large_lots
from ohlcv.candles import Candles, Floats
from ohlcv.informative import note_coverage
from ohlcv.instrument_tables import InstrumentSpec, read_instruments
from ohlcv.loader import DataSpec
from ohlcv.support.notices import collecting, grouping, notify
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
    universe: DataSpec | None = None,
    others: Mapping[str, Data] | None = None,
    max_positions: int | None = None,
    instruments: InstrumentSpec | None = None,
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

    Several symbols are a list or a mapping as `data`, or a `universe`. Each is traded on its own
    (see `Result.symbols`), unless the strategy returns a `Portfolio` or `max_positions` makes one.
    """
    stop_if_loading("backtest")
    costs = make_costs(
        fee_bp=fee_bp,
        slippage_bp=slippage_bp,
        maker_fee_bp=maker_fee_bp,
        taker_fee_bp=taker_fee_bp,
        long_rate_pct=long_rate_pct,
        short_rate_pct=short_rate_pct,
        capital=capital,
    )
    acceleration = Acceleration(engine=engine, device=device, fallback=fallback)
    SearchOptions(combine=combine)
    values = check_params(params)
    with collecting() as notices:
        inputs = resolve(
            Sources(
                strategy=strategy,
                data=data,
                universe=universe,
                others=others,
                start=start,
                end=end,
                max_positions=max_positions,
                instruments=read_instruments(instruments),
            )
        )
        result = backtest_inputs(inputs, values, costs, acceleration, combine=combine)
    return replace(result, notices=tuple(notices))


def backtest_inputs(
    inputs: Inputs,
    params: Mapping[str, object],
    costs: Costs,
    acceleration: Acceleration,
    *,
    combine: str = SearchOptions.combine,
    windows: Mapping[str, tuple[str, str]] | None = None,
) -> Result:
    """Trade each symbol or portfolio between the sources' dates, or else in its own window."""
    rules, symbols, individual = inputs.rules, inputs.symbols, inputs.rules.encode(params)
    inputs.check_window()
    rules.notify_of_breach(individual)
    note_idle_combine(rules, combine)
    note_default_rates(symbols, costs)
    results = {}
    with grouping(symbol_sources(symbols)) as about:
        for name, candles in symbols.items():
            start, end = windows[name] if windows else (inputs.sources.start, inputs.sources.end)
            with about(name):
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
                _review(result, rules, candles, individual, name if len(symbols) > 1 else None)
    if rules.has_instruments:
        traded = {n: find_window(symbols[n], 0, own.start, own.end) for n, own in results.items()}
        note_large_lots(rules.pinned(individual), symbols, traded, costs.capital)
    return combine_results(results, combine)


def _review(
    result: Result, rules: Rules, candles: Candles, individual: Floats, name: str | None
) -> None:
    """Say what must be said of one result. `name` tells it from those of other symbols."""
    alone = replace(rules, constraints=()).pinned(individual)
    window = find_window(candles, 0, result.start, result.end)
    candles = candles.warming_up(alone.warmup)  # a portfolio's late symbols, as they were traded
    note_coverage(candles, window.first, window.last)
    for finding in find_look_ahead(alone, candles.head(window.last + 1), QUICK):
        notify(f"Do not trust these figures. {finding.explain()}")
    notify_of_wipeout(result)
    notify_of_trades(result)
    if not len(result.trades):
        which = f" on {name}" if name else ""
        cause = explain_no_trades(rules, candles, individual, window, result.costs)
        notify(f"No trade was made{which} from {result.start} to {result.end}.\n{cause}")
