"""`evobt runs`"""

from pathlib import Path
from typing import Annotated

import typer

from evobt.cli import options
from evobt.cli.console import print_json, print_lines, working
from evobt.cli.flags import locate_run, runs_folder
from ohlcv.support.errors import InputError

_Folders = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[FOLDER | RUN RUN]",
        help="A folder of runs to list, or two runs to compare. Default: list runs.",
        show_default=False,
    ),
]


def runs(run: _Folders = None, as_json: options.Json = False) -> None:
    """List the stored runs, or compare two.

    The list gives each run's state, its in-sample and out-of-sample scores, and its verdict. With
    two runs, it says what differs, and sets their winners side by side.
    """
    from evobt.views.catalog import comparison_summary, runs_summary
    from optimizer.storage.catalog import compare_runs, list_runs

    names = run or []
    if len(names) > 2:
        raise InputError(f"runs lists one folder or compares two runs, but it got {len(names)}.")
    with working():
        home, given = runs_folder(), [Path(locate_run(name)).expanduser() for name in names]
        if len(given) == 2:
            document = compare_runs(*given)
        elif given and not given[0].is_dir():
            raise InputError(f"{given[0]} is not a folder. Name one that holds runs.")
        else:
            home = given[0] if given else home
            document = {"folder": str(home), "runs": list_runs(home)}
    if as_json:
        print_json(document)
    elif len(given) == 2:
        print_lines(comparison_summary(document))
    else:
        print_lines(runs_summary(document["runs"], home))
