"""Which column is which: by the user's word, by the header, or by the cells themselves."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import chain, permutations

import numpy as np

from ohlcv.candles import PRICES, Floats, Integers
from ohlcv.readers.layout.column_names import (
    QUOTES,
    by_rare_name,
    is_clock_name,
    is_day_name,
    meaning,
    volume_halves,
    words,
    zone_in,
)
from ohlcv.readers.numbers import looks_like_number
from ohlcv.readers.reading import ReadOptions
from ohlcv.readers.table import LAYOUT, Row, Table, listed
from ohlcv.readers.times.numeric import looks_like_short_date
from ohlcv.readers.times.timestamps import looks_like_clock, looks_like_time
from ohlcv.support.errors import InputError, suggest

_BY_NAME = "Name them with --columns, as in --columns time=When,close=Final."
_BY_POSITION = "Give their positions, as in --columns time=1,open=2,high=3,low=4,close=5,volume=6."


@dataclass
class Layout:
    places: dict[str, int]  # time and the prices, and clock and adjusted ones where present
    volumes: list[int]  # candidates, the likeliest first
    other_times: list[int]
    unnamed: bool  # the prices were taken by position, so their order has yet to be checked
    tickers: list[int] = field(default_factory=list)  # candidates, likewise
    doubtful: int = 0  # how many of the last of those may be something else
    halves: list[int] = field(default_factory=list)  # that add up to the volume

    def columns(self) -> set[int]:
        """All that may have to be read."""
        return {*self.places.values(), *self.volumes, *self.halves, *self.tickers}


def find_layout(table: Table, options: ReadOptions) -> Layout:
    given = {role: _find_column(table, column) for role, column in (options.columns or {}).items()}
    if len(set(given.values())) < len(given) and not given.keys() >= {"open", "close"}:
        raise InputError(f"--columns gives one column of {table.name} two meanings. Give it one.")
    if "date" in given:
        if "time" in given:
            given["clock"] = given["time"]
        given["time"] = given.pop("date")
    labels = table.labels
    layout = _by_position(table, given) if labels is None else _by_name(table, labels, given)
    if "ticker" in layout.places:
        layout.tickers = [layout.places.pop("ticker")]
    if labels is None or options.legacy:
        return layout
    taken = (*layout.places.values(), *layout.tickers)
    free = ["" if place in taken else label for place, label in enumerate(labels)]
    if "ticker" not in given:
        doubtful = by_rare_name(free, "ticker")
        layout.tickers += doubtful
        layout.doubtful = len(doubtful)
    numbers = [p for p in by_rare_name(free, "volume") if _holds(table, p, looks_like_number)]
    if layout.volumes:
        # India's exchanges list the part that was delivered too.
        if "deliverable" in words(labels[layout.volumes[0]]) and "volume" not in given:
            layout.volumes = list(dict.fromkeys(numbers + layout.volumes))
    elif halves := _find_halves(table, labels):
        layout.halves = halves
    else:
        layout.volumes = numbers
    return layout


def _find_halves(table: Table, labels: Row) -> list[int]:
    halves = volume_halves(labels)
    if halves and words(labels[halves[0]]) == ("up",):  # Up and Down may as well be bands or flags
        return halves if all(_counts(table, place) for place in halves) else []
    return halves


def _find_column(table: Table, column: str | int) -> int:
    """The position of the column with this header, or this number counted from 1."""
    labels, text = table.labels or [], str(column).strip()
    width = len(labels) or max(map(len, table.sample), default=0)
    if isinstance(column, str) and (place := _by_header(table, text, _BY_POSITION)) is not None:
        return place
    if not text.isdecimal():
        remedy = suggest(text, labels) if labels else f"It has no header. {_BY_POSITION}"
        raise InputError(f"{table.name} has no column {text!r}, which --columns names. {remedy}")
    if not 1 <= int(text) <= width:
        raise InputError(f"--columns names column {text}, but {table.name} has 1 to {width}.")
    return int(text) - 1


def find_extras(table: Table, options: ReadOptions) -> dict[str, int]:
    """The further columns that the rules read, and those of any instrument that the table has."""
    labels = {label.casefold() for label in table.labels or ()}
    terms = (name for name in chain(*options.instrument_columns) if name.casefold() in labels)
    return {header: _find_extra(table, header) for header in (*options.extra, *terms)}


def _find_extra(table: Table, header: str) -> int:
    """The position of a further column, which only its header can name."""
    if (place := _by_header(table, header.strip(), "Rename all but one.")) is not None:
        return place
    remedy = suggest(header, filter(None, table.labels)) if table.labels else "Give it a header."
    raise InputError(f"{table.name} has no column {header!r}. {remedy}")


def _by_header(table: Table, header: str, remedy: str) -> int | None:
    """The one column with this header, as it is written or else in any case."""
    labels = table.labels or []
    for key in (str, str.casefold):
        places = [place for place, label in enumerate(labels) if key(label) == key(header)]
        if len(places) > 1:
            raise InputError(f"{table.name} has several columns {header!r}. {remedy}")
        if places:
            return places[0]
    return None


def label_of(table: Table, place: int) -> str:
    label = table.labels[place] if table.labels else ""
    return repr(label) if label else f"column {place + 1}"


def _cells(table: Table, place: int) -> Row:
    return [row[place] for row in table.sample[:30] if row[place]]


def _holds(table: Table, place: int, fits: Callable[[str], bool]) -> bool:
    """Whether at least half of a column's first cells fit."""
    cells = _cells(table, place)
    return 2 * sum(map(fits, cells)) >= len(cells) > 0


