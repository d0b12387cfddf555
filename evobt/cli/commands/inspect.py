"""`evobt inspect`"""

from dataclasses import replace
from typing import Annotated

import typer

from evobt.cli import options
from evobt.cli.console import print_json, print_lines, working
from evobt.cli.flags import Flags, takes
from ohlcv.support.errors import InputError

File = Annotated[
    str, typer.Argument(metavar="FILE", help="A file, a folder, a pattern or a built-in series.")
]


@takes(last=[options.reading])
def inspect(
    flags: Flags, file: File, timeframe: options.Timeframe = None, as_json: options.Json = False
) -> None:
    """Show how a data file is read, and what is wrong with it.

    The exit status is 2 if the other commands would stop on it. The report is printed either way.
    """
    from evobt.views.inspection import inspection_summary, inspection_to_dict
    from ohlcv.loader import inspect_data

    with working() as messages:
        found = inspect_data(file, replace(flags.data_options(), timeframe=timeframe))
    if as_json:
        print_json(inspection_to_dict(found, messages.notices))
    else:
        print_lines(inspection_summary(found))
    if found.errors:
        raise InputError("\n".join(problem.message for problem in found.errors))
    if not len(found.candles):
        raise InputError(f"{file} has no sound bar. Correct the data.")
