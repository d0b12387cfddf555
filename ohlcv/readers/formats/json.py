"""JSON and JSON lines: finding the one table in whatever an API wrapped around it."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from ohlcv.readers.files import MAX_SLOW_BYTES, check_size, decoding
from ohlcv.readers.formats.excel import read_rows
from ohlcv.readers.layout.column_names import prices_named, words
from ohlcv.readers.layout.header import is_bar
from ohlcv.readers.table import (
    LAYOUT,
    SAMPLE,
    Body,
    NoTableError,
    Table,
    as_cells,
    cell_text,
    clipped,
    listed,
)
from ohlcv.readers.times.timestamps import looks_like_time
from ohlcv.support.errors import InputError

_MAX_DEPTH = 6


def is_json(content: bytes) -> bool:
    return re.match(rb'\s*(\{\s*["}]|\[\s*[\[\]{"\d])', content[:1000]) is not None


def read_json(content: bytes, name: str) -> Table:
    check_size(len(content), name, MAX_SLOW_BYTES)
    with decoding(name, "JSON"):
        document, lines = _parse(content.decode(), name)
        tables = dict(_find_tables(document, "", name, 0))
    if not tables:
        opening = clipped(" ".join(content[:400].decode(errors="ignore").split()), 200)
        raise NoTableError(f"{name} holds no table of bars; it begins {opening!r}. {LAYOUT}")
    if len(tables) > 1:
        tables = {path: t for path, t in tables.items() if _has_prices(t)} or tables
    if len(tables) > 1:
        raise InputError(f"{name} holds several tables or tickers: {listed(tables)}. Keep one.")
    ((path, table),) = tables.items()
    kind = "JSON lines" if lines else f"JSON, under {path!r}" if path else "JSON"
    table = replace(table, facts={"format": kind}, zone=_find_zone(document, 0))
    if not lines or path:
        return table

    def fetch(wanted: Sequence[int]) -> Body:
        body = table.fetch(wanted)
        return replace(body, lines=np.array(lines, dtype=np.int64)[body.lines - 1])

    return replace(table, fetch=fetch, unit="line")


def _has_prices(table: Table) -> bool:
    return table.labels is None or prices_named(table.labels) >= 3


def _parse(text: str, name: str) -> tuple[Any, list[int]]:
    """The document. For JSON lines it is a list, which comes with the line of each item."""
    decoder = json.JSONDecoder(object_pairs_hook=_without_loss)
    try:
        return decoder.decode(text), []
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise
    items, lines = [], []
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            with decoding(f"{name}, line {number:,},", "JSON"):
                items.append(decoder.decode(line))
            lines.append(number)
    return items, lines


def _without_loss(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Python would keep the last of two values for one key, such as two bars for one time."""
    record = dict(pairs)
    if len(record) < len(pairs):
        for key, value in pairs:
            if record[key] != value:
                raise ValueError(f"the key {key!r} has two different values")
    return record


def _find_tables(node: Any, path: str, name: str, depth: int) -> Iterator[tuple[str, Table]]:
    if not isinstance(node, dict | list) or not node or depth > _MAX_DEPTH:
        return
    table = _from_list(node, name) if isinstance(node, list) else _from_object(node, name)
    if table is not None:
        yield path, table
        return
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield from _find_tables(child, f"{path}.{key}".lstrip("."), name, depth + 1)


def _from_list(items: list[Any], name: str) -> Table | None:
    head = items[:20]
    if any(isinstance(item, dict) and _is_record(item) for item in head):
        return _from_records(items, name)
    if any(isinstance(item, list) and _is_array(item) for item in head):
        rows = _arrays(items, name)
        return read_rows(rows, max(map(len, rows)), name)
    return None


def _is_array(item: list[Any]) -> bool:
    plain = not any(isinstance(cell, dict | list) for cell in item)
    return plain and is_bar([cell_text(cell) for cell in item[:60]])


def _is_record(item: dict[str, Any]) -> bool:
    flat = _flatten(item)
    if any(isinstance(value, list) and len(value) > 1 for value in item.values()):
        return prices_named(list(flat)) >= 3
    return prices_named(list(flat)) >= 3 or _is_array(list(flat.values()))


