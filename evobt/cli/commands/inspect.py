"""`evobt inspect`"""

from typing import Annotated

import typer

from evobt.cli import options
from evobt.cli.console import print_json, print_lines, working
from ohlcv.support.errors import InputError

_File = Annotated[
    str, typer.Argument(metavar="FILE", help="A file, a folder, a pattern or a built-in series.")
]


@options.with_groups
def inspect(
    context: typer.Context,
    file: _File,
    reading_flags: options.Reading = None,
    timeframe: options.Timeframe = None,
    as_json: options.Json = False,
) -> None:
    """Show how a data file is read, and what is wrong with it.

    The exit status is 2 if the other commands would stop on it. The report is printed either way.
    """
    from evobt.cli.commands.findings import describe_findings, findings_to_dict
    from evobt.cli.selection import given_data_options
    from ohlcv.loader import examine
    from ohlcv.options import DataOptions

    with working() as messages:
        chosen = DataOptions(**given_data_options(context), timeframe=timeframe)
        found = examine(file, chosen)
    if as_json:
        print_json(findings_to_dict(found, messages.notices))
    else:
        print_lines(describe_findings(found))
    if found.errors:
        raise InputError("\n".join(problem.message for problem in found.errors))
    if not len(found.candles):
        raise InputError(f"{file} has no sound bar. Correct the data.")
