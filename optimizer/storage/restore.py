"""From a stored run, and its rules and bars as they are now, to its study and its solution."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, replace
from typing import Any, TypeAlias

from backtest.metrics import METRICS, format_metric
from backtest.result import backtest_individual
from backtest.window import find_window
from features.genes.domain import Domain
from ohlcv.candles import Candles
from ohlcv.demo import DEMO_PREFIX
from ohlcv.panel import each_symbol
from ohlcv.support.errors import InputError
from ohlcv.support.notices import name_some, notify, withholding
from optimizer.holdout import Part
from optimizer.objectives.custom import unloaded_objective
from optimizer.options import Objectives, SearchOptions, list_objectives
from optimizer.storage.code import may_be_runs, stored_objectives
from optimizer.storage.folder import PLAN, RUN
from optimizer.storage.paths import exists, holds_ticker
from optimizer.storage.schema import GeneRecord, RunRecord, SymbolRecord, damaged_record
from optimizer.storage.tables import read_trials
from optimizer.storage.writing import constraint_digests, scores_of
from optimizer.study import Solution, Study
from strategy.loader import Loaded
from strategy.rules import Rules

Completed: TypeAlias = dict[str, str]  # by source, the time of a last bar that has changed

_WINDOWS = {"train": "in-sample", "holdout": "out-of-sample"}
FEW = 3  # symbols that each get a notice of their own


def restore_rules(run: RunRecord, loaded: Loaded, rules: Rules) -> Rules:
    """The rules with the ranges that were searched, whatever the strategy declares now."""

    def changed(what: str) -> InputError:
        return InputError(
            f"The {what} of {rules.name} are not those that the run in {run.folder} searched. "
            "Restore the strategy, name it with --strategy, or run the search again."
        )

    if not may_be_runs(run, loaded, rules):
        raise changed("rules")
    if run.rules.constraints != constraint_digests(rules):
        raise changed("constraints")
    if run.rules.genes.keys() != rules.domains.keys():
        raise changed("parameters")
    genes = [_as_searched(rules.domains[name], each) for name, each in run.rules.genes.items()]
    if None in genes:
        raise changed("parameters")
    return replace(rules, genes=tuple(filter(None, genes)))


def restore_solution(
    run: RunRecord,
    rules: Rules,
    symbols: Mapping[str, Candles],
    objective: Objectives | None = None,
) -> Solution:
    """`rules` are from `restore_rules`."""
    trials = read_trials(run.folder, run.evaluations)
    study = restore_plan(run, rules, symbols, objective)
    check_result(run, study)
    made = int(trials["generation"].max()) if run.ended == "time_limit" else None
    study = replace(study, options=study.options.untimed(made))
    return Solution(study=study, winner=rules.encode(run.params), trials=trials)


def restore_plan(
    run: RunRecord,
    rules: Rules,
    symbols: Mapping[str, Candles],
    objective: Objectives | None = None,
) -> Study:
    """What a run was asked, finished or not. Bars that were appended since are left out."""
    with noting_completed(run) as completed:
        parts = _parts(run, symbols, completed)
    options = stored_options(run, objective)
    return Study(
        rules=rules,
        parts=parts,
        options=options,
        costs=run.costs,
        seed=run.seed,
        genes=run.settings.genes,
        max_positions=run.settings.max_positions,
        refit=run.refit.to_dict() if run.refit else None,
    )


def named_objectives(run: RunRecord) -> list[Any]:
    """An objective for a study that is only shown. None of its functions is loaded."""
    return [name if name in METRICS else unloaded_objective(name) for name in run.objective_names]


def check_result(run: RunRecord, study: Study) -> None:
    """Refuse unless the winner earns and scores what it did."""
    for name, part in study.parts.items():
        if change := replay_change(run, run.symbols.get(name, run), study.rules, part.candles):
            raise InputError(f"{change} Restore it, or run the search again.")
    check_objective(run, study.options)


def check_objective(run: RunRecord, options: SearchOptions) -> None:
    """Refuse unless the user's own functions score the winner as they did."""
    if run.formula and list_objectives(options.objective) != tuple(named_objectives(run)):
        now = scores_of(options, [each.train_figures.metrics for each in run.each_symbol])
        then = list_objectives(run.formula.score)
        if len(now) != len(then) or not all(map(_same, now, then)):
            raise InputError(
                f"The objective {' and '.join(options.objective_names)} does not score as "
                f"{' and '.join(run.objective_names)} did in the run in {run.folder}. Restore it, "
                "name it with --objective, or run the search again."
            )


