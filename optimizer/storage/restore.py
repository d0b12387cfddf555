"""From a stored run, and its rules and bars as they are now, to the study that it was."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, replace
from typing import Any

from backtest.metrics import METRICS, format_metric
from backtest.result import backtest_individual
from backtest.window import find_window
from features.genes.domain import Domain
from ohlcv.candles import Candles
from ohlcv.demo import DEMO_PREFIX
from ohlcv.support.errors import InputError
from ohlcv.support.notices import notify, withholding
from optimizer.holdout import Part
from optimizer.objectives.custom import unloaded_formula
from optimizer.options import Aims, SearchOptions, list_aims
from optimizer.storage.code import may_be_runs, stored_aims
from optimizer.storage.folder import PLAN
from optimizer.storage.format import cause_of
from optimizer.storage.paths import exists, holds_ticker
from optimizer.storage.reading import StoredRun, StoredSymbol, damaged_record
from optimizer.storage.tables import read_trials
from optimizer.storage.writing import constraint_digests, scores_of
from optimizer.study import Study
from strategy.loader import Loaded
from strategy.rules import Rules

_WINDOWS = {"train": "training", "holdout": "held-out"}


def restore_rules(run: StoredRun, loaded: Loaded, rules: Rules) -> Rules:
    """The rules with the ranges that were searched, whatever the strategy declares now."""

    def changed(what: str) -> InputError:
        return InputError(
            f"The {what} of {rules.name} are not those that the run in {run.folder} searched. "
            "Restore the strategy, name it with --strategy, or run the search again."
        )

    recorded = run.record["strategy"]
    if not may_be_runs(run, loaded, rules):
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
    run: StoredRun, rules: Rules, symbols: Mapping[str, Candles], objective: Aims | None = None
) -> Study:
    """`rules` are from `restore_rules`. Bars that were appended since are left out."""
    trials = read_trials(run.folder, run.record["evaluations"])
    parts, options = restore_search(run, symbols, objective)
    check_result(run, rules, parts, options)
    timed_out = run.record["ended"] == "time_limit"
    with _reading(run):
        return Study(
            rules=rules,
            parts=parts,
            options=options.untimed(int(trials["generation"].max()) if timed_out else None),
            costs=run.costs,
            seed=run.seed,
            winner=rules.encode(run.params),
            trials=trials,
        )


def restore_search(
    run: StoredRun, symbols: Mapping[str, Candles], objective: Aims | None = None
) -> tuple[dict[str, Part], SearchOptions]:
    """The bars and the options of a plan, or of a finished run."""
    parts, names = _parts(run, symbols), {field.name for field in fields(SearchOptions)}
    stored = {n: value for n, value in run.record["settings"].items() if n in names - {"objective"}}
    try:
        options = SearchOptions(**stored)
    except InputError as error:
        raise _damaged(run, error) from None
    aims = objective or stored_aims(run)
    try:
        options = replace(options, objective=aims)
    except InputError as error:
        if objective:
            raise
        raise InputError(
            f"{error}\nThe run in {run.folder} names it. If it has moved, use --objective."
        ) from error
    # A function may have moved, so it is known by its scores, which are checked later.
    now, then = (
        [n if n in METRICS else None for n in each] for each in (options.aim_names, run.aim_names)
    )
    if now != then:
        raise InputError(
            f"The run in {run.folder} has the objective {', '.join(run.aim_names)}, not "
            f"{', '.join(options.aim_names)}. For another objective, start a new search."
        )
    return parts, options


def named_aims(run: StoredRun) -> list[Any]:
    """An objective for a study that is only shown. None of its functions is loaded."""
    return [name if name in METRICS else unloaded_formula(name) for name in run.aim_names]


def check_result(
    run: StoredRun, rules: Rules, parts: Mapping[str, Part], options: SearchOptions
) -> None:
    """Refuse unless the winner earns and scores what it did."""
    symbols = run.symbols or dict.fromkeys(parts, run)
    for name, part in parts.items():
        if change := replay_change(run, symbols[name], rules, part.candles):
            raise InputError(f"{change} Restore it, or run the search again.")
    if "formula" in run.record and list_aims(options.objective) != tuple(named_aims(run)):
        with _reading(run):
            now = scores_of(options, [each.record["train"]["metrics"] for each in symbols.values()])
            then = list_aims(run.record["formula"]["score"])
            same = len(now) == len(then) and all(map(_same, now, then))
        if not same:
            raise InputError(
                f"The objective {' and '.join(options.aim_names)} does not score as "
                f"{' and '.join(run.aim_names)} did in the run in {run.folder}. Restore it, name "
                "it with --objective, or run the search again."
            )


def replay_change(run: StoredRun, symbol: StoredSymbol, rules: Rules, bars: Candles) -> str | None:
    """What differs if the winner is replayed on the run's `bars`, from `StoredBars.restore`.

    The rules' digest cannot see into all that an @indicator calls, but its trades can. Where the
    digest or the fingerprint is no proof, the defaults are replayed too.
    """
    rivals = {"the winner": (run.record["params"], symbol.record)}
    same_bars = bars.fingerprint == symbol.fingerprint
    if not (same_bars and run.has_rules(rules)):
        with _reading(run):
            defaults = {n: gene["default"] for n, gene in run.record["strategy"]["genes"].items()}
        rivals["the default candidate"] = defaults, symbol.record["defaults"]
    for who, (params, recorded) in rivals.items():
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


def restore_bars(run: StoredRun, symbol: StoredSymbol, candles: Candles) -> Candles | None:
    """`StoredBars.restore`, with a notice of each last bar that has been completed since."""
    if (restored := symbol.bars.restore(candles)) is not None:
        for source, time in symbol.bars.completed(candles):
            notify(
                f"The last bar of {source} that the run in {run.folder} had, at {time}, has "
                "changed, as an unfinished bar does. The run keeps the values that it saw."
            )
    return restored


def explain_change(run: StoredRun, symbol: StoredSymbol, candles: Candles) -> str:
    """Where these bars differ from the run's, as sentences that each begin with a space."""
    said = [symbol.bars.find_change(candles)]
    for each in (candles, *candles.others.values()):
        if (before := run.moved.get(each.source)) and exists(before):
            said.append(f"The run was made on {before}, which is still there.")
    return "".join(f" {sentence}" for sentence in said if sentence)


