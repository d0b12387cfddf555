"""`evobt signal`"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from evobt.cli import options
from evobt.cli.console import print_json, print_lines, working
from evobt.cli.flags import Flags, locate_run, parse_assignments, takes
from ohlcv.support.errors import InputError

Run = Annotated[str | None, options.flag("--run", "DIR", "The same as RUN.")]
Strategy = Annotated[
    str | None,
    options.flag(
        "--strategy", "NAME|FILE.py", "With no run, the strategy. Or the run's, if it has moved."
    ),
]
Start = Annotated[
    str | None, options.flag("--from", "DATE", "With no run, where the replay begins flat.")
]
Slots = Annotated[
    int | None, options.flag("--max-positions", "N", "With no run, trade one account with N slots.")
]


@takes(last=[options.ticker, options.costs, options.instrument, options.reading])
def signal(
    flags: Flags,
    folder: options.OptionalRun = None,
    run: Run = None,
    member: options.Member = None,
    data: options.LatestBars = None,
    universe: options.Universe = None,
    others: options.Others = None,
    closed: options.Closed = False,
    strategy: Strategy = None,
    params: options.Params = None,
    assignments: options.Assignments = None,
    start: Start = None,
    max_positions: Slots = None,
    as_json: options.Json = False,
) -> None:
    """Say what a run's winner wants now, or a --strategy with --params. It places no orders.

    The bars are those of --data or --ticker, else the run's own source as it is now. Costs and
    instruments are given only with no run.
    """
    from evobt.api.signal import find_chosen_signal, find_signal, refuse_beside_run
    from evobt.views.signal import describe_signal
    from optimizer.storage.schema import read_run
    from optimizer.storage.tables import read_params, stored_member
    from optimizer.storage.verdicts import describe_verdict

    with working() as messages:
        if folder and run:
            raise InputError("signal takes one run. Name it as RUN or with --run, not both.")
        if run := folder or run:
            own = ("params", "assignments", "start", "max_positions")
            refuse_beside_run(flags.typed(options.costs, options.instrument, names=own))
            record = read_run(locate_run(run))
            given = flags.sources(flags.replay_settings(record))
            found = find_signal(record, given, member=member, closed=closed)
            verdict = describe_verdict(stored_member(record, member))
        elif not strategy or member is not None:
            other = " Or give --strategy with --params." if member is None else ""
            raise InputError(
                f"signal needs a run's winner. Name its folder, as RUN or --run DIR.{other}"
            )
        else:
            settings, verdict = flags.settings(), None
            found = find_chosen_signal(
                flags.sources(settings),
                settings.costs,
                file=read_params(Path(params).expanduser()) if params else None,
                params=parse_assignments(assignments),
                closed=closed,
            )
    if as_json:
        print_json(found.to_dict() | {"notices": messages.notices})
    else:
        print_lines(describe_signal(found, verdict))
