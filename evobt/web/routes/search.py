"""The routes of the Search screen. None of them gives a figure from the held-out bars."""

import math
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from fastapi import APIRouter

from backtest.metrics import METRICS, format_metric
from evobt.api.discover import DEFAULTS, start_discovery
from evobt.api.optimize import start_search
from evobt.api.resume import reopen_search
from evobt.config.settings import Settings, read_settings
from evobt.views.format import format_placement
from evobt.views.run import rule_facts
from evobt.web.figures import describe_gene, describe_setup
from evobt.web.forms import Form, Setup, entries
from evobt.web.paths import check_resumable, own_code, run_folder, run_sources
from evobt.web.responses import json_route
from evobt.web.routes.validation import ValidationForm, start_validation
from evobt.web.search_thread import Action, OnProgress, Opener, SearchThread, Snapshot
from evobt.web.session import CurrentSession, Session
from evobt.web.tasks import Task
from evobt.web.wording import naming
from ohlcv.panel import traded_symbols
from ohlcv.support.errors import InputError
from optimizer.discovery.library import FAMILIES
from optimizer.discovery.template import SIDES
from optimizer.objectives.constraints import OBJECTIVES
from optimizer.options import SearchOptions, list_objectives
from optimizer.overrides import override_genes
from optimizer.plots.search import history_chart, spread_chart
from optimizer.search import Search
from optimizer.storage.checkpoints import state_of
from optimizer.storage.folder import check_folder, fresh_folder
from optimizer.storage.schema import RunRecord, read_plan, read_run
from optimizer.storage.tables import damaged_files, extension_of
from strategy.rules import Rules

router = APIRouter(prefix="/search")


class SearchForm(Form):
    """Empty text leaves an option to the settings."""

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


class StartForm(Form):
    setup: Setup = Setup()
    options: SearchForm = SearchForm()
    to_verdict: bool = False  # run to the end and validate, and not only the first generation


class ResumeForm(Form):
    name: str
    generations: str = ""


@router.post("/options")
@json_route
def options(setup: Setup, session: CurrentSession) -> object:
    """All that a search would be of. This runs the strategy's file."""
    inputs, settings = setup.inputs(session.folder)
    usual = SearchOptions().to_dict() | (DEFAULTS if setup.discovery else {})
    defaults = usual | settings.model_dump(exclude_none=True)
    rules = override_genes(inputs.rules, setup.ranges(inputs.rules))
    return describe_setup(session.folder, inputs, settings) | {
        "searched": _searched(setup, rules),
        "defaults": {name: defaults.get(name) for name in SearchForm.model_fields},
        "objectives": list_objectives(defaults["objective"]),
        "metrics": {name: METRICS[name].label for name in OBJECTIVES},
    }


@router.post("/start")
@json_route
def start(form: StartForm, session: CurrentSession) -> object:
    """Make the run's folder, and score the first generation or all."""
    setup, asked = form.setup, form.options
    inputs, shown = setup.inputs(session.folder)
    fields = asked.model_dump(exclude={"require", "combine"})
    fields["objective"] = _own_objectives(asked.objective, session.folder, shown)
    settings = setup.settings(session.folder, **fields)
    require = [text for text in asked.require.split(",") if text.strip()]
    with naming("require"):
        SearchOptions(require=require)
    usual = DEFAULTS if setup.discovery else {}
    unset = {name: value for name, value in usual.items() if getattr(settings, name) is None}
    chosen = settings.search(require=require, combine=asked.combine or None, **unset)
    starter: Callable[..., Search] = start_search
    if setup.discovery:
        starter = partial(start_discovery, side=setup.discovery.side)
    with settings.explaining("runs_dir"):
        folder = check_folder(fresh_folder(settings.runs_dir, inputs.strategy.name))

    def opener(_: Settings, on_progress: OnProgress) -> Search:
        return starter(
            inputs,
            options=chosen,
            costs=settings.costs,
            acceleration=settings.acceleration,
            genes=setup.ranges(inputs.rules),
            seed=settings.seed,
            out=folder,
            runs_dir=settings.runs_dir,
            progress=on_progress,
        )

    return begin(session, folder, opener, math.inf if form.to_verdict else 1)


def begin(session: Session, folder: Path, opener: Opener, steps: float) -> object:
    """A search that is begun with no end to its `steps` is validated once it has finished."""
    thread = session.searches.begin(folder, opener, steps=steps)
    name = thread.folder.name

    def outcome(_: Task) -> object:
        thread.wait()
        if thread.error:
            raise InputError(thread.error)
        if thread.state != "finished":
            return {"said": "It is set aside."}
        if steps == math.inf:
            start_validation(ValidationForm(run=name), session)
        return {
            "said": "Its run is stored.",
            "screen": ["result", name],
            "validating": steps == math.inf,
        }

    session.tasks.start("search", name, ["search"], outcome)
    return _describe(thread)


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
    folder, given = run_folder(form.name), entries({"generations": form.generations})
    total = read_settings(given, only=()).generations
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

    return begin(session, folder, opener, 0)


@router.post("/orders/{action}")
@json_route
def request_action(action: Action, name: str, session: CurrentSession) -> object:
    if (thread := session.searches.named(name)) is None or thread.over:
        raise InputError(f"The search {name} is not under way. Start another, or resume it.")
    thread.request(action)
    return _describe(thread)


@router.get("/state")
@json_route
def state(session: CurrentSession) -> object:
    """Of the latest search."""
    return session.searches.thread and _describe(session.searches.thread)


@router.get("/charts")
@json_route
def charts(name: str, session: CurrentSession) -> object:
    thread = session.searches.named(name)
    if not (snapshot := thread and thread.snapshot):
        return None
    rules = snapshot.study.rules  # a discovery's genes only number its conditions
    genes = [gene for gene in rules.genes if gene.size > 1 and not rules.grammar]
    return {
        "history": history_chart(snapshot.history, snapshot.progress.objective),
        "spread": spread_chart(snapshot.trials, genes) if genes else None,
    }


def _searched(setup: Setup, rules: Rules) -> str:
    if not (asked := setup.discovery):
        described = map(describe_gene, rules.genes)
        return "; ".join(f"{g['name']} {g['range']}" for g in described) or "It has no parameters"
    what = f"Conditions for the entry of {asked.improve}" if asked.improve else "Rules"
    sides = " or ".join(asked.side or SIDES)
    kinds = [*(FAMILIES if asked.families is None else asked.families), *asked.blocks]
    return f"{what}: {sides}, with up to {asked.max_conditions} of {', '.join(kinds)}"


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


def _describe(thread: SearchThread) -> dict[str, Any]:
    state = thread.state  # first, so that the snapshot is no older
    return {
        "state": state,
        "name": thread.folder.name,
        "error": thread.error,
        "notices": thread.notices,
        "early_end": thread.early_end,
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
        "rule": rule_facts(rules, leader).get("Rule") if leader else None,
        "genes": [
            describe_gene(gene) | {"best": leader.get(gene.name)}
            for gene in (() if rules.grammar else rules.genes)
        ],
    }


def _span(bounds: list[tuple[str, str]]) -> tuple[str, str]:
    return min(first for first, _ in bounds), max(last for _, last in bounds)
