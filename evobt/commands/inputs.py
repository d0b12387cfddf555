"""From a command's flags to its settings, its strategy and its bars."""

from __future__ import annotations

import glob
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import typer

from backtest.window import find_window
from evobt.commands.selection import select_bars
from evobt.envfile import Entry
from evobt.settings import ENV_FILE, Settings
from ohlcv.candles import Candles
from ohlcv.errors import InputError
from optimizer.store import StoredRun
from strategy.base import trace
from strategy.builtin import DEFAULT
from strategy.loader import Loaded, load_strategy
from strategy.rules import Rules


@dataclass(frozen=True)
class Inputs:
    strategy: Loaded
    rules: Rules
    candles: Candles

    @property
    def files(self) -> list[Path]:
        """What was read, and so must not be written. A built-in name matches no file."""
        script = (self.strategy.spec or "").rpartition(":")[0]
        source = Path(self.candles.source).expanduser()
        parts = source.iterdir() if source.is_dir() else glob.glob(str(source), recursive=True)  # noqa: PTH207
        return [Path(name).expanduser() for name in (source, *parts, script, ENV_FILE) if name]


def given_flags(context: typer.Context) -> dict[str, Entry]:
    """The settings that were typed as flags, by field name."""
    given = {}
    for parameter in context.command.params:
        name = str(parameter.name)
        value, flag = context.params.get(name), parameter.opts[0]
        if value == "":  # usually a shell variable that is not set
            raise InputError(f"{flag} is empty. Give it a value, or leave it out.")
        if value is not None and name in Settings.model_fields:
            given[name] = Entry(str(value), flag)
    return given


def open_inputs(
    settings: Settings, reading: Mapping[str, Any], run: StoredRun | None = None
) -> Inputs:
    try:
        with settings.explaining("strategy"):
            loaded = load_strategy(settings.strategy or DEFAULT)
        candles = select_bars(settings, reading, run)
        rules = trace(loaded.strategy, candles.bar_length)
    except SystemExit:
        raise InputError(
            f"{settings.strategy} ended the program as it was loaded. Put its own script under "
            '`if __name__ == "__main__":`.'
        ) from None
    return Inputs(loaded, replace(rules, name=loaded.name), candles)


def check_window(settings: Settings, candles: Candles) -> None:
    """Refuse dates that select no bars here, where it is still known who set them."""
    with settings.explaining("start", "end"):
        find_window(candles, 0, settings.start, settings.end)
