"""What a strategy computes with: numbers and conditions that build the graph as they combine."""

from __future__ import annotations

from numbers import Real
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from features.errors import calling_site, user_error
from features.graph import node as graph
from features.graph.expression import Expression, WindowUse, refuse_history, together
from features.graph.node import Node, Op
from features.graph.tables import Timeline
from features.graph.tracing import note_site
from features.indicators.results import Bands, Lines, Macd
from ohlcv.support import limits


class Condition(Expression):
    """True, false or unknown at each bar. Combine conditions with `&`, `|` and `~`."""

    _member = "operation on a condition"

    def __init__(
        self, node: Node, windows: frozenset[WindowUse] = frozenset(), timeline: Timeline = ()
    ) -> None:
        super().__init__(node, windows, timeline)
        note_site(node)

    def __and__(self, other: Truth) -> Condition:
        return _condition(Op.AND, self, as_condition(other, "Each side of &"))

    def __or__(self, other: Truth) -> Condition:
        return _condition(Op.OR, self, as_condition(other, "Each side of |"))

    __rand__ = __and__
    __ror__ = __or__

    def __invert__(self) -> Condition:
        return Condition(graph.negate(self._node), self._windows, self._timeline)

    def ago(self, bars: Number) -> Condition:
        """The condition as it stood this many bars earlier."""
        refuse_history(self, "An indicator, a cross or .ago")
        count = bar_count(bars, "ago", least=0)
        return Condition(
            graph.ago(self._node, count._node), self._windows | count._windows, self._timeline
        )

    def bars_since(self) -> Series:
        """Bars since it last held: 0 while it holds, and missing until it has."""
        from features.indicators import formulas

        return formulas.bars_since(self)

    def count(self, window: Number) -> Series:
        """On how many of the last `window` bars it held, this one included."""
        from features.indicators import formulas

        return formulas.count(self, window)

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
        refuse_history(self, "An indicator, a cross or .ago")
        count = bar_count(bars, "ago", least=0)
        return Series(
            graph.ago(self._node, count._node), self._windows | count._windows, self._timeline
        )

    def sma(self, window: Number) -> Series:
        """The mean of the last `window` values, this one included."""
        return over(Op.MEAN, self, bar_count(window, "sma"))

    def highest(self, window: Number) -> Series:
        """The highest of the last `window` values, this one included."""
        return over(Op.HIGHEST, self, bar_count(window, "highest"))

    def lowest(self, window: Number) -> Series:
        """The lowest of the last `window` values, this one included."""
        if self._node.op is Op.AGO:  # shift afterwards, as `graph.window` does
            source, shift = self._node.args
            lowest = Series(source, self._windows, self._timeline).lowest(window)
            return Series(graph.ago(lowest._node, shift), lowest._windows, self._timeline)
        return -over(Op.HIGHEST, -self, bar_count(window, "lowest"))

    def std(self, window: Number) -> Series:
        """The standard deviation of the last `window` values, dividing by their count."""
        return over(Op.STD, self, bar_count(window, "std", least=2))

    def zscore(self, window: Number) -> Series:
        """Deviations above the mean of the last `window` values; missing if all are equal."""
        length = bar_count(window, "zscore", least=2)
        return (self - over(Op.MEAN, self, length)) / over(Op.STD, self, length)

    def ema(self, window: Number) -> Series:
        """The exponential mean with weight 2 / (window + 1), started at the first value."""
        return over(Op.EMA, self, bar_count(window, "ema"))

    def rsi(self, window: Number) -> Series:
        """Wilder's relative strength index, from 0 to 100; missing if nothing has moved."""
        length = bar_count(window, "rsi", least=2)
        change = self - self.ago(1)
        gain = over(Op.WILDER, maximum(change, 0), length)
        loss = over(Op.WILDER, maximum(-change, 0), length)
        return 100 * (gain / (gain + loss))

    def wma(self, window: Number) -> Series:
        """The mean with the weights 1 to `window`, the latest value heaviest."""
        from features.indicators import formulas

        return formulas.wma(self, window)

    def hma(self, window: Number) -> Series:
        """Hull's moving average."""
        from features.indicators import formulas

        return formulas.hma(self, window)

    def dema(self, window: Number) -> Series:
        """The double exponential mean."""
        from features.indicators import formulas

        return formulas.dema(self, window)

    def tema(self, window: Number) -> Series:
        """The triple exponential mean."""
        from features.indicators import formulas

        return formulas.tema(self, window)

    def macd(self, fast: Number, slow: Number, signal: Number) -> Macd:
        """The fast EMA less the slow as `.line`, with `.signal` and `.histogram`."""
        from features.indicators import formulas

        return formulas.macd(self, fast, slow, signal)

    def bollinger(self, window: Number, width: Number) -> Bands:
        """The mean as `.middle`; `.upper` and `.lower` lie `width` deviations from it."""
        from features.indicators import formulas

        return formulas.bollinger(self, window, width)

    def roc(self, window: Number) -> Series:
        """The change over `window` bars, in percent."""
        from features.indicators import formulas

        return formulas.roc(self, window)

    def sum(self, window: Number) -> Series:
        """The sum of the last `window` values, this one included."""
        from features.indicators import formulas

        return formulas.total(self, window)

    def slope(self, window: Number) -> Series:
        """The rise per bar of the least-squares line through the last `window` values."""
        from features.indicators import formulas

        return formulas.slope(self, window)

    def correlation(self, other: Series, window: Number) -> Series:
        """Pearson's correlation over the last `window` bars; missing if either is constant."""
        from features.indicators import formulas

        other = as_series(other, "The first argument of correlation")
        return formulas.correlation(self, other, window)

    def value_when(self, condition: Truth) -> Series:
        """The value at the last bar where the condition held; missing until it has."""
        from features.indicators import formulas

        return formulas.value_when(self, as_condition(condition, "The argument of value_when"))

    def abs(self) -> Series:
        """The value without its sign."""
        return compute(Op.ABS, self)

    def log(self) -> Series:
        """The natural logarithm; missing at zero and below."""
        return log(self)

    def sqrt(self) -> Series:
        """The square root; missing below zero."""
        return sqrt(self)

    def crosses_above(self, other: Number) -> Condition:
        """Above `other` now, and at or below it one bar earlier."""
        return (self > other) & (self <= other).ago(1)

    def crosses_below(self, other: Number) -> Condition:
        """Below `other` now, and at or above it one bar earlier."""
        return (self < other) & (self >= other).ago(1)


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
    return Series(
        graph.window(op, source._node, length._node),
        source._windows | length._windows,
        source._timeline,
    )


