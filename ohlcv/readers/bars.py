"""From one table of cells to rows of bars, with a description of each choice."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ohlcv.candles import PRICES, Floats, Integers
from ohlcv.readers.cells import Cells, RowError, is_text, without_zone
from ohlcv.readers.layout.column_names import (
    QUOTES,
    looks_like_volume,
    meaning,
    names_opens,
    role_of,
    why_closes,
    zone_in,
)
from ohlcv.readers.layout.columns import Layout, find_extras, find_layout, label_of, order_prices
from ohlcv.readers.layout.header import resembles_data
from ohlcv.readers.layout.tickers import NoSuchTickerError, choose_columns, choose_rows
from ohlcv.readers.numbers import is_blank, looks_like_number, parse_numbers, without_words
from ohlcv.readers.reading import Origins, Reading, ReadOptions
from ohlcv.readers.table import Body, Row, Table, cell_text, clipped, listed
from ohlcv.readers.times.timestamps import Times, looks_like_time, parse_times
from ohlcv.support.errors import InputError
from ohlcv.support.files import shell_words
from ohlcv.support.notices import notify
from ohlcv.times.stamps import Stamps

_EDGE = 12  # rows at either end, where further headers and footers are


class NoBarsError(InputError):
    """A sound table with no rows, as a month without trading may be."""


def read_table(table: Table, options: ReadOptions, source: str) -> Reading:
    """`source` names all the files together, in the notices that would be the same for each."""
    table, ticker = choose_columns(table, options)
    layout, extra = find_layout(table, options), find_extras(table, options)
    places = dict(layout.places)
    body = table.fetch(sorted({*layout.columns(), *extra.values()}))
    body, skipped = keep_bars(table, body, places)
    if not len(body.lines):
        raise NoBarsError(f"{table.name} has column names but no bars. Add a row for each bar.")
    if not ticker:
        body, ticker = _keep_ticker(table, layout, body, options)
    cells, lines = body.columns, body.lines
    with _locating_errors(table, lines):
        times = _read_times(table, places, cells, options, source)
        roles = (*PRICES, "adj_close")
        wanted = {role: cells[places[role]] for role in roles if role in places}
        if options.repair:
            wanted |= {role: without_words(wanted[role]) for role in PRICES if role in wanted}
        decimal = options.decimal or table.decimal
        if layout.volumes:
            wanted["volume"] = cells[layout.volumes[0]]
        numbers = parse_numbers(wanted, decimal=decimal, separator=table.separator)
        columns = dict(numbers.columns)

        def further(values: Cells, role: str) -> Floats:
            """Another column. The close goes with it, to settle the decimal mark alike."""
            both = {"close": wanted["close"], role: values}
            return parse_numbers(both, decimal=decimal, separator=table.separator).columns[role]

        if layout.unnamed:
            order = order_prices(columns, times.instants, table.name)
            columns |= {role: columns[taken] for role, taken in order.items()}
            places |= {role: places[taken] for role, taken in order.items()}
        if layout.volumes:
            first, *candidates = layout.volumes
            volume, chosen = columns.pop("volume"), first
            while candidates and _is_passed_over(volume, columns, layout):
                chosen = candidates.pop(0)
                volume = further(cells[chosen], "volume")
            if not (volume == -1).all():  # as Interactive Brokers marks a market with no volume
                columns["volume"], places["volume"] = volume, chosen
        if layout.halves:
            one, other = (further(cells[place], "volume") for place in layout.halves)
            columns["volume"] = one + other
        if "adj_volume" in places and options.adjust and not options.legacy:
            columns["adj_volume"] = further(cells[places["adj_volume"]], "volume")
        extras = {
            name: further(_words_as_numbers(cells[place]), name) for name, place in extra.items()
        }
        extras = {name: np.where(np.isinf(each), np.nan, each) for name, each in extras.items()}

    description = {
        **table.facts,
        **({"ticker": ticker} if ticker else {}),
        **_describe_columns(table, layout, places, options, source),
        "times": times.description,
        "numbers": numbers.description,
        **skipped,
        **body.facts,
    }
    origins = Origins((table.name,), (table.unit,), np.zeros(1, np.int64), lines)
    stamps = Stamps(
        closes_because=why_closes(table.labels, places["time"]) if table.labels else None,
        named_opens=bool(table.labels) and names_opens(label_of(table, places["time"])),
        zone=times.zone,
        dates_only=times.dates_only,
    )
    rest = tuple(label for at, label in enumerate(table.labels or ()) if at not in places.values())
    return Reading(table.name, times.instants, columns, origins, description, extras, stamps, rest)


def _words_as_numbers(cells: Cells) -> Cells:
    """A model's output may say true, false or infinity, which is 1, 0 and missing."""
    if not is_text(cells):
        return cells
    words = pc.ascii_lower(pc.utf8_trim_whitespace(cells))
    for pattern, number in (("true", "1"), ("false", "0"), ("[-+]?inf(inity)?", "")):
        found = pc.match_substring_regex(words, f"^{pattern}$")
        cells = pc.if_else(found, pa.scalar(number, cells.type), cells)
    return cells


