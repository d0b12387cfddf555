"""What `backtest` is to run, and how that differs from where its parameters came from."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from backtest.costs import Costs
from backtest.result import Result
from backtest.window import moment_span
from evobt import api
from evobt.commands.inputs import Inputs, check_window, open_inputs
from evobt.commands.params import ParamsFile, parse_assignments, read_params
from evobt.commands.selection import READING_FLAGS
from evobt.envfile import Entry
from evobt.settings import Settings, read_settings
from ohlcv.errors import InputError
from ohlcv.notices import notify
from ohlcv.options import STORE_OPTIONS
from optimizer.run import Split
from optimizer.store import StoredRun, read_run


@dataclass(frozen=True, kw_only=True)
class Replay:
    settings: Settings
    inputs: Inputs
    params: Mapping[str, object]
    files: list[Path]  # all that was read
    run: StoredRun | None  # the run that the parameters came from, if that is known
    split: bool  # whether to use that run's windows
    faithful: bool  # whether all else is as in that run

    def perform(self) -> Result | Split:
        def backtest(start: str | None, end: str | None) -> Result:
            chosen = self.settings.arguments(api.backtest)
            chosen.update(params=self.params, start=start, end=end)
            return api.backtest(self.inputs.strategy, self.inputs.candles, **chosen)

        if self.run and self.split:
            return Split(
                backtest(*self.run.train), self.run.holdout and backtest(*self.run.holdout)
            )
        result = backtest(self.settings.start, self.settings.end)
        if self.run and _overlap((result.start, result.end), self.run.train):
            notify(
                "These parameters were picked for doing well from {} to {}. This window overlaps "
                "those dates, so its figures flatter them.".format(*self.run.train)
            )
        return result


def plan_replay(
    flags: Mapping[str, Entry],
    reading: Mapping[str, Any],
    *,
    run: str | None,
    params: str | None,
    assignments: list[str] | None,
) -> Replay:
    overrides = parse_assignments(assignments or ())
    file = read_params(params) if params else None
    stored = read_run(run) if run else None
    settled = _settings_of(stored, flags) if stored else None
    settings = read_settings(flags, stored=settled, chooses_bars=True)
    if stored and "ticker" not in flags:
        kept = {n: value for n, value in stored.data_options.items() if n in READING_FLAGS}
        reading = {**kept, **reading}
    inputs = open_inputs(settings, reading, stored)
    split = stored is not None and not flags.keys() & {"start", "end"}
    check_window(settings, inputs.candles)

    costs = Costs(**settings.model_dump(include=set(asdict(Costs())), exclude_none=True))
    values = {**(stored.params if stored else {}), **(file.params if file else {}), **overrides}
    beside = _run_beside(file) if file else None
    changes = list(_changes_since(stored, inputs, costs)) if stored else []
    for change in changes:
        notify(change)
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
        faithful=not changes and (not stored or inputs.rules.decode(individual) == stored.params),
    )


def _settings_of(run: StoredRun, flags: Mapping[str, Entry]) -> dict[str, Entry | None]:
    """What a run settles. None unsets a setting: the run's windows are not one pair of dates."""
    specs = {"strategy": run.strategy, "data": run.data}
    options = run.data_options
    named = {*flags, *(["data"] if "ticker" in flags or "ticker" in options else [])}
    for name, spec in specs.items():
        if spec is None and name not in named:
            raise InputError(
                f"The run in {run.folder} was given its {name} in Python, not as a file, so it "
                f"cannot be loaded again. Name it with --{name}."
            )
    values = {**specs, **asdict(run.costs), "start": None, "end": None}
    values |= {name: options.get(name) for name in ("ticker", "timeframe")}
    if "ticker" in options and "data" not in flags:
        values |= {name: options.get(name) for name in STORE_OPTIONS}
        if not Path(str(values["data_dir"])).is_dir():  # it has moved, and DATA_DIR says where
            del values["data_dir"]
    return {
        name: None if value is None else Entry(str(value), _origin(run, name))
        for name, value in values.items()
    }


def _origin(run: StoredRun, name: str) -> str:
    return f"{run.folder / 'run.json'}, whose {name} --{name.replace('_', '-')} can replace"


def _run_beside(file: ParamsFile) -> StoredRun | None:
    """The run whose winner this file holds, if it still lies in that run's folder."""
    with suppress(InputError):
        run = read_run(file.path.parent)
        if run.params == file.params:
            return run
    return None


def _changes_since(run: StoredRun, inputs: Inputs, costs: Costs) -> Iterator[str]:
    where, name, source = f"The run in {run.folder}", inputs.rules.name, inputs.candles.source
    if run.strategy_name != name:
        yield f"{where} used the strategy {run.strategy_name}, but this is {name}. See --strategy."
    elif not run.has_rules(inputs.rules):
        yield f"The rules of {name} have changed since the run in {run.folder}."
    if not run.has_data(inputs.candles):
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
            yield f"The data in {source} has changed since the run in {run.folder}."
        else:
            used = run.data or (run.source if "ticker" in run.data_options else "a DataFrame")
            yield f"{where} used other data, {used}, but this is {source}. See --data."
    yield from _other_costs(where, asdict(run.costs), costs)


def _unlike(file: ParamsFile, inputs: Inputs, costs: Costs) -> Iterator[str]:
    """A file from anywhere may name a strategy, data and costs, as the commands' JSON does."""
    strategy, data = file.document.get("strategy"), file.document.get("data")
    name, source = inputs.rules.name, inputs.candles.source
    if isinstance(strategy, str) and name != strategy.rpartition(":")[2]:
        yield f"{file.path} records the strategy {strategy}, but this is {name}. See --strategy."
    # By name alone, since the file may have been written in another folder or on another system.
    if isinstance(data, str) and PureWindowsPath(data).name != PureWindowsPath(source).name:
        yield f"{file.path} records other data, {data}, but this is {source}. See --data."
    yield from _other_costs(str(file.path), file.document, costs)


def _other_costs(where: str, recorded: Mapping[str, object], costs: Costs) -> Iterator[str]:
    for name, value in asdict(costs).items():
        if isinstance(then := recorded.get(name), int | float) and then != value:
            flag = f"--{name.replace('_', '-')}"
            yield f"{where} had other costs, {flag} {then}, but this backtest has {value}."


def _overlap(one: tuple[str, str], other: tuple[str, str]) -> bool:
    (start, end), (first, last) = ([moment_span(t, "a time") for t in w] for w in (one, other))
    return start <= last and first <= end
