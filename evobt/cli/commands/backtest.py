"""`evobt backtest`"""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from evobt.api.hints import command_line
from evobt.cli import options
from evobt.cli.console import print_json, print_lines, working
from ohlcv.support.errors import InputError

if TYPE_CHECKING:
    from backtest.result import Result
    from evobt.api.replay import Replay
    from optimizer.run import Split

Report = Annotated[
    str | None,
    typer.Option("--report", metavar="FILE", help="Write the figures and charts as one HTML file."),
]


@options.with_groups
def backtest(
    context: typer.Context,
    data: options.DataFiles = None,
    others: options.Others = None,
    combine: options.Combine = None,
    ticker: options.Ticker = None,
    exchange: options.Exchange = None,
    timeframe: options.Timeframe = None,
    strategy: options.Strategy = None,
    params: options.Params = None,
    assignments: options.Assignments = None,
    run: options.Run = None,
    member: options.Member = None,
    start: options.Start = None,
    end: options.End = None,
    costs: options.Costs = None,
    engine: options.Engine = None,
    device: options.Device = None,
    fallback: options.Fallback = None,
    reading_flags: options.Reading = None,
    trades: options.Trades = None,
    equity: options.Equity = None,
    report: Report = None,
    as_json: options.Json = False,
) -> None:
    """Backtest one set of parameters.

    They come from --set, else --params, else --run, else the strategy's defaults.
    """
    from evobt.api.replay import plan_replay
    from evobt.cli.inputs import given_flags, given_sources
    from evobt.cli.locating import locate_run
    from evobt.cli.selection import given_data_options
    from evobt.views.csv import Exports, check_report
    from evobt.views.run import by_window, describe_backtest
    from optimizer.run import Split
    from optimizer.validation.storage import describe_verdict

    with working() as messages:
        replay = plan_replay(
            given_flags(context),
            given_data_options(context),
            run=run and locate_run(run),
            member=member,
            params=params,
            assignments=assignments,
            sources=given_sources(context),
            combine=combine,
        )
        exports = Exports.checked(trades=trades, equity=equity, keep=replay.files)
        files = dict(exports.paths)
        if report:
            files["report"] = check_report("report", report, replay.files)
            if files["report"].resolve() in [path.resolve() for path in exports.paths.values()]:
                raise InputError(f"--report and a CSV flag both name {report}. Give each its own.")
        outcome, seen = replay.perform(), replay.holdout_warnings()
        exports.write(by_window(outcome) if isinstance(outcome, Split) else outcome)
        if report:
            from evobt.reports import write_report  # it brings the search and the validation

            write_report(_report(context, replay, outcome, messages.notices, seen), files["report"])
    picked = replay.run.member if replay.run else None
    extras = {**({"member": picked} if picked else {}), "notices": [*messages.notices, *seen]}
    if not as_json:
        verdict = describe_verdict(replay.run) if run and replay.run and replay.faithful else None
        print_lines(
            describe_backtest(
                outcome,
                replay.inputs,
                files,
                faithful=replay.faithful,
                verdict=verdict,
                member=picked,
                seen=seen,
            )
        )
    elif isinstance(outcome, Split):
        shown = (outcome.holdout or outcome.train).to_dict()
        for name, own in outcome.symbols.items():
            shown["symbols"][name] |= own.to_dict()
        print_json(shown | outcome.to_dict() | extras)
    else:
        print_json(outcome.to_dict() | extras)


def _report(
    context: typer.Context,
    replay: Replay,
    outcome: Result | Split,
    notices: list[str],
    seen: list[str],
) -> str:
    from backtest.plots import PlotData
    from evobt.reports import backtest_report
    from evobt.views.run import ALTERED
    from optimizer.run import Split, how_to_read

    rules, exhibits, reading = replay.inputs.rules, {}, ""
    split = outcome if isinstance(outcome, Split) else Split(outcome, None)
    for name, candles in replay.inputs.symbols.items():
        own = split.symbols.get(name, split)
        exhibits[name] = PlotData(
            rules, candles, rules.encode(replay.params), own.train, own.holdout
        )
    if split is outcome:
        member = replay.run.member if replay.run else None
        as_stored = how_to_read(held_out=bool(split.holdout), member=member)
        reading = " ".join([as_stored if replay.faithful else ALTERED, *seen])
    return backtest_report(
        exhibits, combine=replay.combine, command=_typed(context), notices=notices, reading=reading
    )


def _typed(context: typer.Context) -> str:
    """This command, with the flags that it was given."""
    words = ["backtest"]
    for flag in context.command.params:
        value = context.params.get(str(flag.name))
        if isinstance(value, bool):
            words += flag.opts[:1] if value else flag.secondary_opts[:1]
        elif value is not None:
            for each in value if isinstance(value, list | tuple) else [value]:
                words += [flag.opts[0], str(each)]
    return command_line(*words)
