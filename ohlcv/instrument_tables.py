"""Instruments as users give them: a table for each symbol, from Python, a TOML file or flags."""

from __future__ import annotations

import json
import os
import re
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import Any, TypeAlias

from ohlcv.candles import COLUMNS, Candles
from ohlcv.instruments import KEYS, Instrument, InstrumentColumns, plain
from ohlcv.panel import traded_symbols
from ohlcv.support.errors import InputError, suggest
from ohlcv.support.files import read_text
from ohlcv.support.notices import name_some, notify

Terms: TypeAlias = Mapping[str, float | str]
Tables: TypeAlias = Mapping[str, Terms]
InstrumentSpec: TypeAlias = Mapping[str, Mapping[str, Any]] | str | os.PathLike[str]

ALL = "*"

_SHOWN = 4  # different instruments, in a summary
_LEAST, _MOST = 1e-12, 1e12
_MAY_BE_ZERO = ("fee_per_unit", "min_fee", "spread", "slippage_ticks")
_SHARES = ("margin", "maintenance_margin")
_MEANINGS = {
    "multiplier": "It is the money for each unit and point of price, such as 50.",
    "lot": "It is the step of the units, such as 1 or 0.01. Leave it out for any fraction.",
    "margin": "It is a share of the position's value: 0.05 is 5%, or a leverage of 20.",
    "maintenance_margin": "It is a share of the position's value: 0.005 is 0.5%.",
    "fee_per_unit": "It is the commission in money, such as 0.005.",
    "min_fee": "It is the least commission in money, such as 1.",
    "spread": "It is in price, such as 0.0001, or else the name of a column.",
    "spread_unit": "It is what 1 in the spread column is in price, such as MetaTrader's point.",
    "tick": "It is the step of prices, such as 0.25.",
    "slippage_ticks": "It counts ticks, such as 1.",
}
# What brokers and other tools call them.
_KNOWN_AS = {
    "multiplier": "contract_size point_value big_point_value mult contract_multiplier",
    "lot": "lot_step volume_step step_size qty_step min_qty min_lot",
    "margin": "initial_margin margin_rate leverage",
    "maintenance_margin": "maintenance maint_margin mmr",
    "fee_per_unit": "commission fee fees fee_per_share fee_per_contract commission_per_share",
    "min_fee": "min_commission minimum_fee minimum_commission",
    "funding": "funding_rate swap",
    "tick": "tick_size min_tick mintick price_step point",
    "slippage_ticks": "slippage",
}


@dataclass(frozen=True, kw_only=True)
class Instruments:
    """Checked tables by symbol, each of which is laid over the table `ALL`."""

    tables: Tables = field(default_factory=dict)
    flags: Terms = field(default_factory=dict)  # which outrank every table
    # The file or run that holds them. It may hold other symbols too, if it has all that are traded.
    origin: str | None = None
    file: Path | None = None

    def __bool__(self) -> bool:
        return bool(self.tables or self.flags)

    @property
    def columns(self) -> InstrumentColumns:
        each = [self._terms(name) for name in (ALL, *self.tables)]
        spreads, fundings = (
            tuple(sorted({name for own in each if isinstance(name := own.get(key), str)}))
            for key in ("spread", "funding")
        )
        if both := sorted({*spreads} & {*fundings}):
            raise InputError(f"The column {both[0]!r} is both a spread and funding. Name two.")
        return InstrumentColumns(spreads, fundings)

    def or_stored(self, tables: Tables, origin: str) -> Instruments:
        """A run's tables, unless others are given. The flags are laid over either."""
        return self if self.tables or not tables else replace(self, tables=tables, origin=origin)

    def of(self, symbols: Collection[str]) -> dict[str, Instrument | None]:
        """Each traded symbol's. One with no terms has none."""
        self._check_names(symbols)
        found = {name: self._instrument(name) for name in symbols}
        bare = [name for name, own in found.items() if not own and name not in self.tables]
        if bare and self.tables and ALL not in self.tables:
            notify(
                f"There is no instrument for {name_some(bare)}, so fractions of a unit are traded "
                f'there. Give each symbol a table, or all of them the table "{ALL}".'
            )
        return found

    def _terms(self, name: str) -> dict[str, Any]:
        return {**self.tables.get(ALL, {}), **self.tables.get(name, {}), **self.flags}

    def _instrument(self, name: str) -> Instrument | None:
        own, where = Instrument(**self._terms(name)), f"The instrument of {name}"
        if own.slippage_ticks and not own.tick:
            raise InputError(f"{where} has slippage_ticks but no tick. Give tick, such as 0.25.")
        if own.spread_unit and not isinstance(own.spread, str):
            raise InputError(
                f"{where} has a spread_unit but no spread column. Give the column's name as the "
                "spread, or leave spread_unit out: a fixed spread is in price."
            )
        if own.margin and own.maintenance_margin and own.maintenance_margin > own.margin:
            raise InputError(
                f"{where} has a maintenance_margin of {plain(own.maintenance_margin)}, above its "
                f"margin of {plain(own.margin)}, so a position could be liquidated as it opens. "
                "Are the two swapped?"
            )
        return own if own.to_dict() else None

    def _check_names(self, symbols: Collection[str]) -> None:
        spare = [name for name in self.tables if name != ALL and name not in symbols]
        lacking = [name for name in symbols if name not in self.tables]
        if self.origin and not lacking:  # so no misspelling can have cost a symbol its terms
            folded = {name.casefold() for name in symbols}
            spare = [name for name in spare if name.casefold() in folded]
        if not spare:
            return
        if not (self.origin and lacking):
            raise InputError(
                f"{self.origin or 'instruments'} names {spare[0]!r}, which is not a traded symbol. "
                f'{_nearest(spare[0], lacking or symbols)} The table "{ALL}" is for all symbols.'
            )
        pick = f" Or pick one table for all symbols, as {self.origin}:NAME."
        guess = _nearest(lacking[0], spare)
        guess = f" {guess}" if guess.startswith("Did") else ""
        raise InputError(
            f"{self.origin} has no instrument for {lacking[0]!r}, and has {name_some(spare)}, "
            f"which this does not trade.{guess} The names must be the same."
            + (pick if self.file else "")
        )


