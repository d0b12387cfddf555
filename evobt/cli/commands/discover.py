"""`evobt discover`"""

from functools import partial
from typing import Annotated

from typer import Option

from evobt.cli import options
from evobt.cli.commands.optimize import Out, Require, WarmStart, takes_a_search
from evobt.cli.flags import Flags
from evobt.cli.options import Text, Texts, flag

_FAMILIES = (
    "The kinds of condition to use, with commas between them: trend, momentum, oscillators, bands, "
    "volatility, volume, shapes, calendar, timeframe, or none."
)

Improve = Annotated[
    Text, flag("--improve", "FILE.py", "Keep this strategy, and add conditions to its entry.")
]
Conditions = Annotated[int | None, flag("--max-conditions", "N", "In an entry, up to 6.", "3")]
Families = Annotated[Texts, flag("--families", "NAME,...", _FAMILIES, "all")]
Blocks = Annotated[Texts, flag("--blocks", "FILE.py", "Use its @block functions too. It repeats.")]
Side = Annotated[Texts, flag("--side", "NAME,...", "long, short or mirrored.", "any of them")]
Genes = Annotated[
    Texts,
    flag(
        "--set",
        "NAME=VALUE",
        "Narrow an exit: stop=2,3. Or set a parameter of the improved strategy.",
    ),
]
Population = Annotated[Text, flag("--population", "N", "Candidates in each generation.", "1024")]
Generations = Annotated[Text, flag("--generations", "N", "Generations to evolve.", "64")]
MinTrades = Annotated[
    Text, flag("--min-trades", "N", "In-sample trades that a winner needs.", "30")
]


@takes_a_search
def discover(
    flags: Flags,
    population: Population = None,
    generations: Generations = None,
    min_trades: MinTrades = None,
    improve: Improve = None,
    max_conditions: Conditions = None,
    families: Families = None,
    blocks: Blocks = None,
    side: Side = None,
    strategy: Annotated[Text, Option("--strategy", hidden=True)] = None,
    require: Require = None,
    combine: options.Combine = None,
    genes: Genes = None,
    warm_start: WarmStart = None,
    out: Out = None,
    validate: options.Validate = False,
    trades: options.Trades = None,
    fills: options.Fills = None,
    equity: options.Equity = None,
    as_json: options.Json = False,
) -> None:
    """Search rules as well as parameters, and write the winner as a strategy.

    Among so many rules some always look good, so add --validate: its verdict is on the whole
    discovery. The run is stored like any other, with the strategy as discovered.py.
    """
    from evobt.api.discover import DEFAULTS, resolve_discovery, start_discovery
    from evobt.cli.running import search_and_print
    from ohlcv.support.errors import InputError
    from optimizer.discovery.source import DiscoveryOptions

    if strategy:
        raise InputError(
            "discover builds its own strategy. To add conditions to yours, give it as --improve."
        )
    discovery = DiscoveryOptions(
        max_conditions=DiscoveryOptions.max_conditions
        if max_conditions is None
        else max_conditions,
        families=families,
        side=side,
        blocks=blocks,
        improve=improve,
    )
    search_and_print(
        flags,
        partial(resolve_discovery, discovery=discovery),
        partial(start_discovery, side=discovery.side),
        DEFAULTS,
        reads=[*(blocks or ()), *filter(None, [improve])],
    )
