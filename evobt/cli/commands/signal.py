"""`evobt signal`"""

from typing import Annotated

import typer

from evobt.cli import options
from evobt.cli.console import print_json, print_lines, working

Folder = Annotated[
    str | None, typer.Argument(metavar="RUN", help="A run's folder, or its name in `runs`.")
]
Run = Annotated[str | None, typer.Option("--run", metavar="DIR", help="The same as RUN.")]
Latest = Annotated[
    list[str] | None,
    typer.Option("--data", metavar="FILE", help="The latest bars. Default: the run's own source."),
]
Closed = Annotated[
    bool, typer.Option("--closed", help="The last bar is finished, whatever the clock says.")
]


@options.with_groups
def signal(
    context: typer.Context,
    folder: Folder = None,
    run: Run = None,
    member: options.Member = None,
    data: Latest = None,
    others: options.Others = None,
    ticker: options.Ticker = None,
    exchange: options.Exchange = None,
    timeframe: options.Timeframe = None,
    strategy: options.StrategyAgain = None,
    closed: Closed = False,
    reading_flags: options.Reading = None,
    as_json: options.Json = False,
) -> None:
    """Say what a run's winner wants now. It places no orders.

    The bars are those of --data or --ticker, else the run's own source as it is now.
    """
    from evobt.cli.inputs import given_flags, given_sources
    from evobt.cli.locating import locate_run
    from evobt.cli.outlook import find_outlook
    from evobt.cli.selection import given_data_options
    from ohlcv.support.errors import InputError

    with working() as messages:
        flags = given_flags(context)
        if folder and run:
            raise InputError("signal takes one run. Name it as RUN or with --run, not both.")
        if not (run := folder or run):
            raise InputError("signal needs a run's winner. Name its folder, as RUN or --run DIR.")
        reading, sources = given_data_options(context), given_sources(context)
        outlook = find_outlook(
            locate_run(run), flags, reading, sources, member=member, closed=closed
        )
    if as_json:
        print_json(outlook.to_dict() | {"notices": messages.notices})
    else:
        print_lines(outlook.describe())
