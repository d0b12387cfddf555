"""Which bars a user wants, and how they are to be read."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

from ohlcv.clock import parse_duration
from ohlcv.errors import InputError
from ohlcv.reading import ReadOptions

FILE_OPTIONS = ("tz", "columns", "dates", "decimal", "adjust")
STORE_OPTIONS = ("ticker", "exchange", "data_dir")


@dataclass(frozen=True, kw_only=True)
class DataOptions:
    """Plain values, named for their flags, so that a run can store them as JSON."""

    tz: str | None = None
    columns: Mapping[str, str | int] | None = None
    dates: str | None = None
    decimal: str | None = None
    adjust: bool = False
    repair: bool = False
    timeframe: str | None = None
    ticker: str | None = None
    exchange: str | None = None
    data_dir: str | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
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
        self.for_reading()
        self.bar_length()

    def for_reading(self, extra: tuple[str, ...] = ()) -> ReadOptions:
        return ReadOptions(
            tz=self.tz, columns=self.columns, dates=self.dates, decimal=self.decimal, extra=extra
        )

    def bar_length(self) -> int | None:
        try:
            return None if self.timeframe is None else parse_duration(self.timeframe)
        except InputError as error:
            raise InputError(f"--timeframe: {error}") from None

    def given(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        return {name: value for name, value in asdict(self).items() if value}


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
