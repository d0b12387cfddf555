"""`open_run`: from a stored run to the strategy and the bars that it names, as they are now."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeAlias

from evobt.api.hints import spell
from evobt.api.inputs import Inputs, Sources, StoreRange, asked_range, resolve
from features.errors import StrategyError
from ohlcv.options import STORE_OPTIONS, DataOptions
from ohlcv.panel import Panel
from ohlcv.support.errors import InputError
from ohlcv.support.notices import notify, withholding
from ohlcv.timeframes import DAY
from optimizer.options import Objectives
from optimizer.run import Run, choose_member, solution_of
from optimizer.storage.bars import instant_of
from optimizer.storage.code import stored_strategy, trace_as_run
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
from strategy.loader import Loaded, load_strategy
from strategy.rules import Rules

RunOrFolder: TypeAlias = Run | str | os.PathLike[str]


def open_run(run: RunRecord, given: Sources, *, exact: bool = True, latest: bool = False) -> Inputs:
    """The run's inputs, with whatever is `given` in their place.

    With `exact` the rules must be the run's, and get the ranges that it searched. Without, it is
    for the caller to say what differs. `latest` reads a ticker's bars on past the run's end.

    The bars are all of today's, and a portfolio's have the run's warm-up. Of a universe only the
    run's symbols are taken, unless it is `given` and neither flag is set.
    """
    strategy = _strategy(run, given)
    rules = restore_rules(run, strategy, trace_as_run(run, strategy)) if exact else None
    slots = run.settings.max_positions
    if given.max_positions and not exact:
        slots = given.max_positions
    sources = replace(_complete(run, given, latest), strategy=strategy, max_positions=slots)
    own = given.instruments.or_stored(run.settings.instruments, f"The run in {run.folder}")
    sources = replace(sources, instruments=own, reopened=True)
    if sources.universe is not None and (given.universe is None or exact or latest):
        sources = replace(sources, only=run.names or None)
    if not exact:
        with _naming_run(run, given):
            return warmed_up(resolve(sources), run.bars.warmup)
    with _naming_run(run, given), withholding() as notices:
        # Appended bars may have changed the usual spacing.
        inputs = resolve(replace(sources, bar_length=run.bar_length), rules=rules)
    # The run holds these notices already, under the names that the user gave and not the full
    # paths. That of a second symbol is not stored, so what is said of one cannot be reworded.
    paths = [
        spec for name, spec in run.bars.others.items() if spec and name not in (given.others or {})
    ]
    renamed = {} if given.names_bars else dict(_stored_sources(run, inputs))
    for text in dict.fromkeys(notices):
        if not any(path in text for path in paths):
            for now, then in renamed.items():
                text = text.replace(now, then)
            notify(text)
    return warmed_up(inputs, run.bars.warmup)


def warmed_up(inputs: Inputs, warmup: int) -> Inputs:
    """With a search's warm-up. Without it, a symbol that starts late would trade other bars."""
    symbols = {name: each.warming_up(warmup) for name, each in inputs.symbols.items()}
    return replace(inputs, symbols=symbols)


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
        named = given.strategy, given.data, given.universe, given.others, objective
        if any(each is not None for each in named):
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
    if isinstance(run, Run) and not is_record_of(run, record):
        raise InputError(f"{folder} no longer holds this run. For the one there, give the folder.")
    return record


def is_record_of(run: Run, record: RunRecord) -> bool:
    """Not so once its folder holds another search, or an extension of this one."""
    stored = record.seed, record.params, record.evaluations
    return stored == (run.seed, run.train.params, run.evaluations)


def stored_with(run: RunOrFolder, given: Sources, function: str) -> tuple[RunRecord, Sources]:
    """`record_of`, and the sources with a `Run`'s own strategy, which may be only in memory."""
    record = record_of(run, function)
    if given.strategy is None and isinstance(run, Run):
        given = replace(given, strategy=solution_of(run).study.strategy)
    return record, given


def admit_params(rules: Rules, run: RunRecord) -> Rules:
    """Widen the genes that were given other ranges for the search, to take the run's values."""
    genes = []
    for gene in rules.genes:
        overridden = gene.name in run.settings.genes and gene.name in run.params
        value = gene.encode(run.params[gene.name]) if overridden else gene.low
        genes.append(replace(gene, low=min(gene.low, value), high=max(gene.high, value)))
    return replace(rules, genes=tuple(genes))


def names_files(given: Sources) -> bool:
    """Whether it has data or a universe, to take the place of the run's."""
    return given.data is not None or given.universe is not None


def _stored_sources(run: RunRecord, inputs: Inputs) -> Iterator[tuple[str, str]]:
    """What each series is called now, and in the run. A folder comes after its files."""
    for name, candles in inputs.symbols.items():
        if isinstance(candles, Panel):
            for member, own in run.bars.members.items():
                if member in candles.members:
                    yield candles.members[member].source, own.source
        yield candles.source, run.symbols.get(name, run).source


def _lacks_data(run: RunRecord, given: Sources) -> bool:
    in_memory = None in run.data_specs
    return in_memory and not given.names_bars and "ticker" not in run.data_options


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
    check_files(run, data=given.names_bars, others=others)
    if _lacks_data(run, given):
        how = "--data or --universe, or in Python data= or universe="
        raise _not_a_file(run, "data", how if run.is_portfolio else "--data, or in Python data=")
    for name, spec in run.bars.others.items():
        if name not in others:
            if spec is None:
                how = f"--with {name}=FILE, or in Python others="
                raise _not_a_file(run, f"second symbol {name}", how)
            others[name] = spec
    if given.options.ticker:  # to which the options for a file do not apply
        kept = (*STORE_OPTIONS, "timeframe", "session_close", "legacy")
        stored = {name: value for name, value in stored.items() if name in kept}
    elif names_files(given):
        stored = {name: value for name, value in stored.items() if name not in STORE_OPTIONS}
    options = DataOptions(**stored | given.options.given())
    own = {n: DataOptions(**each | given.options.given()) for n, each in run.symbol_options.items()}
    seconds = {name: DataOptions(**each) for name, each in run.other_options.items()}
    sources = replace(
        given, others=others, options=options, symbol_options=own, other_options=seconds
    )
    if options.ticker:
        folder = own_store(run) or options.data_dir
        options, asked = replace(options, data_dir=folder), _store_range(run, sources, latest)
        return replace(sources, options=options, store_range=asked)
    if names_files(given):
        return sources
    if run.universe:
        return replace(sources, universe=run.universe.spec)
    files = {name: str(spec) for name, spec in zip(run.names, run.data_specs, strict=False)}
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
        if given.names_bars or isinstance(error, StrategyError) or str(run.folder) in str(error):
            raise
        data = "universe" if run.universe else "data"
        options = " or ".join(map(spell, [data, "others"] if run.bars.others else [data]))
        raise InputError(
            f"{error}\nThe run in {run.folder} names it. If it has moved, use {options}."
        ) from error
