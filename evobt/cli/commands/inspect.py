"""`evobt inspect`"""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from evobt.cli import options
from evobt.cli.console import print_json, print_lines, working
from evobt.cli.flags import Flags, takes
from ohlcv.support.errors import InputError

if TYPE_CHECKING:
    from ohlcv.options import DataOptions

File = Annotated[
    str | None,
    typer.Argument(
        metavar="FILE", help="A file, a folder, a pattern or a built-in series.", show_default=False
    ),
]
Universe = Annotated[
    str | None,
    options.flag("--universe", "SOURCE", "Many symbols, in place of FILE: a row for each."),
]


@takes(last=[options.reading])
def inspect(
    flags: Flags,
    file: File = None,
    universe: Universe = None,
    timeframe: options.Timeframe = None,
    as_json: options.Json = False,
) -> None:
    """Show how a data file is read, and what is wrong with it.

    The exit status is 2 if the other commands would stop on it. The report is printed either way.
    """
    from evobt.views.inspection import inspection_summary, inspection_to_dict
    from ohlcv.loader import inspect_data

    reading = replace(flags.data_options(), timeframe=timeframe)
    if universe and file is None:
        _inspect_universe(universe, reading, as_json)
        return
    if universe or file is None:
        raise InputError("inspect takes one FILE, or else --universe SOURCE for many symbols.")
    with working() as messages:
        found = inspect_data(file, reading)
    if as_json:
        print_json(inspection_to_dict(found, messages.notices))
    else:
        print_lines(inspection_summary(found))
    if found.errors:
        raise InputError("\n".join(problem.message for problem in found.errors))
    if not len(found.candles):
        raise InputError(f"{file} has no sound bar. Correct the data.")


def _inspect_universe(source: str, reading: "DataOptions", as_json: bool) -> None:
    from evobt.views.universe import survey_summary, survey_universe

    with working() as messages:
        survey = survey_universe(source, reading)
    if as_json:
        print_json(survey | {"notices": messages.notices})
    else:
        print_lines(survey_summary(survey))
    if not survey["usable"]:
        raise InputError(survey["problem"])