def check_files(run: StoredRun, *, data: bool, others: Collection[str]) -> None:
    """Refuse if a file of the run's bars is lost, unless `data` or these `others` are given."""
    once = f", once for each of {', '.join(run.symbols)}" if run.symbols else ""
    needed = [(spec, f"--with {n}=FILE") for n, spec in run.others.items() if n not in others]
    if not data:
        needed[:0] = [(each.data, f"--data FILE{once}") for each in run.symbols.values() or [run]]
    for spec, flag in needed:
        if spec and not spec.startswith(DEMO_PREFIX) and not exists(spec):
            raise InputError(
                f"The run in {run.folder} needs {spec}, which is not there. Put it back, or into "
                f"the run's folder, or name it with {flag}."
            )


def own_store(run: StoredRun) -> str | None:
    """The run's store, if that still holds its ticker. Else DATA_DIR says where it has gone."""
    store, ticker = (run.data_options.get(name) for name in ("data_dir", "ticker"))
    return store if store and ticker and holds_ticker(store, ticker) else None


@contextmanager
def _reading(run: StoredRun) -> Iterator[None]:
    """Around code that trusts the shape of what `read_run` does not look at."""
    try:
        yield
    except InputError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise _damaged(run, error) from None


def _damaged(run: StoredRun, error: Exception) -> InputError:
    file = "run.json" if "ended" in run.record else PLAN
    return damaged_record(run.folder / file, cause_of(error))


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


def _parts(run: StoredRun, symbols: Mapping[str, Candles]) -> dict[str, Part]:
    """In the run's own order and by its names. A symbol is known by its bars."""
    stored: dict[str, StoredSymbol] = {**run.symbols} or dict.fromkeys(symbols, run)
    if len(symbols) != (len(run.symbols) or 1):
        raise InputError(
            f"The run in {run.folder} used {', '.join(run.symbols) or run.source}, but this is "
            f"{', '.join(symbols)}. Give --data once for each of the run's symbols."
        )
    parts = {}
    for (name, own), in_place in zip(stored.items(), symbols.values(), strict=True):
        suspect = symbols.get(name, in_place)
        found = (restore_bars(run, own, each) for each in (suspect, *symbols.values()))
        if (candles := next(filter(None, found), None)) is None:
            files = " or ".join(each.source for each in (suspect, *suspect.others.values()))
            raise InputError(
                f"The bars of {files} are not those that the run in {run.folder} had."
                f"{explain_change(run, own, suspect)} Only appending bars, or completing the last, "
                "is no change. Restore them, name them with --data"
                f"{' and --with' if suspect.others else ''}, or run the search again."
            )
        held = find_window(candles, 0, *own.holdout) if own.holdout else None
        parts[name] = Part(candles, find_window(candles, 0, *own.train), held)
    return parts


def _same(now: float | None, then: float | None) -> bool:
    if now is None or then is None:
        return now is then
    return math.isclose(now, then, rel_tol=1e-8, abs_tol=1e-10)
