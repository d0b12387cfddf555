"""What trading costs, and the money that it starts with. These are settings, never genes."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, fields
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from ohlcv.candles import Candles, Floats
from ohlcv.support.errors import InputError
from ohlcv.timeframes import YEAR

BASIS_POINT = 1e-4

_IN_POINTS = "It counts basis points: 5 is 0.05%."
_POINTS = (lambda value: 0 <= value < 10_000, "at least 0 and below 10000", _IN_POINTS)
_RATE = (lambda value: abs(value) <= 1000, "from -1000 to 1000", "It counts percent a year.")
_ALLOWED: dict[str, tuple[Callable[[float], bool], str, str]] = {
    "fee_bp": _POINTS,
    "slippage_bp": _POINTS,
    "maker_fee_bp": (lambda value: -100 <= value < 10_000, "from -100 to below 10000", _IN_POINTS),
    "taker_fee_bp": _POINTS,
    "long_rate_pct": _RATE,
    "short_rate_pct": _RATE,
    "capital": (lambda value: 0 < value < math.inf, "above 0", "It is the money at the start."),
}


@dataclass(frozen=True)
class Costs:
    fee_bp: float = 5.0
    slippage_bp: float = 5.0
    _: KW_ONLY
    maker_fee_bp: float | None = None  # None for `fee_bp`
    taker_fee_bp: float | None = None
    long_rate_pct: float = 0.0
    short_rate_pct: float = 0.0
    capital: float = 10_000.0
    # A stress, not a setting: stops, targets and orders reached inside a bar fill at its close.
    close_fills: bool = field(default=False, repr=False)

    def __post_init__(self) -> None:
        for name, value in self.to_dict().items():
            if value is None and name in ("maker_fee_bp", "taker_fee_bp"):
                continue
            allows, extent, hint = _ALLOWED[name]
            if not isinstance(value, Real) or not allows(float(value)):
                raise InputError(f"{name} must be {extent}, but it is {value!r}. {hint}")

    @property
    def maker_fee(self) -> float:
        return (self.fee_bp if self.maker_fee_bp is None else self.maker_fee_bp) * BASIS_POINT

    @property
    def taker_fee(self) -> float:
        return (self.fee_bp if self.taker_fee_bp is None else self.taker_fee_bp) * BASIS_POINT

    @property
    def slippage(self) -> float:
        return self.slippage_bp * BASIS_POINT

    @property
    def has_rates(self) -> bool:
        return bool(self.long_rate_pct or self.short_rate_pct)

    def rate(self, direction: int) -> float:
        """What holding a side costs, as a fraction of its value a year."""
        return (self.long_rate_pct if direction > 0 else self.short_rate_pct) / 100

    def to_dict(self) -> dict[str, float | None]:
        """The settings as given, so that the same keywords make the same costs."""
        return {each.name: getattr(self, each.name) for each in fields(self) if each.repr}

    def in_force(self) -> dict[str, float]:
        """What a backtest uses. `fee_bp` counts only through the two fees that it stands for."""
        given = self.to_dict()
        del given["fee_bp"]
        return {name: self.fee_bp if value is None else value for name, value in given.items()}

    def describe(self) -> str:
        maker, taker = (self.in_force()[f"{kind}_fee_bp"] for kind in ("maker", "taker"))
        fee = "commission" if maker == taker else f"taker and {maker:g} bp maker commission,"
        text = f"{taker:g} bp {fee} and {self.slippage_bp:g} bp slippage"
        if self.has_rates:
            text += f"; {self.long_rate_pct:g}% a year held long, {self.short_rate_pct:g}% short"
        return text


class Accrual(NamedTuple):
    """The price of one unit, summed over the years from the first bar's open.

    Holding a unit from one moment to another costs the rate times the difference.
    """

    at_open: Floats
    at_close: Floats


def accrual(candles: Candles) -> Accrual:
    spacing = np.diff(candles.times, append=candles.times[-1] + candles.bar_length)
    during = np.minimum(spacing, candles.bar_length)
    if candles.dates is not None:  # a long month, or a day of 25 hours, is all one bar
        during = np.where(spacing <= 1.05 * candles.bar_length, spacing, during)
    steps = np.zeros(2 * len(candles) + 1)
    steps[1::2] = candles.columns["open"] * (during / YEAR)
    steps[2::2] = candles.columns["close"] * ((spacing - during) / YEAR)
    sums = np.cumsum(steps[:-1])
    return Accrual(sums[0::2].copy(), sums[1::2].copy())


def known_spreads(candles: Candles) -> Floats | None:
    """At each close, if the instrument reads them from a column. A missing one is the last known,
    and before any the first."""
    if not ((own := candles.instrument) and isinstance(own.spread, str)):
        return None
    known = pd.Series(candles.columns[own.spread]).ffill().bfill()
    return np.array(known.fillna(0) * (own.spread_unit or 1), np.float64)
