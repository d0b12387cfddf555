"""How much of a backtest's profit was made at prices that nobody could have traded at."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from backtest.result import Result
from ohlcv.candles import Candles
from ohlcv.instruments import Instrument
from ohlcv.panel import Panel
from ohlcv.quality.prints import Prints, find_prints
from ohlcv.timeframes import format_instant

_ROUNDING = 1e-9
_FOUND: WeakKeyDictionary[Candles, Prints] = WeakKeyDictionary()


@dataclass(frozen=True)
class BadPrints:
    fills: int = 0  # that were at a bad print, or were reached only because of one
    gain: float = 0.0  # in money, over the nearest sound price of their bars, net of losses
    first: str | None = None  # the time of the first


def bad_print_gain(result: Result, candles: Candles) -> BadPrints:
    """`candles` are the bars that were traded: one symbol's, or a portfolio's."""
    if result.symbols:
        raise TypeError("The result of several symbols has no bars of its own")
    members = candles.members if isinstance(candles, Panel) else {None: candles}
    flawed = {name: each for name, each in members.items() if len(_prints(each).bars)}
    if not (flawed and len(result.fills)):
        return BadPrints()
    fills = result.fills
    times = fills["time"].to_numpy("datetime64[ns]").view(np.int64)
    # Few fills are left after this, which keeps a large portfolio cheap.
    suspect = np.concatenate([each.times[_prints(each).bars] for each in flawed.values()])
    rows = np.flatnonzero(np.isin(times, suspect))
    times, symbol = times[rows], np.asarray(fills["symbol"].array[rows])
    side, kind, units, price = (
        np.asarray(fills[name].array[rows]) for name in ("side", "kind", "units", "price")
    )
    bought = np.where((side == "long") == ((kind == "entry") | (kind == "add")), units, -units)

    gains, counted = np.zeros(len(rows)), np.zeros(len(rows), dtype=bool)
    for name, each in flawed.items():
        prints, terms = _prints(each), each.instrument or Instrument()
        own = np.arange(len(rows)) if name is None else np.flatnonzero(symbol == name)
        for direction in (1, -1):
            chosen = prints.rising == (direction > 0)
            if not chosen.any():
                continue
            when = each.times[prints.bars[chosen]]
            at = np.searchsorted(when, times[own]).clip(max=len(when) - 1)
            sound = prints.sound[chosen][at]
            # Slippage alone can carry a fill at a sound price past it, always to its loss.
            slip = sound * result.costs.slippage + terms.slippage_ticks * (terms.tick or 0.0)
            slack = np.where(direction * bought[own] > 0, slip, 0.0) + sound * _ROUNDING
            past = (when[at] == times[own]) & (direction * (price[own] - sound) > slack)
            gains[own[past]] = (bought[own] * terms.multiplier * (sound - price[own]))[past]
            counted[own[past]] = True
    first = format_instant(times[counted].min()) if counted.any() else None
    return BadPrints(int(counted.sum()), float(gains.sum()), first)


def _prints(candles: Candles) -> Prints:
    if candles not in _FOUND:
        _FOUND[candles] = find_prints(candles.columns)
    return _FOUND[candles]