def _arrays(items: list[Any], name: str) -> list[list[Any]]:
    """The items, which must be lists of one length, or the cells would shift."""
    sizes = Counter(len(item) for item in items if isinstance(item, list))
    width = sizes.most_common(1)[0][0] if sizes else 0
    for number, item in enumerate(items, 1):
        if item is not None and (not isinstance(item, list) or len(item) != width):
            raise _unlike(name, number, item)
    return [item or [None] * width for item in items]


def _unlike(name: str, number: int, item: object) -> InputError:
    return InputError(
        f"{name}, row {number:,}: {clipped(str(item))} is not like the other rows. "
        "Correct or remove it."
    )


def _from_object(node: dict[str, Any], name: str) -> Table | None:
    labels, rows = node.get("columns", node.get("column_names")), node.get("data")
    if isinstance(labels, list) and isinstance(rows, list) and rows:  # pandas' "split"
        cells = zip(*_arrays(rows, name), strict=True)
        columns = dict(zip(map(cell_text, labels), map(list, cells), strict=True))
        index = {"": node["index"]} if isinstance(node.get("index"), list) else {}
        return _from_columns({**index, **columns}, name)
    key, first = next(iter(node.items()))
    if isinstance(first, dict) and (looks_like_time(key) or key == "0") and _is_record(first):
        return _from_records(list(node.values()), name, keys=list(node))
    series = {k: value for k, value in node.items() if isinstance(value, dict)}
    if prices_named(list(series)[:500]) >= 3:
        keys = list(dict.fromkeys(k for values in series.values() for k in values))
        columns = {label: [values.get(k) for k in keys] for label, values in series.items()}
        return _from_columns({"": keys, **columns}, name)
    columns = {k: value for k, value in node.items() if isinstance(value, list)}
    if "timestamp" in columns and isinstance(node.get("indicators"), dict):  # Yahoo's chart
        for group in node["indicators"].values():
            columns.update(group[0])
    return _from_columns(columns, name) if prices_named(list(columns)[:500]) >= 3 else None


def _flatten(record: dict[str, Any]) -> dict[str, Any]:
    """{"mid": {"o": 1}} as {"mid o": 1}, without the lists."""
    flat: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat |= {f"{key} {k}": v for k, v in value.items() if not isinstance(v, dict | list)}
        elif not isinstance(value, list):
            flat[key] = value
    return flat


def _from_records(items: list[Any], name: str, keys: list[str] | None = None) -> Table:
    for number, item in enumerate(items, 1):
        if item is not None and not isinstance(item, dict):
            raise _unlike(name, number, item)
    records = [_flatten(item or {}) for item in items]
    usual = {label for record in records[:SAMPLE] for label in record}
    for number, record in enumerate(records, 1):
        if record and record.keys().isdisjoint(usual):
            raise _unlike(name, number, record)
    # Early records may lack a key, as those from before a volume was recorded do.
    labels = list(dict.fromkeys(chain.from_iterable(records)))[:500]
    columns = {label: [record.get(label) for record in records] for label in labels}
    return _from_columns({"": keys, **columns} if keys else columns, name)


def _from_columns(columns: dict[str, list[Any]], name: str) -> Table:
    values = list(columns.values())
    if len(set(map(len, values))) > 1:
        sizes = listed(f"{label}: {len(each)}" for label, each in columns.items())
        raise InputError(f"{name} has columns of different lengths: {sizes}. Export it again.")

    def fetch(wanted: Sequence[int]) -> Body:
        cells = {place: as_cells(values[place]) for place in wanted}
        return Body(cells, np.arange(1, len(values[0]) + 1, dtype=np.int64))

    sample = [list(map(cell_text, row)) for row in zip(*(v[:SAMPLE] for v in values), strict=True)]
    return Table(name, {}, list(columns), sample, fetch)


def _find_zone(node: Any, depth: int) -> str | None:
    if not isinstance(node, dict) or depth > 2 or len(node) > 100:
        return None
    for key, value in node.items():
        if isinstance(value, str) and "".join(words(key)).endswith("timezone"):
            return value
    return next(filter(None, (_find_zone(value, depth + 1) for value in node.values())), None)
