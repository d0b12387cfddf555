"""The formulas behind the indicators of one series or one condition."""

from features.custom import hosted
from features.graph.node import Node, Op
from features.indicators import arrays
from features.indicators.results import Bands, Macd
from features.series import Condition, Number, Series, bar_count, compute, over, select, where


def wma(x: Series, window: Number) -> Series:
    return _weighted(x, bar_count(window, "wma"))


def hma(x: Series, window: Number) -> Series:
    n = bar_count(window, "hma", least=2)
    ahead = 2 * _weighted(x, n // 2) - _weighted(x, n)
    return _weighted(ahead, compute(Op.FLOOR, n.sqrt()))


def dema(x: Series, window: Number) -> Series:
    n = bar_count(window, "dema")
    once = over(Op.EMA, x, n)
    return 2 * once - over(Op.EMA, once, n)


def tema(x: Series, window: Number) -> Series:
    n = bar_count(window, "tema")
    once = over(Op.EMA, x, n)
    twice = over(Op.EMA, once, n)
    return 3 * (once - twice) + over(Op.EMA, twice, n)


def macd(x: Series, fast: Number, slow: Number, signal: Number) -> Macd:
    line = over(Op.EMA, x, bar_count(fast, "macd")) - over(Op.EMA, x, bar_count(slow, "macd"))
    smoothed = over(Op.EMA, line, bar_count(signal, "macd"))
    return Macd(line, smoothed, line - smoothed)


def bollinger(x: Series, window: Number, width: Number) -> Bands:
    n = bar_count(window, "bollinger", least=2)
    return around(over(Op.MEAN, x, n), over(Op.STD, x, n) * width)


def around(middle: Series, distance: Series) -> Bands:
    return Bands(middle + distance, middle, middle - distance)


def roc(x: Series, window: Number) -> Series:
    return 100 * (x / x.ago(bar_count(window, "roc")) - 1)


def total(x: Series, window: Number) -> Series:
    # Not the mean times the window, which would leave sums of whole numbers slightly off.
    n = bar_count(window, "sum")
    return hosted(arrays.total, *_at_each_bar(x), n, lookback=n - 1)


def slope(x: Series, window: Number) -> Series:
    n = bar_count(window, "slope", least=2)
    return hosted(arrays.slope, *_at_each_bar(x), n, lookback=n - 1)


def correlation(x: Series, y: Series, window: Number) -> Series:
    n = bar_count(window, "correlation", least=2)
    return hosted(arrays.correlation, *_at_each_bar(x, y), n, lookback=n - 1)


def value_when(x: Series, condition: Condition) -> Series:
    return hosted(arrays.value_when, *_at_each_bar(x, select(condition, 1, 0)))


def bars_since(condition: Condition) -> Series:
    return hosted(arrays.bars_since, *_at_each_bar(select(condition, 1, 0)))


def count(condition: Condition, window: Number) -> Series:
    n = bar_count(window, "count")
    return compute(Op.FLOOR, over(Op.MEAN, where(condition, 1, 0), n) * n + 0.5)


def _weighted(x: Series, n: Series) -> Series:
    return hosted(arrays.weighted_mean, *_at_each_bar(x), n, lookback=n - 1)


def _at_each_bar(*inputs: Series) -> list[Series]:
    """The inputs such that a function gets arrays, even of a gene or a constant."""
    timeline = next((x._timeline for x in inputs if x._node.varies), ())
    zeros = Series(Node(Op.COLUMN, value="close"), frozenset(), timeline) * 0
    return [x if x._node.varies else x + zeros for x in inputs]