def replay_change(run: RunRecord, symbol: SymbolRecord, rules: Rules, bars: Candles) -> str | None:
    """What differs if the winner is replayed on the run's `bars`, from `BarsRecord.restore`.

    The rules' digest cannot see into all that an @indicator calls, but its trades can. Where the
    digest or the fingerprint is no proof, the defaults are replayed too.
    """
    candidates = {"the winner": (run.winner, symbol.figures())}
    same_bars = bars.fingerprint == symbol.bars.fingerprint
    if not (same_bars and run.has_rules(rules)):
        defaults = {name: gene.default for name, gene in run.rules.genes.items()}
        candidates["the default candidate"] = defaults, symbol.figures()["defaults"]
    for who, (params, recorded) in candidates.items():
        for window in _WINDOWS if symbol.holdout else ["train"]:
            start, end = getattr(symbol, window)
            with withholding():  # the run has said all this already
                again = backtest_individual(
                    rules, bars, rules.encode(params), start=start, end=end, costs=run.costs
                )
            now, then = again.metrics["total_return"], recorded[window]["metrics"]["total_return"]
            if not _same(now or 0.0, then or 0.0):
                cause = f"something that {rules.name} uses" if same_bars else bars.source
                return (
                    f"On its own {_WINDOWS[window]} bars, {who} in {run.folder} now returns "
                    f"{format_metric('total_return', now)}, not "
                    f"{format_metric('total_return', then)}, so {cause} has changed since."
                )
    return None


def restore_bars(symbol: SymbolRecord, candles: Candles, completed: Completed) -> Candles | None:
    """`BarsRecord.restore`. Each last bar that has been completed since is added to `completed`."""
    if (restored := symbol.bars.restore(candles)) is not None:
        completed.update(symbol.bars.completed(candles))
    return restored


@contextmanager
def noting_completed(run: RunRecord) -> Iterator[Completed]:
    """Gathers for `restore_bars`, so that a whole universe's completed bars are one notice."""
    completed: Completed = {}
    yield completed
    if len(completed) > FEW:
        notify(
            f"The last bars of {name_some(list(completed))} that the run in {run.folder} had have "
            "changed, as unfinished bars do. The run keeps the values that it saw."
        )
        return
    for source, time in completed.items():
        notify(
            f"The last bar of {source} that the run in {run.folder} had, at {time}, has "
            "changed, as an unfinished bar does. The run keeps the values that it saw."
        )


def explain_change(run: RunRecord, symbol: SymbolRecord, candles: Candles) -> str:
    """Where these bars differ from the run's, as sentences that each begin with a space."""
    said = [symbol.bars.find_change(candles)]
    first = each_symbol(candles)[0]  # the others have moved with it
    for each in (first, *first.others.values()):
        if (before := run.moved.get(each.source)) and exists(before):
            said.append(f"The run was made on {before}, which is still there.")
    return "".join(f" {sentence}" for sentence in said if sentence)


def check_files(run: RunRecord, *, data: bool, others: Collection[str]) -> None:
    """Refuse if a file of the run's bars is lost, unless `data` or these `others` are given."""
    once = f", once for each of {name_some(run.names)}" if run.names[1:] else ""
    needed = [(spec, f"--with {n}=FILE") for n, spec in run.bars.others.items() if n not in others]
    if not data:
        flag = data_flag(run) if run.universe else f"--data FILE{once}"
        needed[:0] = [(spec, flag) for spec in run.data_specs]
    for spec, flag in needed:
        if spec and not spec.startswith(DEMO_PREFIX) and not exists(spec):
            raise InputError(
                f"The run in {run.folder} needs {spec}, which is not there. Put it back, or into "
                f"the run's folder, or name it with {flag}."
            )


