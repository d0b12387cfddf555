"""`evobt report`"""

from __future__ import annotations

from typing import Annotated

import typer

from evobt.commands import options
from evobt.commands.terminal import print_lines, working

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
    strategy: options.StrategyAgain = None,
    inputs_again: options.InputsAgain = None,
) -> None:
    """Write a run's report: one HTML file that opens offline.

    It has the verdict, the figures, the charts, the parameters, the assumptions and the command
    that repeats the run.
    """
    from pathlib import Path

    from evobt.commands.export import check_report
    from evobt.commands.inputs import given_flags, given_sources, guarding_load
    from evobt.commands.layout import facts
    from evobt.commands.selection import given_data_options
    from evobt.reopening import reopen
    from evobt.report import report_path, run_report, write_report
    from evobt.settings import Settings, read_settings

    with working():
        # The run settles all that the environment could say of the search.
        settled = dict.fromkeys(Settings.model_fields.keys() - {"data_dir"})
        settings = read_settings(given_flags(context), stored=settled)
        sources, folder = given_sources(context), Path(run).expanduser()
        path = check_report("out", out) if out else None
        with guarding_load(strategy or f"The strategy of {run}"):
            study = reopen(
                run,
                strategy=strategy,
                data=sources.data or None,
                others=sources.others,
                objective=settings.objective,
                reading=given_data_options(context),
                data_dir=settings.data_dir,
                member=member,
            )
        if path is None:
            path = report_path(folder, study.member)
            path.parent.mkdir(parents=True, exist_ok=True)
        write_report(run_report(study, folder), path)
    print_lines(facts({"Report": str(path)}))
