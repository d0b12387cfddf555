"""The public functions. They print nothing, read no `.env`, and write only where they are told."""

from __future__ import annotations

import glob
import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ParamSpec

import numpy as np
import pandas as pd

from backtest.costs import Costs
from backtest.metrics import METRICS
from backtest.result import Result
from backtest.window import Moment, find_window
from evobt import __version__
from evobt.backtesting import backtest_symbols
from evobt.preparing import Data, Symbols, check_others, check_progress, list_symbols, prepare
from evobt.recent import recall
from features.domain import Domain
from ohlcv.candles import Candles, Floats
from ohlcv.demo import DEFAULT_DEMO, DEMO_PREFIX
from ohlcv.errors import InputError
from ohlcv.notices import collecting, notify
from ohlcv.options import DataOptions
from ohlcv.others import note_coverage
from ohlcv.source import DataSpec, load, open_candles
from optimizer import checks
from optimizer.evaluator import Job, open_evaluator
from optimizer.genetic import GeneticSearch
from optimizer.live import Search
from optimizer.options import Acceleration, Aims, SearchOptions
from optimizer.overrides import override_genes
from optimizer.plan import Origin, Plan
from optimizer.population import encode_population
from optimizer.progress import Progress
from optimizer.run import Run
from optimizer.store.folder import check_folder
from optimizer.store.keeping import Keeper
from optimizer.tuning import choose_seed, hold_out
from optimizer.warming import Source, read_winners, warm_up
from strategy.builtin import DEFAULT
from strategy.loader import Loaded, StrategySpec, load_strategy, stop_if_loading
from strategy.rules import Rules

__all__ = ["backtest", "evaluate", "load", "optimize"]

P = ParamSpec("P")

_METRIC_NAMES = pd.Index(list(METRICS))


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
    stop_if_loading("backtest")
    costs = _costs(
        fee_bp, slippage_bp, maker_fee_bp, taker_fee_bp, long_rate_pct, short_rate_pct, capital
    )
    acceleration = Acceleration(engine=engine, device=device, fallback=fallback)
    SearchOptions(combine=combine)
    if not isinstance(params, Mapping | pd.Series | None):
        raise InputError(
            f"params must map genes' names to values, but it is {type(params).__name__}. Give a "
            "dict such as {'window': 50}, or a run's .params."
        )
    with collecting() as notices:
        _, rules, symbols = _prepare(strategy, data, others)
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


def evaluate(
    strategy: StrategySpec,
    data: DataSpec | Candles | None,
    population: pd.DataFrame,
    *,
    others: Mapping[str, Data] | None = None,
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

    All rows are scored on the same bars, after the longest warm-up that the genes' ranges allow.
    The result's `attrs` hold that window, what the work ran on, and the notices.
    """
    stop_if_loading("evaluate")
    if (count := len(list_symbols(data))) > 1:
        raise InputError(
            f"evaluate takes one series, but the data has {count}. Call it once for each symbol."
        )
    costs = _costs(
        fee_bp, slippage_bp, maker_fee_bp, taker_fee_bp, long_rate_pct, short_rate_pct, capital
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
        if recent := recall(data, others):
            rules, candles = recent.prepare(load_strategy(strategy))
        else:
            _, rules, symbols = _prepare(strategy, data, others)
            (candles,) = symbols.values()
        individuals = encode_population(rules, population)
        window = find_window(candles, rules.warmup, start, end)
        note_coverage(candles, window.first, window.last)
        with open_evaluator(rules, costs, acceleration) as evaluator:
            job = Job(evaluator.load(candles), window, individuals)
            evaluator.vet(job)
            (metrics,) = evaluator.score([job])
            ran_on = evaluator.placement.ran_on()
        if ran_on["precision"] != "float64":
            notify(
                f"These figures are {ran_on['precision']}, the best that {ran_on['device']} has. "
                "They are good for ranking. For exact ones, use backtest, or the device cpu."
            )
    table = _table(metrics, population.index)
    first, last = window.bounds(candles)
    table.attrs = {"from": first, "to": last, **ran_on, "notices": notices}  # type: ignore[dict-item]
    return table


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
    stop_if_loading("optimize")
    options = SearchOptions(
        population=population,
        generations=generations,
        patience=patience,
        time_limit=time_limit,
        objective=objective,
        require=() if require is None else require,  # type: ignore[arg-type]
        combine=combine,
        min_trades=min_trades,
        holdout=holdout,
        mutation_rate=mutation_rate,
        sigma=sigma,
        elite_fraction=elite_fraction,
        tournament_size=tournament_size,
    )
    seed = choose_seed(seed)
    costs = _costs(
        fee_bp, slippage_bp, maker_fee_bp, taker_fee_bp, long_rate_pct, short_rate_pct, capital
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
    check_progress(progress)
    folder = None if out is None else check_folder(out)
    with collecting() as notices:
        loaded, declared, symbols = _prepare(strategy, data, others)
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
        keeper = None if folder is None else Keeper.create(folder, plan)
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


def _prepare(
    strategy: StrategySpec, data: Symbols, others: Mapping[str, Data] | None
) -> tuple[Loaded, Rules, dict[str, Candles]]:
    check_others(others)
    loaded, options = load_strategy(strategy), DataOptions()
    openers = [partial(open_candles, each, options) for each in list_symbols(data)]
    names = list(data) if isinstance(data, Mapping) else None
    return loaded, *prepare(loaded, openers, names, others or {}, options)


def _table(metrics: Floats, index: pd.Index[Any]) -> pd.DataFrame:
    """Made from the whole matrix, which is several times quicker than column by column."""
    table = pd.DataFrame(metrics, index, _METRIC_NAMES.copy(), copy=False)
    for place, metric in enumerate(METRICS.values()):
        if metric.unit == "count":
            table.isetitem(place, metrics[:, place].astype(np.int64))
    return table


def _range(gene: Domain) -> str:
    return str(gene.decode(gene.low)) if gene.size == 1 else gene.describe()


def _costs(*values: object) -> Costs:
    """From a value for each setting of Costs, in their order. Costs itself judges a None."""
    given: dict[str, Any] = {
        name: None if value is None else checks.number(name, value)
        for name, value in zip(Costs().to_dict(), values, strict=True)
    }
    return Costs(**given)


def data_spec(data: DataSpec | Candles | None) -> str | None:
    """What loads the same data again from any folder, if anything does."""
    if data is None:
        return DEFAULT_DEMO
    if isinstance(data, pd.DataFrame) or (isinstance(data, Candles) and "ticker" in data.options):
        return None
    name = data.source if isinstance(data, Candles) else os.fspath(data)
    if name.startswith(DEMO_PREFIX):
        return name
    path = Path(name).expanduser()
    if path.exists():
        return str(path.resolve())
    pattern = str(glob.escape(str(Path.cwd())) / path)
    return pattern if glob.glob(pattern, recursive=True) else None  # noqa: PTH207
