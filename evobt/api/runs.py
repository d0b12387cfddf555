"""`open_run`: from a stored run to the strategy and the bars that it names, as they are now."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from operator import attrgetter
from typing import TypeAlias

from evobt.api.hints import spell
from evobt.api.inputs import Inputs, Sources, StoreRange, asked_range, resolve
from features.errors import StrategyError
from ohlcv.options import STORE_OPTIONS, DataOptions
from ohlcv.support.errors import InputError
from ohlcv.support.notices import notify, withholding
from ohlcv.timeframes import DAY
from optimizer.options import Objectives
from optimizer.run import Run, choose_member, solution_of
from optimizer.storage.bars import instant_of
from optimizer.storage.code import stored_strategy
from optimizer.storage.restore import (
    check_files,
    named_objectives,
    own_store,
    restore_rules,
    restore_solution,
)
from optimizer.storage.schema import RunRecord, read_run
from optimizer.storage.tables import read_front
from optimizer.study import Solution
from strategy.loader import Loaded, load_strategy, trace_for
from strategy.rules import Rules

RunOrFolder: TypeAlias = Run | str | os.PathLike[str]


def open_run(run: RunRecord, given: Sources, *, exact: bool = True, latest: bool = False) -> Inputs:
    """The run's inputs, with whatever is `given` in their place.

    With `exact` the rules must be the run's, and get the ranges that it searched. Without, it is
    for the caller to say what differs. `latest` reads a ticker's bars on past the run's end.
    """
    strategy = _strategy(run, given)
    rules = restore_rules(run, strategy, trace_for(strategy, run.bar_length)) if exact else None
    sources = replace(_complete(run, given, latest), strategy=strategy)
    if not exact:
        with _naming_run(run, given):
            return resolve(sources)
    with _naming_run(run, given), withholding() as notices:
        # Appended bars may have changed the usual spacing.
        inputs = resolve(replace(sources, bar_length=run.bar_length), rules=rules)
    # The run holds these notices already, under the names that the user gave and not the full
    # paths. That of a second symbol is not stored, so what is said of one cannot be reworded.
    paths = [
        spec for name, spec in run.bars.others.items() if spec and name not in (given.others or {})
    ]
    for text in dict.fromkeys(notices):
        if not any(path in text for path in paths):
            for name, candles in () if _names_bars(given) else inputs.symbols.items():
                text = text.replace(candles.source, run.symbols.get(name, run).source)
            notify(text)
    return inputs


def open_solution(
    run: RunOrFolder,
    given: Sources | None = None,
    *,
    objective: Objectives | None = None,
    member: int | None = None,
    scoring: bool = True,
) -> Solution:
    """A finished run with all that it was made of, or an `InputError` that says what has changed.

    A run that is only shown needs no `scoring`, so its objective's functions are not loaded.
    """
    given = given or Sources()
    if isinstance(run, Run):
        if any(each is not None for each in (given.strategy, given.data, given.others, objective)):
            raise InputError(
                "A Run carries its own strategy, data, others and objective. Leave them out."
            )
        solution = solution_of(run)
        return solution if member is None else choose_member(solution, run.front, member)
    record = read_run(run)
    inputs = open_run(record, given)
    objective = objective or (None if scoring else named_objectives(record))
    solution = restore_solution(record, inputs.rules, inputs.symbols, objective)
    return solution if member is None else choose_member(solution, read_front(record), member)


def record_of(run: RunOrFolder, function: str) -> RunRecord:
    """The record of the stored run that a public function was given."""
    folder = run.folder if isinstance(run, Run) else run
    if isinstance(run, Run) and folder is None:
        raise InputError(f"{function} needs a stored run. Give optimize a folder, as out=.")
    if not isinstance(folder, str | os.PathLike):
        raise InputError(f"{function} takes a Run or its folder, but it got {type(run).__name__}.")
    record = read_run(folder)
    identity = attrgetter("seed", "params", "evaluations")
    if isinstance(run, Run) and identity(run) != identity(record):
        raise InputError(f"{folder} no longer holds this run. For the one there, give the folder.")
    return record


def admit_params(rules: Rules, run: RunRecord) -> Rules:
    """Widen the genes that were given other ranges for the search, to take the run's values."""
    genes = []
    for gene in rules.genes:
        overridden = gene.name in run.settings.genes and gene.name in run.params
        value = gene.encode(run.params[gene.name]) if overridden else gene.low
        genes.append(replace(gene, low=min(gene.low, value), high=max(gene.high, value)))
    return replace(rules, genes=tuple(genes))


