"""An instrument against its bars. Terms in the wrong units give wrong figures, and no error."""

import re

import numpy as np

from ohlcv.candles import Candles, Floats
from ohlcv.instruments import Instrument, plain
from ohlcv.quality.checks import last_decimal
from ohlcv.support.errors import InputError, suggest
from ohlcv.support.notices import notify
from ohlcv.timeframes import HOUR, YEAR, format_instant

# Spreads, as shares of the price.
_ABSURD, _WIDE = 0.2, 0.005
_PERCENT = 0.003  # a usual funding rate is 0.0001, and 0.01 in percent
_METATRADER = "<spread>"
_SPREAD = re.compile(r"(?i)\W*((bid.?ask|avg|mean|close).?)?spread(.?(avg|mean|close))?\W*")


def check_terms(candles: Candles, instrument: Instrument) -> None:
    for key in ("spread", "funding"):
        if isinstance(column := getattr(instrument, key), str):
            _check_column(candles, key, column)
    if not (len(candles) and (instrument.spread or instrument.tick)):
        return
    price = float(np.median(candles.columns["close"]))
    if isinstance(instrument.spread, str):
        _check_spreads(candles, instrument.spread, instrument.spread_unit, price)
    else:
        _check_width(f"The spread of {candles.source} is", instrument.spread, price)
    if instrument.tick and instrument.tick > price * _ABSURD:
        raise InputError(
            f"The tick of {candles.source} is {plain(instrument.tick)}, and its usual price "
            f"{price:.6g}. Give the step of its prices, not what a tick is worth."
        )


def check_funding(candles: Candles, column: str) -> None:
    """On the source's own bars, since summing them into longer ones hides a repeated rate."""
    rates, what = np.nan_to_num(candles.columns[column]), f"{column!r} of {candles.source}"
    if not len(paid := rates[rates != 0]):
        return
    if (largest := np.abs(paid).max()) >= 1:
        raise InputError(
            f"The funding column {what} reaches {largest:g}, which is the whole position or more. "
            "Give it as a share of the value: 0.0001 is 0.01%."
        )
    years = (candles.ends[-1] - candles.times[0]) / YEAR
    cost = f"As it is, it moves {np.abs(paid).sum() / years:,.0%} of a position's value a year."
    if (usual := np.median(np.abs(paid))) >= _PERCENT:
        notify(
            f"The funding column {what} is usually {usual:g}, which is read as {usual:.2%} a "
            f"payment. {cost} If it is in percent, divide it by 100."
        )
    repeats = np.count_nonzero((rates[1:] == rates[:-1]) & (rates[1:] != 0))
    if candles.bar_length < 8 * HOUR and repeats > max(0.4 * len(rates), 2):
        notify(
            f"The funding column {what} repeats its rate from bar to bar, and every row is paid. "
            f"{cost} If it was filled forward, keep each rate only on the bar at whose open it is "
            "due, and leave the others empty."
        )


def unused_spread(candles: Candles) -> tuple[str, bool] | None:
    """The header of a spread column that nothing reads, and whether it is known to be in points."""
    read = {name.casefold() for name in candles.columns}
    if isinstance((candles.instrument or Instrument()).spread, str):
        return None
    for header in candles.headers:
        if _SPREAD.fullmatch(header) and header.casefold() not in read:
            return header, header.lower() == _METATRADER
    return None


def point_of(candles: Candles) -> float | None:
    """MetaTrader's point: the last decimal of the prices, if they are rounded."""
    return last_decimal(candles.columns["close"]) or None


def _check_column(candles: Candles, key: str, column: str) -> None:
    if column not in candles.columns:
        known = [*candles.headers, *candles.columns]
        further = [name for name in dict.fromkeys(known) if name]
        remedy = suggest(column, further)
        if not candles.headers:
            remedy = "Use a file or a DataFrame that has it."
            if "DataFrame" in candles.source:
                remedy += f" load() keeps it only with extra=[{column!r}]."
        raise InputError(
            f"The instrument of {candles.source} reads its {key} from the column {column!r}, "
            f"which those bars do not have. {remedy}"
        )
    if len(candles) and np.isnan(candles.columns[column]).all():
        raise InputError(
            f"The {key} column {column!r} of {candles.source} has no values. Fill it, or leave "
            f"{key} out."
        )


def _check_spreads(candles: Candles, column: str, unit: float | None, price: float) -> None:
    values, what = candles.columns[column], f"The spread column {column!r} of {candles.source}"
    if len(negative := np.flatnonzero(values < 0)):
        raise InputError(
            f"{what} is {plain(values[negative[0]])} at "
            f"{format_instant(candles.times[negative[0]])}, so a fill would earn it. A spread is "
            "the ask less the bid: correct it, or leave such cells empty."
        )
    if not len(quoted := values[values > 0]):
        notify(f"{what} is 0 throughout, so no spread is paid.")
        return
    usual, point = float(np.median(quoted)) * (unit or 1), point_of(candles)
    if unit and point and usual < point / 2:
        notify(
            f"{what} is usually {plain(usual)} in price, which is less than the prices' last "
            f"decimal, {plain(point)}. Check the spread_unit."
        )
    elif not unit and _whole(quoted) and not _whole(candles.columns["close"]):
        points = (
            f"{what} holds whole numbers, usually {plain(usual)}, as MetaTrader's does, which "
            "counts points."
        )
        remedy = "the point as spread_unit (--spread-unit)"
        remedy += f", which by the prices' decimals is {plain(point)}." if point else "."
        if column.lower() == _METATRADER or usual > price * _WIDE:
            raise InputError(f"{points} Give {remedy}")
        notify(f"{points} If these are points, give {remedy}")
    _check_width(f"{what} is usually", usual, price)


def _check_width(what: str, spread: float, price: float) -> None:
    if spread > price * _WIDE:
        text = (
            f"{what} {plain(spread)}, which is {spread / price:,.1%} of the usual price, "
            f"{price:.6g}. A spread must be in price, not in pips, points or percent."
        )
        if spread > price * _ABSURD:
            raise InputError(text)
        notify(text)


def _whole(values: Floats) -> bool:
    return bool((values == np.rint(values)).all())
