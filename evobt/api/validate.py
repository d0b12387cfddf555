"""`validate`: from a run or its folder to a verdict, which is stored with the run."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from backtest.hardware.devices import DeviceError, find_hardware, may_be_float32
from evobt import __version__
from evobt.api.inputs import Data, Sources, Symbols, check_progress
from evobt.api.runs import is_record_of, open_solution
from evobt.reports.run import leave_report, report_path
from ohlcv.loader import DataSpec
from ohlcv.support.errors import InputError
from ohlcv.support.notices import collecting, notify
from optimizer.evaluators.base import allocation_for
from optimizer.options import Acceleration, Objectives
from optimizer.run import Run, solution_of
from optimizer.storage.folder import locked
from optimizer.storage.holdout_reuse import folders_around
from optimizer.storage.schema import persistent, read_plan, read_run
from optimizer.storage.verdicts import Draw, remember_draw, verdict_folder
from optimizer.study import Solution
from optimizer.validation.journal import Journal
from optimizer.validation.multiple_testing import count_attempts
from optimizer.validation.schedule import Period, since_first_run
from optimizer.validation.searches import open_searcher
from optimizer.validation.storage import settled_verdict, write_validation
from optimizer.validation.validate import (
    Validation,
    ValidationOptions,
    ValidationProgress,
    cut_folds,
    examine,
)
from strategy.loader import StrategySpec, stop_if_loading


def validate(
    run: Run | str | os.PathLike[str],
    *,
    member: int | None = None,
    permutations: int | None = None,
    folds: int = ValidationOptions.folds,
    rolling: bool = False,
    train: Period | None = None,
    step: Period | None = None,
    seed: int | None = None,
    strategy: StrategySpec | None = None,
    data: Symbols = None,
    universe: DataSpec | None = None,
    others: Mapping[str, Data] | None = None,
    objective: Objectives | None = None,
    runs_dir: str | os.PathLike[str] | None = None,
    engine: str = "auto",
    device: str = "auto",
    fallback: bool = True,
    workers: int | None = None,
    worker_vram_gb: float = Acceleration.worker_vram_gb,
    worker_timeout: float | None = None,
    cluster: str | None = None,
    progress: Callable[[ValidationProgress], object] | None = None,
) -> Validation:
    """Edge or luck? The verdict on a run, or on a run's folder, with its evidence.

    It is stored in the run's folder, if there is one, and so is each search as it ends, so that a
    second call goes on where the first was interrupted. For a folder, `strategy`, `data`, `others`
    and `objective` give again what has moved or was only ever in memory. Earlier looks are counted
    among the runs beside this one, and those in `runs_dir`. With several objectives, `member` picks
    another of the front for the evidence on one candidate. That is stored apart from the winner's.

    With `step`, the walk-forward refits that often, each time on the last `train` of bars.
    """
    stop_if_loading("validate")
    schedule: dict[str, Any] = {"train": train, "step": step}  # which the options make text
    options = ValidationOptions(
        permutations=permutations, folds=folds, rolling=rolling, seed=seed, **schedule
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
    if not isinstance(runs_dir, str | os.PathLike | None):
        raise InputError(f"runs_dir must be the path of a folder, but it is {runs_dir!r}.")
    if not isinstance(run, Run | str | os.PathLike):
        raise InputError(
            f"validate takes a Run or a run's folder, but it got {type(run).__name__}."
        )
    given = Sources(strategy=strategy, data=data, universe=universe, others=others)
    with collecting() as notices:
        solution = open_solution(run, given, objective=objective, member=member)
        folder = _folder_of(run) if isinstance(run, Run) else Path(run).expanduser()
        return validate_solution(
            solution,
            folder,
            options=options,
            acceleration=acceleration,
            runs_dir=runs_dir,
            notices=notices,
            progress=progress,
        )[0]


def validate_solution(
    solution: Solution,
    folder: Path | None,
    *,
    options: ValidationOptions,
    acceleration: Acceleration,
    runs_dir: str | os.PathLike[str] | None = None,
    notices: Sequence[str] = (),
    progress: Callable[[ValidationProgress], object] | None = None,
    report: bool = False,
) -> tuple[Validation, bool]:
    """The validation, and whether it is stored in `folder`. It carries the `notices` so far too.

    A report in the folder is renewed, so that it shows no earlier verdict. `report` writes a first.
    """
    study, searcher = solution.study, partial(open_searcher, acceleration=acceleration)
    options, whole = options.for_study(study), since_first_run(study)
    assert options.seed is not None
    draw = Draw(options.seed, options.train, options.step)
    with collecting() as said, locked(folder) if folder else nullcontext():
        said += persistent(notices)
        counted = count_attempts(whole, folders_around(folder, runs_dir), folder, draw)
        cut_folds(whole, options, counted.widest.warmup)  # a schedule that is refused is no draw
        journal = None
        if folder is not None:
            with suppress(OSError):  # nor will the verdict be stored, and that is said
                remember_draw(folder, draw)
            precision = _precision(acceleration)
            journal = Journal(folder, searcher, version=__version__, precision=precision)
        validation = examine(
            solution, options, journal or searcher, multiple_testing=counted, progress=progress
        )
        stored = folder is not None and _store(replace(validation, notices=tuple(said)), folder)
        if folder and stored and (report or report_path(folder, solution.member).exists()):
            leave_report(solution, folder)
    return replace(validation, notices=tuple(said)), stored


def _precision(acceleration: Acceleration) -> str:
    """Hardware changes what a search finds only through this."""
    # A cluster's nodes have no float32 device, whatever this machine has.
    if acceleration.cluster or not may_be_float32(acceleration.engine, acceleration.device):
        return "float64"
    with suppress(DeviceError):  # which the searcher reports
        hardware = find_hardware(engine=acceleration.engine, device=acceleration.device)
        return allocation_for(hardware, acceleration).specs[0].precision
    return "float64"


def _store(validation: Validation, folder: Path) -> bool:
    """A settled verdict gives way only to a test of as many permutations."""
    word, planned = settled_verdict(verdict_folder(folder, validation.member)) or (None, 0)
    if (validation.luck["planned"] if validation.luck else 0) < planned:
        notify(
            f"This result is not stored. The run keeps its verdict, {word}, which is from a "
            f"stronger test of {planned:,} permutations. To replace it, validate with at least "
            f"that many{'' if validation.luck else ' and fewer folds'}."
        )
        return False
    try:
        write_validation(validation, folder)
    except (OSError, InputError) as error:  # the latter if the run has gone meanwhile
        cause = getattr(error, "strerror", None) or "the run is no longer there"
        notify(
            f"The verdict is not stored, because {folder} cannot be written to: {cause}. To store "
            "it, validate a copy of the run in a folder that you can write to."
        )
        return False
    if word and word != validation.verdict:
        notify(f"This verdict replaces the run's earlier one, which was {word}.")
    return True


def _folder_of(run: Run) -> Path | None:
    """Its folder, unless that has gone, or the working folder has changed, since the search."""
    if run.folder is None:
        return None
    with suppress(InputError):
        stored, study = read_run(run.folder), solution_of(run).study
        same = is_record_of(run, stored) and stored.costs == study.costs
        first = next(iter(study.parts.values())).candles
        # After a resume under another Python, only the plan has today's digest.
        has_rules = stored.has_rules(study.rules) or read_plan(run.folder).has_rules(study.rules)
        if same and has_rules and stored.has_data(first):
            return run.folder
    notify(f"The verdict is not stored, because {run.folder} no longer holds this run.")
    return None
