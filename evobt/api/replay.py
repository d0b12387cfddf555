"""A backtest of stored parameters, with notices of how it differs from where they came from."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from backtest.costs import Costs
from backtest.result import Result
from evobt.api.backtest import backtest_inputs
from evobt.api.hints import spell
from evobt.api.inputs import Inputs, Sources, resolve
from evobt.api.runs import admit_params, open_run, warmed_up
from ohlcv.candles import Candles
from ohlcv.instrument_tables import (
    ALL,
    Instruments,
    Tables,
    check_tables,
    describe_tables,
    tables_of,
)
from ohlcv.options import FILE_OPTIONS
from ohlcv.panel import PORTFOLIO, Panel, join, traded_symbols
from ohlcv.support.errors import InputError
from ohlcv.support.notices import name_some, notify, withholding
from ohlcv.symbols import short_name
from optimizer.options import Acceleration, SearchOptions
from optimizer.run import Split
from optimizer.storage.bars import instant_of, other_symbols
from optimizer.storage.code import may_be_runs, trace_as_run
from optimizer.storage.holdout_reuse import stored_warnings
from optimizer.storage.restore import (
    FEW,
    data_flag,
    explain_change,
    noting_completed,
    replay_change,
    restore_bars,
)
from optimizer.storage.schema import RunRecord, SymbolRecord
from optimizer.storage.tables import ParamsFile

_READING = (*FILE_OPTIONS, "repair", "session_close", "timeframe")


@dataclass(frozen=True, kw_only=True)
class Replay:
    inputs: Inputs
    params: Mapping[str, object]
    costs: Costs
    combine: str
    run: RunRecord | None  # the run that the parameters came from, if that is known
    split: bool  # whether to use that run's windows
    faithful: bool  # whether all else is as in that run

    @property
    def member(self) -> int | None:
        return self.run.member if self.run else None

    def backtest(self, acceleration: Acceleration) -> Result | Split:
        inputs, run = self.inputs, self.run
        backtest = partial(
            backtest_inputs, inputs, self.params, self.costs, acceleration, combine=self.combine
        )
        if run and self.split:
            own = {name: run.symbol(name, bars) or run for name, bars in inputs.symbols.items()}
            train = backtest(windows={name: each.train for name, each in own.items()})
            holdout = {name: each.holdout for name, each in own.items() if each.holdout}
            return Split(train, backtest(windows=holdout) if holdout else None)
        result = backtest()
        if run:
            first, last = run.train
            start, end = instant_of(result.start), instant_of(result.end)
            if start <= instant_of(last) and instant_of(first) <= end:
                notify(
                    f"These parameters were picked for doing well from {first} to {last}. This "
                    "window overlaps those dates, so its figures flatter them."
                )
        return result

    @cached_property
    def holdout_warnings(self) -> list[str]:
        """Why the held-out figures that `backtest` gives are no fresh test."""
        return stored_warnings(self.run) if self.run and self.split else []


def plan_replay(
    sources: Sources,
    costs: Costs,
    *,
    run: RunRecord | None,
    file: ParamsFile | None,
    overrides: Mapping[str, object],
    combine: str | None,
) -> Replay:
    """`overrides` outrank the file's parameters, which outrank the run's."""
    if file and not sources.max_positions:
        sources = replace(sources, max_positions=file.count("max_positions", 1))
    inputs = open_run(run, sources, exact=False) if run else resolve(sources)
    inputs.check_window()
    combine = combine or (run and run.settings.combine) or SearchOptions.combine
    SearchOptions(combine=combine)
    params = {**(run.params if run else {}), **(file.params if file else {}), **overrides}
    split, changes = run is not None and not (sources.start or sources.end), []
    if run:
        inputs = replace(inputs, rules=admit_params(inputs.rules, run))
        changes = list(_changes_since(run, inputs, costs))
    for change in changes:
        notify(change)
    if run and split:
        inputs = replace(inputs, symbols=_as_run_saw(run, inputs))
    beside = file.run() if file else None
    if file:
        found = (
            _changes_since(beside, inputs, costs) if beside else _differences(file, inputs, costs)
        )
        for change in found:
            notify(change)
        inputs = inputs if run else _warmed_up_as(file, inputs, params)
    decoded = inputs.rules.decode(inputs.rules.encode(params))
    return Replay(
        inputs=inputs,
        params=params,
        costs=costs,
        combine=combine,
        run=run or beside,
        split=split,
        faithful=not changes and (not run or decoded == run.params),
    )


def _as_run_saw(run: RunRecord, inputs: Inputs) -> Mapping[str, Candles]:
    """The bars without what has come since. Those that have changed otherwise stay as they are."""
    panel = None if run.is_portfolio else _panel(inputs)  # of symbols that the run traded apart
    with noting_completed(run) as completed:
        symbols = {
            name: restore_bars(run.symbol(name, candles) or run, candles, completed) or candles
            for name, candles in (panel.members if panel else inputs.symbols).items()
        }
    with withholding():
        return {PORTFOLIO: join(symbols, panel.source)} if panel else symbols


def _warmed_up_as(file: ParamsFile, inputs: Inputs, params: Mapping[str, object]) -> Inputs:
    """No dates can say when each of a portfolio's symbols began to trade, so its file does."""
    if not _panel(inputs) or (warmup := file.count("warmup", 0)) is None:
        return inputs
    if warmup > (own := inputs.rules.pinned(inputs.rules.encode(params)).warmup):
        notify(
            f"Each symbol trades after {warmup:,} of its bars, as in the search that wrote "
            f"{file.path}. These parameters need only {own:,}: to start then, remove the file's "
            "warmup."
        )
    return warmed_up(inputs, warmup)


