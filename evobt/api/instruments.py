"""Giving each symbol its instrument, and what a user must be told about the two together."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import chain

import pandas as pd

from evobt.api.hints import spell
from ohlcv.candles import Candles
from ohlcv.instrument_tables import Instruments
from ohlcv.instruments import InstrumentColumns
from ohlcv.loader import RESAMPLED
from ohlcv.quality.terms import check_terms, unused_spread
from ohlcv.support.notices import grouping, notify


def attach_instruments(
    symbols: Mapping[str, Candles], instruments: Instruments, read: Collection[str]
) -> dict[str, Candles]:
    """A symbol keeps the columns that its rules `read` and its own instrument's, and no others."""
    if not instruments:
        return dict(symbols)
    attached, offered = {}, {*chain(*instruments.columns)}
    with grouping({name: each.source for name, each in symbols.items()}) as about:
        for name, own in instruments.of(symbols).items():
            candles, idle = symbols[name], offered - {*read, *(own.columns if own else ())}
            if own:
                with about(name):
                    check_terms(candles, own)
            columns = {key: each for key, each in candles.columns.items() if key not in idle}
            attached[name] = replace(candles, columns=columns, instrument=own)
    return attached


def note_unused_spread(candles: Candles) -> None:
    if not (found := unused_spread(candles)):
        return
    (header, in_points), own = found, candles.instrument
    unused = f"{candles.source} has the column {header!r}, which is not used."
    if not in_points:
        notify(
            f"{unused} If it is the spread in price, pay it with {spell('spread', header)} in "
            f"place of {spell('slippage_bp')}."
        )
    elif not (own and own.spread):
        notify(
            f"{unused} It counts MetaTrader's points. To pay a spread, give it in price, as in "
            f"{spell('spread', 0.0001)}."
        )


def note_resampled_funding(frame: pd.DataFrame, columns: InstrumentColumns) -> None:
    for name in columns.fundings:
        if name in frame.attrs.get(RESAMPLED, ()):
            notify(
                f"If load(timeframe=) made longer bars, the funding column {name!r} holds only "
                "each one's last rate, and the rest goes unpaid. Give each row the sum of the "
                "rates since the open before, under another name."
            )
