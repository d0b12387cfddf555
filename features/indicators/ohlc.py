"""The formulas behind the indicators that need several columns."""

from __future__ import annotations

from numbers import Real
from typing import TYPE_CHECKING

from features.custom import hosted
from features.errors import user_error
from features.graph.node import Op
from features.indicators import arrays
from features.indicators.formulas import around
from features.indicators.results import Bands, Directional, Stochastic, Supertrend
from features.series import (
    Number,
    Series,
    as_series,
    bar_count,
    compute,
    maximum,
    minimum,
    over,
    where,
)

if TYPE_CHECKING:
    from features.bars import Bars


def keltner(bars: Bars, window: Number, width: Number, atr_window: Number | None) -> Bands:
    n = bar_count(window, "keltner")
    atr = bars.atr(n if atr_window is None else bar_count(atr_window, "keltner"))
    return around(over(Op.EMA, _typical(bars), n), atr * width)


def donchian(bars: Bars, window: Number) -> Bands:
    upper, lower = _extremes(bars, bar_count(window, "donchian"))
    return Bands(upper, (upper + lower) / 2, lower)


def stochastic(bars: Bars, window: Number, smooth: Number, signal: Number) -> Stochastic:
    upper, lower = _extremes(bars, bar_count(window, "stochastic"))
    raw = 100 * ((bars.close - lower) / (upper - lower))
    k = over(Op.MEAN, raw, bar_count(smooth, "stochastic"))
    return Stochastic(k, over(Op.MEAN, k, bar_count(signal, "stochastic")))


def williams_r(bars: Bars, window: Number) -> Series:
    upper, lower = _extremes(bars, bar_count(window, "williams_r"))
    return 100 * ((bars.close - upper) / (upper - lower))


def cci(bars: Bars, window: Number) -> Series:
    n, price = bar_count(window, "cci", least=2), _typical(bars)
    return hosted(arrays.channel_index, price, over(Op.MEAN, price, n), n)


def adx(bars: Bars, window: Number) -> Directional:
    n = bar_count(window, "adx", least=2)
    rise, fall = bars.high - bars.high.ago(1), bars.low.ago(1) - bars.low
    plus = over(Op.WILDER, where(rise > maximum(fall, 0), rise, 0), n)
    minus = over(Op.WILDER, where(fall > maximum(rise, 0), fall, 0), n)
    strength = over(Op.WILDER, 100 * (abs(plus - minus) / (plus + minus)), n)
    return Directional(strength, 100 * (plus / bars.atr(n)), 100 * (minus / bars.atr(n)))


def mfi(bars: Bars, window: Number) -> Series:
    n, price = bar_count(window, "mfi", least=2), _typical(bars)
    flow = price * bars.volume * _direction(price)
    inflow, outflow = over(Op.MEAN, maximum(flow, 0), n), over(Op.MEAN, maximum(-flow, 0), n)
    return 100 * (inflow / (inflow + outflow))


def obv(bars: Bars) -> Series:
    signs = compute(Op.FILL, _direction(bars.close), bars.close / bars.close)  # 1 on the first bar
    return hosted(arrays.running_total, signs * bars.volume)


def vwap(bars: Bars, window: Number) -> Series:
    n = bar_count(window, "vwap")
    mean = over(Op.MEAN, _typical(bars) * bars.volume, n) / over(Op.MEAN, bars.volume, n)
    # Rounding must not put it beside a price that has not moved.
    upper, lower = _extremes(bars, n)
    return minimum(maximum(mean, lower), upper)


def session_vwap(bars: Bars, session: Series) -> Series:
    price = minimum(maximum(_typical(bars), bars.low), bars.high)  # exact on a bar with no range
    return hosted(arrays.session_mean, price, bars.volume, session)


def supertrend(bars: Bars, window: Number, width: Number) -> Supertrend:
    distance = bars.atr(bar_count(window, "supertrend")) * width
    inputs = (bars.high + bars.low) / 2, distance, bars.close
    line, trend = (hosted(arrays.supertrend, *inputs, output=place) for place in (0, 1))
    return Supertrend(line, trend > 0)


def sar(bars: Bars, step: Number, limit: Number) -> Series:
    speeds = _speed(step, "step"), _speed(limit, "limit")
    return hosted(arrays.parabolic_sar, bars.high, bars.low, *speeds, lookback=1)


def heikin_ashi(bars: Bars) -> dict[str, Series]:
    """The four prices, by name."""
    close = (bars.open + bars.high + bars.low + bars.close) / 4
    first = (bars.open + bars.close) / 2
    # Each open lies halfway between the last open and the last close: Wilder's mean over two bars.
    later = over(Op.WILDER, compute(Op.FILL, close.ago(1), first), as_series(2))
    open_ = compute(Op.FILL, later, first)
    high = maximum(bars.high, maximum(open_, close))
    low = minimum(bars.low, minimum(open_, close))
    return {"open": open_, "high": high, "low": low, "close": close}


def _typical(bars: Bars) -> Series:
    return (bars.high + bars.low + bars.close) / 3


def _extremes(bars: Bars, n: Series) -> tuple[Series, Series]:
    return bars.high.highest(n), bars.low.lowest(n)


def _direction(price: Series) -> Series:
    return hosted(arrays.direction, price, lookback=1)


def _speed(value: Number, name: str) -> Series:
    speed = as_series(value, f"The {name} of sar")
    if speed._node.varies or (isinstance(value, Real) and not 0 < float(value) <= 1):
        raise user_error(
            f"The {name} of sar must be a gene, or a number above 0 and up to 1, as in "
            "bars.sar(0.02, 0.2)."
        )
    return speed