def constant(series: Series) -> float | None:
    """Its value, if it was given as a plain number."""
    value = series._node.value
    return value if isinstance(value, float) else None


def bar_count(value: Number, name: str, *, least: int = 1) -> Series:
    """A window's length: rounded, halves up, and remembered so that its range can be checked."""
    count = as_series(value, f"The number of bars for {name}")
    node = count._node
    if node.reads_trade:
        raise user_error(
            f"The number of bars for {name} cannot read `trade`, because it is settled before any "
            "trade opens. Give a number or a gene, or compare with trade.bars in exit."
        )
    if node.varies:
        raise user_error(
            f"The number of bars for {name} must be the same at every bar. Give a number, a gene "
            "or arithmetic on genes, not a series."
        )
    if len(node.genes) > limits.WINDOW_GENES:
        raise user_error(
            f"The number of bars for {name} depends on {len(node.genes)} genes, and the limit is "
            f"{limits.WINDOW_GENES}. Give it a gene of its own."
        )
    if node.op is Op.CONST and isinstance(node.value, float):
        node = graph.const(np.floor(node.value + 0.5))
    else:
        node = graph.apply(Op.FLOOR, graph.apply(Op.ADD, node, graph.const(0.5)))
    return Series(node, count._windows | {WindowUse(node, least, name, calling_site())})


def as_series(value: object, role: str = "This") -> Series:
    if isinstance(value, Series):
        return value
    if isinstance(value, Real) and not isinstance(value, bool):
        return Series(graph.const(float(value)))
    if isinstance(value, Condition | bool):
        raise user_error(
            f"{role} must be a number or a series, but it is a condition. To make a number of "
            "one, use where(condition, 1, 0)."
        )
    raise user_error(f"{role} must be a number, a gene or a series, but it is {_describe(value)}")


def as_condition(value: object, role: str) -> Condition:
    if isinstance(value, Condition):
        return value
    if isinstance(value, bool | np.bool_):
        return Condition(graph.TRUE if value else graph.FALSE)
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
        return f"the text {value!r}. For a length of time, declare a Duration gene."
    if hasattr(value, "_domain"):
        return "a gene's declaration. Declare it in the class body, and use it as self.name."
    if isinstance(value, tuple) and len(value) == 1:
        return "a tuple of one. Remove the comma at the end of the line that defines it."
    if hasattr(value, "__array__"):
        return (
            "an array. The rules never see data: compute it from `bars`, as in bars.close.sma(20)."
        )
    return "None." if value is None else f"a {type(value).__name__}."


def _condition(op: Op, left: Expression, right: Expression) -> Condition:
    return Condition(*_join(op, left, right))


def _join(op: Op, *operands: Expression) -> tuple[Node, frozenset[WindowUse], Timeline]:
    nodes, windows, timeline = together(*operands)
    return graph.apply(op, *nodes), windows, timeline
