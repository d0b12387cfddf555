"""The `bars` that a strategy's rules are given: columns, times, and indicators of whole bars."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING

from features.errors import at_users_line, unknown_name, user_error
from features.graph.expression import Lines
from features.graph.node import Node, Op
from features.graph.tables import CLOSE_TIME, OPEN_TIME, Hop, Longer, Other, Timeline
from features.indicators import arrays, calendar
from features.other_names import FOR_SERIES
from features.series import (
    Bands,
    Condition,
    Number,
    Series,
    Stochastic,
    around,
    array_call,
    as_series,
    bar_count,
    compute,
    maximum,
    minimum,
    over,
    where,
)
from ohlcv.candles import COLUMNS
from ohlcv.support.errors import by_each_name, suggest
from ohlcv.timeframes import MINUTE, parse_duration, parse_timeframe
from ohlcv.timezones import Session

_MEANINGS = FOR_SERIES | by_each_name(
    {
        name: f"It works on one series: use bars.close.{name}(...)."
        for name in dir(Series)
        if not name.startswith("_")
    }
    | {"time date index": "For the clock, use bars.hour(), bars.weekday() or bars.time_between()."}
)
_OTHERWISE = (
    'A further column of the data is read as bars.column("name"). docs/indicators.md lists the '
    "indicators."
)


class Bars:
    """The bars being traded, as series."""

    _timeline: Timeline = ()

    @property
    def open(self) -> Series:
        return self._column("open")

    @property
    def high(self) -> Series:
        return self._column("high")

    @property
    def low(self) -> Series:
        return self._column("low")

    @property
    def close(self) -> Series:
        return self._column("close")

    @property
    def volume(self) -> Series:
        return self._column("volume")

    @property
    def hl2(self) -> Series:
        """The median price: halfway between the high and the low."""
        return (self.high + self.low) / 2

    @property
    def hlc3(self) -> Series:
        """The typical price: the mean of the high, the low and the close."""
        return (self.high + self.low + self.close) / 3

    @property
    def ohlc4(self) -> Series:
        """The mean of the four prices."""
        return (self.open + self.high + self.low + self.close) / 4

    @property
    def hlcc4(self) -> Series:
        """The weighted close: the mean of the high, the low and twice the close."""
        return (self.high + self.low + 2 * self.close) / 4

    @property
    def true_range(self) -> Series:
        """The bar's range, stretched to the previous close where there is one."""
        return compute(Op.FILL, self._range_from_previous(), self.high - self.low)

    def atr(self, window: Number) -> Series:
        """Wilder's average true range."""
        return over(Op.WILDER, self._range_from_previous(), bar_count(window, "atr"))

    def keltner(self, window: Number, width: Number, atr_window: Number | None = None) -> Bands:
        """The typical price's EMA as `.middle`; `.upper` and `.lower` lie `width` ATRs from it."""
        n = bar_count(window, "keltner")
        atr = self.atr(n if atr_window is None else bar_count(atr_window, "keltner"))
        return around(over(Op.EMA, self.hlc3, n), atr * width)

    def donchian(self, window: Number) -> Bands:
        """The highest high as `.upper`, the lowest low as `.lower`, and `.middle` between."""
        upper, lower = _extremes(self, bar_count(window, "donchian"))
        return Bands(upper, (upper + lower) / 2, lower)

    def stochastic(self, window: Number, smooth: Number = 3, signal: Number = 3) -> Stochastic:
        """The close's smoothed place in the range, from 0 to 100, as `.k`; its mean as `.d`."""
        upper, lower = _extremes(self, bar_count(window, "stochastic"))
        raw = 100 * ((self.close - lower) / (upper - lower))
        k = over(Op.MEAN, raw, bar_count(smooth, "stochastic"))
        return Stochastic(k, over(Op.MEAN, k, bar_count(signal, "stochastic")))

    def williams_r(self, window: Number) -> Series:
        """The close's place in the range of the last `window` bars, from -100 to 0."""
        upper, lower = _extremes(self, bar_count(window, "williams_r"))
        return 100 * ((self.close - upper) / (upper - lower))

    def cci(self, window: Number) -> Series:
        """The commodity channel index."""
        n, price = bar_count(window, "cci", least=2), self.hlc3
        return array_call(arrays.channel_index, price, over(Op.MEAN, price, n), n)

    def adx(self, window: Number) -> Directional:
        """Wilder's directional movement: `.adx`, `.plus_di` and `.minus_di`."""
        n = bar_count(window, "adx", least=2)
        rise, fall = self.high - self.high.ago(1), self.low.ago(1) - self.low
        plus = over(Op.WILDER, where(rise > maximum(fall, 0), rise, 0), n)
        minus = over(Op.WILDER, where(fall > maximum(rise, 0), fall, 0), n)
        strength = over(Op.WILDER, 100 * (abs(plus - minus) / (plus + minus)), n)
        return Directional(strength, 100 * (plus / self.atr(n)), 100 * (minus / self.atr(n)))

    def mfi(self, window: Number) -> Series:
        """The money flow index, from 0 to 100."""
        n, price = bar_count(window, "mfi", least=2), self.hlc3
        flow = price * self.volume * _direction(price)
        inflow, outflow = over(Op.MEAN, maximum(flow, 0), n), over(Op.MEAN, maximum(-flow, 0), n)
        return 100 * (inflow / (inflow + outflow))

    def cmf(self, window: Number) -> Series:
        """Chaikin's money flow, from -1 to 1. A bar with no range adds only its volume."""
        n, span = bar_count(window, "cmf"), self.high - self.low
        place = where(span > 0, ((self.close - self.low) - (self.high - self.close)) / span, 0)
        return over(Op.MEAN, place * self.volume, n) / over(Op.MEAN, self.volume, n)

    def ichimoku(
        self, conversion: Number = 9, base: Number = 26, span: Number = 52, shift: Number = 26
    ) -> Ichimoku:
        """`.conversion` and `.base`, and the cloud at this bar: `.span_a` and `.span_b`.

        The cloud was worked out `shift` bars ago.
        """
        fast, slow, slowest = (
            self.donchian(bar_count(n, "ichimoku")).middle for n in (conversion, base, span)
        )
        back = bar_count(shift, "ichimoku", least=0)
        return Ichimoku(fast, slow, ((fast + slow) / 2).ago(back), slowest.ago(back))

    def pivot_levels(self) -> PivotLevels:
        """The floor traders' `.pivot`, `.r1` to `.r3` and `.s1` to `.s3` of the last closed bar.

        For today's levels from yesterday's prices, take those of `bars.resample("1d")`.
        """
        pivot, high, low = self.hlc3, self.high, self.low
        r1, s1, span = 2 * pivot - low, 2 * pivot - high, high - low
        return PivotLevels(pivot, r1, s1, pivot + span, pivot - span, r1 + span, s1 - span)

    @property
    def obv(self) -> Series:
        """On-balance volume, counted from the first bar of the data."""
        close = self.close
        signs = compute(Op.FILL, _direction(close), close / close)  # 1 on the first bar
        return array_call(arrays.running_total, signs * self.volume)

    def vwap(self, window: Number) -> Series:
        """The typical price's mean over the last `window` bars, weighted by volume."""
        n = bar_count(window, "vwap")
        mean = over(Op.MEAN, self.hlc3 * self.volume, n) / over(Op.MEAN, self.volume, n)
        # Rounding must not put it beside a price that has not moved.
        upper, lower = _extremes(self, n)
        return minimum(maximum(mean, lower), upper)

    def session_vwap(self, tz: str = "UTC", start: str = "00:00") -> Series:
        """The VWAP since the day began, at `start` on the clock of `tz`."""
        zone, since = calendar.checked_zone(tz), calendar.time_of_day(start)
        session = array_call(calendar.session_number, self._time(OPEN_TIME), zone, since)
        price = minimum(maximum(self.hlc3, self.low), self.high)  # exact on a flat bar
        return array_call(arrays.session_mean, price, self.volume, session)

    def supertrend(self, window: Number, width: Number) -> Supertrend:
        """A `.line` that trails the price by `width` ATRs; `.up` holds while it lies below."""
        distance = self.atr(bar_count(window, "supertrend")) * width
        inputs = self.hl2, distance, self.close
        line, trend = (array_call(arrays.supertrend, *inputs, output=place) for place in (0, 1))
        return Supertrend(line, trend > 0)

    def sar(self, step: Number = 0.02, limit: Number = 0.2) -> Series:
        """Wilder's parabolic stop and reverse."""
        speeds = _speed(step, "step"), _speed(limit, "limit")
        return array_call(arrays.parabolic_sar, self.high, self.low, *speeds, lookback=1)

    @property
    def heikin_ashi(self) -> Bars:
        """Heikin-Ashi bars, to read signals from. Orders still fill at the real prices."""
        return HeikinAshi(self)

    def _range_from_previous(self) -> Series:
        previous = self.close.ago(1)
        gap = maximum(abs(self.high - previous), abs(self.low - previous))
        return maximum(self.high - self.low, gap)

    def _column(self, name: str) -> Series:
        return Series(Node(Op.COLUMN, value=name), frozenset(), self._timeline)

    def column(self, name: str) -> Series:
        """Any column of the data, such as a model's score. It must be known by the bar's close."""
        if not isinstance(name, str) or not name or name.startswith("@"):
            raise user_error(f'{name!r} is not a column\'s name. Write bars.column("score").')
        return self._column(name.lower() if name.lower() in COLUMNS else name)

    def resample(
        self,
        length: str,
        *,
        tz: str | None = None,
        offset: str | None = None,
        session_close: str | None = None,
    ) -> Bars:
        """Longer bars, such as "4h" or "1mo". A value shows only once its bar has closed.

        They start at midnight in `tz`, or `offset` after it, or at the `session_close` before.
        With none of these, days are the data's own sessions, or else UTC's. Weeks start on Monday.
        """
        if offset and session_close:
            raise user_error("offset and session_close each say where a day starts. Give only one.")
        with at_users_line():
            duration, shift = parse_timeframe(length), parse_duration(offset) if offset else 0
        if session_close:
            tz = tz or "UTC"
            shift = Session.closing_at(calendar.time_of_day(session_close), tz).start
        return self._beyond(Longer(duration, calendar.checked_zone(tz) if tz else None, shift))

    def other(self, name: str) -> Bars:
        """Another symbol's bars, given as `--with NAME=FILE`. Each shows once it has closed."""
        if self._timeline or not isinstance(name, str) or not name:
            raise user_error('Name the symbol on the traded bars, first: bars.other("btc").')
        return self._beyond(Other(name))

    def hour(self, tz: str = "UTC") -> Series:
        """The hour of the bar's open, from 0 to 23."""
        return self._minutes(tz) // 60

    def minute(self, tz: str = "UTC") -> Series:
        """The minute of the bar's open, from 0 to 59."""
        return self._minutes(tz) // 1 - 60 * self.hour(tz)

    def weekday(self, tz: str = "UTC") -> Series:
        """The day of the bar's open, or a daily bar's trading date: 0 for Monday, 6 for Sunday."""
        return array_call(calendar.weekday, self._time(OPEN_TIME), calendar.checked_zone(tz))

    def month(self, tz: str = "UTC") -> Series:
        """The month of the bar's open, or of a daily bar's trading date, from 1 to 12."""
        return array_call(calendar.month, self._time(OPEN_TIME), calendar.checked_zone(tz))

    def day(self, tz: str = "UTC") -> Series:
        """The day of the month of the bar's open, or of a daily bar's trading date, from 1."""
        return array_call(calendar.day, self._time(OPEN_TIME), calendar.checked_zone(tz))

    def time_between(self, start: str, end: str, *, tz: str = "UTC") -> Condition:
        """The bar opens at or after `start`, and before `end`. The span may cross midnight."""
        first, last = (calendar.time_of_day(time) / MINUTE for time in (start, end))
        after, before = self._minutes(tz) >= first, self._minutes(tz) < last
        return after & before if first <= last else after | before

    def session_ends(self, end: str, *, tz: str = "UTC") -> Condition:
        """As an `exit`, leaves at the open of the last bar before `end`, and bars entries until
        midnight."""
        times = self._time(OPEN_TIME), self._time(CLOSE_TIME)
        zone, since = calendar.checked_zone(tz), calendar.time_of_day(end)
        return array_call(calendar.minutes_to_spare, *times, zone, since) <= 0

    def _minutes(self, tz: str) -> Series:
        return array_call(calendar.since_midnight, self._time(OPEN_TIME), calendar.checked_zone(tz))

    def _time(self, column: Node) -> Series:
        return Series(column, frozenset(), self._timeline)

    def _beyond(self, hop: Hop) -> Bars:
        if type(self) is not Bars:
            raise user_error("Resample the plain bars first, and derive others from those.")
        bars = Bars()
        bars._timeline = (*self._timeline, hop)
        return bars

    if not TYPE_CHECKING:  # a type checker should still see misspelt names

        def __getattr__(self, name):
            if name.startswith("_"):
                raise AttributeError(name)
            if hasattr(Series, name):
                raise user_error(f"{name} works on one series. Say which: bars.close.{name}(...).")
            known = [each for each in dir(type(self)) if not each.startswith("_")]
            remedy = suggest(name, known, _MEANINGS, otherwise=_OTHERWISE)
            raise unknown_name("column or indicator", name, (), remedy=remedy)

        def __getitem__(self, key):
            column = key.lower() if isinstance(key, str) else "close"
            raise user_error(
                f"bars cannot be indexed. Write bars.{column}, and .ago(n) to look back."
            )


