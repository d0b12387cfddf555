"""`evobt fetch`"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Annotated

import typer
from rich.live import Live
from rich.text import Text

from evobt.api.hints import command_line
from evobt.cli import options
from evobt.cli.console import Messages, print_json, print_lines, printable, working
from ohlcv.timeframes import format_instant

if TYPE_CHECKING:
    from evobt.api.fetch import Download
    from ohlcv.download.cache import Shelf
    from ohlcv.download.update import Fetched

_QUIET_SECONDS = 5.0

_Start = Annotated[
    str | None,
    typer.Option("--from", metavar="DATE", help="The first bar. Default: a year before the last."),
]
_End = Annotated[
    str | None,
    typer.Option("--to", metavar="DATE", help="The last bar. Default: the last finished one."),
]


def fetch(
    context: typer.Context,
    ticker: options.Ticker = None,
    timeframe: options.Timeframe = None,
    exchange: options.Exchange = None,
    start: _Start = None,
    end: _End = None,
    as_json: options.Json = False,
) -> None:
    """Download bars from Polygon or an exchange.

    They are stored under DATA_DIR, where --ticker finds them. Only what is missing is asked for.
    Polygon needs POLYGON_API_KEY, and an exchange needs no key.
    """
    from evobt.api.fetch import plan_download
    from evobt.cli.inputs import given_flags
    from evobt.config.settings import read_settings
    from ohlcv.download.cache import instants
    from ohlcv.download.update import update

    with working() as messages:
        settings = read_settings(given_flags(context))
        download = plan_download(settings)
        shelf, vendor = download.shelf, download.open_vendor(settings, messages.say)
        with closing(vendor), _showing_progress(messages, download) as progress:
            fetched = update(shelf, vendor, download.asked, say=messages.say, progress=progress)
    times = instants(fetched.bars)
    first, last = (format_instant(times[at]) if len(times) else None for at in (0, -1))
    if not as_json:
        return print_lines(_describe(shelf, fetched, first, last))
    print_json(
        {
            "ticker": shelf.ticker,
            "timeframe": shelf.timeframe,
            "source": shelf.source,
            "file": str(shelf.file),
            "bars": len(times),
            "new_bars": fetched.new,
            "from": first,
            "to": last,
            "missing": [
                dict(zip(("from", "to"), gap.bounds(), strict=True)) for gap in fetched.missing
            ],
            "notices": messages.notices,
        }
    )


@contextmanager
def _showing_progress(
    messages: Messages, download: Download
) -> Iterator[Callable[[int, int], None]]:
    describe = download.describe_progress
    if messages.console.is_interactive:
        with Live(Text("Downloading..."), console=messages.console, transient=True) as live:
            yield lambda count, reached: live.update(Text(describe(count, reached)))
        return
    due = 0.0

    def log(count: int, reached: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            messages.say(describe(count, reached))
            due = time.monotonic() + _QUIET_SECONDS

    yield log


def _describe(shelf: Shelf, fetched: Fetched, first: str | None, last: str | None) -> list[Text]:
    from evobt.views.format import facts, format_count, page, paragraph
    from ohlcv.download.cache import POLYGON

    held = f"{format_count(len(fetched.bars), 'bar')} from {first} to {last}"
    summary = {
        "Ticker": f"{shelf.ticker}, {shelf.timeframe} bars from {shelf.source}",
        "Stored": held if first else "no bars: the market was closed",
        "New": format_count(fetched.new, "bar"),
        "File": str(shelf.file),
    }
    if not first or not last:
        return facts(summary)
    warm_up = (
        "A strategy warms up on the bars before its --from. To trade from the first of these, "
        "fetch from an earlier date."
    )
    words = ["--ticker", shelf.ticker, "--timeframe", shelf.timeframe]
    words += [] if shelf.source == POLYGON else ["--exchange", shelf.source]
    command = command_line("backtest", *words, "--from", first, "--to", last)
    return page(
        facts(summary),
        [] if fetched.has_history or fetched.missing else paragraph(warm_up),
        [Text("Next:", "bold"), Text(printable(f"  {command}"))],
    )
