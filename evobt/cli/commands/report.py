"""`evobt report`"""

from __future__ import annotations

from typing import Annotated

import typer

from evobt.cli import options
from evobt.cli.console import print_json, print_lines, working

Out = Annotated[
    str | None,
    typer.Option("--out", metavar="FILE", help="Where to write it, if not in the run's folder."),
]


@options.with_groups
def report(
    context: typer.Context,
    run: options.RunFolder,
    out: Out = None,
    member: options.Member = None,
    inputs_again: options.InputsAgain = None,
    as_json: options.Json = False,
) -> None:
    """Write a run's report: one HTML file that opens offline.

    It has the verdict, the figures, the charts, the parameters, the assumptions and the command
    that repeats the run.
    """
    from pathlib import Path

    from evobt.api.runs import reopen
    from evobt.cli.locating import locate_run
    from evobt.cli.stored import given_again, run_settings
    from evobt.reports import report_path, run_report, write_report
    from evobt.views.csv import check_report
    from evobt.views.format import facts

    with working() as messages:
        run = locate_run(run)
        settings = run_settings(context, ["data_dir"])
        folder = Path(run).expanduser()
        path = check_report("out", out) if out else None
        with given_again(context, settings) as again:
            study = reopen(run, member=member, scoring=False, **again)
        if path is None:
            path = report_path(folder, study.member)
            path.parent.mkdir(parents=True, exist_ok=True)
        write_report(run_report(study, folder), path)
    if as_json:
        print_json({"report": str(path), "notices": messages.notices})
    else:
        print_lines(facts({"Report": str(path)}))
