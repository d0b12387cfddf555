"""The `bars` that a strategy's rules are given: columns, and indicators that need several."""

from __future__ import annotations

from typing import TYPE_CHECKING

from features.custom import hosted
from features.errors import unknown_name, user_error
from features.graph.node import Node, Op
from features.graph.tables import CLOSE_TIME, OPEN_TIME, Hop, Longer, Other, Timeline
from features.indicators import calendar as clock
from features.indicators import ohlc
from features.indicators.results import Bands, Directional, Stochastic, Supertrend
from features.series import Condition, Number, Series, bar_count, compute, maximum, over
from ohlcv.candles import COLUMNS
from ohlcv.support.errors import InputError
from ohlcv.timeframes import MINUTE, parse_duration, parse_timeframe
from ohlcv.timezones import Session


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
    def true_range(self) -> Series:
        """The bar's range, stretched to the previous close where there is one."""
        return compute(Op.FILL, self._range_from_previous(), self.high - self.low)

    def atr(self, window: Number) -> Series:
        """Wilder's average true range."""
        return over(Op.WILDER, self._range_from_previous(), bar_count(window, "atr"))

    def keltner(self, window: Number, width: Number, atr_window: Number | None = None) -> Bands:
        """The typical price's EMA as `.middle`; `.upper` and `.lower` lie `width` ATRs from it."""
        return ohlc.keltner(self, window, width, atr_window)

    def donchian(self, window: Number) -> Bands:
        """The highest high as `.upper`, the lowest low as `.lower`, and `.middle` between."""
        return ohlc.donchian(self, window)

    def stochastic(self, window: Number, smooth: Number = 3, signal: Number = 3) -> Stochastic:
        """The close's smoothed place in the range, from 0 to 100, as `.k`; its mean as `.d`."""
        return ohlc.stochastic(self, window, smooth, signal)

    def williams_r(self, window: Number) -> Series:
        """The close's place in the range of the last `window` bars, from -100 to 0."""
        return ohlc.williams_r(self, window)

    def cci(self, window: Number) -> Series:
        """The commodity channel index."""
        return ohlc.cci(self, window)

    def adx(self, window: Number) -> Directional:
        """Wilder's directional movement: `.adx`, `.plus_di` and `.minus_di`."""
        return ohlc.adx(self, window)

    def mfi(self, window: Number) -> Series:
        """The money flow index, from 0 to 100."""
        return ohlc.mfi(self, window)

    @property
    def obv(self) -> Series:
        """On-balance volume, counted from the first bar of the data."""
        return ohlc.obv(self)

    def vwap(self, window: Number) -> Series:
        """The typical price's mean over the last `window` bars, weighted by volume."""
        return ohlc.vwap(self, window)

    def session_vwap(self, tz: str = "UTC", start: str = "00:00") -> Series:
        """The VWAP since the day began, at `start` on the clock of `tz`."""
        return ohlc.session_vwap(self, self._session(tz, start))

    def supertrend(self, window: Number, width: Number) -> Supertrend:
        """A `.line` that trails the price by `width` ATRs; `.up` holds while it lies below."""
        return ohlc.supertrend(self, window, width)

    def sar(self, step: Number = 0.02, limit: Number = 0.2) -> Series:
        """Wilder's parabolic stop and reverse."""
        return ohlc.sar(self, step, limit)

    @property
    def heikin_ashi(self) -> Bars:
        """Heikin-Ashi bars, to read signals from. Orders still fill at the real prices."""
        return HeikinAshi(self)

    def _range_from_previous(self) -> Series:
        previous = self.close.ago(1)
        reach = maximum(abs(self.high - previous), abs(self.low - previous))
        return maximum(self.high - self.low, reach)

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
        try:
            duration, shift = parse_timeframe(length), parse_duration(offset) if offset else 0
        except InputError as error:
            raise user_error(str(error)) from None
        if session_close:
            tz = tz or "UTC"
            shift = Session.closing_at(clock.time_of_day(session_close), tz).start
        return self._beyond(Longer(duration, clock.checked_zone(tz) if tz else None, shift))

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
        return hosted(clock.weekday, self._time(OPEN_TIME), clock.checked_zone(tz))

    def time_between(self, start: str, end: str, *, tz: str = "UTC") -> Condition:
        """The bar opens at or after `start`, and before `end`. The span may cross midnight."""
        first, last = (clock.time_of_day(time) / MINUTE for time in (start, end))
        after, before = self._minutes(tz) >= first, self._minutes(tz) < last
        return after & before if first <= last else after | before

    def session_ends(self, end: str, *, tz: str = "UTC") -> Condition:
        """As an `exit`, leaves at the open of the last bar before `end`, and bars entries until
        midnight."""
        times = self._time(OPEN_TIME), self._time(CLOSE_TIME)
        zone, since = clock.checked_zone(tz), clock.time_of_day(end)
        return hosted(clock.minutes_to_spare, *times, zone, since) <= 0

    def _session(self, tz: str, start: str) -> Series:
        """A number that is the same for all bars of a day that begins at `start`."""
        zone, since = clock.checked_zone(tz), clock.time_of_day(start)
        return hosted(clock.session_number, self._time(OPEN_TIME), zone, since)

    def _minutes(self, tz: str) -> Series:
        return hosted(clock.since_midnight, self._time(OPEN_TIME), clock.checked_zone(tz))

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
            raise unknown_name("column or indicator", name, dir(type(self)))

        def __getitem__(self, key):
            column = key.lower() if isinstance(key, str) else "close"
            raise user_error(
                f"bars cannot be indexed. Write bars.{column}, and .ago(n) to look back."
            )


class HeikinAshi(Bars):
    """Bars with smoothed prices. Their other columns are the plain bars'."""

    def __init__(self, plain: Bars) -> None:
        self._timeline = plain._timeline
        self._prices = ohlc.heikin_ashi(plain)

    def _column(self, name: str) -> Series:
        return self._prices[name] if name in self._prices else super()._column(name)
