"""A backtest of stored parameters, with notices of how it differs from where they came from."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path, PureWindowsPath

from backtest.costs import Costs
from backtest.result import Result
from evobt.api.backtest import backtest_inputs
from evobt.api.hints import spell
from evobt.api.inputs import Inputs, Sources, resolve
from evobt.api.runs import admit_params, open_run
from ohlcv.candles import Candles
from ohlcv.options import FILE_OPTIONS
from ohlcv.support.notices import notify
from optimizer.options import Acceleration, SearchOptions
from optimizer.run import Split
from optimizer.storage.bars import instant_of
from optimizer.storage.code import may_be_runs
from optimizer.storage.holdout_reuse import stored_warnings
from optimizer.storage.restore import explain_change, replay_change, restore_bars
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
            if instant_of(result.start) <= instant_of(last) and instant_of(first) <= instant_of(
                result.end
            ):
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
        symbols = {
            name: restore_bars(run, run.symbol(name, candles) or run, candles) or candles
            for name, candles in inputs.symbols.items()
        }
        inputs = replace(inputs, symbols=symbols)
    beside = file.run() if file else None
    if file:
        found = (
            _changes_since(beside, inputs, costs) if beside else _differences(file, inputs, costs)
        )
        for change in found:
            notify(change)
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


def _changes_since(run: RunRecord, inputs: Inputs, costs: Costs) -> Iterator[str]:
    where, name, source = f"The run in {run.folder}", inputs.rules.name, _source(inputs)
    if run.rules.name != name:
        yield f"{where} used the strategy {run.rules.name}, but this is {name}. See --strategy."
    elif not may_be_runs(run, inputs.strategy, inputs.rules):
        yield f"The rules of {name} have changed since the run in {run.folder}."
    elif change := next(_replay_changes(run, inputs), None):
        yield change
    if run.symbols or len(inputs.symbols) > 1:
        yield from _other_symbols(run, inputs)
    elif not run.has_data(inputs.candles):
        now = inputs.candles.options
        if run.data:
            same = Path(run.data).resolve() == Path(source).expanduser().resolve()
        else:
            same = "ticker" in now and run.source == source
        differing = [n for n in _READING if now.get(n) != run.data_options.get(n)]
        if same and differing:
            yield f"{where} read {source} with another {spell(differing[0])}, so its bars differ."
        elif same:
            yield _data_change(run, run, inputs.candles)
        else:
            used = run.data or (run.source if "ticker" in run.data_options else "a DataFrame")
            yield f"{where} used other data, {used}, but this is {source}. See --data."
    yield from _other_costs(where, run.costs.to_dict(), costs)


def _replay_changes(run: RunRecord, inputs: Inputs) -> Iterator[str]:
    if run.params.keys() == inputs.rules.domains.keys():
        for name, candles in inputs.symbols.items():
            symbol = run.symbol(name, candles) or run
            if (bars := symbol.bars.restore(candles)) is not None:
                yield from filter(None, [replay_change(run, symbol, inputs.rules, bars)])


def _other_symbols(run: RunRecord, inputs: Inputs) -> Iterator[str]:
    found = {name: run.symbol(name, candles) for name, candles in inputs.symbols.items()}
    if None in found.values() or len(found) != len(run.symbols):
        used = ", ".join(run.symbols) or run.source
        yield f"The run in {run.folder} used {used}, but this is {', '.join(found)}. See --data."
    for name, symbol in found.items():
        if symbol and not symbol.has_data(candles := inputs.symbols[name]):
            yield _data_change(run, symbol, candles)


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
    # By name alone, since the file may have been written in another folder or on another system.
    if isinstance(data, str) and PureWindowsPath(data).name != PureWindowsPath(source).name:
        yield f"{file.path} records other data, {data}, but this is {source}. See --data."
    yield from _other_costs(str(file.path), file.document, costs)


def _other_costs(where: str, recorded: Mapping[str, object], costs: Costs) -> Iterator[str]:
    """By what a backtest pays, however that was spelled. The capital changes no metric."""
    changes = {}
    for name, value in costs.in_force().items():
        unset = name.endswith("_fee_bp") and recorded.get(name) is None
        then = recorded.get("fee_bp" if unset else name)
        if name != "capital" and isinstance(then, int | float) and then != value:
            changes["fee_bp" if unset and getattr(costs, name) is None else name] = then, value
    for name, (then, value) in changes.items():
        yield f"{where} had other costs, {spell(name, then)}, but this backtest has {value}."


def _source(inputs: Inputs) -> str:
    return ", ".join(candles.source for candles in inputs.symbols.values())
