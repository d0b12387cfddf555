"""Every flag, declared once, so that it means the same in each command that takes it.

A command's parameter that is named for a field of `Settings` outranks that setting. Its default is
None, for "not given", and its value stays text for `Settings` to read. The defaults that the help
shows are the library's, which is too slow to import here; a test keeps them true.
"""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from typing import Annotated, Any, get_args

from typer import Argument, Option


def _flag(name: str, metavar: str, text: str, default: str = "") -> Any:
    return Option(name, metavar=metavar, help=text + (f" Default: {default}." if default else ""))


def _one_of(name: str, *choices: str) -> Any:
    """The first is the default."""
    flag = _flag(name, "NAME", f"{', '.join(choices[:-1])} or {choices[-1]}.", choices[0])
    flag.autocompletion = lambda: choices
    return flag


class _Group(dict[str, Any]):
    """Flags that commands take together, by the names of their parameters."""


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """The command with each group's flags in its place. It finds their values in its context."""
    own, parameters = set(), []
    for parameter in signature(command, eval_str=True).parameters.values():
        group = get_args(parameter.annotation)[-1:]
        if group and isinstance(group[0], _Group):
            parameters += [
                Parameter(name, parameter.kind, default=_unset(flag), annotation=flag)
                for name, flag in group[0].items()
            ]
        else:
            own.add(parameter.name)
            parameters.append(parameter)

    @wraps(command)
    def expanded(**values: object) -> None:
        command(**{name: values[name] for name in own})

    expanded.__signature__ = signature(command).replace(parameters=parameters)  # type: ignore[attr-defined]
    expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return expanded


def _unset(flag: object) -> bool | None:
    return False if get_args(flag)[0] is bool else None


def _setting(name: str, metavar: str, text: str, default: str) -> Any:
    return Annotated[str | None, _flag(name, metavar, text, default)]


_BARS = (
    "Bars: a file, a folder, a pattern such as bars/*.csv, demo:sp500, or the simulated "
    "demo:edge and demo:noise."
)

Data = Annotated[str | None, _flag("--data", "FILE", _BARS, "demo:edge")]
DataFiles = Annotated[
    list[str] | None,
    _flag("--data", "FILE", f"{_BARS} It repeats, for several symbols.", "demo:edge"),
]
Others = Annotated[
    list[str] | None,
    _flag("--with", "NAME=FILE", "The bars that the rules read as bars.other(NAME). It repeats."),
]
Ticker = Annotated[
    str | None,
    _flag("--ticker", "NAME", "Downloaded bars: X:ADAUSD or AAPL, or with --exchange ADA/USDT."),
]
Exchange = Annotated[
    str | None, _flag("--exchange", "NAME", "The ticker's exchange, such as binance.", "Polygon")
]
Timeframe = Annotated[
    str | None,
    _flag(
        "--timeframe", "LENGTH", "The bars' length: 15m, 1h, 1d or 1mo. Finer bars are resampled."
    ),
]
Zone = Annotated[
    str | None,
    _flag("--tz", "ZONE", "The zone of times that name none, such as America/New_York.", "UTC"),
]
Columns = Annotated[
    str | None,
    _flag("--columns", "NAME=HEADER,...", "Columns that are not recognised: time=Tag,close=Last."),
]
Dates = Annotated[
    str | None,
    _flag("--dates", "ORDER", "day-first, month-first or year-first, for dates such as 03/04/24."),
]
Decimal = Annotated[
    str | None, _flag("--decimal", "MARK", "The decimal mark, . or , for numbers such as 1,234.")
]
Adjust = Annotated[bool, Option("--adjust", help="Scale the bars by the file's Adj Close.")]
Repair = Annotated[
    bool,
    Option("--repair", help="Mend or drop impossible bars and conflicting duplicates, and say so."),
]
Stamps = Annotated[
    str | None,
    _flag(
        "--stamps",
        "open|close",
        "Whether a file's times are its bars' opens or their ends.",
        "what the file shows, or else open",
    ),
]
Symbol = Annotated[
    str | None, _flag("--symbol", "NAME", "One ticker of a table that holds several.")
]
SessionClose = Annotated[
    str | None,
    _flag(
        "--session-close",
        "TIME",
        "When a trading day ends, such as '17:00 America/New_York'.",
        "a daily break, or else midnight in UTC",
    ),
]
_READING = _Group(
    tz=Zone,
    columns=Columns,
    dates=Dates,
    decimal=Decimal,
    stamps=Stamps,
    symbol=Symbol,
    session_close=SessionClose,
    adjust=Adjust,
    repair=Repair,
)
Reading = Annotated[None, _READING]

