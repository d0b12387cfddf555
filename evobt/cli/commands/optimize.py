"""`evobt optimize`"""

from typing import Annotated

from evobt.cli import options
from evobt.cli.flags import Flags, takes
from evobt.cli.options import flag

WarmStart = Annotated[
    list[str] | None,
    flag("--warm-start", "RUN|FILE", "Start from a run's winner, or a best.json. It repeats."),
]
Require = Annotated[
    list[str] | None,
    flag("--require", "LIMIT", 'A limit on a winner, such as "max_drawdown<0.2". It repeats.'),
]
Out = Annotated[
    str | None, flag("--out", "DIR", "The run's folder, new or empty.", "a new one under runs")
]

takes_a_search = takes(
    options.files,
    options.ticker,
    options.trading,
    options.costs,
    options.search,
    last=[options.instrument, *options.HARDWARE, options.reading],
)


@takes_a_search
def optimize(
    flags: Flags,
    require: Require = None,
    combine: options.Combine = None,
    genes: options.Genes = None,
    warm_start: WarmStart = None,
    out: Out = None,
    validate: options.Validate = False,
    trades: options.Trades = None,
    fills: options.Fills = None,
    equity: options.Equity = None,
    as_json: options.Json = False,
) -> None:
    """Search a strategy's parameters, and test the winner out-of-sample.

    The search never sees the last part of the bars, the hold-out, and only the winner's figures
    there count. The run is stored in a folder, which `backtest --run` replays and `validate`
    judges.
    """
    from evobt.api.inputs import resolve
    from evobt.api.optimize import start_search
    from evobt.cli.running import search_and_print

    search_and_print(flags, resolve, start_search, {})