def _changes_since(run: RunRecord, inputs: Inputs, costs: Costs) -> Iterator[str]:
    where, name = f"The run in {run.folder}", inputs.rules.name
    if change := _other_instruments(where, run.settings.instruments, inputs):
        yield change
        inputs = _with_instruments_of(run, inputs)  # so that only what else differs is left
    slots = inputs.sources.max_positions
    if slots != run.settings.max_positions:
        with withholding():  # it has been traced once already
            own = admit_params(trace_as_run(run, inputs.strategy), run)
        if own.digest != inputs.rules.digest:
            yield f"{where} {_slots_of(run)}, but this backtest has {_slots(slots)}."
        inputs = replace(inputs, rules=own)  # so that only what else differs is left
    if not run.is_portfolio and (panel := _panel(inputs)):
        inputs = replace(inputs, symbols=panel.members)
    source = _source(inputs)
    if run.rules.name != name:
        yield f"{where} used the strategy {run.rules.name}, but this is {name}. See --strategy."
    elif not may_be_runs(run, inputs.strategy, inputs.rules):
        yield f"The rules of {name} have changed since the run in {run.folder}."
    elif change := next(_replay_changes(run, inputs), None):
        yield change
    if run.is_portfolio:
        yield from _other_members(run, inputs)
    elif run.symbols or len(inputs.symbols) > 1:
        yield from _other_symbols(run, inputs)
    elif not run.has_data(inputs.candles):
        now = inputs.candles.options
        if run.data:
            same = Path(run.data).resolve() == Path(source).expanduser().resolve()
        else:
            same = "ticker" in now and run.source == source
            same |= run.universe is not None and run.universe.spec == inputs.universe_spec
        differing = [n for n in _READING if now.get(n) != run.data_options.get(n)]
        if same and differing:
            yield f"{where} read {source} with another {spell(differing[0])}, so its bars differ."
        elif same:
            yield _data_change(run, run, inputs.candles)
        else:
            named = run.universe or "ticker" in run.data_options
            used = run.data or (run.source if named else "a DataFrame")
            yield f"{where} used other data, {used}, but this is {source}. See --data."
    yield from _other_costs(where, run.costs.to_dict(), costs, inputs)


def _other_instruments(where: str, recorded: Tables, inputs: Inputs) -> str | None:
    """Of the symbols that both have. Others are a change of the data."""
    traded, now = traded_symbols(inputs.symbols), tables_of(inputs.symbols)
    then = {name: recorded.get(name, recorded.get(ALL)) for name in traded} if recorded else {}
    shared = [name for name in traded if not recorded or then[name] is not None]
    if all((then.get(name) or {}) == now.get(name, now.get(ALL, {})) for name in shared or traded):
        return None
    return (
        f"{where} had other instruments ({describe_tables(recorded)}) than this backtest "
        f"({describe_tables(now)}). See {spell('instruments')}."
    )


def _with_instruments_of(run: RunRecord, inputs: Inputs) -> Inputs:
    """Read again, since an instrument's columns are part of the bars."""
    own = Instruments(tables=run.settings.instruments, origin=str(run.folder))
    sources = replace(inputs.sources, strategy=inputs.strategy, instruments=own)
    with suppress(InputError), withholding():
        return warmed_up(resolve(sources, rules=inputs.rules), run.bars.warmup)
    return inputs


def _replay_changes(run: RunRecord, inputs: Inputs) -> Iterator[str]:
    if run.params.keys() == inputs.rules.domains.keys():
        for name, candles in inputs.symbols.items():
            symbol = run.symbol(name, candles) or run
            if (bars := symbol.bars.restore(candles)) is not None:
                yield from filter(None, [replay_change(run, symbol, inputs.rules, bars)])


def _other_members(run: RunRecord, inputs: Inputs) -> Iterator[str]:
    if (panel := _panel(inputs)) is None:
        yield f"The run in {run.folder} traded its symbols in one account, and this does not."
    elif not run.has_data(panel):
        yield (
            f"The bars of {panel.source} are not those that the run in {run.folder} had."
            f"{explain_change(run, run, panel)} See {data_flag(run)}."
        )


