"""From a stored run, and its rules and bars as they are now, to the study that it was."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, replace
from typing import Any

import pandas as pd

from backtest.metrics import METRICS, format_metric
from backtest.result import backtest_individual
from backtest.window import find_window
from features.domain import Domain
from ohlcv.candles import Candles, Floats
from ohlcv.errors import InputError
from optimizer.aims.formula import recall_aims
from optimizer.options import Aims, SearchOptions, list_aims
from optimizer.splitting import Part
from optimizer.store.format import cause_of
from optimizer.store.reading import StoredRun, StoredSymbol
from optimizer.store.writing import constraint_digests, scores_of
from optimizer.study import Study
from strategy.rules import Rules

_RESTORE = "Restore it, or run the search again."


def restore_rules(run: StoredRun, rules: Rules) -> Rules:
    """The rules with the ranges that were searched, whatever the strategy declares now."""

    def changed(what: str) -> InputError:
        return InputError(
            f"The {what} of {rules.name} are not those that the run in {run.folder} searched. "
            "Restore the strategy, name it with --strategy, or run the search again."
        )

    recorded = run.record["strategy"]
    if not run.has_rules(rules):
        raise changed("rules")
    with _reading(run):
        if recorded["constraints"] != constraint_digests(rules):
            raise changed("constraints")
        ranges = recorded["genes"]
        if ranges.keys() != rules.domains.keys():
            raise changed("genes")
        genes = tuple(_as_searched(rules.domains[name], each) for name, each in ranges.items())
    if None in genes:
        raise changed("genes")
    return replace(rules, genes=tuple(filter(None, genes)))


def restore_study(
    run: StoredRun,
    rules: Rules,
    symbols: Mapping[str, Candles],
    objective: Aims | None = None,
) -> Study:
    """`rules` are from `restore_rules`. Bars that were appended since are left out."""
    trials = _read_trials(run)
    with _reading(run):
        winner = rules.encode(run.params)
        records = run.record.get("symbols") or dict.fromkeys(symbols, run.record)
        figures = {name: each["train"]["metrics"] for name, each in records.items()}
        returns = {name: float(each["total_return"] or 0) for name, each in figures.items()}
        generations = int(trials["generation"].max())
    parts = _parts(run, symbols)
    for name, part in parts.items():
        _check_replay(run, rules, winner, part, returns[name])
    options = _options(run, objective, list(figures.values()))
    return Study(
        rules=rules,
        parts=parts,
        options=options.untimed(generations if run.record.get("ended") == "time_limit" else None),
        costs=run.costs,
        seed=run.seed,
        winner=winner,
        trials=trials,
    )


def restore_search(
    plan: StoredRun, symbols: Mapping[str, Candles], objective: Aims | None = None
) -> tuple[dict[str, Part], SearchOptions]:
    """The bars and the options of what `read_plan` gave."""
    names = {field.name for field in fields(SearchOptions)}
    stored = {name: value for name, value in plan.record["settings"].items() if name in names}
    called, specs = list_aims(stored["objective"]), plan.record["objectives"]
    if objective is None and None in specs:
        raise InputError(
            f"The run in {plan.folder} was given its objective, {', '.join(called)}, in Python, so "
            "it cannot be loaded again. Name it with --objective FILE.py:function, or in Python "
            "objective=."
        )
    with _reading(plan):
        stored["objective"] = objective or recall_aims(specs, called)
    try:
        options = SearchOptions(**stored)
    except InputError as error:
        if objective:
            raise
        raise InputError(
            f"{error}\nThe run in {plan.folder} names it. If it has moved, use --objective."
        ) from error
    # A function may have moved, so it is known by its scores, which are checked later.
    now, then = (
        [n if n in METRICS else None for n in each] for each in (options.aim_names, called)
    )
    if now != then:
        raise InputError(
            f"The run in {plan.folder} has the objective {', '.join(called)}, not "
            f"{', '.join(options.aim_names)}. For another objective, start a new search."
        )
    return _parts(plan, symbols), options


@contextmanager
def _reading(run: StoredRun) -> Iterator[None]:
    """Around code that trusts the shape of what `read_run` does not look at."""
    try:
        yield
    except InputError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        cause = cause_of(error)
        raise InputError(f"The run in {run.folder} is damaged: {cause}. {_RESTORE}") from None


def _as_searched(gene: Domain, recorded: Mapping[str, Any]) -> Domain | None:
    """None if the gene has become one that cannot take those values."""
    if bool(gene.options) != ("options" in recorded):
        return None
    if gene.options:
        if not set(recorded["options"]) <= set(gene.options):
            return None
        gene = replace(gene, default=gene.encode(recorded["default"]))
        kept = [gene.encode(option) for option in recorded["options"]]
        return gene if len(kept) == gene.size else gene.among(kept)
    return replace(
        gene,
        low=float(recorded["low"]),
        high=float(recorded["high"]),
        default=float(recorded["default"]),
        whole=isinstance(recorded["low"], int),
        step=recorded.get("step"),
        log=bool(recorded.get("log")),
    )


def _read_trials(run: StoredRun) -> pd.DataFrame:
    path = run.folder / "trials.parquet"
    try:
        return pd.read_parquet(path)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or "it is missing or damaged"
        raise InputError(f"Cannot read {path}: {cause}. {_RESTORE}") from None


def _parts(run: StoredRun, symbols: Mapping[str, Candles]) -> dict[str, Part]:
    """In the run's own order and by its names. A symbol is known by its bars."""
    stored: dict[str, StoredRun | StoredSymbol] = {**run.symbols} or dict.fromkeys(symbols, run)
    if len(symbols) != (len(run.symbols) or 1):
        raise InputError(
            f"The run in {run.folder} used {', '.join(run.symbols) or run.source}, but this is "
            f"{', '.join(symbols)}. Give --data once for each of the run's symbols."
        )
    parts = {}
    for (name, own), in_place in zip(stored.items(), symbols.values(), strict=True):
        suspect = symbols.get(name, in_place)
        candles = next(filter(own.has_data, [suspect, *symbols.values()]), None)
        if candles is None:
            files = " or ".join(each.source for each in (suspect, *suspect.others.values()))
            raise InputError(
                f"The bars of {files} are not those that the run in {run.folder} had; only "
                "appending bars is no change. Restore them, name them with --data"
                f"{' and --with' * bool(suspect.others)}, or run the search again."
            )
        candles = candles.head(own.rows)
        held = find_window(candles, 0, *own.holdout) if own.holdout else None
        parts[name] = Part(candles, find_window(candles, 0, *own.train), held)
    return parts


