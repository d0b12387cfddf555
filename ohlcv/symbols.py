"""Several symbols that are traded by one set of rules, each on its own."""

import re
from collections.abc import Mapping, Sequence
from pathlib import PurePath, PureWindowsPath

from ohlcv.candles import PRICES, Candles
from ohlcv.support.errors import InputError
from ohlcv.timeframes import format_duration


def name_symbols(sources: Sequence[str]) -> list[str]:
    """The files' names without folder and suffix, or in full if that would not tell them apart."""
    stems = [PurePath(source.removesuffix(".gz")).stem for source in sources]
    for names in (stems, list(sources)):
        if all(name.strip("*") for name in names) and len(set(names)) == len(names):
            return names
    return [f"{source} {number}" for number, source in enumerate(sources, 1)]


def name_symbol(candles: Candles) -> str:
    """A ticker such as ADA/USDT or BRK.B is no path, and stays whole."""
    return candles.source if "ticker" in candles.options else name_symbols([candles.source])[0]


def short_name(source: str) -> str:
    """The last part of a path from any system. A pair such as ADA/USDT stays whole."""
    if re.fullmatch(r"[A-Z0-9]+/[A-Z0-9]+(:[A-Z0-9-]+)?", source):
        return source
    return re.split(r"[/\\]", source.rstrip("/\\"))[-1]


def without_folders(source: str) -> str:
    """For a title: each full path in it as the file's name. A pattern keeps its last folder."""

    def short(text: str) -> str:
        path = PureWindowsPath(text)  # which reads both kinds of slash
        if not (path.root or text.startswith("~")) or not path.name:
            return text
        return "/".join(path.parts[-2:]) if "*" in path.name else path.name

    return ", ".join(map(short, re.split(r", (?=[/~\\]|[A-Za-z]:[/\\])", source)))


def check_symbols(symbols: Mapping[str, Candles]) -> None:
    """Refuse series that one set of genes cannot fairly be scored on."""
    (leader, first), *rest = symbols.items()
    if not rest:
        return
    for name, candles in rest:
        if candles.bar_length != first.bar_length:
            raise InputError(
                f"{leader} has bars of {format_duration(first.bar_length)}, and {name} of "
                f"{format_duration(candles.bar_length)}, so a parameter would mean something else "
                "for each. Give them one length, as with --timeframe."
            )
    seen: dict[str, str] = {}
    for name, candles in symbols.items():
        prices = {price: candles.columns[price] for price in PRICES}
        twin = seen.setdefault(Candles(candles.times, prices, candles.bar_length).fingerprint, name)
        if twin != name:
            raise InputError(
                f"{twin} and {name} are the same series, which would count twice. Leave one out."
            )
