"""Crypto exchanges, through ccxt.

Given `since` and `limit`, an exchange may search a window that is shorter than `limit` bars, keep
only the newest bars of a window, ignore `since`, or refuse old dates. Each of these could leave a
hole that looks like a halt, which `Pager` prevents.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from time import time_ns
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote

import pandas as pd

from ohlcv.download.cache import instants
from ohlcv.download.provider import (
    Profile,
    RateLimitError,
    TransientError,
    blocked,
    brief,
    read_rows,
    with_retries,
)
from ohlcv.download.proxy import Proxy, Socks, find_proxy
from ohlcv.download.ranges import MILLISECOND, TimeRange
from ohlcv.support.errors import InputError, suggest
from ohlcv.timeframes import DAY, HOUR, MINUTE, SECOND, format_duration, format_instant

T = TypeVar("T")

_LATEST_ONLY = {"kraken": 720, "hyperliquid": 5000}  # candles served, whatever is asked for
_SAFE_PAGE = 100  # where ccxt does not know an exchange's page
_TIMEOUT = 30_000  # milliseconds
_SOCKS = Socks("socks", "pysocks", ("socks4", "socks4a", "socks5", "socks5h"))
_TOO_OFTEN = re.compile(r"too (frequent|many)|rate.?limit", re.IGNORECASE)
_MARKUP = re.compile(r"<(head|script|style)\b.*?</\1>|<[^>]*>", re.IGNORECASE | re.DOTALL)
_EPOCH = re.compile(r"\b\d{10}(?:\d{3}){0,3}\b")  # in seconds, or down to nanoseconds
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d")


class RefusedError(InputError):
    """The exchange rejects this request, but may serve other dates."""


class Page(NamedTuple):
    bars: pd.DataFrame
    request: str  # the URL and the body that ccxt sent


@dataclass
class Pager:
    ask: Callable[[int, int], Page]  # from an instant, for a number of bars
    size: int
    length: int
    oldest: int = 0  # the exchange has refused earlier bars

    def pages(self, period: TimeRange) -> Iterator[pd.DataFrame]:
        since, begun = period.start, False
        while (since := max(since, self.oldest)) < period.stop:
            # A page that begins with the bar before `since` shows that it has skipped none.
            start = max(since - self.length, self.oldest)
            try:
                bars, since = self._next(start, since)
            except RefusedError:
                if begun or (oldest := self._find_oldest(start)) is None:
                    raise
                self.oldest = oldest
            else:
                begun = begun or not bars.empty
                yield bars

    def _next(self, start: int, since: int) -> tuple[pd.DataFrame, int]:
        """The first bars from `since` on, and the instant up to which there are no others."""
        page = self.ask(start, self.size)
        if not (instants(page.bars) >= since).any():
            page = self.ask(since, self.size)  # a page that is empty by mistake would leave a hole
            if not (instants(page.bars) >= since).any():
                return page.bars.iloc[:0], self._searched(page.request, since)
        bars = page.bars
        while 0 < (absent := (int(instants(bars)[0]) - since) // self.length) < self.size:
            earlier = self.ask(since, absent + 1).bars  # the exchange may have cut the page's head
            if earlier.empty or earlier.index[0] >= bars.index[0]:
                break
            bars = pd.concat([earlier.loc[earlier.index < bars.index[0]], bars])
        times = instants(bars)
        return bars.loc[times >= since], int(times[-1]) + self.length

    def _searched(self, request: str, since: int) -> int:
        """Where the request's window ends. ccxt works that out for each exchange, and never says.

        An instant that is something else, such as a time stamp, can only make the step shorter.
        """
        text, step = unquote(request), self.length
        named = [int(digits.ljust(19, "0")) for digits in _EPOCH.findall(text)]
        named += [pd.Timestamp(moment).value for moment in _ISO.findall(text)]
        ends = [since + self.size * step, *(at for at in named if at > since + step)]
        if text.rstrip().endswith(f"/{pd.Timestamp(since):%Y%m%d}"):  # one calendar day
            ends.append(since - since % DAY + DAY)
        return since + max((min(ends) - since) // step, 1) * step

    def _find_oldest(self, refused: int) -> int | None:
        """From when the exchange serves bars, if their age is why it refused."""
        starts = range(refused + self.length, time_ns() - self.length, self.length)
        if not starts or not self._serves(starts[-1]):
            return None
        oldest = starts[bisect_left(starts, True, hi=len(starts) - 1, key=self._serves)]
        if self._serves(refused):  # a passing fault, which has misled the search
            return None
        return oldest + MINUTE // self.length * self.length  # the limit moves on with the clock

    def _serves(self, since: int) -> bool:
        try:
            self.ask(since, self.size)
        except RefusedError:
            return False
        return True


def _ccxt() -> Any:
    try:
        import ccxt
    except ImportError:
        raise InputError(
            "Downloading from an exchange needs ccxt. Install it: pip install ccxt"
        ) from None
    return ccxt


def open_client(name: str) -> Any:
    ccxt = _ccxt()
    if name not in ccxt.exchanges:
        hint = suggest(name, [*ccxt.exchanges, "polygon"])
        raise InputError(f"There is no exchange called {name!r}. {hint}")
    return getattr(ccxt, name)({"timeout": _TIMEOUT, "requests_trust_env": True})


class Exchange:
    def __init__(
        self, name: str, symbol: str, bar_length: int, *, say: Callable[[str], None]
    ) -> None:
        self.name, self._symbol, self._length, self._say = name, symbol, bar_length, say
        self._client = client = open_client(name)
        if not client.has.get("fetchOHLCV"):
            raise InputError(f"{name} serves no bars through ccxt. Choose another exchange.")
        self._timeframe = self._find_timeframe()
        if name == "binance" and ":" not in symbol:  # its futures live on other hosts
            client.options["fetchMarkets"] = {"types": ["spot"]}
        # ccxt takes a 400 whose words it does not know for an outage.
        client.httpExceptions = client.httpExceptions | {"400": _ccxt().BadRequest}
        client.fetch = partial(self._fetch, client.fetch)
        self._request = ""  # the latest
        self._proxy: Proxy | None = None  # which it went through
        self._pager: Pager | None = None

    @property
    def profile(self) -> Profile:
        remedy = "Use a longer timeframe or another exchange."
        if self._pager and self._pager.oldest:
            oldest = format_instant(self._pager.oldest)
            hint = f"{self.name} refuses such bars from before {oldest}. {remedy}"
        elif latest := _LATEST_ONLY.get(self.name):
            hint = f"{self.name} serves only the latest {latest:,} candles. {remedy}"
        else:
            hint = "The pair may not have traded then, or the exchange keeps less history."
        return Profile(max_gap=DAY - 1, publish_delay=HOUR, drops_history=True, hint=hint)

    def close(self) -> None:
        self._client.session.close()

    def pages(self, period: TimeRange) -> Iterator[pd.DataFrame]:
        self._pager = self._pager or Pager(self._page, self._page_size(), self._length)
        return self._pager.pages(period)

    def _page(self, since: int, size: int) -> Page:
        # Given a limit, HTX's contracts ignore the dates.
        limit = None if self.name == "htx" and self._market["contract"] else size

        def request() -> Page:
            rows = self._client.fetch_ohlcv(
                self._symbol, self._timeframe, since // MILLISECOND, limit
            )
            return Page(read_rows(rows, tuple(range(6))), self._request)

        return self._retrying(request)

    @cached_property
    def _market(self) -> Any:
        markets = self._retrying(self._client.load_markets)
        if not (market := markets.get(self._symbol)):
            hint = brief(suggest(self._symbol, markets))
            raise InputError(f"{self.name} has no pair {self._symbol!r}. {hint}")
        return market

    def _page_size(self) -> int:
        market = self._market
        features = (self._client.features or {}).get(market["type"]) or {}
        features = features.get(market.get("subType")) or features
        return int((features.get("fetchOHLCV") or {}).get("limit") or _SAFE_PAGE)

    def _find_timeframe(self) -> str:
        names = [name for name in self._client.timeframes or () if name[-1] in "smhdw"]
        by_length = {self._client.parse_timeframe(name) * SECOND: name for name in names}
        if self._length in by_length:
            return str(by_length[self._length])
        nearest = min(by_length, key=lambda length: abs(length - self._length), default=None)
        hint = f"The nearest is {by_length[nearest]}, of {', '.join(names)}." if nearest else ""
        raise InputError(f"{self.name} has no {format_duration(self._length)} bars. {hint}")

    def _retrying(self, request: Callable[[], T]) -> T:
        return with_retries(self.name, partial(self._translated, request), self._say)

    def _translated(self, request: Callable[[], T]) -> T:
        try:
            return request()
        except InputError:
            raise
        except (_ccxt().BaseError, TypeError, ValueError, LookupError, AttributeError) as error:
            raise self._diagnose(error) from None

    def _diagnose(self, error: Exception) -> Exception:
        """The HTTP status counts first, since each of ccxt's exchanges picks its own classes."""
        ccxt, causes = _ccxt(), _causes(error)
        responses = (getattr(cause, "response", None) for cause in causes)
        response = next((each for each in responses if each is not None), None)
        status = getattr(response, "status_code", None)
        headers = getattr(response, "headers", self._client.last_response_headers) or {}
        if status in (403, 451):
            words = _MARKUP.sub(" ", getattr(response, "text", "")).strip()
            if status == 403 and ("Retry-After" in headers or _TOO_OFTEN.search(words)):
                return RateLimitError(headers.get("Retry-After"))
            return blocked(self.name, f"HTTP {status}" + (f", {brief(words)}" if words else ""))
        if status == 429 or isinstance(error, ccxt.RateLimitExceeded | ccxt.DDoSProtection):
            return RateLimitError(headers.get("Retry-After"))
        if isinstance(error, ccxt.PermissionDenied | ccxt.RestrictedLocation):
            return blocked(self.name, brief(error))
        if not isinstance(error, ccxt.BaseError):  # from ccxt's parsers
            return TransientError("its reply was malformed")
        # ccxt gives some broken connections as a bare ExchangeError.
        broken = status is None and any(isinstance(cause, OSError) for cause in causes)
        if self._proxy and (broken or status == 407):
            return self._proxy.failure(causes[-1])
        if broken or (status or 0) >= 500 or isinstance(error, ccxt.OperationFailed):
            return TransientError(f"the request failed ({brief(error)})")
        return RefusedError(
            f"{self.name} refused the request ({brief(error)}). Check the pair and the dates."
        )

    def _fetch(
        self,
        fetch: Callable[..., object],
        url: str,
        method: str = "GET",
        headers: object = None,
        body: object = None,
    ) -> object:
        """Stands between ccxt and the network, the only place where a request can be seen."""
        self._request, self._proxy = f"{url} {body or ''}", find_proxy(url, _SOCKS)
        if self._proxy:
            self._client.proxies = dict.fromkeys(("http", "https"), self._proxy.url)
        else:
            self._client.proxies = None
        reply = fetch(url, method, headers, body)
        # ccxt passes on what is not JSON as text, which its parsers can take for an empty page.
        if not isinstance(reply, list | dict):
            raise TransientError("its reply was malformed")
        return reply


def _causes(error: BaseException) -> list[BaseException]:
    """The error, what led to it, and so on, short of an earlier request's refusal."""
    cause = error.__cause__ or error.__context__
    return [error] if cause is None or isinstance(cause, InputError) else [error, *_causes(cause)]
