"""`validate`: from a run or its folder to a verdict, which is stored with the run."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from backtest.hardware.devices import DeviceError, find_hardware
from evobt import __version__
from evobt.api.arguments import among
from evobt.api.inputs import Data, Symbols, check_progress
from evobt.api.runs import reopen
from evobt.reports import leave_report, report_path
from ohlcv.support.errors import InputError
from ohlcv.support.notices import collecting, notify
from optimizer.evaluators.base import choose_seating
from optimizer.options import Acceleration, Aims
from optimizer.pareto import studied_member, verdict_folder
from optimizer.run import Run, study_of
from optimizer.storage.locking import locked
from optimizer.storage.reading import lasting, read_plan, read_run
from optimizer.study import Study
from optimizer.validation.journal import Journal
from optimizer.validation.multiple_testing import looks_at
from optimizer.validation.options import ValidationOptions, ValidationProgress
from optimizer.validation.searches import open_searcher
from optimizer.validation.seeds import remember_seed
from optimizer.validation.storage import settled_verdict, write_validation
from optimizer.validation.validate import Validation, examine
from strategy.loader import StrategySpec, stop_if_loading


def validate(
    run: Run | str | os.PathLike[str],
    *,
    member: int | None = None,
    permutations: int | None = None,
    folds: int = ValidationOptions.folds,
    rolling: bool = False,
    seed: int | None = None,
    strategy: StrategySpec | None = None,
    data: Symbols = None,
    others: Mapping[str, Data] | None = None,
    objective: Aims | None = None,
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
    among the runs beside this one, and those in `runs_dir`. With several aims, `member` picks
    another of the front for the evidence on one candidate. That is stored apart from the winner's.
    """
    arguments = dict(locals())
    stop_if_loading("validate")
    options = ValidationOptions(permutations=permutations, folds=folds, rolling=rolling, seed=seed)
    acceleration = among(Acceleration, arguments)
    check_progress(progress)
    if not isinstance(runs_dir, str | os.PathLike | None):
        raise InputError(f"runs_dir must be the path of a folder, but it is {runs_dir!r}.")
    with collecting() as notices:
        if isinstance(run, Run):
            if any(each is not None for each in (strategy, data, others, objective)):
                raise InputError(
                    "A Run carries its own strategy, data, others and objective. Leave them out."
                )
            study, folder = study_of(run), _folder_of(run)
            study = study if member is None else studied_member(study, run.front, member)
        elif isinstance(run, str | os.PathLike):
            study = reopen(
                run, strategy=strategy, data=data, others=others, objective=objective, member=member
            )
            folder = Path(run).expanduser()
        else:
            raise InputError(
                f"validate takes a Run or a run's folder, but it got {type(run).__name__}."
            )
        return validate_study(study, folder, options, acceleration, runs_dir, progress, notices)[0]


def validate_study(
    study: Study,
    folder: Path | None,
    options: ValidationOptions,
    acceleration: Acceleration,
    runs_dir: str | os.PathLike[str] | None,
    progress: Callable[[ValidationProgress], object] | None,
    notices: Sequence[str],
) -> tuple[Validation, bool]:
    """The validation, and whether it is stored in `folder`. It carries the `notices` so far too."""
    searcher = partial(open_searcher, acceleration=acceleration)
    seed = study.seed if options.seed is None else options.seed
    with collecting() as said, locked(folder) if folder else nullcontext():
        said += lasting(notices)
        looks, journal = looks_at(study, folder, runs_dir, seed), None
        if folder is not None:
            with suppress(OSError):  # nor will the verdict be stored, and that is said
                remember_seed(folder, seed)
            precision = _precision(acceleration)
            journal = Journal(folder, searcher, version=__version__, precision=precision)
        validation = examine(study, options, journal or searcher, looks=looks, progress=progress)
        stored = folder is not None and _store(replace(validation, notices=tuple(said)), folder)
        if folder and stored and report_path(folder, study.member).exists():
            leave_report(study, folder)  # which must not go on showing an earlier verdict
    return replace(validation, notices=tuple(said)), stored


def _precision(acceleration: Acceleration) -> str:
    """Hardware changes what a search finds only through this."""
    if acceleration.cluster:  # its nodes have no float32 device, whatever this machine has
        return "float64"
    with suppress(DeviceError):  # which the searcher reports
        hardware = find_hardware(engine=acceleration.engine, device=acceleration.device)
        return choose_seating(hardware, acceleration)[0].seats[0].precision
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
        stored, study = read_run(run.folder), study_of(run)
        same = (stored.seed, stored.params, stored.costs) == (run.seed, run.params, study.costs)
        same &= stored.record["evaluations"] == run.evaluations  # else it has been extended since
        first = next(iter(study.parts.values())).candles
        # After a resume under another Python, only the plan has today's digest.
        has_rules = stored.has_rules(study.rules) or read_plan(run.folder).has_rules(study.rules)
        if same and has_rules and stored.has_data(first):
            return run.folder
    notify(f"The verdict is not stored, because {run.folder} no longer holds this run.")
    return None
