"""The routes of the Search screen. None of them gives a figure from the held-out bars."""

from copy import copy
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict

from backtest.metrics import METRICS, format_metric
from evobt.api.inputs import traded_symbols
from evobt.api.optimize import start_search
from evobt.api.resume import reopen_search
from evobt.config.settings import Settings, read_settings
from evobt.views.format import format_placement
from evobt.web.draft import form_entries
from evobt.web.figures import describe_gene
from evobt.web.paths import check_resumable, own_code, run_folder, run_sources
from evobt.web.responses import json_route
from evobt.web.search_thread import Action, OnProgress, Searches, Snapshot
from evobt.web.session import CurrentSession
from ohlcv.support.errors import InputError
from optimizer.objectives.constraints import OBJECTIVES
from optimizer.options import SearchOptions, list_objectives
from optimizer.plots.search import history_chart, spread_chart
from optimizer.search import Search
from optimizer.storage.checkpoints import state_of
from optimizer.storage.folder import check_folder, fresh_folder
from optimizer.storage.schema import RunRecord, read_plan, read_run
from optimizer.storage.tables import damaged_files, extension_of

router = APIRouter(prefix="/search")


class SearchForm(BaseModel):
    """Empty text leaves an option to the settings."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    population: str = ""
    generations: str = ""
    seed: str = ""
    objective: str = ""
    min_trades: str = ""
    holdout: str = ""
    patience: str = ""
    time_limit: str = ""
    require: str = ""  # limits, with commas between them
    combine: str = ""
    max_positions: str | None = None  # the Data screen's, which this changes unless it is None


class ResumeForm(BaseModel):
    name: str
    generations: str = ""


@router.get("/options")
@json_route
def options(session: CurrentSession) -> object:
    draft = session.draft
    settings = draft.settings()
    defaults = SearchOptions().to_dict() | settings.model_dump(exclude_none=True)
    return {
        "draft": draft.describe(),
        "defaults": {name: defaults.get(name) for name in SearchForm.model_fields},
        "objectives": list_objectives(defaults["objective"]),
        "metrics": {name: METRICS[name].label for name in OBJECTIVES},
        "form": session.searches.form,
    }


@router.post("/initialize")
@json_route
def initialize(form: SearchForm, session: CurrentSession) -> object:
    """Make the run's folder, and score the first generation."""
    if form.max_positions is not None:
        data = session.draft.data
        session.draft.data = data.model_copy(update={"max_positions": form.max_positions})
    searches, draft = session.searches, copy(session.draft)  # as it stands now
    searches.form = form.model_dump(exclude={"max_positions"})
    fields = form.model_dump(exclude={"require", "combine", "max_positions"})
    fields["objective"] = _own_objectives(form.objective, session.folder, draft.settings())
    settings = draft.settings(**fields)
    draft.sources(settings)  # a file that has gone is refused before a search is shown
    require = [text for text in form.require.split(",") if text.strip()]
    chosen = settings.search(require=require, combine=form.combine or None)
    strategy = str(draft.describe()["strategy"]).rpartition(".py:")[2]
    with settings.explaining("runs_dir"):
        folder = check_folder(fresh_folder(settings.runs_dir, strategy))

    def opener(_: Settings, on_progress: OnProgress) -> Search:
        return start_search(
            draft.inputs(settings),
            options=chosen,
            costs=settings.costs,
            acceleration=settings.acceleration,
            genes=dict(draft.genes),
            seed=settings.seed,
            out=folder,
            runs_dir=settings.runs_dir,
            progress=on_progress,
        )

    searches.begin(folder, opener, steps=1)
    return _describe(searches)


@router.get("/stored")
@json_route
def stored(name: str) -> object:
    """How far a stored run has come. Nothing is loaded or changed."""
    folder = run_folder(name)
    state, run = state_of(folder), _read(folder)
    finished, damaged = bool(state and state.state == "finished"), False
    if finished:
        try:
            result = read_run(folder)
            finished, damaged = not extension_of(result), any(damaged_files(result))
        except InputError:
            damaged = True
    return {
        "finished": finished,
        "damaged": damaged,
        "generation": state and state.generation,
        "generations": run.settings.generations,
        "strategy": run.rules.name,
        "seed": run.seed,
    }


