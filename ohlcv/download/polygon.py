"""Polygon, now Massive, over plain HTTP: its own client drops a malformed page in silence."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from time import time_ns
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import httpx
import pandas as pd

from ohlcv.download.cache import bar_frame, within
from ohlcv.download.provider import (
    NotInPlanError,
    Profile,
    RateLimitError,
    TransientError,
    blocked,
    brief,
    read_rows,
    with_retries,
)
from ohlcv.download.proxy import LOOPBACK, Socks, find_proxy
from ohlcv.download.ranges import MILLISECOND, TimeRange
from ohlcv.support.errors import InputError, NoResultError
from ohlcv.timeframes import DAY, HOUR, MINUTE, SECOND, WEEK, format_duration

URL = "https://api.massive.com"

_UNITS = {"week": WEEK, "day": DAY, "hour": HOUR, "minute": MINUTE, "second": SECOND}
_SOCKS = Socks("socksio", "socksio", ("socks5", "socks5h"))
_DELAY = 15 * MINUTE  # of the plans that are not live
_MAX_EMPTY_PAGES = 100
_PLAN = "The free plan has two years of history, up to yesterday."


class Polygon:
    name = "Polygon"

    def __init__(
        self,
        ticker: str,
        bar_length: int,
        *,
        key: str | None,
        url: str | None,
        say: Callable[[str], None],
    ) -> None:
        if not re.fullmatch(r"[A-Za-z0-9][\w.:-]*", ticker, re.ASCII):
            raise InputError(
                f"{ticker!r} is not a Polygon ticker, such as AAPL or X:ADAUSD. For a pair such "
                "as ADA/USDT, name its exchange: --exchange binance."
            )
        # Polygon would count any other length from each request's start, so fetches would clash.
        if bar_length % SECOND or (DAY % bar_length and bar_length != WEEK):
            raise InputError(
                f"Polygon's bars must divide a day, or be 1w, and {format_duration(bar_length)} "
                "does not. Fetch finer ones, such as 1m or 1d, which --timeframe can resample."
            )
        self._key, self._base = _checked_key(key), _checked_url(url or URL)
        self._length, self._say = bar_length, say
        unit = next(unit for unit, size in _UNITS.items() if bar_length % size == 0)
        self._path = f"/v2/aggs/ticker/{ticker}/range/{bar_length // _UNITS[unit]}/{unit}"
        new_york = not ticker.startswith(("X:", "C:"))
        self.profile = Profile(
            max_gap=DAY if ticker.startswith("X:") else 5 * DAY,
            publish_delay=DAY,
            # New York's day ends up to five hours after UTC's.
            lag=(5 * HOUR if bar_length >= DAY else _DELAY) if new_york else 0,
            adjusts_splits=":" not in ticker,
            hint=f"Check the ticker, whose case counts, and when it traded. {_PLAN}",
        )
        self._proxy = find_proxy(str(self._base), _SOCKS)
        self._client = httpx.Client(
            headers={"Authorization": f"Bearer {self._key}"},
            timeout=30,
            follow_redirects=False,
            # Given a transport, httpx reads none of the proxy settings, which it might choke on.
            transport=httpx.HTTPTransport(proxy=self._proxy.url if self._proxy else None),
        )

    def close(self) -> None:
        self._client.close()

    def pages(self, period: TimeRange) -> Iterator[pd.DataFrame]:
        # Such bars need not start on UTC's grid, and the last one must not be cut short.
        beyond = self._length if self._length > HOUR and self._length != DAY else 0
        first, last = period.start // MILLISECOND, (period.stop + beyond) // MILLISECOND - 1
        target: str | None = (
            f"{self._base.path.rstrip('/')}{self._path}/{first}/{last}"
            "?adjusted=true&sort=asc&limit=50000"
        )
        seen, empty, held = set(), 0, bar_frame([], [])
        while target:
            if target in seen or empty > _MAX_EMPTY_PAGES:
                raise NoResultError("Polygon's pages lead nowhere. Try again later.")
            seen.add(target)
            bars, target = with_retries(self.name, partial(self._page, target, period), self._say)
            empty = 0 if len(bars) else empty + 1
            if self._length not in (SECOND, MINUTE, DAY):
                # The limit counts minutes, so a page may end within a bar that the next repeats.
                bars = pd.concat([held.loc[~held.index.isin(bars.index)], bars])
                bars, held = (bars.iloc[:-1], bars.iloc[-1:]) if target else (bars, held)
            yield bars

    def _page(self, target: str, period: TimeRange) -> tuple[pd.DataFrame, str | None]:
        reply = self._get(target, period)
        rows = reply.get("results") or []
        bars = read_rows(rows, tuple("tohlcv"))
        if reply.get("resultsCount", len(rows)) != len(rows):
            raise TransientError("its reply held fewer bars than it announced")
        if self._length >= DAY:
            # A stock's day is stamped midnight in New York, or 21:00 the evening before. Both
            # have the right date in UTC.
            bars.index = pd.DatetimeIndex(bars.index).floor("D")
            bars = bars.loc[~bars.index.duplicated(keep="last")]
        if reply.get("status") == "DELAYED":
            bars = within(bars, TimeRange(0, time_ns() - _DELAY - self._length + 1))
        return bars, self._next(reply.get("next_url"))

    def _next(self, url: object) -> str | None:
        """The link's path and query alone, so that the key goes to no other host."""
        if not url:
            return None
        try:
            link = urlsplit(str(url))
        except ValueError:
            raise TransientError("its link to the next page was malformed") from None
        kept = [pair for pair in link.query.split("&") if self._key not in unquote(pair)]
        target = f"/{link.path.lstrip('/')}?{'&'.join(kept)}".rstrip("?")
        return quote(target, safe="/?&=%:+,;@")

    def _send(self, target: str) -> httpx.Response:
        try:
            if self._proxy:
                self._proxy.greet()
            return self._client.get(self._base.copy_with(raw_path=target.encode()))
        except Exception as error:
            cause = self._safe(str(error) or type(error).__name__)
            if self._proxy:  # httpx lets the errors of its SOCKS library through as they are
                raise self._proxy.failure(cause) from None
            if not isinstance(error, httpx.HTTPError | httpx.InvalidURL):
                raise
            raise TransientError(f"the connection to {self._base.host} failed ({cause})") from None

    def _get(self, target: str, period: TimeRange) -> dict[str, Any]:
        response = self._send(target)
        try:
            reply = response.json()
        except ValueError:
            reply = None
        reply = reply if isinstance(reply, dict) else {}
        status, word = response.status_code, reply.get("status")
        if status == 200 and word in ("OK", "DELAYED"):
            return reply
        words = reply.get("message") or reply.get("error")
        said = f"HTTP {status}" + (f", {self._safe(words)}" if words else "")
        if status == 429:
            raise RateLimitError(response.headers.get("Retry-After"))
        if status == 401:
            raise InputError(f"Polygon refused the key ({said}). Check POLYGON_API_KEY.")
        if status == 451:
            raise blocked(self.name, said)
        if status == 403 or word == "NOT_AUTHORIZED":
            raise NotInPlanError(
                f"Polygon refused the bars {period} ({said}). Check POLYGON_API_KEY, and that your "
                f"plan covers this market and these dates. {_PLAN}"
            )
        if 300 <= status < 400:
            raise InputError(
                f"{self._base.host} answered with a redirect ({said}), which the key does not "
                "follow. Check POLYGON_BASE_URL."
            )
        if 400 <= status < 499 and status != 408:
            raise InputError(f"Polygon refused the request ({said}). Check the ticker and dates.")
        raise TransientError(
            f"its reply was {'malformed' if status == 200 else 'a fault'} ({said})"
        )

    def _safe(self, text: object) -> str:
        """A server may repeat the key in what it says."""
        for form in (self._key, quote(self._key, safe="")):
            text = re.sub(re.escape(form), "[key]", str(text), flags=re.IGNORECASE)
        return brief(text)


def _checked_key(key: str | None) -> str:
    if not key:
        raise InputError(
            "Polygon needs a key. Put POLYGON_API_KEY=... in .env, or download from an exchange, "
            "which needs none: --exchange binance --ticker ADA/USDT."
        )
    if not re.fullmatch(r"[!-~]+", key):
        raise InputError("POLYGON_API_KEY holds a space or a foreign character. Copy it again.")
    return key


def _checked_url(url: str) -> httpx.URL:
    try:
        base = httpx.URL(url)
        if base.host and base.scheme in ("https", "http" if base.host in LOOPBACK else "https"):
            return base
    except httpx.InvalidURL:
        pass
    raise InputError(
        f"POLYGON_BASE_URL must be like {URL}. Plain http would expose the key, so it is for "
        "localhost only."
    )
