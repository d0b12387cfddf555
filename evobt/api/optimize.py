"""`optimize`: from a strategy and its bars to a search, and on to its end."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from backtest.costs import Costs
from backtest.window import Moment
from evobt import __version__
from evobt.api.inputs import (
    Data,
    Inputs,
    Sources,
    Symbols,
    check_progress,
    make_costs,
    note_idle_combine,
    resolve,
)
from evobt.api.instruments import note_default_rates, note_large_lots
from features.genes.domain import Domain
from ohlcv.instrument_tables import InstrumentSpec, read_instruments
from ohlcv.loader import DataSpec
from ohlcv.support.notices import collecting
from optimizer.discovery.algorithm import algorithm_for
from optimizer.options import Acceleration, Objectives, SearchOptions, choose_seed
from optimizer.overrides import override_genes
from optimizer.run import Run
from optimizer.search import Progress, Search
from optimizer.storage.folder import check_folder
from optimizer.storage.run_store import RunStore
from optimizer.study import Study, hold_out
from optimizer.warm_start import Source, fit_winners, read_winners
from strategy.builtin import DEFAULT
from strategy.loader import StrategySpec, stop_if_loading


def optimize(
    strategy: StrategySpec = DEFAULT,
    data: Symbols = None,
    *,
    universe: DataSpec | None = None,
    others: Mapping[str, Data] | None = None,
    max_positions: int | None = None,
    instruments: InstrumentSpec | None = None,
    genes: Mapping[str, object] | None = None,
    warm_start: Source | Iterable[Source] | None = None,
    population: int = SearchOptions.population,
    generations: int = SearchOptions.generations,
    patience: int | None = None,
    time_limit: float | None = None,
    seed: int | None = None,
    objective: Objectives = SearchOptions.objective,
    require: str | Iterable[str] | None = None,
    combine: str = SearchOptions.combine,
    min_trades: int = SearchOptions.min_trades,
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
    """Search the strategy's genes on the window, less its last `holdout`, and test the winner.

    Raises `NoResultError` if no candidate qualifies. With `out`, the run is checkpointed and
    stored in that folder, and `resume` goes on from there after any break.
    """
    stop_if_loading("optimize")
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
    with start_search(
        resolve(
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
        ),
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


def start_search(
    inputs: Inputs,
    *,
    options: SearchOptions,
    costs: Costs,
    acceleration: Acceleration,
    genes: Mapping[str, object] | None = None,
    warm_start: Source | Iterable[Source] | None = None,
    seed: int | None = None,
    out: str | os.PathLike[str] | None = None,
    runs_dir: str | os.PathLike[str] | None = None,
    progress: Callable[[Progress], object] | None = None,
    inherited: Mapping[str, Any] | None = None,
) -> Search:
    """A search before its first generation, in the window of the inputs. The caller closes it.

    `inherited` has the fields of its `Study` that it takes from an earlier run.
    """
    seed, folder = choose_seed(seed), None if out is None else check_folder(out)
    with collecting() as notices:
        notices += inputs.notices
        rules = inputs.rules if genes is None else override_genes(inputs.rules, genes)
        note_idle_combine(rules, options.combine)
        parts = hold_out(rules, inputs.symbols, options, inputs.sources.start, inputs.sources.end)
        note_default_rates(inputs.symbols, costs)
        training = {name: part.train for name, part in parts.items()}
        note_large_lots(rules, inputs.symbols, training, costs.capital)
        if winners := read_winners(warm_start):
            starts = fit_winners(winners, rules, parts, options.population)
            options = replace(options, warm_start=starts)
        study = Study(
            rules=rules,
            parts=parts,
            options=options,
            costs=costs,
            seed=seed,
            strategy=inputs.strategy,
            data_specs=inputs.data_specs,
            universe=inputs.universe_spec,
            max_positions=inputs.sources.max_positions and int(inputs.sources.max_positions),
            other_specs=inputs.other_specs,
            genes={gene.name: _range(gene) for gene in rules.genes if gene.name in (genes or ())},
            notices=tuple(notices),
            version=__version__,
        )
        study = replace(study, **inherited or {})
        algorithm = algorithm_for(rules)(rules, options, seed)
        algorithm.check_size(len(parts))
        store = None if folder is None else RunStore.create(folder, study)
    return Search(study, algorithm, acceleration, store, runs_dir=runs_dir, progress=progress)


def _range(gene: Domain) -> str:
    return str(gene.decode(gene.low)) if gene.size == 1 else gene.describe()
