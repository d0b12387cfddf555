"""`evobt resume`"""

from __future__ import annotations

from typing import Annotated

import typer

from evobt.cli import options
from evobt.cli.commands.validate import go_on_to_verdict
from evobt.cli.console import print_json, print_lines, working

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
    validate: options.Validate = False,
    hardware: options.Hardware = None,
    inputs_again: options.InputsAgain = None,
    trades: options.Trades = None,
    equity: options.Equity = None,
    as_json: options.Json = False,
) -> None:
    """Go on with an interrupted run, extend a finished one, or mend its files.

    The history and the winner are those of a run that was never interrupted, with any number of
    workers. It stops if the bars have changed since.
    """
    from evobt.api.resume import reopen_search
    from evobt.cli.inputs import Inputs
    from evobt.cli.locating import locate_run
    from evobt.cli.progress import run_to_the_end, showing_progress
    from evobt.cli.stored import given_again, run_settings
    from evobt.reports import leave_report
    from evobt.views.csv import Exports
    from evobt.views.run import by_window, describe_run
    from ohlcv.support.notices import notify
    from optimizer.options import Acceleration
    from optimizer.run import Split, study_of

    with working() as messages:
        run = locate_run(run)
        settings = run_settings(context)
        Exports.checked(trades=trades, equity=equity, keep=(), out=str(run))  # before the work
        with showing_progress(messages) as show:
            with given_again(context, settings) as again:
                search = reopen_search(
                    run,
                    Acceleration(**settings.arguments(Acceleration)),
                    generations=settings.generations,
                    progress=show,
                    **again,
                )
            search.runs_dir = settings.runs_dir
            result = run_to_the_end(search, messages)
        for notice in result.notices:  # those from before the break
            notify(notice)
        report = leave_report(study_of(result), result.folder)
        plan = search.plan
        inputs = Inputs(plan.strategy, plan.origin.rules, plan.origin.symbols)
        exports = Exports.checked(trades=trades, equity=equity, keep=inputs.files)
        exports.write(by_window(Split(result.train, result.holdout)))
    document = result.to_dict()
    if not as_json:
        files = {**({"report": report} if report else {}), **exports.paths}
        print_lines(describe_run(result, inputs, files, validating=validate))
    if validate:
        shown = messages.notices
        document["validation"] = go_on_to_verdict(result, settings, shown, as_json=as_json)
    if as_json:
        print_json(document)
