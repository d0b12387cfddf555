"""Which bars a user wants, and how they are to be read."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

from ohlcv.instruments import NO_COLUMNS, InstrumentColumns
from ohlcv.support.errors import InputError, suggest
from ohlcv.timeframes import parse_timeframe
from ohlcv.timezones import Session

FILE_OPTIONS = ("tz", "columns", "dates", "decimal", "adjust", "stamps", "symbol")
READING_OPTIONS = (*FILE_OPTIONS, "repair")  # in which the files of one search may differ
STAMPS = ("open", "close")
# `date` is the day where `time` holds only the time of day.
ROLES = ("time", "date", "open", "high", "low", "close", "volume", "adj_close", "ticker")
DATE_ORDERS = ("day-first", "month-first", "year-first")
DECIMALS = (".", ",")
STORE_OPTIONS = ("ticker", "exchange", "data_dir")


@dataclass(frozen=True, kw_only=True)
class DataOptions:
    """Plain values, named for their flags, so that a run can store them as JSON."""

    tz: str | None = None
    columns: Mapping[str, str | int] | None = None  # for our names, a header or a position from 1
    dates: str | None = None
    decimal: str | None = None
    adjust: bool = False
    repair: bool = False
    stamps: str | None = None  # these two as `close,btc=open`: for all, then for second symbols
    symbol: str | None = None
    session_close: str | None = None
    legacy: bool = False  # read as runs of format 1 were, which have no flag for it
    timeframe: str | None = None
    ticker: str | None = None
    exchange: str | None = None
    data_dir: str | None = None
    instrument_columns: InstrumentColumns = NO_COLUMNS  # which has no flag, and is not stored

    def __post_init__(self) -> None:
        for field in fields(DataOptions):
            value = getattr(self, field.name)
            if field.default is NO_COLUMNS:
                continue
            if field.default is False:
                sound, wanted = isinstance(value, bool), "True or False"
            elif field.name == "columns":
                wanted = "a mapping such as {'close': 'Last', 'volume': 6}"
                sound = value is None or (
                    isinstance(value, Mapping)
                    and all(isinstance(column, str | int) for column in value.values())
                )
            else:
                sound, wanted = isinstance(value, str | None), "text"
            if not sound:
                raise InputError(f"{field.name} must be {wanted}, but it is {value!r}.")
        if self.legacy and (self.stamps or self.symbol or self.session_close):
            raise InputError(
                "A run of format 1 keeps its own reading of the bars, so --stamps, --symbol and "
                "--session-close do not apply to it. Search again, or backtest its best.json with "
                "--params."
            )
        if self.dates not in (None, *DATE_ORDERS):
            raise InputError(
                f"--dates must be day-first, month-first or year-first, not {self.dates!r}."
            )
        if self.decimal not in (None, *DECIMALS):
            raise InputError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        for role in self.columns or ():
            if role not in ROLES:
                raise InputError(f"--columns cannot map {role!r}. {suggest(str(role), ROLES)}")
        self.bar_length()
        self.session()
        for value in _by_symbol(self.stamps).values():
            if value not in STAMPS:
                raise InputError(
                    f"--stamps must be open or close, not {value!r}. For a second symbol that "
                    "differs, add its name, as in --stamps close,btc=open."
                )

    def for_second_symbol(self, name: str) -> DataOptions:
        """The flags that read bars apply to it too, but it is another ticker in another market."""
        stamps = _by_symbol(self.stamps)
        return replace(
            self,
            stamps=stamps.get(name, stamps.get(None)),
            symbol=_by_symbol(self.symbol).get(name),
            session_close=None,
            timeframe=None,
            instrument_columns=NO_COLUMNS,
        )

    def check_second_symbols(self, names: Collection[str]) -> None:
        for flag, text in (("--stamps", self.stamps), ("--symbol", self.symbol)):
            for name in _by_symbol(text):
                if name is not None and name not in names:
                    raise InputError(
                        f"{flag} names {name!r}, which is no second symbol. {suggest(name, names)}"
                    )

    @property
    def chosen_symbol(self) -> str | None:
        return _by_symbol(self.symbol).get(None)

    @property
    def stamped_at(self) -> str | None:
        return _by_symbol(self.stamps).get(None)

    def bar_length(self) -> int | None:
        try:
            return None if self.timeframe is None else parse_timeframe(self.timeframe)
        except InputError as error:
            raise InputError(f"--timeframe: {error}") from None

    def session(self) -> Session | None:
        try:
            return Session.parse(self.session_close, self.tz) if self.session_close else None
        except InputError as error:
            raise InputError(f"--session-close: {error}") from None

    def given(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        values = asdict(self) | {"instrument_columns": None}
        return {name: value for name, value in values.items() if value}


def _by_symbol(text: str | None) -> dict[str | None, str]:
    """`A,btc=B` as A under None, for the traded bars, and B under the second symbol's name."""
    first, *rest = re.split(r",(?=[^,=]+=)", text or "")  # a ticker may hold =, as CL=F does
    named = {name.strip(): value.strip() for name, _, value in (p.partition("=") for p in rest)}
    return {**({None: first.strip()} if first.strip() else {}), **named}


def parse_columns(text: str) -> dict[str, str | int]:
    """`time=Tag,close=5` as a mapping. A number is a position, and a header may hold commas."""
    mapping: dict[str, str | int] = {}
    for pair in re.split(r",(?=[^,=]*=)", text):
        name, _, column = (part.strip() for part in pair.partition("="))
        name = re.sub("[ -]", "_", name.lower())
        if not name or not column or name in mapping:
            raise InputError(
                f"Cannot read --columns {text!r}. Give each name once, with a header or a "
                "position from 1, such as time=Tag,close=Last,volume=6."
            )
        mapping[name] = int(column) if re.fullmatch("[0-9]{1,6}", column) else column
    return mapping
