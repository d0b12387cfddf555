"""`evobt backtest`"""

import typer

from evobt.commands import options
from evobt.commands.terminal import print_json, print_lines, working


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
    tz: options.Zone = None,
    columns: options.Columns = None,
    dates: options.Dates = None,
    decimal: options.Decimal = None,
    adjust: options.Adjust = False,
    repair: options.Repair = False,
    trades: options.Trades = None,
    equity: options.Equity = None,
    as_json: options.Json = False,
) -> None:
    """Backtest one set of parameters.

    They come from --set, else --params, else --run, else the strategy's defaults.
    """
    from evobt.commands.export import Exports
    from evobt.commands.inputs import given_flags, given_sources
    from evobt.commands.replay import plan_replay
    from evobt.commands.selection import given_data_options
    from evobt.commands.summary import by_window, describe_backtest
    from optimizer.run import Split
    from optimizer.validation.stored import describe_verdict

    with working() as messages:
        replay = plan_replay(
            given_flags(context),
            given_data_options(context),
            run=run,
            member=member,
            params=params,
            assignments=assignments,
            sources=given_sources(context),
            combine=combine,
        )
        exports = Exports.checked(trades=trades, equity=equity, keep=replay.files)
        outcome = replay.perform()
        exports.write(by_window(outcome) if isinstance(outcome, Split) else outcome)
    picked = replay.run.member if replay.run else None
    extras = {**({"member": picked} if picked else {}), "notices": messages.notices}
    if not as_json:
        verdict = describe_verdict(replay.run) if run and replay.run and replay.faithful else None
        print_lines(
            describe_backtest(
                outcome,
                replay.inputs,
                exports.paths,
                faithful=replay.faithful,
                verdict=verdict,
                member=picked,
            )
        )
    elif isinstance(outcome, Split):
        shown = (outcome.holdout or outcome.train).to_dict()
        for name, own in outcome.symbols.items():
            shown["symbols"][name] |= own.to_dict()
        print_json(shown | outcome.to_dict() | extras)
    else:
        print_json(outcome.to_dict() | extras)