def _other_symbols(run: RunRecord, inputs: Inputs) -> Iterator[str]:
    found = {name: run.symbol(name, candles) for name, candles in inputs.symbols.items()}
    if None in found.values() or len(found) != len(run.symbols):
        used = ", ".join(run.symbols) or run.source
        said = f"used {used}, but this is {', '.join(found)}."
        if run.universe or inputs.sources.universe is not None:  # which may have hundreds
            said = f"had other symbols. {_unshared(run, found)}"
        yield f"The run in {run.folder} {said} See {data_flag(run)}."
    changed = {n: own for n, own in found.items() if own and not own.has_data(inputs.symbols[n])}
    changes = (_data_change(run, own, inputs.symbols[name]) for name, own in changed.items())
    if len(changed) > FEW:
        yield f"The bars of {name_some(list(changed))} have changed. {next(changes)}"
    else:
        yield from changes


def _unshared(run: RunRecord, found: Mapping[str, SymbolRecord | None]) -> str:
    kept = {name for name in found if name in run.names}
    places = {id(own): name for name, own in run.symbols.items()}
    kept |= {places[id(own)] for own in found.values() if own}  # which may have been renamed
    new = [name for name, own in found.items() if not own and name not in kept]
    return other_symbols(set(run.names) - kept, new)


def _data_change(run: RunRecord, symbol: SymbolRecord, candles: Candles) -> str:
    files = " or ".join(each.source for each in (candles, *candles.others.values()))
    where = explain_change(run, symbol, candles)
    return f"The data in {files} has changed since the run in {run.folder}.{where}"


def _differences(file: ParamsFile, inputs: Inputs, costs: Costs) -> Iterator[str]:
    """A file from anywhere may name a strategy, data and costs, as the commands' JSON does."""
    strategy, data = file.document.get("strategy"), file.document.get("data")
    name, source = inputs.rules.name, _source(inputs)
    if isinstance(strategy, str) and name != strategy.rpartition(":")[2]:
        yield f"{file.path} records the strategy {strategy}, but this is {name}. See --strategy."
    yield from _other_account(file, inputs)
    # By name alone, since the file may have been written in another folder or on another system.
    if isinstance(data, str) and short_name(data) != short_name(source):
        yield f"{file.path} records other data, {data}, but this is {source}. See --data."
    yield from _other_costs(str(file.path), file.document, costs, inputs)
    if isinstance(tables := file.document.get("instruments"), dict) or "capital" in file.document:
        recorded = check_tables(tables if isinstance(tables, dict) else {}, str(file.path))
        yield from filter(None, [_other_instruments(str(file.path), recorded, inputs)])


def _other_account(file: ParamsFile, inputs: Inputs) -> Iterator[str]:
    document, panel, slots = file.document, _panel(inputs), inputs.sources.max_positions
    recorded, names = file.count("max_positions", 1), document.get("symbols")
    if ("warmup" in document or "portfolio" in document) and not panel:
        yield f"{file.path} records one account, but this is no portfolio. See --max-positions."
    elif recorded != slots and (recorded or "warmup" in document):
        yield f"{file.path} records {_slots(recorded)}, but this backtest has {_slots(slots)}."
    if panel and isinstance(names, list):
        then, now = set(map(str, names)), set(panel.members)
        if change := other_symbols(then - now, now - then):
            yield f"{file.path} records other symbols. {change}"


def _slots(override: int | None) -> str:
    return spell("max_positions", override) if override else f"no {spell('max_positions')}"


def _slots_of(run: RunRecord) -> str:
    if run.is_portfolio:
        slots = run.settings.max_positions
        return f"had {_slots(slots)}" if slots else "had the strategy's own max_positions"
    return "traded each symbol on its own capital"


def _panel(inputs: Inputs) -> Panel | None:
    first = next(iter(inputs.symbols.values()))
    return first if isinstance(first, Panel) else None


def _other_costs(
    where: str, recorded: Mapping[str, object], costs: Costs, inputs: Inputs
) -> Iterator[str]:
    """By what a backtest pays, however that was spelled. The capital counts only beside units."""
    rules, changes = inputs.rules, {}
    in_units = rules.has_instruments or any(side.units for side in rules.sides)
    for name, value in costs.in_force().items():
        unset = name.endswith("_fee_bp") and recorded.get(name) is None
        then = recorded.get("fee_bp" if unset else name)
        if (in_units or name != "capital") and isinstance(then, int | float) and then != value:
            changes["fee_bp" if unset and getattr(costs, name) is None else name] = then, value
    for name, (then, value) in changes.items():
        yield f"{where} had other costs, {spell(name, then)}, but this backtest has {value}."


def _source(inputs: Inputs) -> str:
    return ", ".join(candles.source for candles in inputs.symbols.values())
