"""The user's code in a run: the copies that it keeps, and what is loaded when it is reopened.

The user's own file is loaded while it is as the run saw it, and otherwise the copy.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from features.graph.node import const
from features.graph.tables import calls
from ohlcv.instrument_tables import tables_of, to_toml
from ohlcv.support.errors import InputError
from ohlcv.support.notices import notify, withholding
from optimizer.discovery.template import NAME as TEMPLATE
from optimizer.objectives.custom import CustomObjective, StoredSpec
from optimizer.storage.paths import on_another_share
from optimizer.storage.schema import RunRecord
from optimizer.study import Study
from strategy.loader import Loaded, load_source, load_strategy, source_of, trace_for
from strategy.rules import Rules
from strategy.sources import COPY, Source, file_of, read_source

STRATEGY = "strategy"  # the stem of its copy
INSTRUMENTS = "instruments.toml"


def code_files(study: Study) -> dict[str, bytes]:
    """The copies of the strategy and of each objective's file, and the instruments as a file."""
    sources = {STRATEGY: source_of(study.strategy) if study.strategy else None}
    for place, each in enumerate(study.options.ranking.objectives):
        if isinstance(each.measure, CustomObjective):
            sources[_objective_stem(place)] = each.measure.source
    files: dict[str, bytes] = {}
    for stem, source in sources.items():
        files |= source.copies(stem) if source else {}
    if tables := tables_of(study.symbols):  # only for a new search: the run reads its own record
        files[INSTRUMENTS] = to_toml(tables).encode()
    return files


def stored_strategy(run: RunRecord) -> Loaded:
    """The strategy that the run searched, whatever has become of its file."""
    spec, name = run.rules.spec, run.rules.name
    copy = _copy_if_changed(run, STRATEGY, spec)
    fault = None
    if copy:
        try:
            with withholding():  # what was said of the file is among the run's notices
                loaded = replace(load_source(copy, name), spec=spec)
                is_own = may_be_runs(run, loaded, trace_as_run(run, loaded))
            if is_own:
                if not loaded.strategy._grammar:  # a discovery's template is only ever a copy
                    _notify_of_copy(run, copy, name)
                return loaded
            fault = "It does not give the run's rules."
        except InputError as error:
            fault = str(error)
    tried = f"\nThe run's copy, {copy.file}, cannot stand in for it. {fault}" if copy else ""
    if spec is None:
        raise InputError(
            f"The run in {run.folder} was given its strategy in Python, not as a file, so it "
            f"cannot be loaded again. Name it with --strategy, or in Python strategy=.{tried}"
        )
    try:
        return load_strategy(spec)
    except InputError as error:
        raise InputError(
            f"{error}\nThe run in {run.folder} names it. If it has moved, use --strategy.{tried}"
        ) from error


def stored_objectives(run: RunRecord) -> list[str]:
    """The run's objective, for `SearchOptions`, whatever has become of its functions' files."""
    if None in run.objective_specs:
        order = " Give them all, in that order." if run.objective_names[1:] else ""
        raise InputError(
            f"The run in {run.folder} was given its objective, "
            f"{' and '.join(run.objective_names)}, in Python, so it cannot be loaded again. Name "
            f"it with --objective FILE.py:function, or in Python objective=.{order}"
        )
    objectives = list(map(str, run.objective_specs))
    for place, (spec, name) in enumerate(zip(objectives, run.objective_names, strict=True)):
        if file_of(spec):
            objectives[place] = objective = StoredSpec(spec)
            objective.name = name
            objective.copy = _copy_if_changed(run, _objective_stem(place), spec)
            if objective.copy:
                _notify_of_copy(run, objective.copy, name)
    return objectives


def trace_as_run(run: RunRecord, loaded: Loaded) -> Rules:
    """The strategy's rules on the run's bar length, with the run's number of positions."""
    rules, slots = trace_for(loaded, run.bar_length), run.settings.max_positions
    return rules.in_portfolio(const(slots)) if slots else rules


def may_be_runs(run: RunRecord, loaded: Loaded, rules: Rules) -> bool:
    """Whether these are the run's rules, or may be: the caller must then replay the winner.

    An @indicator's digest holds bytecode, so the same source has another under another Python.
    """
    if run.has_rules(rules):
        return True
    if not any(call.custom for call in calls(rules.roots)):
        return False
    source, copy = source_of(loaded), _copy(run, STRATEGY, run.rules.spec)
    return bool(source and copy and source.matches(copy))


def repeating_specs(run: RunRecord) -> tuple[str | None, list[str | None]]:
    """What names the run's strategy and objectives in a new search: its copies, after an edit."""

    def copy_of(stem: str, spec: str | None) -> str | None:
        if file_of(spec) and (copy := _copy_if_changed(run, stem, spec)):
            return f"{copy.file.resolve()}:{str(spec).rpartition(':')[2]}"
        return spec

    strategy = copy_of(STRATEGY, run.rules.spec)
    if not strategy and run.rules.name == TEMPLATE and (copy := _copy(run, STRATEGY, None)):
        strategy = f"{copy.file.resolve()}:{TEMPLATE}"  # a search of it is the discovery again
    objectives = [
        copy_of(_objective_stem(place), spec) for place, spec in enumerate(run.objective_specs)
    ]
    return strategy, objectives


def _objective_stem(place: int) -> str:
    return f"objective-{place + 1}"


def _original(run: RunRecord, spec: str | None) -> Path | None:
    file = file_of(spec)
    return Path(file) if file and not on_another_share(file, run.folder) else None


def _copy(run: RunRecord, stem: str, spec: str | None) -> Source | None:
    with suppress(OSError):
        return read_source(run.folder / (stem + COPY), original=_original(run, spec))
    return None


def _copy_if_changed(run: RunRecord, stem: str, spec: str | None) -> Source | None:
    """The run's copy, unless the user's file is the same or the strategy is built in."""
    if (spec and not file_of(spec)) or (copy := _copy(run, stem, spec)) is None:
        return None
    with suppress(OSError):
        if copy.original and copy.original.is_file() and read_source(copy.original).matches(copy):
            return None
    return copy


def _notify_of_copy(run: RunRecord, copy: Source, name: str) -> None:
    if copy.original is None:
        cause = f"The run has no file of {name} to load"
    elif not copy.original.is_file():
        cause = f"{copy.original} is no longer there"
    else:
        modules = ", or a module beside it," if copy.modules else ""
        cause = f"{copy.original}{modules} has been edited since the run"
    notify(f"{cause}, so the copy in {run.folder / copy.file.name} is used.")
