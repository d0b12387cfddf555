"""`evaluate`: a whole table of parameters, scored on the same bars."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from threading import Lock
from typing import Any

import numpy as np
import pandas as pd
from cachetools import LRUCache, cached

from backtest.costs import Costs
from backtest.metrics import METRICS
from backtest.result import AT_THE_CLOSE
from backtest.window import Moment, Window, find_window
from evobt.api.inputs import Data, Sources, Symbols, cached_reader, make_costs, resolve
from evobt.api.instruments import note_default_rates, note_large_lots
from features.graph.tables import calls
from ohlcv.candles import Candles, Floats
from ohlcv.informative import note_coverage
from ohlcv.instrument_tables import InstrumentSpec, read_instruments
from ohlcv.loader import DataSpec
from ohlcv.support.errors import InputError
from ohlcv.support.notices import collecting, notify
from optimizer.audit.findings import Finding
from optimizer.audit.lookahead import QUICK, find_look_ahead
from optimizer.evaluators.base import Job, describe_placement
from optimizer.evaluators.factory import open_evaluator
from optimizer.ga.population import encode_population
from optimizer.options import Acceleration
from strategy.loader import StrategySpec, stop_if_loading
from strategy.rules import Rules

_METRIC_NAMES = pd.Index(list(METRICS))


def evaluate(
    strategy: StrategySpec,
    data: Symbols,
    population: pd.DataFrame,
    *,
    universe: DataSpec | None = None,
    others: Mapping[str, Data] | None = None,
    max_positions: int | None = None,
    instruments: InstrumentSpec | None = None,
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
    workers: int | None = None,
    worker_vram_gb: float = Acceleration.worker_vram_gb,
    worker_timeout: float | None = None,
) -> pd.DataFrame:
    """The metrics of each row of `population`, which has a column for each gene.

    With a `universe`, `data` is None. Several symbols must be a portfolio.

    All rows are scored on the same bars, after the longest warm-up that the genes' ranges allow.
    The result's `attrs` hold that window, what the work ran on, and the notices.

    Ruin is tested only at closes and exits. A row whose equity a price inside a bar would have
    wiped out is not flagged, since that takes a replay of the row. `backtest` warns of it.
    """
    stop_if_loading("evaluate")
    sources = Sources(
        strategy=strategy,
        data=data,
        universe=universe,
        others=others,
        max_positions=max_positions,
        instruments=read_instruments(instruments),
    )
    costs = make_costs(
        fee_bp=fee_bp,
        slippage_bp=slippage_bp,
        maker_fee_bp=maker_fee_bp,
        taker_fee_bp=taker_fee_bp,
        long_rate_pct=long_rate_pct,
        short_rate_pct=short_rate_pct,
        capital=capital,
    )
    acceleration = Acceleration(
        engine=engine,
        device=device,
        fallback=fallback,
        workers=workers,
        worker_vram_gb=worker_vram_gb,
        worker_timeout=worker_timeout,
    )
    with collecting() as notices:
        inputs = resolve(sources, reader=cached_reader(sources))
        if (count := len(inputs.symbols)) > 1:
            raise InputError(
                f"evaluate takes one series, but the data has {count:,}. Call it once for each "
                "symbol, or to trade them in one account, give max_positions."
            )
        rules, candles = inputs.rules, inputs.candles.warming_up(inputs.rules.warmup)
        individuals = encode_population(rules, population)
        window = find_window(candles, rules.warmup, start, end)
        note_coverage(candles, window.first, window.last)
        note_default_rates(inputs.symbols, costs)
        note_large_lots(rules, inputs.symbols, dict.fromkeys(inputs.symbols, window), costs.capital)
        _note_flattery(rules, candles, window)
        with open_evaluator(rules, costs, acceleration) as evaluator:
            job = Job(evaluator.load(candles), window, individuals)
            if len(individuals):
                evaluator.choose([job])
            (metrics,) = evaluator.score([job])
            ran_on = describe_placement(evaluator.placement)
        if ran_on["precision"] != "float64":
            notify(
                f"These figures are {ran_on['precision']}, the best that {ran_on['device']} has. "
                "They are good for ranking. For exact ones, use backtest, or the device cpu."
            )
    table = _table(metrics, population.index)
    first, last = window.bounds(candles)
    table.attrs = {"from": first, "to": last, **ran_on, "notices": notices}  # type: ignore[dict-item]
    return table


def _note_flattery(rules: Rules, candles: Candles, window: Window) -> None:
    """As a backtest does, of what makes every row look better than it could have traded."""
    if rules.sides[0].fills_at_close:
        notify(AT_THE_CLOSE)
    if any(call.custom for call in calls(rules.roots)):
        for finding in _look_ahead(rules, candles, window):
            notify(f"Do not trust these figures. {finding.explain()}")


@cached(
    LRUCache(8),
    key=lambda rules, candles, window: (rules.digest, rules.genes, candles.key, window),
    lock=Lock(),
)
def _look_ahead(rules: Rules, candles: Candles, window: Window) -> list[Finding]:
    """Once for all the calls of a loop. A function may refuse values that no row has."""
    with suppress(InputError):
        return find_look_ahead(rules, candles.head(window.last + 1), QUICK)
    return []


def _table(metrics: Floats, index: pd.Index[Any]) -> pd.DataFrame:
    """Made from the whole matrix, which is several times quicker than column by column."""
    table = pd.DataFrame(metrics, index, _METRIC_NAMES.copy(), copy=False)
    for place, metric in enumerate(METRICS.values()):
        if metric.unit == "count":
            table.isetitem(place, metrics[:, place].astype(np.int64))
    return table
