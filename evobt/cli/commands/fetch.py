"""`evobt fetch`"""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from rich.text import Text

from evobt.api.hints import command_line
from evobt.cli import options
from evobt.cli.console import print_json, print_lines, working
from evobt.cli.flags import Flags, takes
from evobt.cli.options import flag
from evobt.views.terminal import facts, page, paragraph, printable

if TYPE_CHECKING:
    from ohlcv.download.cache import BarCache
    from ohlcv.download.update import Fetched

Start = Annotated[str | None, flag("--from", "DATE", "The first bar.", "a year before the last")]
End = Annotated[str | None, flag("--to", "DATE", "The last bar.", "the last finished one")]


@takes(options.ticker)
def fetch(
    flags: Flags, start: Start = None, end: End = None, as_json: options.Json = False
) -> None:
    """Download bars from Polygon or an exchange.

    They are stored under DATA_DIR, where --ticker finds them. Only what is missing is asked for.
    Polygon needs POLYGON_API_KEY, and an exchange needs no key.
    """
    from evobt.api.fetch import plan_download, stored_span
    from evobt.config.settings import read_settings

    with working() as messages:
        download = plan_download(read_settings(flags.entries()))
        with messages.progress("Downloading...") as show:
            fetched = download.run(messages.say, lambda text, share: show(text, False))
    cache, (first, last) = download.cache, stored_span(fetched) or (None, None)
    if not as_json:
        return print_lines(_describe(cache, fetched, first, last))
    print_json(
        {
            "ticker": cache.ticker,
            "timeframe": cache.timeframe,
            "source": cache.source,
            "file": str(cache.file),
            "bars": len(fetched.bars),
            "new_bars": fetched.new,
            "from": first,
            "to": last,
            "missing": [
                dict(zip(("from", "to"), gap.bounds(), strict=True)) for gap in fetched.missing
            ],
            "notices": messages.notices,
        }
    )


def _describe(cache: BarCache, fetched: Fetched, first: str | None, last: str | None) -> list[Text]:
    from evobt.views.format import format_count
    from ohlcv.download.cache import POLYGON

    held = f"{format_count(len(fetched.bars), 'bar')} from {first} to {last}"
    summary = {
        "Ticker": f"{cache.ticker}, {cache.timeframe} bars from {cache.source}",
        "Stored": held if first else "no bars: the market was closed",
        "New": format_count(fetched.new, "bar"),
        "File": str(cache.file),
    }
    if not first or not last:
        return facts(summary)
    warm_up = (
        "A strategy warms up on the bars before its --from. To trade from the first of these, "
        "fetch from an earlier date."
    )
    words = ["--ticker", cache.ticker, "--timeframe", cache.timeframe]
    words += [] if cache.source == POLYGON else ["--exchange", cache.source]
    command = command_line("backtest", *words, "--from", first, "--to", last)
    return page(
        facts(summary),
        [] if fetched.has_history or fetched.missing else paragraph(warm_up),
        [Text("Next:", "bold"), Text(printable(f"  {command}"))],
    )
