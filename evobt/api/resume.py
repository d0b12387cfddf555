"""`resume`: from a run's folder to its search, where that left off."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import TypeVar

from evobt import __version__
from evobt.api.inputs import Data, Sources, Symbols, check_progress, data_spec
from evobt.api.runs import names_files, open_run
from ohlcv.candles import Candles
from ohlcv.loader import DataSpec
from ohlcv.panel import Panel, traded_symbols
from ohlcv.support.errors import InputError
from ohlcv.support.notices import collecting, notify
from optimizer.discovery.algorithm import algorithm_for
from optimizer.ga.algorithm import GeneticSearch
from optimizer.options import Acceleration, Objectives, SearchOptions
from optimizer.run import Run
from optimizer.search import Progress, Search
from optimizer.storage.bars import BarsRecord
from optimizer.storage.checkpoints import state_of
from optimizer.storage.folder import PLAN, RUN
from optimizer.storage.format import NewerFormatError
from optimizer.storage.holdout_reuse import stored_warnings
from optimizer.storage.restore import check_result, restore_plan
from optimizer.storage.run_store import Resumed, RunStore
from optimizer.storage.schema import RunRecord, persistent, read_plan, read_run
from optimizer.storage.tables import (
    BEST,
    FRONT,
    HISTORY,
    TRIALS,
    damaged_files,
    extension_of,
    generations_made,
    read_best,
    result_size,
)
from optimizer.study import Study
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
    universe: DataSpec | None = None,
    others: Mapping[str, Data] | None = None,
    objective: Objectives | None = None,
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
    are written again. `strategy`, `data`, `universe`, `others` and `objective` give again what has
    moved or was only ever in memory.
    """
    stop_if_loading("resume")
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
    given = Sources(strategy=strategy, data=data, universe=universe, others=others)
    with reopen_search(
        run, acceleration, given, generations=generations, objective=objective, progress=progress
    ) as search:
        return search.run()


def reopen_search(
    run: str | os.PathLike[str],
    acceleration: Acceleration,
    given: Sources | None = None,
    *,
    generations: int | None = None,
    objective: Objectives | None = None,
    runs_dir: str | os.PathLike[str] | None = None,
    progress: Callable[[Progress], object] | None = None,
) -> Search:
    """The search at its last valid checkpoint. Nothing is written unless all is as it was."""
    if not isinstance(run, str | os.PathLike):
        raise InputError(
            f"resume takes a run's folder, but it got {type(run).__name__}. A Run has one, as "
            ".folder, if optimize was given out=."
        )
    if generations is not None:
        generations = SearchOptions(generations=generations).generations
    folder = Path(run).expanduser()
    if state_of(folder) is None:
        read_run(folder)  # which says that this is no run, before a lock is left in it
    store = RunStore(folder)
    try:
        with collecting() as notices:
            stored, result, resumed = _read(folder)
            study = _restore_study(stored, result, given or Sources(), objective)
            rules, options = study.rules, study.options
            saved = store.checkpoints.load()
            done = len(saved.state.generations) if saved else 0
            if generations is None and (resumed.extending or done > options.generations):
                generations = max(done, options.generations)
            if generations is not None:
                options = _extended(options, generations, max(done, resumed.generations), result)
            if saved:
                algorithm = algorithm_for(rules).restore(rules, options, saved.state)
            else:
                algorithm = algorithm_for(rules)(rules, options, stored.seed)
            algorithm.check_size(len(study.parts))
            if result:
                finished = _is_as_stored(algorithm, result, resumed.generations, generations)
                extending = resumed.extending or not finished
                resumed = replace(resumed, finished=finished, extending=extending)
        # What was said of an earlier winner is left behind with it.
        planned, notes = () if stored is result else stored.notices, saved.notes if saved else {}
        earlier = persistent(notes.get("notices", ()))
        if result and resumed.finished:
            earlier = (*result.notices, *stored_warnings(result))
        elif stored.holdout and 0 < resumed.generations < (generations or 0):
            earlier += (
                "This run was extended after its out-of-sample figures at generation "
                f"{resumed.generations:,} were known. If they led to that, they are no longer an "
                "unbiased test.",
            )
        transient = tuple(text for text in notices if text not in (*planned, *earlier))
        store.resumed = replace(resumed, notes=notes, notices=earlier, transient=transient)
        study = replace(study, options=options, notices=tuple(planned))
    except BaseException:
        store.close()
        raise
    return Search(study, algorithm, acceleration, store, runs_dir=runs_dir, progress=progress)


