"""From what a symbol's bars are called to its name at an exchange."""

import re
from pathlib import PurePath

_QUOTES = "USDT|USDC|FDUSD|BUSD|TUSD|USD|EUR|GBP|TRY|JPY|BTC|ETH"
_TICKER = re.compile(rf"([A-Z0-9]+)/({_QUOTES})(?::.+)?")  # as ccxt writes it
_PARTED = re.compile(rf"(?:X:)?([A-Z0-9]+)[_-]({_QUOTES})(?![A-Z])")
_JOINED = re.compile(rf"(?:X:)?([A-Z0-9]+?)({_QUOTES})(?![A-Z])")
_COINS = {"WBTC", "WETH", "STETH", "WBETH", "SHIB", "USDT"}  # whose ends look like a quote's


def find_pair(name: str) -> tuple[str, str] | None:
    """The base and the quote, as of BTC/USDT, X:BTCUSD or BTCUSDT-15m.csv, but not data/BTC.csv."""
    file = PurePath(name).name.upper()
    if found := _TICKER.fullmatch(name.upper()) or _PARTED.match(file):
        return found[1], found[2]
    if not (found := _JOINED.match(file)) or found[0] in _COINS:
        return None
    base, quote = found[1], found[2]
    # DOTUSD is DOT against dollars, and not DO against TUSD, in which Polygon quotes nothing.
    in_dollars = len(base) < 3 or file.startswith("X:") or base + quote[0] in _COINS
    return (base + quote[0], "USD") if quote in ("BUSD", "TUSD") and in_dollars else (base, quote)


def find_coin(name: str) -> str | None:
    """Of a name that is written as a ticker, as ETH or ETH-1h.csv, and not as bars.csv."""
    found = re.match(r"(?=\d*[A-Z])[A-Z0-9]{2,10}(?![A-Za-z0-9])", PurePath(name).name)
    return found[0] if found else None


def find_ticker(name: str) -> str:
    """As a chart would have it, such as BTCUSDT, or SPY for SPY-1h.csv."""
    if pair := find_pair(name):
        return "".join(pair)
    return re.split(r"[^A-Za-z0-9]", PurePath(name).name)[0].upper()
