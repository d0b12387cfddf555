"""Crypto exchanges, through ccxt."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import pandas as pd

from ohlcv.clock import DAY, HOUR, SECOND, format_duration
from ohlcv.download.shelf import instants
from ohlcv.download.spans import MILLISECOND, Span
from ohlcv.download.vendor import Habits, PassingError, RateLimitError, brief, persist, read_rows
from ohlcv.errors import InputError, suggest

T = TypeVar("T")

_LATEST_ONLY = {"kraken": 720}  # candles served, whatever is asked for
_SAFE_PAGE = 100  # where ccxt does not know an exchange's page


def open_client(name: str) -> Any:
    try:
        import ccxt
    except ImportError:
        raise InputError(
            "Downloading from an exchange needs ccxt. Install it: pip install 'evobt[ccxt]'"
        ) from None
    if name not in ccxt.exchanges:
        hint = suggest(name, [*ccxt.exchanges, "polygon"])
        raise InputError(f"There is no exchange called {name!r}. {hint}")
    return getattr(ccxt, name)({"timeout": 30_000, "requests_trust_env": True})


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
        client.fetch = partial(_json_only, client.fetch)
        latest = _LATEST_ONLY.get(name)
        self.habits = Habits(
            quiet=0 if latest else DAY - 1,
            settle=HOUR,
            limit=f"{name} serves only the latest {latest} candles. Use a longer timeframe or "
            "another exchange."
            if latest
            else "The pair may not have traded then, or the exchange keeps less history.",
        )

    def close(self) -> None:
        self._client.session.close()

    def pages(self, span: Span) -> Iterator[pd.DataFrame]:
        size, since, doubted = self._page_size(), span.start, False
        while since < span.stop:
            bars = self._ask(partial(self._page, since, size))
            times = instants(bars)
            if len(times) and times[-1] >= since:
                since, doubted = int(times[-1]) + self._length, False
            elif doubted:  # some exchanges search a fixed window, so this need not be the end
                since += size * self._length
            else:  # skipping a window by mistake would leave a hole, so ask once more
                doubted = True
            yield bars
            if self.name in _LATEST_ONLY and doubted:
                return

    def _page(self, since: int, size: int) -> pd.DataFrame:
        rows = self._client.fetch_ohlcv(self._symbol, self._timeframe, since // MILLISECOND, size)
        return read_rows(rows, tuple(range(6)))

    def _page_size(self) -> int:
        markets = self._ask(self._client.load_markets)
        if not (market := markets.get(self._symbol)):
            hint = brief(suggest(self._symbol, markets))
            raise InputError(f"{self.name} has no pair {self._symbol!r}. {hint}")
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

    def _ask(self, request: Callable[[], T]) -> T:
        return persist(self.name, partial(self._translated, request), self._say)

    def _translated(self, request: Callable[[], T]) -> T:
        import ccxt

        try:
            return request()
        except (ccxt.RateLimitExceeded, ccxt.DDoSProtection):
            headers = self._client.last_response_headers or {}
            raise RateLimitError(headers.get("Retry-After")) from None
        except ccxt.BaseError as error:
            cause = error.__cause__ or error.__context__
            status = getattr(getattr(cause, "response", None), "status_code", None)
            if status in (403, 451):
                raise InputError(
                    f"{self.name} refused access (HTTP {status}). It may not serve your country "
                    "or network. Choose another exchange."
                ) from None
            # ccxt gives some broken connections as a bare ExchangeError.
            broken = isinstance(cause, OSError) and (status is None or status >= 500)
            if broken or isinstance(error, ccxt.OperationFailed):
                raise PassingError(f"the request failed ({brief(error)})") from None
            raise InputError(
                f"{self.name} refused the request ({brief(error)}). Check the pair and the dates."
            ) from None
        except (TypeError, ValueError, LookupError, AttributeError):  # from ccxt's parsers
            raise PassingError("its reply was malformed") from None


def _json_only(fetch: Callable[..., object], *args: object, **options: object) -> object:
    """ccxt passes on what is not JSON as text, which its parsers can take for an empty page."""
    reply = fetch(*args, **options)
    if not isinstance(reply, list | dict):
        raise PassingError("its reply was malformed")
    return reply
