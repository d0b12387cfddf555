"""From what a symbol's bars are called to its name at an exchange."""

import re
from pathlib import PurePath

_QUOTES = "USDT|USDC|FDUSD|BUSD|TUSD|USD|EUR|GBP|TRY|JPY|BTC|ETH"
_PAIR = re.compile(rf"(?:X:)?([A-Z0-9]+?)[/_-]?({_QUOTES})(?![A-Z])")


def find_pair(name: str) -> tuple[str, str] | None:
    """The base and the quote, as of BTC/USDT, X:BTCUSD or BTCUSDT-15m.csv."""
    for text in (name, PurePath(name).name):
        if found := _PAIR.match(text.upper()):
            return found[1], found[2]
    return None


def find_coin(name: str) -> str | None:
    """Of a name that is written as a ticker, as ETH or ETH-1h.csv, and not as bars.csv."""
    found = re.match(r"(?=\d*[A-Z])[A-Z0-9]{2,10}(?![A-Za-z0-9])", PurePath(name).name)
    return found[0] if found else None


def find_ticker(name: str) -> str:
    """As a chart would have it, such as BTCUSDT, or SPY for SPY-1h.csv."""
    if pair := find_pair(name):
        return "".join(pair)
    return re.split(r"[^A-Za-z0-9]", PurePath(name).name)[0].upper()