def _counts(table: Table, place: int) -> bool:
    cells = _cells(table, place)
    return all(re.fullmatch(r"\d+(\D\d{3})*([.,]0+)?", c) for c in cells) and len(set(cells)) > 2


def _by_name(table: Table, labels: Row, given: dict[str, int]) -> Layout:
    found: dict[str, list[tuple[float, str, int]]] = {}
    for place, label in enumerate(labels):
        if place not in given.values() and (known := meaning(label)):
            found.setdefault(known[0], []).append((known[1], known[2], place))
    places, others = dict(given), list[int]()
    times = [place for *_, place in sorted(found.get("time", []))]
    if "time" not in places:
        others = _choose_time(table, labels, times, places)
    elif "clock" not in places and (clock := _find_clock(table, times, places["time"])) is not None:
        places["clock"] = clock

    _keep_one_quote(found)
    for role in (*PRICES, "adj_close", "adj_volume", "ticker"):
        candidates = [each for each in found.get(role, []) if each[2] not in places.values()]
        if role in places or not candidates:
            continue
        # A plain name beats one with a qualifier, as "Close" beats "Bid close".
        best = min((bool(qualifier), rank) for rank, qualifier, _ in candidates)
        tied = [place for rank, qualifier, place in candidates if (bool(qualifier), rank) == best]
        if len(tied) > 1 and role not in ("ticker", "adj_volume"):
            raise InputError(
                f"{table.name} has {len(tied)} columns that could be the {role}: "
                f"{listed(labels[place] for place in tied)}. If it holds several tickers, keep "
                f"one. Or choose by name or position, as in --columns {role}={tied[0] + 1}."
            )
        places[role] = tied[0]
    # "Bid open" stands for the open only beside "Bid high" and the rest: "Day high" may not.
    qualifiers = {
        role: known[2]
        for role in PRICES
        if role in places and role not in given and (known := meaning(labels[places[role]]))
    }
    if len(set(qualifiers.values())) > 1:
        places = {role: place for role, place in places.items() if not qualifiers.get(role)}
    elif ticker := qualifiers.get("close"):  # as R's quantmod has AAPL.Adjusted beside AAPL.Close
        for place, label in enumerate(labels):
            if words(label) == (*ticker.split(), "adjusted") and place not in places.values():
                places.setdefault("adj_close", place)
    if missing := [role for role in ("time", *PRICES) if role not in places]:
        raise InputError(
            f"{table.name} has no column for {', '.join(missing)}; "
            f"it has {listed(labels) or 'none'}. {LAYOUT} {_BY_NAME}"
        )
    ranked = sorted(found.get("volume", []), key=lambda each: (each[0], each[2]))
    volumes = [places.pop("volume")] if "volume" in places else [place for *_, place in ranked]
    return Layout(places, volumes, others, unnamed=False)


def _keep_one_quote(found: dict[str, list[tuple[float, str, int]]]) -> None:
    """Bid, mid or ask prices that are all there outrank other qualified ones, such as peaks_max."""
    for quote in QUOTES:
        if all(any(each[1] == quote for each in found.get(role, [])) for role in PRICES):
            for role in PRICES:
                found[role] = [each for each in found[role] if each[1] in ("", quote)]
            return


def _choose_time(table: Table, labels: Row, named: list[int], places: dict[str, int]) -> list[int]:
    """Put the time, and any time of day, among the places. Return the candidates passed over."""
    whole = [place for place in named if _holds(table, place, looks_like_time)]
    if not whole:
        # An index is saved with no name, or under the name of the header's own level: "Price".
        leading = [
            place
            for place, label in enumerate(labels[:2])
            if "".join(words(label)) in ("", "price", "index", "unnamed0", "ticker", "attributes")
        ]
        whole = [p for p in leading if _holds(table, p, looks_like_time)][:1] or named[:1]
    if not whole:
        return []

    def score(place: int) -> tuple[bool, int, bool]:
        cells = _cells(table, place)
        rounded = any(re.search(r"\dE\+\d", cell) for cell in cells)  # by a spreadsheet
        zoned = all(re.search(r"^-?\d{9,}(\.\d+)?$|:\d\d.*(Z|[+-]\d\d:?\d\d)$", c) for c in cells)
        return not rounded, len(set(cells)), zoned or zone_in(labels[place]) is not None

    for place in whole:
        if (clock := _find_clock(table, named, place)) is not None:
            places.update(time=place, clock=clock)
            break
    best = max(whole, key=score)
    if "clock" not in places or (best != places["clock"] and score(best)[2]):
        places.pop("clock", None)
        places["time"] = best
        # Dates that repeat need their time of day, so one that is hard to read is not passed over.
        unread = [p for p in named if p not in whole and not is_day_name(labels[p])]
        varied = [place for place in unread if len(set(_cells(table, place))) > 1]
        days = _cells(table, best)
        if varied and 2 * len(set(days)) <= len(days):
            places["clock"] = varied[0]
    return [place for place in whole if place not in places.values()]


