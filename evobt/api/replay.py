"""What `backtest` is to run, and how that differs from where its parameters came from."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

from backtest.costs import Costs
from backtest.result import Result
from backtest.window import moment_span
from evobt.api import inputs as api
from evobt.api.backtest import backtest_inputs
from evobt.cli.inputs import Inputs, Sources, check_window, settle_inputs
from evobt.cli.params import ParamsFile, parse_assignments, read_params
from evobt.cli.selection import READING_FLAGS
from evobt.config.envfile import Entry
from evobt.config.settings import Settings
from ohlcv.candles import Candles
from ohlcv.support.errors import InputError
from ohlcv.support.notices import notify
from optimizer.options import Acceleration, SearchOptions
from optimizer.pareto import stored_member
from optimizer.run import Split
from optimizer.storage.code import may_be_runs
from optimizer.storage.reading import StoredRun, StoredSymbol, read_run
from optimizer.storage.restore import explain_change, replay_change, restore_bars
from optimizer.validation.multiple_testing import stored_warnings
from strategy.rules import Rules


@dataclass(frozen=True, kw_only=True)
class Replay:
    settings: Settings
    inputs: Inputs
    params: Mapping[str, object]
    files: list[Path]  # all that was read
    run: StoredRun | None  # the run that the parameters came from, if that is known
    split: bool  # whether to use that run's windows
    faithful: bool  # whether all else is as in that run
    costs: Costs
    combine: str

    def perform(self) -> Result | Split:
        rules, symbols, run = self.inputs.rules, self.inputs.symbols, self.run
        chosen = self.settings.model_dump(
            include={"engine", "device", "fallback"}, exclude_none=True
        )
        backtest = partial(
            backtest_inputs,
            api.Inputs(
                self.inputs.strategy,
                rules,
                symbols,
                api.Sources(start=self.settings.start, end=self.settings.end),
            ),
            self.params,
            costs=self.costs,
            acceleration=Acceleration(**chosen),
            combine=self.combine,
        )
        if run and self.split:
            own = {name: run.symbol(name, candles) or run for name, candles in symbols.items()}
            train = backtest(windows={name: each.train for name, each in own.items()})
            held = {name: each.holdout for name, each in own.items() if each.holdout}
            return Split(train, backtest(windows=held) if held else None)
        result = backtest()
        if self.run and _overlap((result.start, result.end), self.run.train):
            notify(
                "These parameters were picked for doing well from {} to {}. This window overlaps "
                "those dates, so its figures flatter them.".format(*self.run.train)
            )
        return result

    def holdout_warnings(self) -> list[str]:
        """Why the held-out figures that `perform` gives are no fresh test."""
        return stored_warnings(self.run) if self.run and self.split else []


def plan_replay(
    flags: Mapping[str, Entry],
    reading: Mapping[str, Any],
    *,
    run: str | None,
    params: str | None,
    assignments: list[str] | None,
    sources: Sources | None = None,
    combine: str | None = None,
    member: int | None = None,
) -> Replay:
    if member is not None and not run:
        raise InputError("--member picks from a run's front. Name the run with --run DIR.")
    overrides = parse_assignments(assignments or ())
    file = read_params(params) if params else None
    stored = stored_member(read_run(run), member) if run else None
    settings, inputs = settle_inputs(flags, reading, stored, sources)
    split = stored is not None and not flags.keys() & {"start", "end"}
    check_window(settings, *inputs.symbols.values())
    combine = combine or (stored and stored.combine) or SearchOptions.combine
    SearchOptions(combine=combine)
    if stored:
        inputs = replace(inputs, rules=as_searched(inputs.rules, stored))

    costs = Costs(**settings.model_dump(include=set(Costs().to_dict()), exclude_none=True))
    values = {**(stored.params if stored else {}), **(file.params if file else {}), **overrides}
    beside = _run_beside(file) if file else None
    changes = list(_changes_since(stored, inputs, costs)) if stored else []
    for change in changes:
        notify(change)
    if stored and split:
        symbols = {
            name: restore_bars(stored, stored.symbol(name, candles) or stored, candles) or candles
            for name, candles in inputs.symbols.items()
        }
        inputs = replace(inputs, symbols=symbols)
    if file:
        for change in (
            _changes_since(beside, inputs, costs) if beside else _unlike(file, inputs, costs)
        ):
            notify(change)
    individual = inputs.rules.encode(values)
    return Replay(
        settings=settings,
        inputs=inputs,
        params=values,
        files=[*inputs.files, *([file.path] if file else [])],
        run=stored or beside,
        split=split,
        costs=costs,
        combine=combine,
        faithful=not changes and (not stored or inputs.rules.decode(individual) == stored.params),
    )


def as_searched(rules: Rules, run: StoredRun) -> Rules:
    """Admit the winner's values of the genes that were given other ranges for its search."""
    genes = []
    for gene in rules.genes:
        set_then = gene.name in run.genes and gene.name in run.params
        value = gene.encode(run.params[gene.name]) if set_then else gene.low
        genes.append(replace(gene, low=min(gene.low, value), high=max(gene.high, value)))
    return replace(rules, genes=tuple(genes))


