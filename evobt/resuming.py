"""`resume`: from a run's folder to its search, where that left off."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from evobt import __version__
from evobt.arguments import among
from evobt.preparing import Data, Symbols, check_progress, data_spec
from evobt.reopening import first_name, reopen_inputs
from ohlcv.errors import InputError
from ohlcv.notices import collecting, notify
from optimizer.genetic import GeneticSearch
from optimizer.live import Search
from optimizer.options import Acceleration, Aims, SearchOptions
from optimizer.plan import Origin, Plan
from optimizer.progress import Progress
from optimizer.run import Run
from optimizer.size import check_trials
from optimizer.splitting import Part
from optimizer.store.checkpoints import state_of
from optimizer.store.folder import PLAN
from optimizer.store.format import NewerFormatError
from optimizer.store.keeping import Keeper
from optimizer.store.reading import StoredRun, read_plan, read_run
from optimizer.store.restoring import restore_search, restore_study
from strategy.loader import StrategySpec, stop_if_loading


def resume(
    run: str | os.PathLike[str],
    *,
    generations: int | None = None,
    strategy: StrategySpec | None = None,
    data: Symbols = None,
    others: Mapping[str, Data] | None = None,
    objective: Aims | None = None,
    engine: str = "auto",
    device: str = "auto",
    fallback: bool = True,
    workers: int | None = None,
    worker_vram_gb: float = Acceleration.worker_vram_gb,
    worker_timeout: float | None = None,
    cluster: str | None = None,
    progress: Callable[[Progress], object] | None = None,
) -> Run:
    """Go on with the run in a folder, to the result that it would have had with no break.

    `generations` is a new total, which extends a finished run too. `strategy`, `data`, `others`
    and `objective` give again what has moved or was only ever in memory.
    """
    arguments = dict(locals())
    stop_if_loading("resume")
    acceleration = among(Acceleration, arguments)
    with reopen_search(
        run,
        acceleration,
        generations=generations,
        strategy=strategy,
        data=data,
        others=others,
        objective=objective,
        progress=progress,
    ) as search:
        return search.run()


def reopen_search(
    run: str | os.PathLike[str],
    acceleration: Acceleration,
    *,
    generations: int | None = None,
    strategy: StrategySpec | None = None,
    data: Symbols = None,
    others: Mapping[str, Data] | None = None,
    objective: Aims | None = None,
    reading: Mapping[str, Any] | None = None,
    data_dir: str | None = None,
    progress: Callable[[Progress], object] | None = None,
) -> Search:
    """The search at its last sound checkpoint. Nothing is written unless all is as it was."""
    if not isinstance(run, str | os.PathLike):
        raise InputError(
            f"resume takes a run's folder, but it got {type(run).__name__}. A Run has one, as "
            ".folder, if optimize was given out=."
        )
    if generations is not None:
        generations = SearchOptions(generations=generations).generations
    check_progress(progress)
    folder = Path(run).expanduser()
    if state_of(folder) is None:
        read_run(folder)  # which says that this is no run, before a lock is left in it
    keeper = Keeper(folder)
    try:
        with collecting() as notices:
            stored, result = _read(folder)
            loaded, rules, symbols = reopen_inputs(
                stored, strategy, data, others, reading, data_dir
            )
            if stored is result:
                study = restore_study(stored, rules, symbols, objective)
                parts, options = study.parts, study.options
            else:
                parts, options = restore_search(stored, symbols, objective)
            if data is None:
                parts = _as_first_named(stored, parts)
            bars = {name: part.candles for name, part in parts.items()}
            specs = [symbol.data for symbol in stored.symbols.values()] or [stored.data]
            if data is not None:
                specs = [data_spec(candles) for candles in bars.values()]
            given = {name: data_spec(each) for name, each in (others or {}).items()}
            seconds = {name: given.get(name, spec) for name, spec in stored.others.items()}
            by_name = dict(zip(bars, specs, strict=True))
            origin = Origin(rules, loaded.spec, bars, by_name, __version__, seconds)

            saved = keeper.checkpoints.load()
            done = len(saved.state["trials"]) if saved else 0
            if generations is not None:
                options = _extended(options, generations, max(done, _length(result)), result)
            keeper.notes = saved.notes if saved else {}
            if saved:
                state = saved.state | {"options": options.to_dict()}
                search = GeneticSearch.restore(rules, state, options.objective)
            else:
                search = GeneticSearch(rules, options, stored.seed)
            check_trials(search, len(parts))
            if result:
                keeper.finished = _is_as_stored(search, result, generations)
        # What was said of an earlier winner is left behind with it.
        earlier = [] if stored is result else stored.record["notices"]
        earlier = [*earlier, *keeper.notes.get("notices", [])]
        if result and keeper.finished:
            earlier = result.record.get("notices", [])
        said = tuple(dict.fromkeys([*earlier, *notices]))
        genes = {name: text for name, text in stored.genes.items() if text}
        plan = Plan(loaded, origin, parts, options, stored.seed, stored.costs, genes, said)
    except BaseException:
        keeper.close()
        raise
    return Search(plan, search, acceleration, keeper, progress=progress)


def _read(folder: Path) -> tuple[StoredRun, StoredRun | None]:
    """What the search was asked, and its result if that is whole. Each stands in for the other."""
    if not (folder / "run.json").exists():
        return read_plan(folder), None
    if not (folder / PLAN).exists():
        return (result := read_run(folder)), result
    try:
        plan = read_plan(folder)
    except NewerFormatError:
        raise
    except InputError:
        notify(f"{folder / PLAN} is damaged, so run.json stands in for it.")
        return (result := read_run(folder)), result
    try:
        result = read_run(folder)
    except NewerFormatError:
        raise
    except InputError:
        notify(f"{folder / 'run.json'} is damaged, so it is written again.")
        return plan, None
    if not _length(result):
        notify(f"{folder / 'trials.parquet'} is missing or damaged, so it is written again.")
        return plan, None
    return plan, result


def _as_first_named(stored: StoredRun, parts: Mapping[str, Part]) -> dict[str, Part]:
    """The bars were read by their full paths, but the run goes on calling them as the user did."""
    return {
        name: part._replace(candles=replace(part.candles, source=first_name(stored, name)))
        for name, part in parts.items()
    }


def _length(result: StoredRun | None) -> int:
    """A finished run's generations. 0 if they cannot be read."""
    if result is None:
        return 0
    try:
        return int(pd.read_parquet(result.folder / "trials.parquet")["generation"].max())
    except (OSError, ValueError, KeyError):
        return 0


def _extended(
    options: SearchOptions, generations: int, done: int, result: StoredRun | None
) -> SearchOptions:
    if generations < done:
        raise InputError(
            f"The run has had {done:,} generations already, so it cannot end after "
            f"{generations:,}. Give the new total, not the number to add."
        )
    if result and generations > done and result.record.get("ended") == "time_limit":
        options = replace(options, time_limit=None)
    return replace(options, generations=generations)


def _is_as_stored(search: GeneticSearch, result: StoredRun, generations: int | None) -> bool:
    """Whether the search of a finished run will end where it did before."""
    done, ended = _length(result), result.record.get("ended")
    if generations is None or generations == done:
        if ended == "time_limit" and search.generation < done:  # it repeats lost generations
            search.options = search.options.untimed(done)
        return True
    if ended in ("patience", "exhausted", "none_found"):
        notify(f"More generations change nothing, since the search ended early ({ended}).")
        return True
    if result.holdout:
        notify(
            f"This run was extended after its held-out figures at generation {done:,} were known. "
            "If they led to that, they are no longer an unbiased test."
        )
    return False
