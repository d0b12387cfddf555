"""Each indicator by its definition."""

import math
from bisect import bisect_right
from itertools import groupby

DAY = 86_400 * 10**9


def each(function):
    """A function of values, applied bar by bar: missing in, missing out."""
    return lambda *series: [
        None if None in values else function(*values) for values in zip(*series, strict=True)
    ]


def rolling(function):
    """A function of the last n values: missing unless all are there."""

    def indicator(x, n):
        out, present = [], 0  # how many in a row
        for t, value in enumerate(x):
            present = 0 if value is None else present + 1
            out.append(function(x[t + 1 - n : t + 1]) if present >= n else None)
        return out

    return indicator


def is_constant(window):
    return window[0] == window[-1] and window.count(window[0]) == len(window)


def mean(window):
    return window[0] if is_constant(window) else math.fsum(window) / len(window)


def deviation(window):
    middle = mean(window)
    return math.sqrt(math.fsum([(value - middle) ** 2 for value in window]) / len(window))


def _zscore(window):
    return None if is_constant(window) else (window[-1] - mean(window)) / deviation(window)


def _weighted_mean(window):
    weights = range(1, len(window) + 1)
    weighted = math.fsum(weight * value for weight, value in zip(weights, window, strict=True))
    return window[0] if is_constant(window) else weighted / sum(weights)


sma = rolling(mean)
std = rolling(deviation)
zscore = rolling(_zscore)
highest = rolling(max)
lowest = rolling(min)
total = rolling(math.fsum)
wma = rolling(_weighted_mean)
count = rolling(sum)


def ago(x, n, before=None):
    return [x[t - n] if t >= n else before for t in range(len(x))]


def ema(x, n):
    out, average, seen = [], None, 0
    for value in x:
        if value is not None:
            average = value if seen == 0 else average + 2 / (n + 1) * (value - average)
            seen += 1
        out.append(average if value is not None and seen >= n else None)
    return out


def wilder(x, n):
    out, average, first = [], None, []
    for value in x:
        if value is not None and average is not None:
            average = (average * (n - 1) + value) / n
        elif value is not None:
            first.append(value)
            average = mean(first) if len(first) == n else None
        out.append(None if value is None else average)
    return out


def rsi(x, n):
    gains = wilder(each(lambda now, then: max(now - then, 0.0))(x, ago(x, 1)), n)
    losses = wilder(each(lambda now, then: max(then - now, 0.0))(x, ago(x, 1)), n)
    return each(lambda up, down: 100 * up / (up + down) if up or down else None)(gains, losses)


def true_range(bars):
    previous = ago(bars["close"], 1)
    return [
        high - low if close is None else max(high - low, abs(high - close), abs(low - close))
        for high, low, close in zip(bars["high"], bars["low"], previous, strict=True)
    ]


def atr(bars, n):
    return wilder([None, *true_range(bars)[1:]], n)


def _last_held(condition):
    return [
        next((s for s in range(t, -1, -1) if condition[s]), None) for t in range(len(condition))
    ]


def bars_since(condition):
    return [None if s is None else t - s for t, s in enumerate(_last_held(condition))]


def value_when(x, condition):
    return [None if s is None else x[s] for s in _last_held(condition)]


def two_day_wma(bars, n):
    """The weighted mean of the closes of two-day bars, made of daily ones."""
    rows = zip(bars["time"], bars["close"], strict=True)
    pairs = [(pair, list(days)) for pair, days in groupby(rows, lambda row: row[0] // (2 * DAY))]
    ends = [(pair + 1) * 2 * DAY for pair, _ in pairs]
    return _once_closed(wma([days[-1][1] for _, days in pairs], n), ends, bars)


def peer_ema(bars, n):
    """The exponential mean of the closes of a second symbol, which is daily too."""
    peer = bars["peer"]
    return _once_closed(ema(peer["close"], n), [time + DAY for time in peer["time"]], bars)


def _once_closed(values, ends, bars):
    """At each daily bar, the last of the values whose own bar has ended by its close."""
    return [[None, *values][bisect_right(ends, time + DAY)] for time in bars["time"]]


def both(a, b):
    pairs = zip(a, b, strict=True)
    return [False if False in pair else None if None in pair else True for pair in pairs]


def either(a, b):
    pairs = zip(a, b, strict=True)
    return [True if True in pair else None if None in pair else False for pair in pairs]


def where(condition, then, otherwise):
    rows = zip(condition, then, otherwise, strict=True)
    return [None if test is None else a if test else b for test, a, b in rows]


def crosses_above(a, b):
    return both(each(lambda x, y: x > y)(a, b), ago(each(lambda x, y: x <= y)(a, b), 1))
