"""The list of commands, and the one place where a failure becomes a message and a status."""

from collections.abc import Sequence
from typing import Annotated

import typer

from evobt import __version__
from evobt.api.hints import explain_failure, program
from evobt.cli.commands.backtest import backtest
from evobt.cli.commands.check import check
from evobt.cli.commands.devices import devices
from evobt.cli.commands.discover import discover
from evobt.cli.commands.export import export
from evobt.cli.commands.fetch import fetch
from evobt.cli.commands.inspect import inspect
from evobt.cli.commands.monitor import monitor
from evobt.cli.commands.new import new
from evobt.cli.commands.optimize import optimize
from evobt.cli.commands.refit import refit
from evobt.cli.commands.report import report
from evobt.cli.commands.resume import resume
from evobt.cli.commands.runs import runs
from evobt.cli.commands.signal import signal
from evobt.cli.commands.strategies import strategies
from evobt.cli.commands.ui import ui
from evobt.cli.commands.validate import validate
from evobt.cli.console import Messages, escape_unencodable
from evobt.cli.flags import Command
from ohlcv.support.errors import InputError

NO_RESULT = 1
BAD_INPUT = 2

_COMPLETION_FLAGS = {"--install-completion", "--show-completion"}

app = typer.Typer(
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (
    *(optimize, discover, resume, validate, report, runs, backtest, signal),
    *(export, monitor, refit),
    *(new, check, strategies, inspect, fetch, devices, ui),
):
    app.command(cls=Command)(_command)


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