Strategy = Annotated[
    str | None,
    _flag(
        "--strategy",
        "NAME|FILE.py",
        "seller_exhaustion, ema_cross, rsi_reversion, breakout, FILE.py or FILE.py:Class.",
        "seller_exhaustion",
    ),
]
Start = Annotated[
    str | None,
    _flag("--from", "DATE", "The first bar to trade: 2024-12-01, or 2024-12-01T17:00:00Z."),
]
End = Annotated[
    str | None, _flag("--to", "DATE", "The last bar to trade. A date covers its whole day in UTC.")
]
_COSTS = _Group(
    fee_bp=_setting("--fee-bp", "BP", "Each fill's fee, in basis points.", "5"),
    slippage_bp=_setting("--slippage-bp", "BP", "A taker's slippage, in basis points.", "5"),
    maker_fee_bp=_setting(
        "--maker-fee-bp", "BP", "The fee of limit entries and targets, if not --fee-bp.", ""
    ),
    taker_fee_bp=_setting("--taker-fee-bp", "BP", "The fee of other fills, if not --fee-bp.", ""),
    long_rate_pct=_setting(
        "--long-rate-pct", "PCT", "What a long position costs to hold, in percent a year.", "0"
    ),
    short_rate_pct=_setting(
        "--short-rate-pct", "PCT", "What a short position costs to hold, in percent a year.", "0"
    ),
    capital=_setting("--capital", "MONEY", "The equity at the start.", "10000"),
)
Costs = Annotated[None, _COSTS]

Engine = Annotated[str | None, _one_of("--engine", "auto", "numba", "torch", "triton")]
Device = Annotated[str | None, _one_of("--device", "auto", "cuda", "mps", "cpu")]
Fallback = Annotated[
    bool | None,
    Option(
        "--fallback/--no-fallback",
        help="If a GPU is missing or fails, go on on the CPU with a warning, or stop with an "
        "error. Default: go on.",
        show_default=False,
    ),
]
Workers = Annotated[
    str | None,
    _flag(
        "--workers",
        "N",
        "Processes that score a population; 1 starts none. Without it, a GPU gets as many as its "
        "memory allows, and a CPU uses threads.",
    ),
]
WorkerVram = Annotated[
    str | None, _flag("--worker-vram-gb", "GB", "What one worker needs of a GPU's memory.", "2.5")
]
WorkerTimeout = Annotated[
    str | None,
    _flag("--worker-timeout", "SECONDS", "How long one batch may take before it is redone."),
]
Cluster = Annotated[
    str | None, _flag("--cluster", "ADDRESS", "Work on the Ray cluster whose head is at HOST:PORT.")
]
_HARDWARE = _Group(
    engine=Engine,
    device=Device,
    fallback=Fallback,
    workers=Workers,
    worker_vram_gb=WorkerVram,
    worker_timeout=WorkerTimeout,
    cluster=Cluster,
)
Hardware = Annotated[None, _HARDWARE]

