"""Giving each symbol its instrument, and what a user must be told about the two together."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from decimal import Decimal
from itertools import chain

import numpy as np
import pandas as pd

from backtest.costs import Costs
from backtest.window import Window, own_windows
from evobt.api.hints import spell
from ohlcv.candles import Candles
from ohlcv.instrument_tables import Instruments
from ohlcv.instruments import Instrument, InstrumentColumns, plain
from ohlcv.loader import RESAMPLED
from ohlcv.panel import Panel, traded_symbols
from ohlcv.quality.terms import check_terms, point_of, unused_spread
from ohlcv.support.notices import grouping, name_some, notify
from strategy.rules import Rules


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


def note_default_rates(symbols: Mapping[str, Candles], costs: Costs) -> None:
    """Whoever gives a broker's costs seldom means to pay the default ones as well."""
    traded = traded_symbols(symbols).values()
    first = next((each for each in traded if each.instrument and each.instrument.has_costs), None)
    if first is None:
        return
    fee = costs.fee_bp == Costs.fee_bp and None in (costs.maker_fee_bp, costs.taker_fee_bp)
    at_default = {"fee_bp": fee, "slippage_bp": costs.slippage_bp == Costs.slippage_bp}
    if not (names := [name for name, unset in at_default.items() if unset]):
        return
    words = {"fee_bp": "commission", "slippage_bp": "slippage"}
    rates = " and ".join(f"{getattr(costs, name):g} bp {words[name]}" for name in names)
    amount = sum(getattr(costs, name) for name in names) * 1e-4 * first.columns["close"][-1]
    notify(
        f"The instrument of {first.source} has its own costs, and a fill also pays the default "
        f"{rates}: {plain(float(f'{amount:.2g}'))} in price. To pay only the instrument's, "
        f"give {' and '.join(spell(name, 0) for name in names)}."
    )


def note_large_lots(
    rules: Rules, symbols: Mapping[str, Candles], windows: Mapping[str, Window], capital: float
) -> None:
    """Say where the capital does not reach to one lot at the usual price."""
    if not rules.has_instruments:
        return
    sides, slots = rules.sides, rules.slots(rules.values_of(rules.defaults))
    levered = any(side.given_leverage for side in sides)
    sized = any(side.given_size or side.units for side in sides)
    found: dict[str, str] = {}
    for name, candles in symbols.items():
        for symbol, (own, value) in _lots(name, candles, windows[name]).items():
            tied = value * (own.margin or (0 if levered else 1))
            if not sized and value > capital / slots:
                share = "the equity" if slots == 1 else f"1/{slots} of the equity"
                found[symbol] = (
                    f"worth {value:,.0f}, and with no size an entry buys only {share}. Raise "
                    f"{spell('capital')}, or give the side units, or a size and a max_leverage"
                )
            elif tied > capital:
                margin = "" if own.margin else ", or give the instrument's margin"
                remedy = f"Raise {spell('capital')}{margin}"
                found[symbol] = f"worth {value:,.0f}, and ties up {tied:,.0f}. {remedy}"
    if found:
        first, why = next(iter(found.items()))
        notify(
            f"A capital of {capital:,.12g} is too small to trade {name_some(list(found))} on most "
            f"bars. One lot of {first} is usually {why}."
        )


def _lots(name: str, candles: Candles, window: Window) -> dict[str, tuple[Instrument, float]]:
    """Each symbol that trades in lots, with what one is worth at the median close."""
    if isinstance(candles, Panel):
        each = ((n, candles.members[n], own) for n, own in own_windows(candles, window).items())
        return {key: lot for member in each for key, lot in _lots(*member).items()}
    own, closes = candles.instrument, candles.columns["close"][window.first : window.last + 1]
    if not (own and own.lot and len(closes)):
        return {}
    return {name: (own, own.lot * own.multiplier * float(np.median(closes)))}


def note_unused_spread(candles: Candles) -> None:
    if not (found := unused_spread(candles)):
        return
    (header, in_points), own = found, candles.instrument
    unused = f"{candles.source} has the column {header!r}, which is not used."
    if not in_points:
        notify(f"{unused} If it is the spread in price, pay it with {spell('spread', header)}.")
    elif not (own and own.spread):
        point = point_of(candles)
        notify(
            f"{unused} It counts MetaTrader's points. To pay it, give {spell('spread', header)} "
            f"with {spell('spread_unit', point and Decimal(plain(point)))}."
        )


def note_resampled_funding(frame: pd.DataFrame, columns: InstrumentColumns) -> None:
    for name in columns.fundings:
        if name in frame.attrs.get(RESAMPLED, ()):
            notify(
                f"If load(timeframe=) made longer bars, the funding column {name!r} holds only "
                "each one's last rate, and the rest goes unpaid. Give each row the sum of the "
                "rates since the open before, under another name."
            )
