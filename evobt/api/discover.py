"""`discover`: from bars alone to a search of rules, which ends with a strategy's file."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from backtest.costs import Costs
from backtest.window import Moment
from evobt.api.inputs import (
    Data,
    Inputs,
    Reader,
    Sources,
    Symbols,
    check_progress,
    make_costs,
    resolve,
)
from evobt.api.optimize import start_search
from features.bars import Bars
from ohlcv.instrument_tables import InstrumentSpec, read_instruments
from ohlcv.loader import DataSpec
from ohlcv.panel import traded_symbols
from ohlcv.support.notices import collecting, withholding
from optimizer.discovery.algorithm import GENERATIONS, MIN_TRADES, POPULATION
from optimizer.discovery.custom import BlockSpec
from optimizer.discovery.source import DiscoveryOptions, build_template, check_pinned, gene_ranges
from optimizer.options import Acceleration, Objectives, SearchOptions, choose_seed
from optimizer.overrides import override_genes
from optimizer.run import Run
from optimizer.search import Progress, Search
from optimizer.warm_start import Source
from strategy.base import Strategy
from strategy.loader import StrategySpec, stop_if_loading
from strategy.sides import Long

# Where they are not those of `optimize`.
DEFAULTS = {"population": POPULATION, "generations": GENERATIONS, "min_trades": MIN_TRADES}


def discover(
    data: Symbols = None,
    *,
    improve: StrategySpec | None = None,
    max_conditions: int = DiscoveryOptions.max_conditions,
    families: str | Iterable[str] | None = None,
    blocks: BlockSpec | Iterable[BlockSpec] | None = None,
    side: str | Iterable[str] | None = None,
    universe: DataSpec | None = None,
    others: Mapping[str, Data] | None = None,
    max_positions: int | None = None,
    instruments: InstrumentSpec | None = None,
    genes: Mapping[str, object] | None = None,
    warm_start: Source | Iterable[Source] | None = None,
    population: int = POPULATION,
    generations: int = GENERATIONS,
    patience: int | None = None,
    time_limit: float | None = None,
    seed: int | None = None,
    objective: Objectives = SearchOptions.objective,
    require: str | Iterable[str] | None = None,
    combine: str = SearchOptions.combine,
    min_trades: int = MIN_TRADES,
    holdout: float = SearchOptions.holdout,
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
    cluster: str | None = None,
    mutation_rate: float = SearchOptions.mutation_rate,
    sigma: float = SearchOptions.sigma,
    elite_fraction: float = SearchOptions.elite_fraction,
    tournament_size: int = SearchOptions.tournament_size,
    out: str | os.PathLike[str] | None = None,
    progress: Callable[[Progress], object] | None = None,
) -> Run:
    """Search rules as well as their numbers, or with `improve` conditions for a strategy's entry.

    The run is like that of `optimize`. Its `strategies` are the winner and the best few that trade
    differently, each with its code. With `out`, the winner's is in `strategy_file`.
    """
    stop_if_loading("discover")
    discovery = DiscoveryOptions(
        max_conditions=max_conditions, families=families, side=side, blocks=blocks, improve=improve
    )
    options = SearchOptions(
        population=population,
        generations=generations,
        patience=patience,
        time_limit=time_limit,
        objective=objective,
        require=() if require is None else require,
        combine=combine,
        min_trades=min_trades,
        holdout=holdout,
        mutation_rate=mutation_rate,
        sigma=sigma,
        elite_fraction=elite_fraction,
        tournament_size=tournament_size,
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
        cluster=cluster,
    )
    seed = choose_seed(seed)
    check_progress(progress)
    sources = Sources(
        data=data,
        universe=universe,
        others=others,
        start=start,
        end=end,
        max_positions=max_positions,
        instruments=read_instruments(instruments),
    )
    with start_discovery(
        resolve_discovery(sources, discovery),
        side=discovery.side,
        options=options,
        costs=costs,
        acceleration=acceleration,
        genes=genes,
        warm_start=warm_start,
        seed=seed,
        out=out,
        progress=progress,
    ) as search:
        return search.run()


class _Prices(Strategy):
    """What reads the bars before there are any rules to."""

    def rules(self, bars: Bars) -> Long:
        return Long(bars.close > 0)


def resolve_discovery(
    sources: Sources, discovery: DiscoveryOptions, *, reader: Reader | None = None
) -> Inputs:
    """The inputs with the discovery's template as their strategy, whichever the sources name."""
    reader = reader or Reader(sources)
    first = _Prices if discovery.improve is None else discovery.improve
    with withholding():  # the reader says it again
        symbols = resolve(replace(sources, strategy=first, settings=None), reader=reader).symbols
    traded = list(traded_symbols(symbols).values())
    with collecting() as notices:
        volume = all("volume" in each.columns for each in traded)
        template = build_template(discovery, traded[0].bar_length, volume=volume)
    inputs = resolve(replace(sources, strategy=template), reader=reader)
    return replace(inputs, notices=(*inputs.notices, *notices))


def start_discovery(
    inputs: Inputs,
    *,
    side: Iterable[str] | None = None,
    genes: Mapping[str, object] | None = None,
    **search: Any,
) -> Search:
    """`start_search`, whose other keywords it takes, for the inputs of `resolve_discovery`."""
    ranges = gene_ranges(inputs.rules, side, genes)
    with withholding():
        check_pinned(override_genes(inputs.rules, ranges))
    return start_search(inputs, genes=ranges, **search)
