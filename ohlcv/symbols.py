"""Several symbols that are traded by one set of rules, each on its own."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath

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


def check_symbols(symbols: Mapping[str, Candles]) -> None:
    """Refuse series that one set of genes cannot fairly be scored on."""
    (leader, first), *rest = symbols.items()
    if not rest:
        return
    for name, candles in rest:
        if candles.bar_length != first.bar_length:
            raise InputError(
                f"{leader} has bars of {format_duration(first.bar_length)}, and {name} of "
                f"{format_duration(candles.bar_length)}, so a gene would mean something else for "
                "each. Give them one length, as with --timeframe."
            )
    seen: dict[str, str] = {}
    for name, candles in symbols.items():
        prices = {price: candles.columns[price] for price in PRICES}
        twin = seen.setdefault(Candles(candles.times, prices, candles.bar_length).fingerprint, name)
        if twin != name:
            raise InputError(
                f"{twin} and {name} are the same series, which would count twice. Leave one out."
            )
