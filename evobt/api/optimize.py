"""`optimize`: from a strategy and its bars to a search, and on to its end."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import ParamSpec

from backtest.costs import Costs
from backtest.window import Moment
from evobt import __version__
from evobt.api.arguments import among, costs_among
from evobt.api.inputs import Data, Symbols, check_progress, data_spec, list_symbols, open_inputs
from features.genes.domain import Domain
from ohlcv.support.notices import collecting
from optimizer.ga.algorithm import GeneticSearch
from optimizer.ga.warm_start import Source, read_winners, warm_up
from optimizer.options import Acceleration, Aims, SearchOptions
from optimizer.overrides import override_genes
from optimizer.plan import Origin, Plan
from optimizer.progress import Progress
from optimizer.run import Run
from optimizer.search import Search
from optimizer.size import check_trials
from optimizer.storage.folder import check_folder
from optimizer.storage.run_store import RunStore
from optimizer.tuning import choose_seed, hold_out
from strategy.builtin import DEFAULT
from strategy.loader import StrategySpec, stop_if_loading

P = ParamSpec("P")


def open_search(
    strategy: StrategySpec = DEFAULT,
    data: Symbols = None,
    *,
    others: Mapping[str, Data] | None = None,
    genes: Mapping[str, object] | None = None,
    warm_start: Source | Iterable[Source] | None = None,
    population: int = SearchOptions.population,
    generations: int = SearchOptions.generations,
    patience: int | None = None,
    time_limit: float | None = None,
    seed: int | None = None,
    objective: Aims = SearchOptions.objective,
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
) -> Search:
    """The search that `optimize` runs, before its first generation. The caller closes it."""
    arguments = dict(locals())
    stop_if_loading("optimize")
    # The warm start is worked out below, once the rules and the bars are known.
    plain = {"require": () if require is None else require, "warm_start": ()}
    options = among(SearchOptions, arguments | plain)
    seed = choose_seed(seed)
    costs = costs_among(arguments)
    acceleration = among(Acceleration, arguments)
    check_progress(progress)
    folder = None if out is None else check_folder(out)
    with collecting() as notices:
        loaded, declared, symbols = open_inputs(strategy, data, others)
        rules = declared if genes is None else override_genes(declared, genes)
        seconds = {**next(iter(symbols.values())).others, **(others or {})}
        origin = Origin(
            rules,
            loaded.spec,
            symbols,
            dict(zip(symbols, map(data_spec, list_symbols(data)), strict=True)),
            __version__,
            {name: data_spec(seconds[name]) for name in sorted(rules.others)},
        )
        parts = hold_out(rules, symbols, options, start, end)
        if winners := read_winners(warm_start):
            starts = warm_up(winners, rules, parts, options.population)
            options = replace(options, warm_start=starts)
        ranges = {gene.name: _range(gene) for gene in rules.genes if gene.name in (genes or ())}
        plan = Plan(loaded, origin, parts, options, seed, costs, ranges, tuple(notices))
        search = GeneticSearch(rules, options, seed)
        check_trials(search, len(parts))
        keeper = None if folder is None else RunStore.create(folder, plan)
    return Search(plan, search, acceleration, keeper, progress=progress)


def _to_the_end(opener: Callable[P, Search]) -> Callable[P, Run]:
    """Make `optimize`, whose options are thus written once."""

    def optimize(*args: P.args, **kwargs: P.kwargs) -> Run:
        """Search the strategy's genes on the window, less its last `holdout`, and test the winner.

        Raises `NoResultError` if no candidate qualifies. With `out`, the run is checkpointed and
        stored in that folder, and `resume` goes on from there after any break.
        """
        with opener(*args, **kwargs) as search:
            return search.run()

    optimize.__qualname__ = opener.__qualname__ = "optimize"  # which a wrong argument is told
    vars(optimize)["__signature__"] = inspect.signature(opener).replace(return_annotation="Run")
    return optimize


optimize = _to_the_end(open_search)


def _range(gene: Domain) -> str:
    return str(gene.decode(gene.low)) if gene.size == 1 else gene.describe()
