"""From a command's flags to its settings, its strategy and its bars."""

from __future__ import annotations

import glob
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import typer

from backtest.window import find_window
from evobt.api.inputs import prepare
from evobt.cli.selection import READING_FLAGS, file_options, given_data_options, select_bars
from evobt.config.envfile import Entry
from evobt.config.settings import ENV_FILE, Settings, read_settings
from ohlcv.candles import Candles
from ohlcv.options import STORE_OPTIONS
from ohlcv.support.errors import InputError
from optimizer.storage.code import stored_strategy
from optimizer.storage.reading import StoredRun
from optimizer.storage.restore import check_files, own_store
from strategy.builtin import DEFAULT
from strategy.loader import Loaded, load_strategy
from strategy.rules import Rules


@dataclass(frozen=True)
class Sources:
    """The flags that name files and repeat, which a setting cannot."""

    data: tuple[str, ...] = ()
    others: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Inputs:
    strategy: Loaded
    rules: Rules
    symbols: Mapping[str, Candles]  # each with all the columns and other bars that the rules read

    @property
    def candles(self) -> Candles:
        """The bars, for a command that works on one symbol."""
        first, *rest = self.symbols.values()
        if rest:
            raise InputError(
                f"This command takes one symbol, and there are {len(self.symbols)}: "
                f"{', '.join(self.symbols)}. Name the bars of one with --data."
            )
        return first

    @property
    def source(self) -> str:
        return ", ".join(candles.source for candles in self.symbols.values())

    @property
    def files(self) -> list[Path]:
        """What was read, and so must not be written. A built-in name matches no file."""
        names: list[str | Path] = [(self.strategy.spec or "").rpartition(":")[0], ENV_FILE]
        for symbol in self.symbols.values():
            for candles in (symbol, *symbol.others.values()):
                source = Path(candles.source).expanduser()
                matches = glob.iglob(str(source), recursive=True)  # noqa: PTH207
                names += [source, *(source.iterdir() if source.is_dir() else matches)]
        return [Path(name).expanduser() for name in names if name]


def inputs_from_flags(
    context: typer.Context, run: StoredRun | None = None
) -> tuple[Settings, Inputs]:
    """The settings, the rules and their bars. A stored run supplies what no flag gives."""
    flags, reading = given_flags(context), given_data_options(context)
    return settle_inputs(flags, reading, run, given_sources(context))


def given_flags(context: typer.Context) -> dict[str, Entry]:
    """The settings that were typed as flags, by field name. Of several files, the first is here."""
    given = {}
    for parameter in context.command.params:
        name = str(parameter.name)
        value, flag = context.params.get(name), parameter.opts[0]
        values = value if isinstance(value, list | tuple) else [] if value is None else [value]
        if "" in values:  # usually a shell variable that is not set
            raise InputError(f"{flag} is empty. Give it a value, or leave it out.")
        if values and name in Settings.model_fields:
            given[name] = Entry(",".join(values) if name == "objective" else str(values[0]), flag)
    return given


def given_sources(context: typer.Context) -> Sources:
    others: dict[str, str] = {}
    for pair in context.params.get("others") or ():
        name, _, file = (part.strip() for part in pair.partition("="))
        if not name or not file:
            raise InputError(f"--with takes NAME=FILE, as in --with btc=BTC.csv, not {pair!r}.")
        if others.setdefault(name, file) != file:
            raise InputError(f"--with gives {name} two files. Give it one.")
    data = context.params.get("data") or ()
    return Sources((data,) if isinstance(data, str) else tuple(data), others)


def settle_inputs(
    flags: Mapping[str, Entry],
    reading: Mapping[str, Any],
    run: StoredRun | None,
    sources: Sources | None = None,
) -> tuple[Settings, Inputs]:
    settled = _settings_of(run, flags) if run else None
    settings = read_settings(flags, stored=settled, chooses_bars=True)
    if run:
        names = ("legacy",) if "ticker" in flags else (*READING_FLAGS, "legacy")
        reading = {n: value for n, value in run.data_options.items() if n in names} | {**reading}
    return settings, open_inputs(settings, reading, run, sources)


def open_inputs(
    settings: Settings,
    reading: Mapping[str, Any] | None = None,
    run: StoredRun | None = None,
    sources: Sources | None = None,
) -> Inputs:
    reading, sources = reading or {}, sources or Sources()
    files: list[str | None] = list(sources.data) or [settings.data]
    names = None
    if run and run.symbols and not settings.typed("data") and not settings.ticker:
        names, files = list(run.symbols), [symbol.data for symbol in run.symbols.values()]
    others = {**(_others_of(run, sources) if run else {}), **sources.others}
    if run:
        check_files(
            run, data=settings.typed("data") or bool(settings.ticker), others=sources.others
        )
    openers = [partial(select_bars, settings, reading, run, file) for file in files]
    with guarding_load(str(settings.strategy)):
        if run and not settings.typed("strategy"):
            loaded = stored_strategy(run)
        else:
            with settings.explaining("strategy"):
                loaded = load_strategy(settings.strategy or DEFAULT)
        rules, symbols = prepare(loaded, openers, names, others, file_options(settings, reading))
    return Inputs(loaded, rules, symbols)


@contextmanager
def guarding_load(strategy: str) -> Iterator[None]:
    """A strategy file that calls `exit` must not pass for a command that succeeded."""
    try:
        yield
    except SystemExit:
        raise InputError(
            f"{strategy} ended the program as it was loaded. Put its own script under "
            '`if __name__ == "__main__":`.'
        ) from None


def check_window(settings: Settings, *symbols: Candles) -> None:
    """Refuse dates that select no bars here, where it is still known who set them."""
    with settings.explaining("start", "end"):
        for candles in symbols:
            find_window(candles, 0, settings.start, settings.end)


def _others_of(run: StoredRun, sources: Sources) -> dict[str, str]:
    for name, spec in run.others.items():
        if spec is None and name not in sources.others:
            raise InputError(
                f"The run in {run.folder} was given {name} in Python, not as a file, so it cannot "
                f"be loaded again. Name it with --with {name}=FILE."
            )
    return {name: spec for name, spec in run.others.items() if spec}


def _settings_of(run: StoredRun, flags: Mapping[str, Entry]) -> dict[str, Entry | None]:
    """What a run settles. None unsets a setting: the run's windows are not one pair of dates."""
    options = run.data_options
    if run.data is None and not (flags.keys() & {"data", "ticker"} or "ticker" in options):
        raise InputError(
            f"The run in {run.folder} was given its data in Python, not as a file, so it cannot be "
            "loaded again. Name it with --data."
        )
    values: dict[str, object] = {
        "strategy": run.strategy,
        "data": run.data,
        "start": None,
        "end": None,
    }
    values |= run.costs.to_dict()
    values |= {name: options.get(name) for name in ("ticker", "timeframe")}
    if "ticker" in options and "data" not in flags:
        values |= {name: options.get(name) for name in STORE_OPTIONS}
        if not own_store(run):
            del values["data_dir"]
    return {
        name: None if value is None else Entry(str(value), _origin(run, name))
        for name, value in values.items()
    }


def _origin(run: StoredRun, name: str) -> str:
    return f"{run.folder / 'run.json'}, whose {name} --{name.replace('_', '-')} can replace"