def read_instruments(
    spec: InstrumentSpec | None, flags: Mapping[str, object] | None = None
) -> Instruments:
    """From a mapping, `FILE.toml`, or `FILE.toml:NAME` for that table as every symbol's."""
    over = {
        key: _value(key, value, f"--{key.replace('_', '-')}")
        for key, value in (flags or {}).items()
    }
    if spec is None or isinstance(spec, Mapping):
        return Instruments(tables=check_tables(spec or {}, "instruments"), flags=over)
    if not isinstance(spec, str | os.PathLike):
        raise InputError(
            f"instruments must map symbols to their terms, or be a TOML file's path, but it is "
            f"{type(spec).__name__}. Give a dict such as {{'{ALL}': {{'lot': 1}}}}."
        )
    name, chosen = split_choice(os.fspath(spec))
    path = Path(name).expanduser()
    tables = check_tables(_parse(read_text(path), name), name)
    if not tables:
        raise InputError(f'{name} has no instruments. Begin one with a line such as ["{ALL}"].')
    if chosen is not None:
        if chosen not in tables:
            raise InputError(f"{name} has no table {chosen!r}. {_nearest(chosen, tables)}")
        tables = {ALL: {**tables.get(ALL, {}), **tables[chosen]}}
    return Instruments(tables=tables, flags=over, origin=name, file=path)


def split_choice(spec: str) -> tuple[str, str | None]:
    """The file, and the table that is named after it, if one is."""
    found = re.fullmatch(r"(?is)(.*?\.toml):(.+)", spec)
    return (found[1], found[2]) if found else (spec, None)


def check_tables(tables: Mapping[Any, Any], where: str) -> dict[str, dict[str, float | str]]:
    checked = {}
    for name, table in tables.items():
        if not isinstance(name, str):
            raise InputError(f"In {where}, a symbol's name must be text, but one is {name!r}.")
        if not isinstance(table, Mapping):
            python = f"{{'{ALL}': {{'lot': 1}}}}"
            form = python if where == "instruments" else f'["{ALL}"] on a line above them'
            raise InputError(
                f"In {where}, {name!r} is not a table of terms. Put the terms under a symbol's "
                f'name, or under "{ALL}" for all symbols, as in {form}.'
            )
        checked[name] = _check_terms(name, table, where)
    return checked


def tables_of(symbols: Mapping[str, Candles]) -> Tables:
    """The tables that give these symbols, or this portfolio, their instruments again."""
    traded = traded_symbols(symbols)
    return condensed({n: (each.instrument or Instrument()).to_dict() for n, each in traded.items()})


def condensed(tables: Tables) -> Tables:
    """Each symbol's full table, or one for all if they are the same, or none if that is empty."""
    first = next(iter(tables.values()))
    if any(table != first for table in tables.values()):
        return tables
    return {ALL: first} if first else {}