@contextmanager
def _locating_errors(table: Table, lines: Integers) -> Iterator[None]:
    try:
        yield
    except RowError as error:
        place = f"{table.name}, {table.unit} {lines[error.position]:,}"
        raise InputError(f"{place}: {clipped(str(error), 600)}") from None


def keep_bars(table: Table, body: Body, places: Mapping[str, int]) -> tuple[Body, dict[str, str]]:
    """The rows that are bars, and a description of the others."""
    lines, unit = body.lines, table.unit
    if not len(lines):
        return body, {}
    with _locating_errors(table, lines):
        positions = find_non_bars({role: body.columns[places[role]] for role in ("time", *PRICES)})
    headers, empty, null, words = positions
    kinds = {
        "further headers": lines[headers],
        "empty rows": lines[empty],
        "rows with no prices": lines[null],
        "rows of words": np.sort(np.array([*lines[words], *body.skipped], np.int64)),
    }
    described = {}
    for kind, found in kinds.items():
        if len(found):
            shown = ", ".join(map(str, found[:5])) + (" and more" if len(found) > 5 else "")
            described[kind] = f"{len(found):,} skipped ({unit}{'s' * (len(found) > 1)} {shown})"
            if kind.startswith("rows"):
                notify(f"{table.name} has {kind}: {described[kind]}.")
    keep = np.ones(len(lines), dtype=bool)
    keep[np.concatenate(positions)] = False
    return body if keep.all() else body.only(keep), described


def _keep_ticker(
    table: Table, layout: Layout, body: Body, options: ReadOptions
) -> tuple[Body, str | None]:
    """The rows of one ticker, and its name if the table gives one."""
    cells = body.columns
    times = [cells[layout.places[role]] for role in ("time", "clock") if role in layout.places]
    columns = [cells[place] for place in layout.tickers]
    keep, ticker = choose_rows(table, columns, layout.doubtful, times, options)
    if (symbol := options.chosen_symbol) and not ticker:
        raise NoSuchTickerError(
            f"{table.name} names no tickers, so --symbol cannot choose {symbol!r}. Leave it "
            "out, or name their column with --columns ticker=HEADER."
        )
    return body if keep is None else body.only(keep), ticker


def _read_times(
    table: Table,
    places: Mapping[str, int],
    cells: Mapping[int, Cells],
    options: ReadOptions,
    source: str,
) -> Times:
    labels = [table.labels[places[r]] for r in ("time", "clock") if table.labels and r in places]
    try:
        times = parse_times(
            cells[places["time"]],
            clock=cells[places["clock"]] if "clock" in places else None,
            tz=options.tz,
            dates=options.dates,
            stated_zone=zone_in(" ".join(labels)) or table.zone,
        )
    except InputError as error:
        raise InputError(f"{table.name}: {error}") from None
    if times.utc_assumed:
        notify(f"{source} gives its times no zone, so they are read as UTC. --tz names another.")
    if times.tz_ignored:
        notify(f"{source} gives its times a zone of their own, so --tz is not used for them.")
    return times


