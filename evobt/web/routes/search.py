"""The routes of the Search screen. None of them gives a figure from the held-out bars."""

from __future__ import annotations

from copy import copy
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict

from backtest.metrics import METRICS, format_metric
from evobt.api import optimize
from evobt.api.resume import reopen_search
from evobt.cli.inputs import guarding_load
from evobt.config.settings import Settings, read_settings
from evobt.views.format import format_placement
from evobt.web.draft import Draft, as_flags, own_code
from evobt.web.genes import describe_gene
from evobt.web.responses import answering
from evobt.web.search_thread import Order, Report, Searching, Snapshot, acceleration_of
from evobt.web.session import Space
from evobt.web.stored import check_resumable, run_folder
from ohlcv.support.errors import InputError
from ohlcv.support.notices import collecting
from optimizer.objectives.objective import OBJECTIVES
from optimizer.options import SearchOptions, list_aims
from optimizer.plots.search import history_chart, spread_chart
from optimizer.search import Search
from optimizer.storage.checkpoints import state_of
from optimizer.storage.folder import check_folder, fresh_folder
from optimizer.storage.reading import StoredRun, read_plan, read_run
from optimizer.storage.tables import damaged_files, extension_of

router = APIRouter(prefix="/search")


class Asked(BaseModel):
    """Each field is the flag of its name. Empty text leaves it to the settings."""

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


class Resumed(BaseModel):
    name: str
    generations: str = ""


@router.get("/options")
@answering
def options(space: Space) -> object:
    draft = space.part(Draft)
    settings = draft.settings()
    defaults = SearchOptions().to_dict() | settings.arguments(optimize.optimize)
    return {
        "draft": draft.describe(),
        "defaults": {name: defaults.get(name) for name in Asked.model_fields},
        "aims": list_aims(defaults["objective"]),
        "metrics": {name: METRICS[name].label for name in OBJECTIVES},
        "asked": space.part(Searching).asked,
    }


@router.post("/initialize")
@answering
def initialize(asked: Asked, space: Space) -> object:
    """Make the run's folder, and score the first generation."""
    searching, draft = space.part(Searching), copy(space.part(Draft))  # as it stands now
    searching.asked = asked.model_dump()
    flags = asked.model_dump(exclude={"require", "combine"})
    flags["objective"] = _own_aims(asked.objective, space.folder, draft.settings())
    settings = draft.settings(**flags)
    more: dict[str, Any] = {"require": [text for text in asked.require.split(",") if text.strip()]}
    more |= {"combine": asked.combine or SearchOptions.combine}
    SearchOptions(**more)
    strategy = str(draft.describe()["strategy"]).rpartition(".py:")[2]
    with settings.explaining("runs_dir"):
        folder = check_folder(fresh_folder(settings.runs_dir, strategy))

    def opener(_: Settings, report: Report) -> Search:
        with collecting() as about_inputs:
            arguments = draft.search_arguments(settings)
        search = optimize.open_search(**arguments, **more, out=folder, progress=report)
        search.notices += [text for text in about_inputs if text not in search.notices]
        return search

    searching.begin(folder, opener, steps=1)
    return _describe(searching)


@router.get("/stored")
@answering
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
        "generations": run.record["settings"]["generations"],
        "strategy": run.record["strategy"]["name"],
        "seed": run.seed,
    }


@router.post("/resume")
@answering
def resume(asked: Resumed, space: Space) -> object:
    searching, folder = space.part(Searching), run_folder(asked.name)
    flags = as_flags({"generations": asked.generations})
    total = read_settings(flags).generations if flags else None
    check_resumable(space, asked.name)

    def opener(settings: Settings, report: Report) -> Search:
        with guarding_load(f"The strategy of {asked.name}"):
            return reopen_search(
                folder,
                acceleration_of(settings),
                generations=total,
                data_dir=settings.data_dir,
                progress=report,
            )

    searching.begin(folder, opener, steps=0)
    return _describe(searching)


@router.post("/orders/{order}")
@answering
def give(order: Order, space: Space) -> object:
    searching = space.part(Searching)
    if searching.driver is None or searching.driver.over:
        raise InputError("No search is under way. Initialize a population, or resume a run.")
    searching.driver.order(order)
    return _describe(searching)


@router.post("/forget")
@answering
def forget(space: Space) -> object:
    """Clear the screen of a search that is over. Its run stays."""
    (searching := space.part(Searching)).forget()
    return _describe(searching)


@router.get("/state")
@answering
def state(space: Space) -> object:
    return _describe(space.part(Searching))


@router.get("/charts")
@answering
def charts(space: Space) -> object:
    driver = space.part(Searching).driver
    if not (glimpse := driver and driver.glimpse):
        return None
    genes = [gene for gene in glimpse.plan.origin.rules.genes if gene.size > 1]
    return {
        "history": history_chart(glimpse.history, glimpse.progress.objective),
        "spread": spread_chart(glimpse.trials, genes) if genes else None,
    }


def _read(folder: Path) -> StoredRun:
    """What the search was asked. A finished run's result stands in for a plan that is lost."""
    try:
        return read_plan(folder)
    except InputError:
        return read_run(folder)


def _own_aims(objective: str, folder: Path, settings: Settings) -> str:
    """A function is code, so it must be the settings' own or lie in the working folder."""
    aims = []
    for aim in list_aims(objective):
        file, colon, function = aim.rpartition(":")
        named = colon and aim not in list_aims(settings.objective)
        aims.append(f"{own_code(folder, file)}:{function}" if named else aim)
    return ",".join(aims)


def _describe(searching: Searching) -> dict[str, Any] | None:
    if (driver := searching.driver) is None:
        return None
    state = driver.state  # first, so that the glimpse is no older
    return {
        "state": state,
        "name": driver.folder.name,
        "error": driver.error,
        "notices": driver.notices,
        "glimpse": driver.glimpse and _describe_glimpse(driver.glimpse),
    }


def _describe_glimpse(glimpse: Snapshot) -> dict[str, Any]:
    plan, progress = glimpse.plan, glimpse.progress
    parts, rules, leader = plan.parts.values(), plan.origin.rules, glimpse.leader or {}
    training = [part.train.bounds(part.candles) for part in parts]
    held = [part.held.bounds(part.candles) for part in parts if part.held]
    return asdict(progress) | {
        "best": None if progress.best is None else format_metric(progress.objective, progress.best),
        "aims": [METRICS[aim].label if aim in METRICS else aim for aim in plan.options.aim_names],
        "placement": format_placement(progress.engine, progress.device, progress.workers),
        "charted": len(glimpse.history),
        "strategy": rules.name,
        "symbols": list(plan.parts),
        "population": plan.options.population,
        "training": _span(training),
        "held": _span(held) if held else None,
        "genes": [describe_gene(gene) | {"best": leader.get(gene.name)} for gene in rules.genes],
    }


def _span(bounds: list[tuple[str, str]]) -> tuple[str, str]:
    return min(first for first, _ in bounds), max(last for _, last in bounds)
