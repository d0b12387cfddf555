"""`evobt refit`"""

from typing import Annotated

from evobt.cli import options
from evobt.cli.console import print_json, print_lines, working
from evobt.cli.flags import Flags, locate_run, takes
from evobt.cli.options import flag

Train = Annotated[
    str | None,
    flag(
        "--train",
        "LENGTH",
        "Search only the latest bars, such as 6mo or 2y.",
        "as in the schedule that was validated, or else all since the first run's start",
    ),
]
End = Annotated[str | None, flag("--to", "DATE", "Refit as if the bars ended on this date.")]
Out = Annotated[
    str | None, flag("--out", "DIR", "The new run's folder.", "a new one beside the old run")
]


@takes(last=[options.ticker, *options.HARDWARE, options.reading])
def refit(
    flags: Flags,
    run: options.RunFolder,
    train: Train = None,
    data: options.LatestBars = None,
    universe: options.Universe = None,
    others: options.Others = None,
    strategy: options.StrategyAgain = None,
    objective: options.ObjectiveAgain = None,
    end: End = None,
    closed: options.Closed = False,
    out: Out = None,
    as_json: options.Json = False,
) -> None:
    """Repeat a run's search on today's bars, and say what becomes of an open position.

    It keeps the run's rules, ranges, costs, budget and seed, so it is the same attempt. It holds no
    bars out. The result is a new run, and the old one stays as it is.
    """
    from evobt.api.refit import start_refit
    from evobt.cli.running import run_to_the_end, showing_search, write_files
    from evobt.views.csv import Exports
    from evobt.views.monitor import refit_summary
    from optimizer.storage.folder import check_folder, fresh_folder
    from optimizer.storage.schema import read_run

    with working() as messages:
        record = read_run(locate_run(run))
        settings, own = flags.replay_settings(record), record.folder
        beside = (own.resolve() if own.name in ("", "..") else own).parent
        with showing_search(messages) as show:
            started = start_refit(
                record,
                flags.sources(settings),
                settings.acceleration,
                train=train,
                closed=closed,
                objective=settings.objective,
                out=check_folder(out or fresh_folder(beside, record.rules.name)),
                runs_dir=settings.runs_dir,
                progress=show,
            )
            found = started.conclude(run_to_the_end(started.search, messages))
        files = write_files(found.run, Exports.checked(keep=()))
    if as_json:
        print_json(found.to_dict() | {"notices": messages.notices})
    else:
        print_lines(refit_summary(found, files))
