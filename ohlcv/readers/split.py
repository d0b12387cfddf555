"""From a table of many tickers to a table for each, with its text parsed only once."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pyarrow as pa

from ohlcv.candles import PRICES, Integers
from ohlcv.readers.bars import find_non_bars, keep_bars
from ohlcv.readers.cells import as_text
from ohlcv.readers.layout.columns import Layout, find_extras, find_layout
from ohlcv.readers.layout.tickers import column_tickers, find_ticker_column
from ohlcv.readers.numbers import is_blank
from ohlcv.readers.reading import ReadOptions
from ohlcv.readers.table import Body, Table, clipped
from ohlcv.support.errors import InputError
from ohlcv.support.notices import notify, withholding


def split_tickers(table: Table, options: ReadOptions) -> dict[str | None, Table]:
    """A table for each ticker, which may have no rows. One that names no ticker is under None."""
    owners, labels = column_tickers(table)
    tickers = set(filter(None, owners))
    if len(tickers) > 1:
        return _split_columns(replace(table, labels=labels), owners, options)
    layout = find_layout(table, options)
    if layout.tickers:
        return _split_rows(table, layout, options)
    # A lone prefix, as in day_open, is no ticker. Nor is a row of units, such as USD or a dash.
    lone = tickers.pop() if tickers and table.tickers else ""
    named = any(map(str.isalnum, lone)) and all(owners[p] == lone for p in layout.volumes)
    return {clipped(lone) if named else None: table}


def _split_columns(
    table: Table, owners: Sequence[str], options: ReadOptions
) -> dict[str | None, Table]:
    places: dict[str, list[int]] = {}
    for place, owner in enumerate(owners):
        places.setdefault(owner, []).append(place)
    shared = places.pop("", [])
    first_owned = min(own[0] for own in places.values())
    for role, column in (options.columns or {}).items():
        if str(column).strip().isdecimal() and int(column) > first_owned:
            raise InputError(
                f"{table.name} has tickers side by side, so one position cannot give the {role} "
                "of each. Give --columns its header."
            )
    whole = cache(lambda: table.fetch(range(len(owners))))

    def narrow(ticker: str, own: list[int]) -> Table:
        def fetch(wanted: Sequence[int]) -> Body:
            body = whole()
            body = replace(body, columns={place: body.columns[own[place]] for place in wanted})
            prices = find_layout(part, options).places
            # The rows are those of all tickers, so an empty one is no fault of this ticker's.
            empty = is_blank(body.columns[prices["open"]])
            if not empty.any():
                return body
            for price in PRICES[1:]:
                empty = empty & is_blank(body.columns[prices[price]])
            return body.only(~empty)

        part = replace(
            table,
            name=f"{table.name} ({ticker})",
            labels=table.labels and [table.labels[place] for place in own],
            sample=[[row[place] for place in own] for row in table.sample],
            fetch=fetch,
            tickers=None,
        )
        return part

    return {clipped(name): narrow(clipped(name), shared + own) for name, own in places.items()}


def _split_rows(table: Table, layout: Layout, options: ReadOptions) -> dict[str | None, Table]:
    whole = table.fetch(sorted({*layout.columns(), *find_extras(table, options).values()}))
    fetched = replace(table, fetch=lambda _: whole)
    with withholding() as skipped:  # A table of one ticker says this when it is read.
        body, _ = keep_bars(table, whole, layout.places)
    texts = [as_text(body.columns[place]) for place in layout.tickers]
    times = [body.columns[layout.places[r]] for r in ("time", "clock") if r in layout.places]
    found = find_ticker_column(texts, layout.doubtful, times)
    if found is None:
        return {None: fetched}
    encoded = texts[found].dictionary_encode()
    names, codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    priceless = set()
    if len(body.lines) < len(whole.lines):
        cells = {role: whole.columns[layout.places[role]] for role in ("time", *PRICES)}
        tickers = whole.columns[layout.tickers[found]].take(find_non_bars(cells)[2])
        priceless = set(as_text(tickers).to_pylist()) - {*names, ""}
    if len(named := {*names, *priceless} - {""}) < 2:
        return {clipped(named.pop()) if named else None: fetched}
    if "" in names:
        line = body.lines[int((codes == names.index("")).argmax())]
        raise InputError(
            f"{table.name}, {table.unit} {line:,}: this bar has no ticker, and the table holds "
            "several. Give each row its ticker."
        )
    for text in skipped:
        notify(text)

    # `take` would copy a column's chunks into one for each ticker.
    columns = {
        place: each.combine_chunks() if isinstance(each, pa.ChunkedArray) else each
        for place, each in body.columns.items()
    }
    body = Body(columns, body.lines, [], body.facts)
    order = np.argsort(codes, kind="stable")
    rows = dict(zip(names, np.split(order, np.bincount(codes).cumsum()), strict=False))
    rows |= dict.fromkeys(sorted(priceless), order[:0])
    return {
        clipped(name): replace(
            table, name=f"{table.name} ({clipped(name)})", fetch=partial(_take, body, own)
        )
        for name, own in rows.items()
    }


def _take(body: Body, rows: Integers, wanted: Sequence[int]) -> Body:
    columns = {place: body.columns[place].take(rows) for place in wanted}
    return replace(body, columns=columns, lines=body.lines[rows])