class HeikinAshi(Bars):
    """Bars with smoothed prices. Their other columns are the plain bars'."""

    def __init__(self, bars: Bars) -> None:
        self._timeline = bars._timeline
        close = bars.ohlc4
        first = (bars.open + bars.close) / 2
        # Each open lies halfway between the last open and close: Wilder's mean over two bars.
        later = over(Op.WILDER, compute(Op.FILL, close.ago(1), first), as_series(2))
        open_ = compute(Op.FILL, later, first)
        high = maximum(bars.high, maximum(open_, close))
        low = minimum(bars.low, minimum(open_, close))
        self._prices = {"open": open_, "high": high, "low": low, "close": close}

    def _column(self, name: str) -> Series:
        return self._prices[name] if name in self._prices else super()._column(name)


@dataclass(frozen=True, eq=False)
class Directional(Lines):
    adx: Series
    plus_di: Series
    minus_di: Series


@dataclass(frozen=True, eq=False)
class Supertrend(Lines):
    line: Series
    up: Condition


@dataclass(frozen=True, eq=False)
class Ichimoku(Lines):
    conversion: Series
    base: Series
    span_a: Series
    span_b: Series


@dataclass(frozen=True, eq=False)
class PivotLevels(Lines):
    pivot: Series
    r1: Series
    s1: Series
    r2: Series
    s2: Series
    r3: Series
    s3: Series


def _extremes(bars: Bars, n: Series) -> tuple[Series, Series]:
    return bars.high.highest(n), bars.low.lowest(n)


def _direction(price: Series) -> Series:
    return array_call(arrays.direction, price, lookback=1)


def _speed(value: Number, name: str) -> Series:
    speed = as_series(value, f"The {name} of sar")
    if speed._node.varies or (isinstance(value, Real) and not 0 < float(value) <= 1):
        raise user_error(
            f"The {name} of sar must be a parameter, or a number above 0 and up to 1, as in "
            "bars.sar(0.02, 0.2)."
        )
    return speed