def describe_tables(tables: Tables) -> str:
    """For a summary. Symbols with the same terms are named together, and only the first few."""
    groups: dict[str, list[str]] = {}
    for name, table in tables.items():
        terms: dict[str, Any] = dict(table)
        groups.setdefault(Instrument(**terms).describe() or "none", []).append(name)
    said = [text if own == [ALL] else f"{name_some(own)}: {text}" for text, own in groups.items()]
    more = f"; and {len(said) - _SHOWN:,} more" if len(said) > _SHOWN else ""
    return "; ".join(said[:_SHOWN]) + more or "none"


def to_toml(tables: Tables) -> str:
    def literal(value: float | str) -> str:
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")

    return "\n".join(
        f"[{literal(name)}]\n" + "".join(f"{k} = {literal(v)}\n" for k, v in table.items())
        for name, table in tables.items()
    )


def _parse(text: str, name: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        place, lines = re.search(r"at line (\d+)", str(error)), text.split("\n")
        line = lines[int(place[1]) - 1 if place else -1].strip()
        if "twice" in str(error) or "overwrite" in str(error):
            remedy = "Give each symbol one table, and each key once."
        elif heading := re.match(r"\[([^\"'\]]{1,60})\]", line):
            remedy = f'Put the name in quotes: ["{heading[1].strip()}"].'
        else:
            remedy = 'Write a line as margin = 0.05, with no % or comma, or as spread = "spread".'
        raise InputError(f"{name} is not valid TOML at {line[:60]!r}: {error}. {remedy}") from None


def _check_terms(name: str, table: Mapping[Any, Any], where: str) -> dict[str, float | str]:
    terms = {}
    for key, value in table.items():
        if isinstance(value, Mapping) and key not in KEYS:
            raise InputError(
                f"In {where}, {name!r} holds another table, {key!r}. If the symbol is called "
                f'{name}.{key}, put its name in quotes: ["{name}.{key}"].'
            )
        if key not in KEYS:
            meant = [own for own, names in _KNOWN_AS.items() if str(key).lower() in names.split()]
            advice = suggest(str(key), KEYS)
            if meant:
                advice = f"Did you mean {meant[0]!r}? {_MEANINGS.get(meant[0], '')}".strip()
            raise InputError(f"In {where}, {name!r} has the unknown key {key!r}. {advice}")
        if value is not None:
            terms[key] = _value(key, value, f"In {where}, the {key} of {name!r}")
    return terms


def _value(key: str, value: object, what: str) -> float | str:
    if key == "funding" or (key == "spread" and isinstance(value, str)):
        column = value.strip() if isinstance(value, str) else ""
        if not column or re.fullmatch(r"[-+]?[\d.,]+(e-?\d+)? ?%?", column):
            remedy = "For a fixed rate, use long_rate_pct and short_rate_pct."
            raise InputError(
                f"{what} must be a column's name, but it is {value!r}. {remedy}"
                if key == "funding"
                else f"{what} is the text {value!r}. Give a number in price, such as 0.0001 with "
                "no quotes, or a column's name."
            )
        if column.lower() in COLUMNS:
            raise InputError(f"{what} cannot be the column {column!r}. Name a column of its own.")
        return column
    zero, most = key in _MAY_BE_ZERO, 1 if key in _SHARES else _MOST
    number: Any = value if isinstance(value, Real) and not isinstance(value, bool) else None
    if number is not None and (0 if zero else _LEAST) <= number <= most:
        return float(number)
    extent = "0 or more" if zero else "above 0 and at most 1" if key in _SHARES else "above 0"
    remedy = _MEANINGS[key]
    if isinstance(value, str) and not what.startswith("--"):
        remedy += " Write the number alone, with no quotes."
    elif number is not None and key in _SHARES and number > most:
        remedy += " Divide an amount of money by the value of one contract."
    elif number is not None and number > most:
        extent = f"below {most:g}"
    raise InputError(f"{what} must be a number {extent}, but it is {value!r}. {remedy}")


def _nearest(name: str, known: Collection[str]) -> str:
    """As `suggest`, where there may be hundreds, and EURUSD is likely to mean EURUSD-1h."""
    low = name.lower()
    parts = [each for each in known if each.lower().startswith(low) or low.startswith(each.lower())]
    advice = suggest(name, known)
    if advice.startswith("Did"):
        return advice
    return f"Did you mean {parts[0]!r}?" if parts else f"There is {name_some(list(known))}."
