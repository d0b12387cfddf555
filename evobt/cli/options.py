"""The flags that commands share, declared once, so that each means the same everywhere.

Each function here is a group of flags that commands take together, and is never called. A flag that
is named for a field of `Settings` outranks that setting: it defaults to None, and stays text for
`Settings` to read. The defaults that the help shows are the library's, which is too slow to import
here; a test keeps them true.
"""

# ruff: noqa: B008

from typing import Annotated, Any, TypeAlias

from typer import Argument, Option

Text: TypeAlias = str | None
Texts: TypeAlias = list[str] | None  # a flag that repeats


def flag(name: str, metavar: str, text: str, default: str = "") -> Any:
    return Option(name, metavar=metavar, help=text + (f" Default: {default}." if default else ""))


def _text(name: str, metavar: str, text: str, default: str = "") -> Any:
    """A flag as a parameter's default, which is the shorter form."""
    return Option(None, name, metavar=metavar, help=flag(name, metavar, text, default).help)


def _one_of(name: str, *choices: str) -> Any:
    """The first is the default."""
    option = _text(name, "NAME", f"{', '.join(choices[:-1])} or {choices[-1]}.", choices[0])
    option.autocompletion = lambda: choices
    return option


_DATA = (
    "Bars: a file, a folder, a pattern such as bars/*.csv, demo:sp500, or the simulated "
    "demo:edge and demo:noise. It repeats, for several symbols."
)
_STRATEGIES = "seller_exhaustion, ema_cross, rsi_reversion, breakout, FILE.py or FILE.py:Class."
_OBJECTIVES = (
    "The metric to optimize: sharpe, sortino, calmar, total_return, cagr, max_drawdown, win_rate, "
    "profit_factor, mean_trade, trades, exposure, fees, holding_cost, or FILE.py:function of "
    "the metrics. It repeats, to trade off several objectives."
)

_RUN = Argument(metavar="RUN", help="A run's folder, or its name in `runs`.", show_default=False)

