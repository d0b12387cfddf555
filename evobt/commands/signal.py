"""`evobt signal`"""

import typer

from evobt.commands import options
from evobt.commands.terminal import print_json, print_lines, working


@options.with_groups
def signal(
    context: typer.Context,
    run: options.Run = None,
    member: options.Member = None,
    data: options.DataFiles = None,
    others: options.Others = None,
    ticker: options.Ticker = None,
    exchange: options.Exchange = None,
    timeframe: options.Timeframe = None,
    strategy: options.Strategy = None,
    reading_flags: options.Reading = None,
    as_json: options.Json = False,
) -> None:
    """Say what a run's winner wants now. It places no orders.

    The bars are those of --data or --ticker, else the run's own source as it is now.
    """
    from evobt.commands.inputs import given_flags, given_sources
    from evobt.commands.outlook import find_outlook
    from evobt.commands.selection import given_data_options
    from ohlcv.errors import InputError

    with working() as messages:
        flags = given_flags(context)
        if run is None:
            raise InputError("signal needs a run's winner. Name its folder with --run DIR.")
        reading, sources = given_data_options(context), given_sources(context)
        outlook = find_outlook(run, flags, reading, sources, member=member)
    if as_json:
        print_json(outlook.to_dict() | {"notices": messages.notices})
    else:
        print_lines(outlook.describe())
