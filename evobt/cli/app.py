"""The list of commands, and the one place where a failure becomes a message and a status."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from evobt import __version__
from evobt.api.hints import explain_failure, program
from evobt.cli.console import Messages, escape_unencodable
from evobt.cli.flags import Command
from ohlcv.support.errors import InputError

NO_RESULT = 1
BAD_INPUT = 2

_COMPLETION_FLAGS = {"--install-completion", "--show-completion"}
# In the order of the help. Each is a function in the module of its name, in `commands`.
_COMMANDS = (
    *("optimize", "discover", "resume", "validate", "report", "runs", "backtest", "signal"),
    *("export", "monitor", "refit"),
    *("new", "check", "strategies", "inspect", "fetch", "devices", "ui"),
)


@cache
def _command(name: str) -> Any:
    holder = typer.Typer(add_completion=False, rich_markup_mode=None)
    holder.command(cls=Command)(getattr(import_module(f"evobt.cli.commands.{name}"), name))
    return typer.main.get_command(holder)


class _Commands(Mapping[str, Any]):
    """Each is imported and built when it is first asked for."""

    def __getitem__(self, name: str) -> Any:
        if name not in _COMMANDS:
            raise KeyError(name)
        return _command(name)

    def __iter__(self) -> Iterator[str]:
        return iter(_COMMANDS)

    def __len__(self) -> int:
        return len(_COMMANDS)


class _Program(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        settings["commands"] = _Commands()
        super().__init__(**settings)


app = typer.Typer(
    cls=_Program,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"evobt {__version__}")
        raise typer.Exit


@app.callback()
def _evobt(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Optimize a trading strategy's parameters, and test them out-of-sample.

    A flag outranks the environment, which outranks .env. Exit status: 0 done, 1 no usable result,
    2 bad input or settings, 130 interrupted.
    """


def run(args: Sequence[str]) -> int:
    escape_unencodable()
    command = typer.main.get_command(app)
    try:
        # A shell completes the installed command, however this one was started.
        name = "evobt" if _COMPLETION_FLAGS.intersection(args) else program()
        status = command.main(
            list(args) or ["--help"], name, "_EVOBT_COMPLETE", standalone_mode=False
        )
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        hint = f"\nSee {context.command_path} --help" if context else ""
        return _fail(error.format_message() + hint, BAD_INPUT)
    except Exception as error:
        if (message := explain_failure(error)) is None:
            raise
        return _fail(message, BAD_INPUT if isinstance(error, InputError | OSError) else NO_RESULT)
    return int(status or 0)


def _fail(message: str, status: int) -> int:
    Messages().say(message, label="Error: ", style="bold red")
    return status
