"""Telling bars from the rows among them that are not bars. A doubtful row counts as a bar."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ohlcv.candles import PRICES, Integers
from ohlcv.readers.column_names import role_of
from ohlcv.readers.header import resembles_data
from ohlcv.readers.numbers import is_blank, looks_like_number
from ohlcv.readers.patterns import Cells, RowError, is_text, without_zone
from ohlcv.readers.table import Row, as_text
from ohlcv.readers.timestamps import looks_like_time

_EDGE = 12  # rows at either end, where further headers and footers are


@dataclass(frozen=True)
class Strays:
    """Positions of the rows that are not bars."""

    empty: Integers
    null: Integers  # a time with no prices
    headers: Integers
    words: Integers


def find_strays(cells: Mapping[str, Cells]) -> Strays:
    """`cells` holds the time and the prices."""
    count, opens = len(cells["time"]), cells["open"]
    if is_text(opens):
        # Text that starts with a digit sorts from "0" to ":", so few cells need the slow search.
        plain = pc.and_(pc.greater_equal(opens, "0"), pc.less(opens, ":"))
        suspect = ~np.asarray(plain.fill_null(False), dtype=bool)
        digits = pc.match_substring_regex(opens.filter(pa.array(suspect)), r"\d")
        suspect[suspect] = ~np.asarray(digits.fill_null(False), dtype=bool)
    else:
        suspect = is_blank(opens).copy()
    suspect[:_EDGE] = suspect[-_EDGE:] = True
    places = np.flatnonzero(suspect)
    mask = pa.array(suspect)  # `take` would first copy a column's chunks into one
    taken = {role: cells[role].filter(mask) for role in ("time", *PRICES)}
    priceless = np.logical_and.reduce([is_blank(taken[role]) for role in PRICES])
    empty = priceless & is_blank(taken["time"])
    if not is_text(taken["time"]) and not any(is_text(taken[role]) for role in PRICES):
        return Strays(places[empty], places[priceless & ~empty], places[:0], places[:0])

    rest = np.flatnonzero(~empty)
    columns = [_texts(column.take(rest)) for column in taken.values()]
    null, headers, words, totals = [], [], [], []
    for place, blank, time, *prices in zip(places[rest], priceless[rest], *columns, strict=True):
        if looks_like_time(time):
            if blank:
                null.append(place)
        elif any(map(looks_like_number, prices)):
            if role_of(time) == "ticker" and len(set(prices)) == 1:  # a ticker of digits
                headers.append(place)
            elif any(map(str.isalpha, time)) and not any(map(str.isdigit, time)):
                totals.append(place)
        elif _is_header(time, prices, int(place)):
            headers.append(place)
        elif not resembles_data([time, *prices]):
            words.append(place)
    # A row such as "Average" is a footer only where no bar follows it.
    strays, end = {*places[empty], *null, *headers, *words, *totals}, count
    while end - 1 in strays:
        end -= 1
    words += [place for place in totals if place >= end]
    return Strays(places[empty], *(np.array(each, np.int64) for each in (null, headers, words)))


def _is_header(time: str, prices: Row, place: int) -> bool:
    roles = tuple(map(role_of, prices))
    if sum(role in PRICES for role in roles) >= 2:
        if any(role in PRICES and role != own for role, own in zip(roles, PRICES, strict=True)):
            raise RowError(
                place, "a second header has the columns in another order. Split the file here."
            )
        return True
    return role_of(time) in ("time", "ticker")


def _texts(cells: Cells) -> Row:
    if pa.types.is_timestamp(cells.type):
        cells = without_zone(cells).cast(pa.string())
    return [as_text(cell) for cell in cells.to_pylist()]
