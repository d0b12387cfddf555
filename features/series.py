"""Series and conditions, which build the graph as they combine, and their indicators."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from features.errors import calling_site, user_error
from features.graph.calls import call_table
from features.graph.expression import (
    Expression,
    Lines,
    Parts,
    WindowUse,
    combine,
    refuse_history,
    refuse_trade,
)
from features.graph.node import (
    CLOSE,
    FALSE,
    TRUE,
    Op,
    ago,
    apply,
    const,
    negate,
    reads_open_trade,
    rolling,
)
from features.graph.tables import lift
from features.graph.tracing import note_site
from features.indicators import arrays, cross_section
from features.other_names import FOR_CONDITIONS
from ohlcv.support import limits


class Condition(Expression):
    """True, false or unknown at each bar. Combine conditions with `&`, `|` and `~`."""

    _member = "operation on a condition"
    _meanings = FOR_CONDITIONS

    def __post_init__(self) -> None:
        super().__post_init__()
        note_site(self._node)

    def __and__(self, other: Truth) -> Condition:
        return _condition(Op.AND, self, as_condition(other, "Each side of &"))

    def __or__(self, other: Truth) -> Condition:
        return _condition(Op.OR, self, as_condition(other, "Each side of |"))

    __rand__ = __and__
    __ror__ = __or__

    def __invert__(self) -> Condition:
        return Condition(negate(self._node), self._windows, self._timeline)

    def ago(self, bars: Number) -> Condition:
        """The condition as it stood this many bars earlier."""
        return Condition(*_ago(self, bars))

    def bars_since(self) -> Series:
        """Bars since it last held: 0 while it holds, and missing until it has."""
        return array_call(arrays.bars_since, *_at_each_bar(select(self, 1, 0)))

    def count(self, window: Number) -> Series:
        """On how many of the last `window` bars it held, this one included."""
        n = bar_count(window, "count")
        return compute(Op.FLOOR, over(Op.MEAN, where(self, 1, 0), n) * n + 0.5)

    if not TYPE_CHECKING:

        def _not_a_number(self, *_):
            raise user_error(
                "A condition is not a number, so it cannot be compared or computed with. Combine "
                "conditions with &, | and ~, or make a number of one: where(condition, 1, 0)."
            )

        __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = _not_a_number
        __truediv__ = __rtruediv__ = __lt__ = __le__ = __gt__ = __ge__ = _not_a_number
        __eq__ = __ne__ = _not_a_number


class Series(Expression):
    """A number at each bar, which may be missing. A gene is one that is the same at every bar."""

    def __add__(self, other: Number) -> Series:
        return compute(Op.ADD, self, other)

    def __radd__(self, other: float) -> Series:
        return compute(Op.ADD, other, self)

    def __sub__(self, other: Number) -> Series:
        return compute(Op.SUB, self, other)

    def __rsub__(self, other: float) -> Series:
        return compute(Op.SUB, other, self)

    def __mul__(self, other: Number) -> Series:
        return compute(Op.MUL, self, other)

    def __rmul__(self, other: float) -> Series:
        return compute(Op.MUL, other, self)

    def __truediv__(self, other: Number) -> Series:
        return compute(Op.DIV, self, other)

    def __rtruediv__(self, other: float) -> Series:
        return compute(Op.DIV, other, self)

    def __floordiv__(self, other: Number) -> Series:
        return compute(Op.FLOOR, self / other)

    def __rfloordiv__(self, other: float) -> Series:
        return compute(Op.FLOOR, other / self)

    def __pow__(self, power: float) -> Series:
        if isinstance(power, Real) and power == 0.5:
            return compute(Op.SQRT, self)
        if not isinstance(power, Real) or power not in range(1, 9):
            raise user_error("A power must be 0.5 or a whole number from 1 to 8.")
        return self if power == 1 else self * self ** (int(power) - 1)

    def __neg__(self) -> Series:
        return self * -1

    def __pos__(self) -> Series:
        return self

    def __abs__(self) -> Series:
        return compute(Op.ABS, self)

    def __round__(self, digits: int = 0) -> Series:
        return self.round(digits)

    def __lt__(self, other: Number) -> Condition:
        return _condition(Op.LT, self, as_series(other))

    def __le__(self, other: Number) -> Condition:
        return _condition(Op.LE, self, as_series(other))

    def __gt__(self, other: Number) -> Condition:
        return as_series(other).__lt__(self)

    def __ge__(self, other: Number) -> Condition:
        return as_series(other).__le__(self)

    def __eq__(self, other: Number) -> Condition:  # type: ignore[override]
        return (self <= other) & (self >= other)

    def __ne__(self, other: Number) -> Condition:  # type: ignore[override]
        return ~self.__eq__(other)

    if not TYPE_CHECKING:

        def _not_a_condition(self, *_):
            as_condition(self, "What &, | and ~ work on")

        __and__ = __rand__ = __or__ = __ror__ = __invert__ = _not_a_condition

    def ago(self, bars: Number) -> Series:
        """The value this many bars earlier."""
        return Series(*_ago(self, bars))

    def sma(self, window: Number) -> Series:
        """The mean of the last `window` values, this one included."""
        return over(Op.MEAN, self, bar_count(window, "sma"))

    def highest(self, window: Number) -> Series:
        """The highest of the last `window` values, this one included."""
        return over(Op.HIGHEST, self, bar_count(window, "highest"))

    def lowest(self, window: Number) -> Series:
        """The lowest of the last `window` values, this one included."""
        if self._node.op is Op.AGO:  # shift afterwards, as `rolling` does
            source, shift = self._node.args
            lowest = Series(source, self._windows, self._timeline).lowest(window)
            return Series(ago(lowest._node, shift), lowest._windows, self._timeline)
        return -over(Op.HIGHEST, -self, bar_count(window, "lowest"))

    def std(self, window: Number, *, sample: bool = False) -> Series:
        """The standard deviation of the last `window` values, dividing by their count.

        With `sample` it divides by one less, as pandas does.
        """
        return _deviation(self, bar_count(window, "std", least=2), sample)

    def zscore(self, window: Number, *, sample: bool = False) -> Series:
        """Deviations above the mean of the last `window` values; missing if all are equal."""
        length = bar_count(window, "zscore", least=2)
        return (self - over(Op.MEAN, self, length)) / _deviation(self, length, sample)

    def ema(self, window: Number) -> Series:
        """The exponential mean with weight 2 / (window + 1), started at the first value."""
        return over(Op.EMA, self, bar_count(window, "ema"))

    def rma(self, window: Number) -> Series:
        """Wilder's mean: weight 1 / window, started at the mean of the first `window` values."""
        return over(Op.WILDER, self, bar_count(window, "rma"))

    def rsi(self, window: Number) -> Series:
        """Wilder's relative strength index, from 0 to 100; missing if nothing has moved."""
        length = bar_count(window, "rsi", least=2)
        change = self - self.ago(1)
        gain = over(Op.WILDER, maximum(change, 0), length)
        loss = over(Op.WILDER, maximum(-change, 0), length)
        return 100 * (gain / (gain + loss))

    def stoch_rsi(
        self,
        window: Number,
        stoch_window: Number | None = None,
        smooth: Number = 3,
        signal: Number = 3,
    ) -> Stochastic:
        """The RSI's smoothed place in its own range, from 0 to 100, as `.k`; its mean as `.d`.

        The range is that of the last `stoch_window` bars, or else `window`.
        """
        rsi = self.rsi(bar_count(window, "stoch_rsi", least=2))
        n = bar_count(window if stoch_window is None else stoch_window, "stoch_rsi", least=2)
        lowest = rsi.lowest(n)
        raw = 100 * ((rsi - lowest) / (rsi.highest(n) - lowest))
        k = over(Op.MEAN, raw, bar_count(smooth, "stoch_rsi"))
        return Stochastic(k, over(Op.MEAN, k, bar_count(signal, "stoch_rsi")))

    def wma(self, window: Number) -> Series:
        """The mean with the weights 1 to `window`, the latest value heaviest."""
        return _weighted(self, bar_count(window, "wma"))

    def hma(self, window: Number) -> Series:
        """Hull's moving average."""
        n = bar_count(window, "hma", least=2)
        ahead = 2 * _weighted(self, n // 2) - _weighted(self, n)
        return _weighted(ahead, compute(Op.FLOOR, n.sqrt()))

    def dema(self, window: Number) -> Series:
        """The double exponential mean."""
        n = bar_count(window, "dema")
        once = over(Op.EMA, self, n)
        return 2 * once - over(Op.EMA, once, n)

    def tema(self, window: Number) -> Series:
        """The triple exponential mean."""
        n = bar_count(window, "tema")
        once = over(Op.EMA, self, n)
        twice = over(Op.EMA, once, n)
        return 3 * (once - twice) + over(Op.EMA, twice, n)

    def macd(self, fast: Number, slow: Number, signal: Number) -> Macd:
        """The fast EMA less the slow as `.line`, with `.signal` and `.histogram`."""
        quick = over(Op.EMA, self, bar_count(fast, "macd"))
        line = quick - over(Op.EMA, self, bar_count(slow, "macd"))
        smoothed = over(Op.EMA, line, bar_count(signal, "macd"))
        return Macd(line, smoothed, line - smoothed)

    def bollinger(self, window: Number, width: Number, *, sample: bool = False) -> Bands:
        """The mean as `.middle`; `.upper` and `.lower` lie `width` deviations from it."""
        n = bar_count(window, "bollinger", least=2)
        return around(over(Op.MEAN, self, n), _deviation(self, n, sample) * width)

    def roc(self, window: Number) -> Series:
        """The change over `window` bars, in percent."""
        return 100 * (self / self.ago(bar_count(window, "roc")) - 1)

    def sum(self, window: Number) -> Series:
        """The sum of the last `window` values, this one included."""
        # Not the mean times the window, which would leave sums of whole numbers slightly off.
        n = bar_count(window, "sum")
        return array_call(arrays.total, *_at_each_bar(self), n, lookback=n - 1)

    def slope(self, window: Number) -> Series:
        """The rise per bar of the least-squares line through the last `window` values."""
        n = bar_count(window, "slope", least=2)
        return array_call(arrays.slope, *_at_each_bar(self), n, lookback=n - 1)

    def linreg(self, window: Number, offset: Number = 0) -> Series:
        """The value of the least-squares line through the last `window` values, at this bar.

        `offset` reads the same line that many bars earlier, or if negative, further on.
        """
        n = bar_count(window, "linreg", least=2)
        return over(Op.MEAN, self, n) + self.slope(n) * ((n - 1) / 2 - as_series(offset, "offset"))

    def pivot_high(self, left: Number, right: Number) -> Pivot:
        """A value that none of the `left` before it exceeds, and none of the `right` after reaches.

        `.confirmed` holds `right` bars later, when that is known. `.level` is the latest one.
        """
        return _pivot(self, left, right, "pivot_high")

    def pivot_low(self, left: Number, right: Number) -> Pivot:
        """The mirror image of `pivot_high`."""
        mirrored = _pivot(-self, left, right, "pivot_low")
        return Pivot(mirrored.confirmed, -mirrored.level)

    def correlation(self, other: Series, window: Number) -> Series:
        """Pearson's correlation over the last `window` bars; missing if either is constant."""
        other = as_series(other, "The first argument of correlation")
        n = bar_count(window, "correlation", least=2)
        return array_call(arrays.correlation, *_at_each_bar(self, other), n, lookback=n - 1)

    def value_when(self, condition: Truth) -> Series:
        """The value at the last bar where the condition held; missing until it has."""
        condition = as_condition(condition, "The argument of value_when")
        return array_call(arrays.value_when, *_at_each_bar(self, select(condition, 1, 0)))

    def cross_rank(self) -> Series:
        """Its rank among a portfolio's symbols that have a bar and a value now. 1 is the highest.

        Ties go by name.
        """
        return array_call(cross_section.cross_rank, *_at_each_bar(self._on_traded_bars()))

    def cross_mean(self) -> Series:
        """Its mean over a portfolio's symbols that have a bar and a value now."""
        return array_call(cross_section.cross_mean, *_at_each_bar(self._on_traded_bars()))

    def _on_traded_bars(self) -> Series:
        return Series(lift(self._node, self._timeline, ()), self._windows)

    def abs(self) -> Series:
        """The value without its sign."""
        return compute(Op.ABS, self)

    def log(self) -> Series:
        """The natural logarithm; missing at zero and below."""
        return log(self)

    def exp(self) -> Series:
        """e to the power of the value; missing from 709 on."""
        return exp(self)

    def round(self, digits: int = 0) -> Series:
        """The nearest number with this many decimals, halves up."""
        if not isinstance(digits, Integral) or abs(digits) > 15:
            raise user_error(
                "The digits of round must be a plain whole number from -15 to 15. To round to a "
                "step, write round(x / step) * step."
            )
        scale = 10 ** abs(int(digits))
        if digits:
            return (self * scale).round() / scale if digits > 0 else (self / scale).round() * scale
        # Adding a half first would itself be rounded, and carry a value just below it over.
        below = compute(Op.FLOOR, self)
        return below + select(self - below >= 0.5, 1, 0)

    def fillna(self, value: Number) -> Series:
        """The value, or `value` where it is missing."""
        return select(self <= self, self, value)

    def sqrt(self) -> Series:
        """The square root; missing below zero."""
        return sqrt(self)

    def crosses_above(self, other: Number) -> Condition:
        """Above `other` now, and at or below it one bar earlier."""
        return (self > other) & (self <= other).ago(1)

    def crosses_below(self, other: Number) -> Condition:
        """Below `other` now, and at or above it one bar earlier."""
        return (self < other) & (self >= other).ago(1)


@dataclass(frozen=True, eq=False)
class Bands(Lines):
    upper: Series
    middle: Series
    lower: Series


@dataclass(frozen=True, eq=False)
class Macd(Lines):
    line: Series
    signal: Series
    histogram: Series


@dataclass(frozen=True, eq=False)
class Stochastic(Lines):
    k: Series
    d: Series


@dataclass(frozen=True, eq=False)
class Pivot(Lines):
    confirmed: Condition
    level: Series


Number: TypeAlias = Series | float
Truth: TypeAlias = Condition | bool


def minimum(a: Number, b: Number) -> Series:
    """The lower of two values at each bar; missing if either is."""
    return compute(Op.MIN, a, b)


def maximum(a: Number, b: Number) -> Series:
    """The higher of two values at each bar; missing if either is."""
    return compute(Op.MAX, a, b)


def log(x: Number) -> Series:
    """The natural logarithm; missing at zero and below."""
    return compute(Op.LOG, x)


def exp(x: Number) -> Series:
    """e to the power of x; missing from 709 on."""
    return compute(Op.EXP, x)


def sqrt(x: Number) -> Series:
    """The square root; missing below zero."""
    return compute(Op.SQRT, x)


def where(condition: Truth, then: Number, otherwise: Number) -> Series:
    """One value where a condition is true and another where it is false; missing if unknown."""
    test = as_condition(condition, "The first argument of where()")
    return select(test, then, select(~test, otherwise, float("nan")))


def select(condition: Condition, then: Number, otherwise: Number) -> Series:
    """As `where`, but an unknown condition counts as false."""
    return Series(*_join(Op.SELECT, condition, as_series(then), as_series(otherwise)))


def compute(op: Op, *operands: Number) -> Series:
    return Series(*_join(op, *map(as_series, operands)))


def over(op: Op, source: Series, length: Series) -> Series:
    """A window operation, for a length that came from `bar_count`."""
    refuse_history(source, "A window")
    node = rolling(op, source._node, length._node)
    return Series(node, source._windows | length._windows, source._timeline)


def array_call(
    function: Callable[..., object],
    *inputs: object,
    output: int | None = None,
    lookback: Number = 0,
) -> Series:
    """A series from a `keyed` function of arrays and numbers, which looks only backwards.

    If it returns several arrays, `output` picks one.
    """
    key = vars(function)["key"]
    return Series(*call_table(function, key, inputs, {}, output, as_series(lookback), custom=False))


def around(middle: Series, distance: Series) -> Bands:
    return Bands(middle + distance, middle, middle - distance)


def constant(series: Series) -> float | None:
    """Its value, if it was given as a plain number."""
    value = series._node.value
    return value if isinstance(value, float) else None


def bar_count(value: Number, name: str, *, least: int = 1) -> Series:
    """A window's length: rounded, halves up, and remembered so that its range can be checked."""
    count = as_series(value, f"The number of bars for {name}")
    node = count._node
    if reads_open_trade(node):
        raise user_error(
            f"The number of bars for {name} cannot read `trade`, because it is settled before any "
            "trade opens. Give a number or a parameter, or compare with trade.bars in exit."
        )
    if node.varies:
        raise user_error(
            f"The number of bars for {name} must be the same at every bar. Give a number, a "
            "parameter or arithmetic on parameters, not a series."
        )
    if len(node.genes) > limits.WINDOW_GENES:
        raise user_error(
            f"The number of bars for {name} depends on {len(node.genes)} parameters, and the "
            f"limit is {limits.WINDOW_GENES}. Give it a parameter of its own."
        )
    if (number := constant(count)) is not None:
        node = const(np.floor(number + 0.5))
    else:
        node = apply(Op.FLOOR, apply(Op.ADD, node, const(0.5)))
    return Series(node, count._windows | {WindowUse(node, least, name, calling_site())})


def as_series(value: object, role: str = "This") -> Series:
    if isinstance(value, Series):
        return value
    if isinstance(value, Real) and not isinstance(value, bool):
        return Series(const(float(value)))
    if isinstance(value, Condition | bool):
        raise user_error(
            f"{role} must be a number or a series, but it is a condition. To make a number of "
            "one, use where(condition, 1, 0)."
        )
    raise user_error(
        f"{role} must be a number, a parameter or a series, but it is {_describe(value)}"
    )


def as_condition(value: object, role: str) -> Condition:
    if isinstance(value, Condition):
        return value
    if isinstance(value, bool | np.bool_):
        return Condition(TRUE if value else FALSE)
    if isinstance(value, Series | Real):
        raise user_error(
            f"{role} must be a condition, but it is a number. Compare it with something, and put "
            "each comparison in parentheses: (bars.close > 100) & (bars.volume > 0)."
        )
    raise user_error(f"{role} must be a condition, but it is {_describe(value)}")


def _describe(value: object) -> str:
    """What a misplaced value is, with the remedy where there is a likely one."""
    if isinstance(value, Lines):
        return f"an indicator with several lines. {value._which()}"
    if callable(value):
        return f"a function. Call it, as in {getattr(value, '__name__', 'sma')}(20)."
    if isinstance(value, str):
        return f"the text {value!r}. For a length of time, declare a Duration parameter."
    if hasattr(value, "_domain"):
        return "a parameter's declaration. Declare it in the class body, and use it as self.name."
    if isinstance(value, tuple) and len(value) == 1:
        return "a tuple of one. Remove the comma at the end of the line that defines it."
    if hasattr(value, "__array__"):
        return (
            "an array. The rules never see data: compute it from `bars`, as in bars.close.sma(20)."
        )
    return "None." if value is None else f"a {type(value).__name__}."


def _deviation(x: Series, n: Series, sample: bool) -> Series:
    spread = over(Op.STD, x, n)
    return spread * sqrt(n / (n - 1)) if sample else spread


def _pivot(x: Series, left: Number, right: Number, name: str) -> Pivot:
    before, after = bar_count(left, name), bar_count(right, name, least=0)
    peak = x.ago(after)
    stands = peak > x.highest(maximum(after, 1))
    if not constant(after):  # it may be 0, and then no later bar has a say
        stands |= after < 1
    confirmed = (peak >= x.highest(before).ago(after + 1)) & stands
    return Pivot(confirmed, peak.value_when(confirmed))


def _weighted(x: Series, n: Series) -> Series:
    return array_call(arrays.weighted_mean, *_at_each_bar(x), n, lookback=n - 1)


def _at_each_bar(*inputs: Series) -> list[Series]:
    """The inputs such that a function gets arrays, even of a gene or a constant."""
    timeline = next((x._timeline for x in inputs if x._node.varies), ())
    zeros = Series(CLOSE, frozenset(), timeline) * 0
    return [x if x._node.varies else x + zeros for x in inputs]


def _condition(op: Op, left: Expression, right: Expression) -> Condition:
    return Condition(*_join(op, left, right))


def _ago(source: Expression, bars: Number) -> Parts:
    refuse_trade(source, "An indicator, a cross or .ago")
    count = bar_count(bars, "ago", least=0)
    return ago(source._node, count._node), source._windows | count._windows, source._timeline


def _join(op: Op, *operands: Expression) -> Parts:
    nodes, windows, timeline = combine(*operands)
    return apply(op, *nodes), windows, timeline
