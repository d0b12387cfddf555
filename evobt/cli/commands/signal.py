"""`evobt signal`"""

from __future__ import annotations

from typing import Annotated

import typer

from evobt.cli import options
from evobt.cli.console import print_json, print_lines, working
from evobt.cli.flags import Flags, locate_run, takes
from ohlcv.support.errors import InputError

Folder = Annotated[
    str | None, typer.Argument(metavar="RUN", help="A run's folder, or its name in `runs`.")
]
Run = Annotated[str | None, options.flag("--run", "DIR", "The same as RUN.")]
Latest = Annotated[
    list[str] | None, options.flag("--data", "FILE", "The latest bars.", "the run's own source")
]
Closed = Annotated[
    bool, typer.Option("--closed", help="The last bar is finished, whatever the clock says.")
]


@takes(last=[options.ticker, options.reading])
def signal(
    flags: Flags,
    folder: Folder = None,
    run: Run = None,
    member: options.Member = None,
    data: Latest = None,
    universe: options.Universe = None,
    others: options.Others = None,
    strategy: options.StrategyAgain = None,
    closed: Closed = False,
    as_json: options.Json = False,
) -> None:
    """Say what a run's winner wants now. It places no orders.

    The bars are those of --data or --ticker, else the run's own source as it is now.
    """
    from evobt.api.signal import find_signal
    from evobt.views.signal import describe_signal
    from optimizer.storage.schema import read_run
    from optimizer.storage.tables import stored_member
    from optimizer.storage.verdicts import describe_verdict

    with working() as messages:
        if folder and run:
            raise InputError("signal takes one run. Name it as RUN or with --run, not both.")
        if not (run := folder or run):
            raise InputError("signal needs a run's winner. Name its folder, as RUN or --run DIR.")
        record = read_run(locate_run(run))
        given = flags.sources(flags.replay_settings(record))
        found = find_signal(record, given, member=member, closed=closed)
    if as_json:
        print_json(found.to_dict() | {"notices": messages.notices})
    else:
        print_lines(describe_signal(found, describe_verdict(stored_member(record, member))))
