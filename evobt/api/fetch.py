"""From the settings to a download, for `fetch` and the web app alike."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from backtest.window import moment_span
from evobt.config.settings import Settings
from ohlcv.download.cache import POLYGON, Shelf, source_name
from ohlcv.download.provider import Vendor
from ohlcv.download.ranges import Span
from ohlcv.support.errors import InputError
from ohlcv.support.notices import notify
from ohlcv.timeframes import DAY, format_instant, parse_duration

_TIMEFRAME = "15m"
_HISTORY = 365 * DAY


@dataclass(frozen=True)
class Download:
    shelf: Shelf
    asked: Span

    def open_vendor(self, settings: Settings, say: Callable[[str], None]) -> Vendor:
        with settings.explaining("ticker", "timeframe", "exchange"):
            return _open_vendor(self.shelf, settings, say)

    def share(self, reached: int) -> float:
        total = max(min(self.asked.stop, time.time_ns()) - self.asked.start, 1)
        return min(max((reached - self.asked.start) / total, 0), 1)

    def describe_progress(self, count: int, reached: int) -> str:
        share = self.share(reached)
        return f"Downloaded {count:,} bars, up to {format_instant(reached)} ({share:.0%})"


def plan_download(settings: Settings) -> Download:
    if not settings.ticker:
        raise InputError(
            "Name what to download: --ticker X:ADAUSD, or --exchange binance --ticker ADA/USDT."
        )
    if not settings.timeframe:
        notify(f"No --timeframe is given, so the bars are {_TIMEFRAME}.")
    with settings.explaining("timeframe"):
        length = parse_duration(settings.timeframe or _TIMEFRAME)
    with settings.explaining("start", "end"):
        asked = _asked_span(settings)
    source = source_name(settings.exchange)
    shelf = Shelf(Path(settings.data_dir).expanduser(), source, settings.ticker, length)
    return Download(shelf, asked)


def _asked_span(settings: Settings) -> Span:
    now = time.time_ns()
    stop = moment_span(settings.end, "to")[1] + 1 if settings.end else now
    if not settings.start:
        notify("No --from is given, so one year of bars is asked for.")
        return Span((min(stop, now) - _HISTORY) // DAY * DAY, stop)
    start = moment_span(settings.start, "from")[0]
    if start >= stop:
        raise InputError(
            f"from ({settings.start}) is after to ({settings.end or 'now'}). Choose an earlier one."
        )
    return Span(start, stop)


def _open_vendor(shelf: Shelf, settings: Settings, say: Callable[[str], None]) -> Vendor:
    if shelf.source != POLYGON:
        from ohlcv.download.exchange import Exchange

        return Exchange(shelf.source, shelf.ticker, shelf.bar_length, say=say)
    from ohlcv.download.polygon import Polygon

    secret = settings.polygon_api_key
    return Polygon(
        shelf.ticker,
        shelf.bar_length,
        key=secret.get_secret_value() if secret else None,
        url=settings.polygon_url,
        say=say,
    )