def _check_replay(run: StoredRun, rules: Rules, winner: Floats, part: Part, then: float) -> None:
    """The rules' digest cannot see into all that an @indicator calls, but its trades can."""
    start, end = part.train.bounds(part.candles)
    again = backtest_individual(rules, part.candles, winner, start=start, end=end, costs=run.costs)
    now = again.metrics["total_return"]
    if not _same(now or 0.0, then):
        raise InputError(
            f"On its own training bars, the winner in {run.folder} now returns "
            f"{format_metric('total_return', now)}, not {format_metric('total_return', then)}, so "
            f"something that {rules.name} uses has changed since. {_RESTORE}"
        )


def _options(
    run: StoredRun, objective: Aims | None, figures: list[Mapping[str, Any]]
) -> SearchOptions:
    known = {field.name for field in fields(SearchOptions)}
    stored = {name: value for name, value in run.record["settings"].items() if name in known}
    with _reading(run):
        names = [str(name) for name in list_aims(stored["objective"])]
        called, formula = " and ".join(names), dict(run.record.get("formula", {}))
    if objective is None and any(name.endswith("()") for name in names):
        raise InputError(
            f"The run in {run.folder} was given its objective, {called}, in Python, so it cannot "
            "be loaded again. Name it with --objective FILE.py:function, or in Python objective=."
            + " Give every aim, in that order."
            * (len(names) > 1)
        )
    with _reading(run):
        stored["objective"] = objective or recall_aims(
            list_aims(formula.get("spec") or names), names
        )
    try:
        options = SearchOptions(**stored)
    except InputError as error:
        if objective:
            raise
        remedy = "If its objective's file has moved, name it with --objective." * bool(formula)
        raise InputError(f"{error}\nSee {run.folder / 'run.json'}. {remedy}".strip()) from error
    if formula:
        with _reading(run):
            now, then = scores_of(options, figures), list_aims(formula["score"])
            same = len(now) == len(then) and all(map(_same, now, then))
    else:
        same = options.aim_names == names
    if not same:
        given = " and ".join(options.aim_names)
        raise InputError(
            f"The objective {given} does not score as {called} did in the run in "
            f"{run.folder}. Restore it, name it with --objective, or run the search again."
        )
    return options


def _same(now: float | None, then: float | None) -> bool:
    if now is None or then is None:
        return now is then
    return math.isclose(now, then, rel_tol=1e-8, abs_tol=1e-10)