def _run_beside(file: ParamsFile) -> StoredRun | None:
    """The run whose winner this file holds, if it still lies in that run's folder."""
    with suppress(InputError):
        run = read_run(file.path.parent)
        if run.params == file.params:
            return run
    return None


def _changes_since(run: StoredRun, inputs: Inputs, costs: Costs) -> Iterator[str]:
    where, name, source = f"The run in {run.folder}", inputs.rules.name, inputs.source
    if run.strategy_name != name:
        yield f"{where} used the strategy {run.strategy_name}, but this is {name}. See --strategy."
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
        differing = [
            n for n in (*READING_FLAGS, "timeframe") if now.get(n) != run.data_options.get(n)
        ]
        if same and differing:
            yield f"{where} read {source} with another --{differing[0]}, so its bars differ."
        elif same:
            yield _changed(run, run, inputs.candles)
        else:
            used = run.data or (run.source if "ticker" in run.data_options else "a DataFrame")
            yield f"{where} used other data, {used}, but this is {source}. See --data."
    yield from _other_costs(where, run.costs.to_dict(), costs)


def _replay_changes(run: StoredRun, inputs: Inputs) -> Iterator[str]:
    if run.params.keys() == inputs.rules.domains.keys():
        for name, candles in inputs.symbols.items():
            symbol = run.symbol(name, candles) or run
            if (bars := symbol.bars.restore(candles)) is not None:
                yield from filter(None, [replay_change(run, symbol, inputs.rules, bars)])


def _other_symbols(run: StoredRun, inputs: Inputs) -> Iterator[str]:
    found = {name: run.symbol(name, candles) for name, candles in inputs.symbols.items()}
    if None in found.values() or len(found) != len(run.symbols):
        used = ", ".join(run.symbols) or run.source
        yield f"The run in {run.folder} used {used}, but this is {', '.join(found)}. See --data."
    for name, symbol in found.items():
        if symbol and not symbol.has_data(candles := inputs.symbols[name]):
            yield _changed(run, symbol, candles)


def _changed(run: StoredRun, symbol: StoredSymbol, candles: Candles) -> str:
    files = " or ".join(each.source for each in (candles, *candles.others.values()))
    where = explain_change(run, symbol, candles)
    return f"The data in {files} has changed since the run in {run.folder}.{where}"


def _unlike(file: ParamsFile, inputs: Inputs, costs: Costs) -> Iterator[str]:
    """A file from anywhere may name a strategy, data and costs, as the commands' JSON does."""
    strategy, data = file.document.get("strategy"), file.document.get("data")
    name, source = inputs.rules.name, inputs.source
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
        flag = f"--{name.replace('_', '-')}"
        yield f"{where} had other costs, {flag} {then}, but this backtest has {value}."


def _overlap(one: tuple[str, str], other: tuple[str, str]) -> bool:
    (start, end), (first, last) = ([moment_span(t, "a time") for t in w] for w in (one, other))
    return start <= last and first <= end