def _find_clock(table: Table, candidates: list[int], date: int) -> int | None:
    """The column with the time of day, if the dates have none but midnight."""
    timed = r"^-?\d{9,}|[ T](?!00:00)\d\d?:\d\d"
    if any(re.search(timed, cell) for cell in _cells(table, date)):
        return None
    for place in candidates:
        # Under a name such as "day" or "t", small numbers count weekdays or rows, not hours.
        digits = table.labels is None or is_clock_name(table.labels[place])
        if place != date and _holds(table, place, _clock_or_digits if digits else looks_like_clock):
            return place
    return None


def _clock_or_digits(cell: str) -> bool:
    return looks_like_clock(cell) or (cell.isdigit() and len(cell) <= 6)


def _by_position(table: Table, given: dict[str, int]) -> Layout:
    places, width = dict(given), max(map(len, table.sample), default=0)
    free = [place for place in range(width) if place not in given.values()]
    if "time" not in places:
        # Six digits are taken for a date only where no column holds a surer one.
        dated = (place for place in free[:3] if _holds(table, place, looks_like_short_date))
        time = next((place for place in free if _holds(table, place, looks_like_time)), None)
        # A volume of eight digits looks like a time too, but no prices follow it.
        time = next(dated, time) if time is None or time > width - len(PRICES) - 1 else time
        if time is None:
            raise InputError(f"{table.name} has no header, and no column of times. {_BY_POSITION}")
        places["time"] = time
    after = [place for place in free if place > places["time"]]
    if "clock" not in places and after and _is_clock(table, after[0], places["time"]):
        places["clock"] = after.pop(0)
    for place in free:
        cells = _cells(table, place)
        if place not in places.values() and cells and all(c[0].isalpha() for c in cells):
            places.setdefault("ticker", place)
    volumes = [places.pop("volume")] if "volume" in places else []
    named = [role for role in PRICES if role in places]
    if len(named) == len(PRICES):
        return Layout(places, volumes, [], unnamed=False)
    numbers = [p for p in after if _holds(table, p, looks_like_number)]
    if named or len(numbers) < len(PRICES):
        raise InputError(f"{table.name} has no header to say where all prices are. {_BY_POSITION}")
    places.update(zip(PRICES, numbers, strict=False))
    spare = [place for place in numbers[4:6] if place == numbers[4] or place == numbers[4] + 1]
    return Layout(places, volumes or spare, [], unnamed=True)


def _is_clock(table: Table, place: int, date: int) -> bool:
    cells = _cells(table, place)
    if set(cells) in ({"0"}, {"0.0"}):  # no price is zero
        return True
    if _find_clock(table, [place], date) is None:
        return False
    if any(":" in cell for cell in cells):
        return True
    # Digits alone may be a price, unless they are padded or the dates repeat.
    dates = _cells(table, date)
    return any(re.fullmatch(r"0\d+", cell) for cell in cells) or 2 * len(set(dates)) <= len(dates)


def order_prices(columns: Mapping[str, Floats], times: Integers, name: str) -> dict[str, str]:
    """For four prices taken by position, the provisional role under which each truly lies."""
    first = np.argsort(times[:5000], kind="stable")
    prices = {role: columns[role][first] for role in PRICES}
    slack = 1e-4 * np.abs(prices["open"])  # rounding

    def fit(high: str, low: str) -> float:
        inside = [
            ~((values > prices[high] + slack) | (values < prices[low] - slack))
            for values in prices.values()
        ]
        return float(np.logical_and.reduce(inside).mean())

    usual = fit("high", "low")
    high, low = max(permutations(PRICES, 2), key=lambda pair: fit(*pair))
    if usual >= 0.9 * fit(high, low) or (usual >= 0.5 and fit(high, low) < 1):
        high, low = "high", "low"  # and its faulty bars are for the checks to name
    early, late = (role for role in PRICES if role not in (high, low))
    # A bar opens near where the last one closed, which tells the open from the close.
    onward = np.nansum(np.abs(prices[early][1:] - prices[late][:-1]))
    backward = np.nansum(np.abs(prices[late][1:] - prices[early][:-1]))
    if fit(high, low) < 0.5 or (len(first) >= 10 and onward > 2 * backward):
        raise InputError(
            f"{name} has no header, and its numbers do not behave as an open, a high, a low and "
            f"a close in a usual order. {_BY_POSITION}"
        )
    return {"open": early, "high": high, "low": low, "close": late}
