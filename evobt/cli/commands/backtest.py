"""`evobt backtest`"""

from pathlib import Path
from typing import Annotated

from evobt.cli import options
from evobt.cli.console import print_json, print_lines, working
from evobt.cli.flags import Flags, locate_run, parse_assignments, takes
from evobt.cli.options import flag
from ohlcv.support.errors import InputError

Run = Annotated[
    str | None, flag("--run", "DIR", "A run's winner, with its strategy, data, costs and windows.")
]
Report = Annotated[
    str | None, flag("--report", "FILE", "Write the figures and charts as one HTML file.")
]


@takes(
    options.files,
    options.ticker,
    options.trading,
    last=[options.costs, options.instrument, options.engine, options.reading],
)
def backtest(
    flags: Flags,
    params: options.Params = None,
    assignments: options.Assignments = None,
    run: Run = None,
    member: options.Member = None,
    combine: options.Combine = None,
    trades: options.Trades = None,
    fills: options.Fills = None,
    equity: options.Equity = None,
    report: Report = None,
    benchmark: options.Benchmark = None,
    as_json: options.Json = False,
) -> None:
    """Backtest one set of parameters.

    They come from --set, else --params, else --run, else the strategy's defaults.
    """
    from backtest.analysis import analyze
    from evobt.api.inputs import files_read
    from evobt.api.outputs import check_report
    from evobt.api.replay import plan_replay
    from evobt.views.csv import Exports
    from evobt.views.run import backtest_summary
    from optimizer.run import Split, results_of
    from optimizer.storage.schema import read_run
    from optimizer.storage.tables import read_params, stored_member
    from optimizer.storage.verdicts import describe_verdict

    with working() as messages:
        if member is not None and not run:
            raise InputError("--member picks from a run's front. Name the run with --run DIR.")
        record = stored_member(read_run(locate_run(run)), member) if run else None
        settings = flags.replay_settings(record) if record else flags.settings()
        overrides, path = parse_assignments(assignments), params and Path(params).expanduser()
        if path and path.is_dir():
            raise InputError(f"{path} is a folder. Give --params a JSON file, or give --run a run.")
        file = read_params(path) if path else None
        replay = plan_replay(
            flags.sources(settings),
            settings.costs,
            run=record,
            file=file,
            overrides=overrides,
            combine=combine,
        )
        inputs = replay.inputs
        keep = files_read(inputs.strategy, inputs.symbols, inputs.universe_spec)
        keep += filter(None, [file.path if file else None, inputs.sources.instruments.file])
        keep += [Path(benchmark).expanduser()] if benchmark else []
        exports = Exports.checked(trades=trades, fills=fills, equity=equity, keep=keep)
        files = dict(exports.paths)
        if report:
            files["report"] = check_report("report", report, keep)
            if files["report"].resolve() in [path.resolve() for path in exports.paths.values()]:
                raise InputError(f"--report and a CSV flag both name {report}. Give each its own.")
        outcome = replay.backtest(settings.acceleration)
        split = isinstance(outcome, Split)
        results = results_of(outcome) if isinstance(outcome, Split) else [outcome]
        analysis = analyze(results, benchmark, searched=split)
        exports.write(outcome)
        if report:
            from evobt.reports.backtest import write_backtest_report

            write_backtest_report(
                files["report"],
                outcome,
                analysis,
                replay,
                command=flags.as_typed(),
                notices=messages.notices,
            )
    member, seen = replay.member, replay.holdout_warnings
    extras: dict[str, object] = {
        **({"member": member} if member else {}),
        "notices": [*messages.notices, *seen],
    }
    if benchmark and as_json:
        extras["analysis"] = analysis.to_dict()
    if not as_json:
        verdict = describe_verdict(record) if record and replay.faithful else None
        print_lines(backtest_summary(outcome, analysis, replay, files, verdict))
    elif isinstance(outcome, Split):
        shown = (outcome.holdout or outcome.train).to_dict()
        for name, own in outcome.symbols.items():
            shown["symbols"][name] |= own.to_dict()
        print_json(shown | outcome.to_dict() | extras)
    else:
        print_json(outcome.to_dict() | extras)