RunFolder = Annotated[str, _RUN]
OptionalRun = Annotated[Text, _RUN]
Others = Annotated[
    Texts,
    flag("--with", "NAME=FILE", "The bars that the rules read as bars.other(NAME). It repeats."),
]
Universe = Annotated[
    Text,
    flag(
        "--universe",
        "SOURCE",
        "Many symbols, in place of --data: a folder, a pattern such as 'bars/*.csv', one table of "
        "many tickers, or the simulated demo:basket.",
    ),
]
Timeframe = Annotated[
    Text,
    flag(
        "--timeframe", "LENGTH", "The bars' length: 15m, 1h, 1d or 1mo. Finer bars are resampled."
    ),
]
StrategyAgain = Annotated[
    Text,
    flag("--strategy", "FILE.py", "The run's strategy, if it has moved or was given in Python."),
]
ObjectiveAgain = Annotated[
    Texts,
    flag(
        "--objective", "FILE.py:function", "The run's own objective, if it has moved. It repeats."
    ),
]
Genes = Annotated[
    Texts,
    flag("--set", "NAME=VALUE", "Pin a parameter, or give it a range: window=10..50. It repeats."),
]
Params = Annotated[
    Text, flag("--params", "FILE", "A JSON file with a params object, such as best.json.")
]
Assignments = Annotated[
    Texts,
    flag("--set", "NAME=VALUE", "One parameter. It repeats, and outranks --params and --run."),
]
LatestBars = Annotated[
    Texts, flag("--data", "FILE", "The latest bars. It repeats.", "the run's own source")
]
Closed = Annotated[
    bool, Option("--closed", help="The last bar is finished, whatever the clock says.")
]
Combine = Annotated[
    Text, flag("--combine", "HOW", "Score symbols traded apart by their mean or worst.", "mean")
]
Benchmark = Annotated[
    str | None,
    flag("--benchmark", "FILE", "Bars, or a symbol's name, for alpha and beta.", "buy-and-hold"),
]
Member = Annotated[
    int | None,
    flag("--member", "N", "With several objectives, use this member of the Pareto front."),
]
Validate = Annotated[bool, Option("--validate", help="Validate the run afterwards: edge or luck?")]
Trades = Annotated[Text, flag("--trades", "FILE", "Write the trades as CSV.")]
Fills = Annotated[Text, flag("--fills", "FILE", "Write each entry's and exit's fill as CSV.")]
Equity = Annotated[Text, flag("--equity", "FILE", "Write each close's equity as CSV.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]


def files(
    data: Texts = _text("--data", "FILE", _DATA, "demo:edge"),
    universe: Universe = None,
    others: Others = None,
) -> None:
    """Bars in files."""


def ticker(
    ticker: Text = _text(
        "--ticker", "NAME", "Downloaded bars: X:ADAUSD or AAPL, or with --exchange ADA/USDT."
    ),
    exchange: Text = _text(
        "--exchange", "NAME", "The ticker's exchange, such as binance.", "Polygon"
    ),
    timeframe: Timeframe = None,
) -> None:
    """Bars that `fetch` has stored."""


def reading(
    tz: Text = _text(
        "--tz", "ZONE", "The zone of times that name none, such as America/New_York.", "UTC"
    ),
    columns: Text = _text(
        "--columns", "NAME=HEADER,...", "Columns that are not recognised: time=Tag,close=Last."
    ),
    dates: Text = _text(
        "--dates", "ORDER", "day-first, month-first or year-first, for dates such as 03/04/24."
    ),
    decimal: Text = _text(
        "--decimal", "MARK", "The decimal mark, . or , for numbers such as 1,234."
    ),
    stamps: Text = _text(
        "--stamps",
        "open|close",
        "Whether a file's times are its bars' opens or their ends.",
        "what the file shows, or else open",
    ),
    symbol: Text = _text("--symbol", "NAME", "One ticker of a table that holds several."),
    session_close: Text = _text(
        "--session-close",
        "TIME",
        "When a trading day ends, such as '17:00 America/New_York'.",
        "a daily break, or else midnight in UTC",
    ),
    adjust: bool = Option(False, "--adjust", help="Scale the bars by the file's Adj Close."),
    repair: bool = Option(
        False,
        "--repair",
        help="Mend or drop impossible bars and conflicting duplicates, and say so.",
    ),
) -> None:
    """These describe one file, so they are flags alone: as settings they would outlive it."""


def trading(
    strategy: Text = _text("--strategy", "NAME|FILE.py", _STRATEGIES, "seller_exhaustion"),
    max_positions: int | None = _text(
        "--max-positions",
        "N",
        "Trade all symbols in one account, with at most this many positions at once.",
        "a Portfolio's own number, or else each symbol is traded apart",
    ),
    start: Text = _text(
        "--from", "DATE", "The first bar to trade: 2024-12-01, or 2024-12-01T17:00:00Z."
    ),
    end: Text = _text("--to", "DATE", "The last bar to trade. A date covers its whole day in UTC."),
) -> None:
    """What trades, and when."""


def costs(
    fee_bp: Text = _text("--fee-bp", "BP", "Each fill's commission, in basis points.", "5"),
    slippage_bp: Text = _text("--slippage-bp", "BP", "A taker's slippage, in basis points.", "5"),
    maker_fee_bp: Text = _text(
        "--maker-fee-bp", "BP", "The commission of limit entries and targets, if not --fee-bp."
    ),
    taker_fee_bp: Text = _text(
        "--taker-fee-bp", "BP", "The commission of other fills, if not --fee-bp."
    ),
    long_rate_pct: Text = _text(
        "--long-rate-pct", "PCT", "What a long position costs to hold, in percent a year.", "0"
    ),
    short_rate_pct: Text = _text(
        "--short-rate-pct", "PCT", "What a short position costs to hold, in percent a year.", "0"
    ),
    capital: Text = _text("--capital", "MONEY", "The equity at the start.", "10000"),
) -> None:
    """The fields of `Costs`."""


def instrument(
    instruments: Text = _text(
        "--instruments",
        "FILE.toml",
        "Each symbol's terms, as shares, lots or contracts. FILE.toml:NAME picks one table.",
    ),
    multiplier: Text = _text("--multiplier", "N", "Money for each unit and point of price.", "1"),
    lot: Text = _text("--lot", "UNITS", "Trade whole multiples of this, such as 1 or 0.01."),
    margin: Text = _text("--margin", "FRACTION", "Initial margin: 0.05 allows 20x leverage."),
    maintenance_margin: Text = _text(
        "--maintenance-margin", "FRACTION", "Liquidate at this share of a position's value."
    ),
    fee_per_unit: Text = _text(
        "--fee-per-unit", "MONEY", "Commission per unit, on top of --fee-bp.", "0"
    ),
    min_fee: Text = _text("--min-fee", "MONEY", "The minimum commission for a fill.", "0"),
    spread: Text = _text(
        "--spread", "PRICE|COLUMN", "The bid-ask spread. Each fill pays half.", "0"
    ),
    spread_unit: Text = _text(
        "--spread-unit", "PRICE", "What 1 in a spread column is worth, as MetaTrader's point.", "1"
    ),
    funding: Text = _text("--funding", "COLUMN", "The data's funding rates: 0.0001 is 0.01%."),
    tick: Text = _text("--tick", "PRICE", "The step of order prices."),
    slippage_ticks: Text = _text(
        "--slippage-ticks", "N", "Slippage in ticks, on top of --slippage-bp.", "0"
    ),
) -> None:
    """A file of instruments, and the keys of `Instrument`, which outrank it for every symbol."""


def search(
    population: Text = _text("--population", "N", "Candidates in each generation.", "256"),
    generations: Text = _text("--generations", "N", "Generations to evolve.", "40"),
    patience: Text = _text(
        "--patience", "N", "End after this many generations with no better candidate."
    ),
    time_limit: Text = _text("--time-limit", "SECONDS", "Begin no generation after this long."),
    seed: Text = _text("--seed", "N", "One seed gives one result. Without it, one is drawn."),
    objective: Texts = _text("--objective", "METRIC", _OBJECTIVES, "sharpe"),
    min_trades: Text = _text("--min-trades", "N", "In-sample trades that a winner needs.", "10"),
    holdout: Text = _text(
        "--holdout", "FRACTION", "The last share of the bars, kept out-of-sample.", "0.25"
    ),
    mutation_rate: Text = _text(
        "--mutation-rate", "FRACTION", "The chance that each parameter of a child mutates.", "0.1"
    ),
    sigma: Text = _text(
        "--sigma", "FRACTION", "A mutation's deviation, as a share of the parameter's range.", "0.1"
    ),
    elite_fraction: Text = _text(
        "--elite-fraction", "FRACTION", "The best share, which may survive.", "1"
    ),
    tournament_size: Text = _text(
        "--tournament-size", "N", "Candidates that compete to be a parent.", "3"
    ),
) -> None:
    """The options of a search that are also settings."""


def engine(
    engine: Text = _one_of("--engine", "auto", "numba", "torch", "triton"),
    device: Text = _one_of("--device", "auto", "cuda", "mps", "cpu"),
    fallback: bool | None = Option(
        None,
        "--fallback/--no-fallback",
        help="If a GPU is missing or fails, go on on the CPU with a warning, or stop with an "
        "error. Default: go on.",
        show_default=False,
    ),
) -> None:
    """What a backtest runs on."""


def workers(
    workers: Text = _text(
        "--workers",
        "N",
        "Processes that score a population; 1 starts none. Without it, each GPU gets one, "
        "and a CPU uses threads.",
    ),
    worker_vram_gb: Text = _text(
        "--worker-vram-gb", "GB", "What one worker needs of a GPU's memory.", "2.5"
    ),
    worker_timeout: Text = _text(
        "--worker-timeout", "SECONDS", "How long one batch may take before it is redone."
    ),
) -> None:
    """The process pool."""


def cluster(
    cluster: Text = _text(
        "--cluster", "ADDRESS", "Work on the Ray cluster whose head is at HOST:PORT."
    ),
) -> None:
    """Other machines."""


def run_inputs(
    strategy: StrategyAgain = None,
    data: Texts = _text(
        "--data", "FILE", "The run's bars, if they have moved. It repeats, for several symbols."
    ),
    universe: Text = _text("--universe", "SOURCE", "The run's universe, if it has moved."),
    others: Others = None,
    objective: ObjectiveAgain = None,
) -> None:
    """What a stored run can no longer find."""


HARDWARE = engine, workers, cluster
