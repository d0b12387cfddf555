"""`fetch`: from the settings to a download, for the command and the app alike."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from backtest.window import moment_span
from evobt.api.hints import spell
from evobt.config.settings import Settings
from ohlcv.download.cache import POLYGON, BarCache, instants, source_name
from ohlcv.download.provider import Provider
from ohlcv.download.ranges import TimeRange
from ohlcv.download.update import Fetched, update
from ohlcv.support.errors import InputError
from ohlcv.support.notices import notify
from ohlcv.timeframes import DAY, format_instant, parse_duration

_TIMEFRAME = "15m"
_HISTORY = 365 * DAY


@dataclass(frozen=True)
class Download:
    cache: BarCache
    asked: TimeRange
    settings: Settings

    def run(self, say: Callable[[str], None], progress: Callable[[str, float], None]) -> Fetched:
        """`progress` gets a line to show, and the share that is done."""

        def report(count: int, reached: int) -> None:
            total = max(min(self.asked.stop, time.time_ns()) - self.asked.start, 1)
            share = min(max((reached - self.asked.start) / total, 0), 1)
            text = f"Downloaded {count:,} bars, up to {format_instant(reached)} ({share:.0%})"
            progress(text, share)

        with self.settings.explaining("ticker", "timeframe", "exchange"):
            provider = _open_provider(self.cache, self.settings, say)
        with closing(provider):
            return update(self.cache, provider, self.asked, say=say, progress=report)


def plan_download(settings: Settings) -> Download:
    if not settings.ticker:
        raise InputError(
            f"Name what to download: {spell('ticker', 'X:ADAUSD')}, or "
            f"{spell('exchange', 'binance')} {spell('ticker', 'ADA/USDT')}."
        )
    if not settings.timeframe:
        notify(f"No {spell('timeframe')} is given, so the bars are {_TIMEFRAME}.")
    with settings.explaining("timeframe"):
        length = parse_duration(settings.timeframe or _TIMEFRAME)
    with settings.explaining("start", "end"):
        asked = _asked_range(settings)
    folder, source = Path(settings.data_dir).expanduser(), source_name(settings.exchange)
    return Download(BarCache(folder, source, settings.ticker, length), asked, settings)


def stored_span(fetched: Fetched) -> tuple[str, str] | None:
    """The times of the first and the last bar, if there are any."""
    times = instants(fetched.bars)
    return (format_instant(times[0]), format_instant(times[-1])) if len(times) else None


def _asked_range(settings: Settings) -> TimeRange:
    now = time.time_ns()
    stop = moment_span(settings.end, "to")[1] + 1 if settings.end else now
    if not settings.start:
        notify(f"No {spell('start')} is given, so one year of bars is asked for.")
        return TimeRange((min(stop, now) - _HISTORY) // DAY * DAY, stop)
    start = moment_span(settings.start, "from")[0]
    if start >= stop:
        raise InputError(
            f"from ({settings.start}) is after to ({settings.end or 'now'}). Choose an earlier one."
        )
    return TimeRange(start, stop)


def _open_provider(cache: BarCache, settings: Settings, say: Callable[[str], None]) -> Provider:
    if cache.source != POLYGON:
        from ohlcv.download.exchange import Exchange

        return Exchange(cache.source, cache.ticker, cache.bar_length, say=say)
    from ohlcv.download.polygon import Polygon

    secret = settings.polygon_api_key
    return Polygon(
        cache.ticker,
        cache.bar_length,
        key=secret.get_secret_value() if secret else None,
        url=settings.polygon_url,
        say=say,
    )