@router.post("/resume")
@json_route
def resume(form: ResumeForm, session: CurrentSession) -> object:
    searches, folder = session.searches, run_folder(form.name)
    entries = form_entries({"generations": form.generations})
    total = read_settings(entries).generations if entries else None
    check_resumable(session.folder, form.name)

    def opener(settings: Settings, on_progress: OnProgress) -> Search:
        return reopen_search(
            folder,
            settings.acceleration,
            run_sources(),
            generations=total,
            runs_dir=settings.runs_dir,
            progress=on_progress,
        )

    searches.begin(folder, opener, steps=0)
    return _describe(searches)


@router.post("/orders/{action}")
@json_route
def request_action(action: Action, session: CurrentSession) -> object:
    searches = session.searches
    if searches.thread is None or searches.thread.over:
        raise InputError("No search is under way. Initialize a population, or resume a run.")
    searches.thread.request(action)
    return _describe(searches)


@router.post("/forget")
@json_route
def forget(session: CurrentSession) -> object:
    """Clear the screen of a search that is over. Its run stays."""
    session.searches.forget()
    return _describe(session.searches)


@router.get("/state")
@json_route
def state(session: CurrentSession) -> object:
    return _describe(session.searches)


@router.get("/charts")
@json_route
def charts(session: CurrentSession) -> object:
    thread = session.searches.thread
    if not (snapshot := thread and thread.snapshot):
        return None
    genes = [gene for gene in snapshot.study.rules.genes if gene.size > 1]
    return {
        "history": history_chart(snapshot.history, snapshot.progress.objective),
        "spread": spread_chart(snapshot.trials, genes) if genes else None,
    }


def _read(folder: Path) -> RunRecord:
    """What the search was asked. A finished run's result stands in for a plan that is lost."""
    try:
        return read_plan(folder)
    except InputError:
        return read_run(folder)


def _own_objectives(objective: str, folder: Path, settings: Settings) -> str:
    """A function is code, so it must be the settings' own or lie in the working folder."""
    objectives = []
    for each in list_objectives(objective):
        file, colon, function = each.rpartition(":")
        named = colon and each not in list_objectives(settings.objective)
        objectives.append(f"{own_code(folder, file)}:{function}" if named else each)
    return ",".join(objectives)


def _describe(searches: Searches) -> dict[str, Any] | None:
    if (thread := searches.thread) is None:
        return None
    state = thread.state  # first, so that the snapshot is no older
    return {
        "state": state,
        "name": thread.folder.name,
        "error": thread.error,
        "notices": thread.notices,
        "snapshot": thread.snapshot and _describe_snapshot(thread.snapshot),
    }


def _describe_snapshot(snapshot: Snapshot) -> dict[str, Any]:
    study, progress = snapshot.study, snapshot.progress
    parts, rules, leader = study.parts.values(), study.rules, snapshot.leader or {}
    training = [part.train.bounds(part.candles) for part in parts]
    holdout = [part.held.bounds(part.candles) for part in parts if part.held]
    return asdict(progress) | {
        "best": None if progress.best is None else format_metric(progress.objective, progress.best),
        "objectives": [
            METRICS[n].label if n in METRICS else n for n in study.options.objective_names
        ],
        "placement": format_placement(progress.engine, progress.device, progress.workers),
        "charted": len(snapshot.history),
        "strategy": rules.name,
        "symbols": list(traded_symbols(study.symbols)),
        "portfolio": rules.max_positions is not None,
        "population": study.options.population,
        "training": _span(training),
        "held": _span(holdout) if holdout else None,
        "genes": [describe_gene(gene) | {"best": leader.get(gene.name)} for gene in rules.genes],
    }


def _span(bounds: list[tuple[str, str]]) -> tuple[str, str]:
    return min(first for first, _ in bounds), max(last for _, last in bounds)
