"""`evobt monitor`"""

from typing import Annotated

from evobt.cli import options
from evobt.cli.console import print_json, print_lines, working
from evobt.cli.flags import Flags, locate_run, takes
from evobt.cli.options import flag

End = Annotated[str | None, flag("--to", "DATE", "The status as it was on this date.")]
Out = Annotated[
    str | None,
    flag("--out", "FILE", "The page with the chart.", "monitor.html in the run's folder"),
]


@takes(last=[options.ticker, options.reading])
def monitor(
    flags: Flags,
    run: options.RunFolder,
    member: options.Member = None,
    data: options.LatestBars = None,
    universe: options.Universe = None,
    others: options.Others = None,
    strategy: options.StrategyAgain = None,
    end: End = None,
    closed: options.Closed = False,
    out: Out = None,
    as_json: options.Json = False,
) -> None:
    """Is a run's winner on track, or broken? Ask as often as you like.

    It sets the return, the drawdown and the trades since the run against the range that its
    out-of-sample evidence led one to expect. The exit status is 0 whatever the answer.
    """
    from evobt.api.monitor import find_status
    from evobt.api.outputs import check_report
    from evobt.reports.monitor import leave_monitor_page, write_monitor_page
    from evobt.views.monitor import monitor_summary
    from optimizer.storage.schema import read_run

    with working() as messages:
        record, path = read_run(locate_run(run)), check_report("out", out) if out else None
        given = flags.sources(flags.replay_settings(record))
        found = find_status(record, given, member=member, closed=closed)
        page = write_monitor_page(found, path) if path else leave_monitor_page(found)
    if as_json:
        print_json(found.to_dict() | {"chart": page and str(page), "notices": messages.notices})
    else:
        print_lines(monitor_summary(found, page))