Population = Annotated[
    str | None, _flag("--population", "N", "Candidates in each generation.", "256")
]
Generations = Annotated[str | None, _flag("--generations", "N", "Generations to evolve.", "40")]
Seed = Annotated[
    str | None, _flag("--seed", "N", "One seed gives one result. Without it, one is drawn.")
]
Objective = Annotated[
    list[str] | None,
    _flag(
        "--objective",
        "METRIC",
        "What to make best: sharpe, sortino, calmar, total_return, cagr, max_drawdown, win_rate, "
        "profit_factor, mean_trade, trades, exposure, fees, holding_cost, or FILE.py:function of "
        "the metrics. It repeats, to trade off several aims.",
        "sharpe",
    ),
]
Require = Annotated[
    list[str] | None,
    _flag("--require", "LIMIT", 'A limit on a winner, such as "max_drawdown<0.2". It repeats.'),
]
Combine = Annotated[
    str | None, _flag("--combine", "HOW", "Of several symbols' figures: mean or worst.", "mean")
]
Genes = Annotated[
    list[str] | None,
    _flag("--set", "NAME=VALUE", "Pin a gene, or give it a range: window=10..50. It repeats."),
]
WarmStart = Annotated[
    list[str] | None,
    _flag("--warm-start", "RUN|FILE", "Start from a run's winner, or a best.json. It repeats."),
]
Patience = Annotated[
    str | None,
    _flag("--patience", "N", "End after this many generations with no better candidate."),
]
TimeLimit = Annotated[
    str | None, _flag("--time-limit", "SECONDS", "Begin no generation after this long.")
]
MinTrades = Annotated[
    str | None, _flag("--min-trades", "N", "Trades that a winner must make in training.", "10")
]
Holdout = Annotated[
    str | None,
    _flag("--holdout", "FRACTION", "The window's last share, kept from the search.", "0.25"),
]
MutationRate = Annotated[
    str | None,
    _flag("--mutation-rate", "FRACTION", "The chance that each gene of a child mutates.", "0.1"),
]
Sigma = Annotated[
    str | None,
    _flag("--sigma", "FRACTION", "A mutation's deviation, as a share of the gene's range.", "0.1"),
]
EliteFraction = Annotated[
    str | None,
    _flag("--elite-fraction", "FRACTION", "The best share, which may live on.", "1"),
]
TournamentSize = Annotated[
    str | None, _flag("--tournament-size", "N", "Candidates that compete to be a parent.", "3")
]

Params = Annotated[
    str | None, _flag("--params", "FILE", "A JSON file with a params object, such as best.json.")
]
Assignments = Annotated[
    list[str] | None,
    _flag("--set", "NAME=VALUE", "One parameter. It repeats, and outranks --params and --run."),
]
Run = Annotated[
    str | None, _flag("--run", "DIR", "A run's winner, with its strategy, data, costs and windows.")
]
Member = Annotated[
    int | None,
    _flag("--member", "N", "With several aims, this member of the front in the winner's place."),
]

RunFolder = Annotated[
    str,
    Argument(metavar="RUN", help="A run's folder, or its name in `runs`.", show_default=False),
]
StrategyAgain = Annotated[
    str | None,
    _flag("--strategy", "FILE.py", "The run's strategy, if it has moved or was given in Python."),
]
DataAgain = Annotated[
    list[str] | None,
    _flag("--data", "FILE", "The run's bars, likewise. It repeats, for several symbols."),
]
ObjectiveAgain = Annotated[
    list[str] | None,
    _flag("--objective", "FILE.py:function", "The run's own objective, likewise. It repeats."),
]
_AGAIN = _Group(
    strategy=StrategyAgain, data=DataAgain, others=Others, objective=ObjectiveAgain, **_READING
)
InputsAgain = Annotated[None, _AGAIN]

Validate = Annotated[bool, Option("--validate", help="Go on to a verdict: edge or luck.")]
Permutations = Annotated[
    int | None,
    _flag(
        "--permutations",
        "N",
        "The most searches on bars with their predictability removed.",
        "99, or more after many attempts",
    ),
]
Folds = Annotated[int | None, _flag("--folds", "N", "Stretches of the walk-forward.", "5")]
Rolling = Annotated[
    bool, Option("--rolling", help="Train each fold on equally many bars, not on all its past.")
]
ValidationSeed = Annotated[
    str | None, _flag("--seed", "N", "One seed gives one verdict.", "the run's")
]

Out = Annotated[
    str | None, _flag("--out", "DIR", "The run's folder, new or empty.", "a new one under runs")
]
Trades = Annotated[str | None, _flag("--trades", "FILE", "Write the trades as CSV.")]
Equity = Annotated[str | None, _flag("--equity", "FILE", "Write each close's equity as CSV.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