def data_flag(run: RunRecord) -> str:
    return "--universe" if run.universe else "--data"


def own_store(run: RunRecord) -> str | None:
    """The run's store, if that still holds its ticker. Else DATA_DIR says where it has gone."""
    store, ticker = (run.data_options.get(name) for name in ("data_dir", "ticker"))
    return store if store and ticker and holds_ticker(store, ticker) else None


def stored_options(run: RunRecord, objective: Objectives | None) -> SearchOptions:
    names = {field.name for field in fields(SearchOptions)} - {"objective"}
    try:
        options = SearchOptions(**run.settings.model_dump(include=names, exclude_unset=True))
    except InputError as error:
        path = run.folder / (RUN if run.ended else PLAN)
        raise damaged_record(path, str(error).rstrip(".")) from None
    objectives = objective or stored_objectives(run)
    try:
        options = replace(options, objective=objectives)
    except InputError as error:
        if objective:
            raise
        raise InputError(
            f"{error}\nThe run in {run.folder} names it. If it has moved, use --objective."
        ) from error
    # A function may have moved, so it is known by its scores, which are checked later.
    now, then = (
        [n if n in METRICS else None for n in each]
        for each in (options.objective_names, run.objective_names)
    )
    if now != then:
        raise InputError(
            f"The run in {run.folder} has the objective {', '.join(run.objective_names)}, not "
            f"{', '.join(options.objective_names)}. For another objective, start a new search."
        )
    return options


def _as_searched(gene: Domain, recorded: GeneRecord) -> Domain | None:
    """None if the gene has become one that cannot take those values."""
    if bool(gene.options) != bool(recorded.options):
        return None
    if gene.options:
        if not set(recorded.options) <= set(gene.options):
            return None
        gene = replace(gene, default=gene.encode(recorded.default))
        kept = [gene.encode(option) for option in recorded.options]
        return gene if len(kept) == gene.size else gene.among(kept)
    return replace(
        gene,
        low=float(recorded.low),
        high=float(recorded.high),
        default=float(recorded.default),
        whole=isinstance(recorded.low, int),
        step=recorded.step,
        log=recorded.log,
    )


def _parts(run: RunRecord, symbols: Mapping[str, Candles], completed: Completed) -> dict[str, Part]:
    """In the run's own order and by its names. A symbol is known by its bars."""
    stored: dict[str, SymbolRecord] = {**run.symbols} or dict.fromkeys(symbols, run)
    if len(symbols) != (len(run.symbols) or 1):
        used, given = name_some(list(run.symbols)) or run.source, name_some(list(symbols))
        raise InputError(
            f"The run in {run.folder} used {used}, but this is {given}. Give --data once for each "
            "of the run's symbols."
        )
    parts = {}
    for (name, own), in_place in zip(stored.items(), symbols.values(), strict=True):
        suspect = symbols.get(name, in_place)
        found = (restore_bars(own, each, completed) for each in (suspect, *symbols.values()))
        if (candles := next(filter(None, found), None)) is None:
            files = " or ".join(each.source for each in (suspect, *suspect.others.values()))
            raise InputError(
                f"The bars of {files} are not those that the run in {run.folder} had."
                f"{explain_change(run, own, suspect)} Only appending bars, or completing the last, "
                f"is no change. Restore them, name them with {data_flag(run)}"
                f"{' and --with' if run.bars.others else ''}, or run the search again."
            )
        held = find_window(candles, 0, *own.holdout) if own.holdout else None
        parts[name] = Part(candles, find_window(candles, 0, *own.train), held)
    return parts


def _same(now: float | None, then: float | None) -> bool:
    if now is None or then is None:
        return now is then
    return math.isclose(now, then, rel_tol=1e-8, abs_tol=1e-10)
