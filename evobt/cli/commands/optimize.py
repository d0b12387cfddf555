"""`evobt optimize`"""

from __future__ import annotations

import typer

from evobt.cli import options
from evobt.cli.commands.validate import go_on_to_verdict
from evobt.cli.console import print_json, print_lines, working
from ohlcv.support.errors import InputError
from ohlcv.support.notices import collecting, notify


@options.with_groups
def optimize(
    context: typer.Context,
    data: options.DataFiles = None,
    others: options.Others = None,
    ticker: options.Ticker = None,
    exchange: options.Exchange = None,
    timeframe: options.Timeframe = None,
    strategy: options.Strategy = None,
    genes: options.Genes = None,
    warm_start: options.WarmStart = None,
    start: options.Start = None,
    end: options.End = None,
    costs: options.Costs = None,
    population: options.Population = None,
    generations: options.Generations = None,
    patience: options.Patience = None,
    time_limit: options.TimeLimit = None,
    seed: options.Seed = None,
    objective: options.Objective = None,
    require: options.Require = None,
    combine: options.Combine = None,
    min_trades: options.MinTrades = None,
    holdout: options.Holdout = None,
    mutation_rate: options.MutationRate = None,
    sigma: options.Sigma = None,
    elite_fraction: options.EliteFraction = None,
    tournament_size: options.TournamentSize = None,
    hardware: options.Hardware = None,
    out: options.Out = None,
    validate: options.Validate = False,
    reading_flags: options.Reading = None,
    trades: options.Trades = None,
    equity: options.Equity = None,
    as_json: options.Json = False,
) -> None:
    """Search a strategy's genes and test the winner.

    The search never sees the last part of the window, and only the winner's figures on those
    held-out bars count. The run is stored in a folder, which `backtest --run` replays and
    `validate` judges.
    """
    from evobt.api import optimize
    from evobt.cli.inputs import check_window, given_flags, given_sources, open_inputs
    from evobt.cli.locating import locate_run
    from evobt.cli.params import parse_assignments
    from evobt.cli.progress import run_to_the_end, showing_progress
    from evobt.cli.selection import given_data_options
    from evobt.config.settings import read_settings
    from evobt.reports import leave_report
    from evobt.views.csv import Exports
    from evobt.views.format import format_placement
    from evobt.views.run import by_window, describe_run
    from optimizer.progress import Progress
    from optimizer.run import Split, study_of
    from optimizer.storage.folder import check_folder, fresh_folder

    with working() as messages:
        ranges = parse_assignments(genes or ())
        settings = read_settings(given_flags(context), chooses_bars=True)
        with collecting() as about_inputs:
            reading, sources = given_data_options(context), given_sources(context)
            inputs = open_inputs(settings, reading, None, sources)
        check_window(settings, *inputs.symbols.values())
        with settings.explaining(*([] if out else ["runs_dir"])):
            folder = check_folder(out or fresh_folder(settings.runs_dir, inputs.strategy.name))
        exports = Exports.checked(trades=trades, equity=equity, keep=inputs.files, out=out)

        with showing_progress(messages) as show:

            def watch(progress: Progress) -> None:
                if progress.generation == 0:
                    messages.say(f"Seed {progress.seed}. To repeat: --seed {progress.seed}")
                    where = format_placement(progress.engine, progress.device, progress.workers)
                    messages.say(f"Engine {where}.")
                    for notice in about_inputs:  # the run stores what is said while it lasts
                        notify(notice)
                show(progress)

            chosen = settings.arguments(optimize.optimize)
            chosen.update(out=folder, progress=watch, genes=ranges, require=require)
            chosen.update(warm_start=warm_start and [locate_run(each) for each in warm_start])
            if combine is not None:
                chosen.update(combine=combine)
            search = optimize.open_search(inputs.strategy, inputs.symbols, **chosen)
            search.runs_dir = settings.runs_dir
            run = run_to_the_end(search, messages)
        report = leave_report(study_of(run), run.folder)
        try:
            exports.write(by_window(Split(run.train, run.holdout)))
        except InputError as error:
            raise InputError(f"{error} The run itself is stored in {run.folder}.") from None
    document = run.to_dict() | {"notices": messages.notices}
    if not as_json:
        files = {**({"report": report} if report else {}), **exports.paths}
        print_lines(describe_run(run, inputs, files, validating=validate))
    if validate:
        document["validation"] = go_on_to_verdict(run, settings, messages.notices, as_json=as_json)
    if as_json:
        print_json(document)
