"""`resume`: from a run's folder to its search, where that left off."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, TypeVar

from evobt import __version__
from evobt.api.arguments import among
from evobt.api.inputs import Data, Symbols, check_progress, data_spec
from evobt.api.runs import first_name, reopen_inputs
from ohlcv.support.errors import InputError
from ohlcv.support.notices import collecting, notify
from optimizer.ga.algorithm import GeneticSearch
from optimizer.holdout import Part
from optimizer.options import Acceleration, Aims, SearchOptions
from optimizer.pareto import FILE as FRONT
from optimizer.plan import Origin, Plan
from optimizer.progress import Progress
from optimizer.run import Run
from optimizer.search import Search
from optimizer.size import check_trials
from optimizer.storage.checkpoints import state_of
from optimizer.storage.folder import PLAN
from optimizer.storage.format import NewerFormatError
from optimizer.storage.reading import StoredRun, lasting, read_plan, read_run
from optimizer.storage.restore import check_result, restore_search
from optimizer.storage.run_store import Resumed, RunStore
from optimizer.storage.tables import (
    BEST,
    HISTORY,
    TRIALS,
    damaged_files,
    extension_of,
    generations_made,
    read_best,
    result_size,
)
from optimizer.validation.multiple_testing import stored_warnings
from strategy.loader import StrategySpec, stop_if_loading

T = TypeVar("T")

# The options that no extension changes, and that run.json spells as the plan does.
_SETTLED = {field.name for field in fields(SearchOptions)} - {
    *("generations", "time_limit", "objective", "require", "combine", "warm_start")
}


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

    `generations` is a new total, which extends a finished run too. Result files that are damaged
    are written again. `strategy`, `data`, `others` and `objective` give again what has moved or was
    only ever in memory.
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
    keeper = RunStore(folder)
    try:
        with collecting() as notices:
            stored, result, resumed = _read(folder)
            loaded, rules, symbols = reopen_inputs(
                stored, strategy, data, others, reading, data_dir
            )
            parts, options = restore_search(stored, symbols, objective)
            if result:
                check_result(result, rules, parts, options)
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
            if generations is None and (resumed.extending or done > options.generations):
                generations = max(done, options.generations)
            if generations is not None:
                options = _extended(options, generations, max(done, resumed.generations), result)
            if saved:
                state = saved.state | {"options": options.to_dict()}
                search = GeneticSearch.restore(rules, state, options.objective)
            else:
                search = GeneticSearch(rules, options, stored.seed)
            check_trials(search, len(parts))
            if result:
                finished = _is_as_stored(search, result, resumed.generations, generations)
                extending = resumed.extending or not finished
                resumed = replace(resumed, finished=finished, extending=extending)
        # What was said of an earlier winner is left behind with it.
        planned, notes = () if stored is result else stored.notices, saved.notes if saved else {}
        earlier = lasting(notes.get("notices", ()))
        if result and resumed.finished:
            earlier = (*result.notices, *stored_warnings(result))
        elif stored.holdout and 0 < resumed.generations < (generations or 0):
            earlier += (
                "This run was extended after its held-out figures at generation "
                f"{resumed.generations:,} were known. If they led to that, they are no longer an "
                "unbiased test.",
            )
        passing = tuple(text for text in notices if text not in (*planned, *earlier))
        keeper.resumed = replace(resumed, notes=notes, notices=earlier, passing=passing)
        genes = {name: text for name, text in stored.genes.items() if text}
        plan = Plan(loaded, origin, parts, options, stored.seed, stored.costs, genes, planned)
    except BaseException:
        keeper.close()
        raise
    return Search(plan, search, acceleration, keeper, progress=progress)


def _read(folder: Path) -> tuple[StoredRun, StoredRun | None, Resumed]:
    """What the search was asked, and its result if that is sound. Each stands in for the other."""
    plan, result = _if_sound(read_plan, folder), _if_sound(read_run, folder)
    if plan and result and not _agree(plan, result):
        result = None
    if result:
        damaged = [*damaged_files(result), *([] if plan else [PLAN])]
        resumed = Resumed(
            generations=generations_made(result) or 0,
            evaluations=result.record["evaluations"],
            params=result.params,
            extending=extension_of(result) is not None,
        )
    else:
        if not plan:  # so say what is wrong
            (read_plan if (folder / PLAN).exists() else read_run)(folder)
        generations, evaluations = result_size(folder) or (0, 0)
        damaged = ["run.json"] if generations or (folder / "run.json").exists() else []
        resumed = Resumed(generations=generations, evaluations=evaluations)
    for path in (folder / name for name in damaged):
        notify(f"{path} is {'damaged' if path.exists() else 'missing'}, so it is written again.")
    if not result:  # and so nothing vouches for the rest
        damaged += [HISTORY, TRIALS, FRONT, *([] if _if_sound(read_best, folder) else [BEST])]
    stored = plan or result
    assert stored
    return stored, result, replace(resumed, damaged=frozenset(damaged))


def _if_sound(read: Callable[[Path], T], folder: Path) -> T | None:
    try:
        return read(folder)
    except NewerFormatError:
        raise
    except InputError:
        return None


def _agree(plan: StoredRun, result: StoredRun) -> bool:
    """The plan has a checksum, so it shows damage that leaves run.json readable."""

    def asked(run: StoredRun) -> list[object]:
        strategy, settings = run.record["strategy"], run.record["settings"]
        options = {name: settings.get(name) for name in _SETTLED}
        windows = [(each.train, each.holdout) for each in run.symbols.values() or [run]]
        return [run.seed, run.costs, windows, options, strategy["genes"]]

    return asked(plan) == asked(result)


def _as_first_named(stored: StoredRun, parts: Mapping[str, Part]) -> dict[str, Part]:
    """The bars were read by their full paths, but the run goes on calling them as the user did."""
    return {
        name: part._replace(candles=replace(part.candles, source=first_name(stored, name)))
        for name, part in parts.items()
    }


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


def _is_as_stored(
    search: GeneticSearch, result: StoredRun, done: int, generations: int | None
) -> bool:
    """Whether the search of a finished run will end where it did before, after `done`."""
    ended = result.record["ended"]
    if generations is None or generations == done:
        if ended == "time_limit" and search.generation < done:  # it repeats lost generations
            search.options = search.options.untimed(done)
        return True
    if ended in ("patience", "exhausted", "none_found"):
        notify(f"More generations change nothing, since the search ended early ({ended}).")
        return True
    return False