def _restore_study(
    stored: RunRecord, result: RunRecord | None, given: Sources, objective: Objectives | None
) -> Study:
    inputs = open_run(stored, given)
    study = restore_plan(stored, inputs.rules, inputs.symbols, objective)
    if result:
        check_result(result, study)
    parts = dict(study.parts)
    specs: dict[str, str | None] = {}
    for (name, part), symbol in zip(study.parts.items(), stored.each_symbol, strict=True):
        candles = part.candles
        if not names_files(given):  # they were read by their full path, but keep the user's name
            parts[name] = part._replace(candles=_named_as(symbol.bars, candles))
            specs |= {
                n: bars.spec for n, bars in (symbol.bars.members or {name: symbol.bars}).items()
            }
        else:
            traded = traded_symbols({name: candles})
            specs |= {n: None if given.data is None else data_spec(b) for n, b in traded.items()}
    others = {name: data_spec(each) for name, each in (given.others or {}).items()}
    return replace(
        study,
        parts=parts,
        strategy=inputs.strategy,
        universe=inputs.universe_spec,
        data_specs=specs,
        other_specs={name: others.get(name, spec) for name, spec in stored.bars.others.items()},
        version=__version__,
    )


def _named_as(stored: BarsRecord, candles: Candles) -> Candles:
    if isinstance(candles, Panel):
        members = {n: _named_as(stored.members[n], each) for n, each in candles.members.items()}
        candles = replace(candles, members=members)
    return replace(candles, source=stored.source)


def _read(folder: Path) -> tuple[RunRecord, RunRecord | None, Resumed]:
    """What the search was asked, and its result if that is valid. Each stands in for the other."""
    plan, result = _if_valid(read_plan, folder), _if_valid(read_run, folder)
    if plan and result and not _agree(plan, result):
        result = None
    if result:
        damaged = [*damaged_files(result), *([] if plan else [PLAN])]
        resumed = Resumed(
            generations=generations_made(result) or 0,
            evaluations=result.evaluations,
            params=result.params,
            extending=extension_of(result) is not None,
        )
    else:
        if not plan:  # so say what is wrong
            (read_plan if (folder / PLAN).exists() else read_run)(folder)
        generations, evaluations = result_size(folder) or (0, 0)
        damaged = [RUN] if generations or (folder / RUN).exists() else []
        resumed = Resumed(generations=generations, evaluations=evaluations)
    for path in (folder / name for name in damaged):
        notify(f"{path} is {'damaged' if path.exists() else 'missing'}, so it is written again.")
    if not result:  # and so nothing vouches for the rest
        damaged += [HISTORY, TRIALS, FRONT, *([] if _if_valid(read_best, folder) else [BEST])]
    stored = plan or result
    assert stored
    return stored, result, replace(resumed, damaged=frozenset(damaged))


def _if_valid(read: Callable[[Path], T], folder: Path) -> T | None:
    try:
        return read(folder)
    except NewerFormatError:
        raise
    except InputError:
        return None


def _agree(plan: RunRecord, result: RunRecord) -> bool:
    """The plan has a checksum, so it shows damage that leaves run.json readable."""

    def asked(run: RunRecord) -> list[object]:
        windows = [(each.train, each.holdout) for each in run.each_symbol]
        options = run.settings.model_dump(include=_SETTLED)
        account = run.settings.max_positions, run.bars.warmup, list(run.bars.members)
        return [
            run.seed,
            run.costs,
            run.settings.instruments,
            windows,
            options,
            run.rules.genes,
            account,
        ]

    return asked(plan) == asked(result)


def _extended(
    options: SearchOptions, generations: int, done: int, result: RunRecord | None
) -> SearchOptions:
    if generations < done:
        raise InputError(
            f"The run has had {done:,} generations already, so it cannot end after "
            f"{generations:,}. Give the new total, not the number to add."
        )
    if result and result.refit and generations > done:
        raise InputError(
            "A refit repeats the search that was validated, so it cannot be given more "
            "generations. Extend the first run, validate it again, and refit that."
        )
    if result and generations > done and result.ended == "time_limit":
        options = replace(options, time_limit=None)
    return replace(options, generations=generations)


def _is_as_stored(
    algorithm: GeneticSearch, result: RunRecord, done: int, generations: int | None
) -> bool:
    """Whether the search of a finished run will end where it did before, after `done`."""
    ended = result.ended
    if generations is None or generations == done:
        if ended == "time_limit" and algorithm.generation < done:  # it repeats lost generations
            algorithm.options = algorithm.options.untimed(done)
        return True
    if ended in ("patience", "exhausted", "none_found"):
        notify(f"More generations change nothing, since the search ended early ({ended}).")
        return True
    return False
