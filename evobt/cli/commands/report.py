"""`evobt report`"""

from typing import Annotated

from evobt.cli import options
from evobt.cli.console import print_json, print_lines, working
from evobt.cli.flags import Flags, locate_run, takes
from evobt.cli.options import flag
from evobt.views.terminal import facts

Out = Annotated[str | None, flag("--out", "FILE", "Where to write it, if not in the run's folder.")]
Heatmaps = Annotated[
    list[str] | None,
    flag("--heatmap", "X,Y[,METRIC]", "Two parameters to map. It repeats.", "the first two"),
]


@takes(last=[options.run_inputs, options.reading])
def report(
    flags: Flags,
    run: options.RunFolder,
    out: Out = None,
    member: options.Member = None,
    benchmark: options.Benchmark = None,
    heatmap: Heatmaps = None,
    as_json: options.Json = False,
) -> None:
    """Write a run's report: one HTML file that opens offline.

    It has the verdict, the figures, the charts, the trades' statistics, a heatmap of two
    parameters, the assumptions and the command that repeats the run.
    """
    from evobt.api.report import make_report

    with working() as messages:
        folder, settings = locate_run(run), flags.run_settings(["data_dir"])
        given, objective = flags.sources(settings), settings.objective
        heatmaps = [[word.strip() for word in each.split(",")] for each in heatmap or ()] or None
        made = make_report(
            folder,
            given,
            objective=objective,
            member=member,
            out=out,
            benchmark=benchmark,
            heatmaps=heatmaps,
        )
    if as_json:
        print_json(made.to_dict() | {"notices": messages.notices})
    else:
        print_lines(facts({"Report": str(made.path)}))