def _names_bars(given: Sources) -> bool:
    return given.data is not None or given.options.ticker is not None


def _lacks_data(run: RunRecord, given: Sources) -> bool:
    in_memory = any(each.data is None for each in run.each_symbol)
    return in_memory and not _names_bars(given) and "ticker" not in run.data_options


def _strategy(run: RunRecord, given: Sources) -> Loaded:
    if given.strategy is not None:
        return load_strategy(given.strategy)
    try:
        return stored_strategy(run)
    except InputError:
        if run.rules.spec is None and _lacks_data(run, given):  # as from a notebook
            raise InputError(
                f"The run in {run.folder} was given its strategy and its data in Python, not as "
                "files, so they cannot be loaded again. Save them and name them with --strategy "
                "and --data, or in Python give strategy= and data=."
            ) from None
        raise


def _complete(run: RunRecord, given: Sources, latest: bool) -> Sources:
    """The given sources, and the run's own for the rest."""
    stored, others = dict(run.data_options), dict(given.others or {})
    check_files(run, data=_names_bars(given), others=others)
    if _lacks_data(run, given):
        raise _not_a_file(run, "data", "--data, or in Python data=")
    for name, spec in run.bars.others.items():
        if name not in others:
            if spec is None:
                how = f"--with {name}=FILE, or in Python others="
                raise _not_a_file(run, f"second symbol {name}", how)
            others[name] = spec
    if given.options.ticker:  # to which the options for a file do not apply
        stored = {n: v for n, v in stored.items() if n in (*STORE_OPTIONS, "timeframe", "legacy")}
    elif given.data is not None:
        stored = {name: value for name, value in stored.items() if name not in STORE_OPTIONS}
    options = DataOptions(**stored | given.options.given())
    sources = replace(given, others=others, options=options)
    if options.ticker:
        folder = own_store(run) or options.data_dir
        options, asked = replace(options, data_dir=folder), _store_range(run, sources, latest)
        return replace(sources, options=options, store_range=asked)
    if given.data is not None:
        return sources
    files = {name: str(symbol.data) for name, symbol in run.symbols.items()}
    return replace(sources, data=files or run.data)


def _store_range(run: RunRecord, sources: Sources, latest: bool) -> StoreRange:
    """The store may have grown since the run, and more history would change the indicators."""
    start, end, _ = asked_range(sources)
    if sources.options.ticker != run.data_options.get("ticker"):
        since_start = latest and "ticker" in run.data_options
        return StoreRange(instant_of(run.train[0]) if since_start else start, end)
    first, last = instant_of(run.bars.first), instant_of(run.bars.last)
    if end is not None or not (latest or sources.start):
        # The store is asked by days, which would cut a longer last bar short.
        whole = (sources.options.bar_length() or 0) <= DAY and run.store_end is not None
        end = max(last, end or last) if whole else None
    if start is None or start >= instant_of(run.train[0]):
        return StoreRange(run.store_start, end, first)
    return StoreRange(start, end, None if start < first else first)


def _not_a_file(run: RunRecord, what: str, how: str) -> InputError:
    return InputError(
        f"The run in {run.folder} was given its {what} in Python, not as a file, so it cannot be "
        f"loaded again. Name it with {how}."
    )


@contextmanager
def _naming_run(run: RunRecord, given: Sources) -> Iterator[None]:
    """Add to an error that it was the run which named the bars."""
    try:
        yield
    except InputError as error:
        if _names_bars(given) or isinstance(error, StrategyError) or str(run.folder) in str(error):
            raise
        options = " or ".join(map(spell, ["data", "others"] if run.bars.others else ["data"]))
        raise InputError(
            f"{error}\nThe run in {run.folder} names it. If it has moved, use {options}."
        ) from error
