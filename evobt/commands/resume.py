"""`evobt resume`"""

from __future__ import annotations

from dataclasses import fields
from typing import Annotated

import typer

from evobt.commands import options
from evobt.commands.terminal import print_json, print_lines, working

Total = Annotated[
    str | None,
    typer.Option(
        "--generations", metavar="N", help="A new total, which extends a finished run too."
    ),
]


@options.with_groups
def resume(
    context: typer.Context,
    run: options.RunFolder,
    generations: Total = None,
    hardware: options.Hardware = None,
    strategy: options.StrategyAgain = None,
    inputs_again: options.InputsAgain = None,
    as_json: options.Json = False,
) -> None:
    """Go on with an interrupted run, or extend a finished one.

    The history and the winner are those of a run that was never interrupted, with any number of
    workers. It stops if the bars or the strategy have changed since.
    """
    from evobt.commands.inputs import Inputs, given_flags, given_sources, guarding_load
    from evobt.commands.progress import run_to_the_end, showing_progress
    from evobt.commands.selection import given_data_options
    from evobt.commands.summary import describe_run
    from evobt.report import leave_report
    from evobt.resuming import reopen_search
    from evobt.settings import Settings, read_settings
    from evobt.validating import looks_at
    from ohlcv.notices import notify
    from optimizer.options import Acceleration
    from optimizer.run import study_of

    with working() as messages:
        # The run settles all that the environment could say of the search.
        open_to_it = {"runs_dir", "data_dir", *(field.name for field in fields(Acceleration))}
        settled = dict.fromkeys(Settings.model_fields.keys() - open_to_it)
        settings, sources = (
            read_settings(given_flags(context), stored=settled),
            given_sources(context),
        )
        with showing_progress(messages) as show:
            with guarding_load(strategy or f"The strategy of {run}"):
                search = reopen_search(
                    run,
                    Acceleration(**settings.arguments(Acceleration)),
                    generations=settings.generations,
                    strategy=strategy,
                    data=sources.data or None,
                    others=sources.others,
                    objective=settings.objective,
                    reading=given_data_options(context),
                    data_dir=settings.data_dir,
                    progress=show,
                )
            result = run_to_the_end(search, messages)
        for notice in result.notices:  # those from before the break
            notify(notice)
        study = study_of(result)
        report = leave_report(study, result.folder)
        looks = looks_at(study, result.folder, settings.runs_dir)
        if seen_before := looks.holdout_notice():
            notify(seen_before)
    if as_json:
        print_json(result.to_dict() | {"notices": [*result.notices, *filter(None, [seen_before])]})
    else:
        plan = search.plan
        inputs = Inputs(plan.strategy, plan.origin.rules, plan.origin.symbols)
        print_lines(describe_run(result, inputs, {"report": report} if report else {}))