def _is_passed_over(volume: Floats, prices: Mapping[str, Floats], layout: Layout) -> bool:
    """Whether the next candidate for the volume is better than this one."""
    if not layout.unnamed:
        return not (volume > 0).any()
    # With no header, a fifth number that stays within each bar is an average price.
    inside = (volume >= prices["low"]) & (volume <= prices["high"])
    return bool(volume.any() and inside[volume != 0].all())


def _note_unread(
    labels: Row, layout: Layout, places: Mapping[str, int], options: ReadOptions, source: str
) -> None:
    """Columns that are passed over, where a user may have wanted them."""
    unread = [label for place, label in enumerate(labels) if place not in places.values()]
    amounts = [label for label in unread if looks_like_volume(label) and label not in options.extra]
    if amounts and not layout.volumes and not layout.halves:
        notify(
            f"{source} has no column that is surely its volume, so {listed(amounts)} goes unread. "
            f"If it is the volume, add --columns {shell_words([f'volume={clipped(amounts[0])}'])}."
        )
    quotes = {known[2] for label in unread if (known := meaning(label)) and known[0] == "close"}
    close = meaning(labels[places["close"]])
    if (
        close
        and close[2] in QUOTES
        and quotes & {*QUOTES}
        and "close" not in (options.columns or ())
    ):
        notify(f"{source} has several quotes, and the {close[2]} is read. --columns names another.")


def _describe_columns(
    table: Table, layout: Layout, places: Mapping[str, int], options: ReadOptions, source: str
) -> dict[str, str]:
    roles = ("time", *PRICES, "adj_close", "volume")
    found = {role: label_of(table, places[role]) for role in roles if role in places}
    if "clock" in places:
        found["time"] += f" with {label_of(table, places['clock'])}"
    if layout.unnamed:
        order = ", ".join(sorted(found, key=places.__getitem__))
        notify(f"{source} has no header, so it is read as {order}. --columns names another order.")
        return {"columns": ", ".join(f"{role} from {label}" for role, label in found.items())}
    if layout.halves:
        found["volume"] = " plus ".join(label_of(table, place) for place in layout.halves)
    if table.labels:
        _note_unread(table.labels, layout, places, options, source)
    spare = [place for place in layout.volumes if place != places.get("volume")]
    if "volume" in places and table.labels and "volume" not in (options.columns or ()):
        volume, close = (meaning(table.labels[places[role]]) for role in ("volume", "close"))
        remedy = "--columns volume=NAME chooses another."
        if volume and spare and volume[1] > 0:
            notify(f"{source} has several volumes, and {found['volume']} is read. {remedy}")
        # "SPY volume" beside "SPY close" is sure, but "rolling vol" may be no volume at all.
        elif volume and volume[2] not in ("", close and close[2]):
            notify(f"{source} has no plain volume, so {found['volume']} is read as it. {remedy}")
    for role, others in (("time", layout.other_times), ("volume", spare)):
        if others and role in found:
            found[role] += f" (not {' or '.join(label_of(table, place) for place in others)})"
    return {"columns": ", ".join(f"{role} from {label}" for role, label in found.items())}


def find_non_bars(cells: Mapping[str, Cells]) -> tuple[Integers, ...]:
    """The positions of further headers, empty rows, rows with no prices, and rows of words.

    `cells` holds the time and the prices. A doubtful row counts as a bar.
    """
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
        return places[:0], places[empty], places[priceless & ~empty], places[:0]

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
    skipped, end = {*places[empty], *null, *headers, *words, *totals}, count
    while end - 1 in skipped:
        end -= 1
    words += [place for place in totals if place >= end]
    return tuple(np.array(each, np.int64) for each in (headers, places[empty], null, words))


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
    return [cell_text(cell) for cell in cells.to_pylist()]
