"""The compiled loops behind `features.indicators.arrays`. Importing this module imports numba.

Each fills the arrays that come last among its arguments. The windows work as the engines' do: every
window holds an anchor, a bar whose position is a multiple of its length, and sums run outwards from
there. No sum is ever subtracted from, so a value that has left the window leaves no trace.
"""

import math
from collections.abc import Callable
from typing import Any

from numba import njit

from features.indicators.jit import keep_compiled
from ohlcv.candles import Floats

NAN = math.nan


def _compiled(**options: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return lambda loop: keep_compiled(njit(loop, nogil=True, error_model="numpy", **options))


@_compiled()
def total(x: Floats, n: int, out: Floats) -> None:
    for anchor in range(0, len(x), n):
        end = min(anchor + n, len(x))
        so_far = 0.0
        for t in range(anchor, end):
            so_far += x[t]
            out[t] = so_far
        so_far = 0.0
        for i in range(anchor - 1, max(anchor - n, -1), -1):
            so_far += x[i]
            if i + n - 1 < end:
                out[i + n - 1] += so_far
    for t in range(min(n - 1, len(x))):
        out[t] = NAN


@_compiled()
def ramp(x: Floats, n: int, first: float, divisor: float, share: float, out: Floats) -> None:
    """The window's values with the weights `first`, `first + 1` and so on, over `divisor`.

    `share` is what a window of ones gives. Only distances from the anchor's value are summed, so a
    constant window gives exactly that share of its value.
    """
    for anchor in range(0, len(x), n):
        end, level = min(anchor + n, len(x)), x[anchor]
        plain = moment = 0.0
        for i in range(anchor, anchor - n, -1):
            distance = x[i] - level if i >= 0 else NAN
            plain += distance
            moment += (i - anchor) * distance
            if i + n - 1 < end:
                out[i + n - 1] = moment + (first + anchor - i) * plain
        plain = moment = 0.0
        for t in range(anchor, end):
            distance = x[t] - level
            plain += distance
            moment += (t - anchor) * distance
            weighted = out[t] + moment + (first + n - 1 + anchor - t) * plain
            out[t] = share * level + weighted / divisor


@_compiled()
def correlation(x: Floats, y: Floats, n: int, before: Floats, out: Floats) -> None:
    """`before` is room for five sums, for each number of bars that can precede the anchor."""
    for anchor in range(0, len(x), n):
        sx = sy = sxx = syy = sxy = 0.0
        for back in range(n):
            dx = x[anchor - back] - x[anchor] if back <= anchor else NAN
            dy = y[anchor - back] - y[anchor] if back <= anchor else NAN
            sx, sy, sxx, syy, sxy = sx + dx, sy + dy, sxx + dx * dx, syy + dy * dy, sxy + dx * dy
            before[back, 0], before[back, 1] = sx, sy
            before[back, 2], before[back, 3], before[back, 4] = sxx, syy, sxy
        sx = sy = sxx = syy = sxy = 0.0
        for t in range(anchor, min(anchor + n, len(x))):
            dx, dy = x[t] - x[anchor], y[t] - y[anchor]
            sx, sy, sxx, syy, sxy = sx + dx, sy + dy, sxx + dx * dx, syy + dy * dy, sxy + dx * dy
            back = n - 1 - (t - anchor)
            all_x, all_y = sx + before[back, 0], sy + before[back, 1]
            spread_x = sxx + before[back, 2] - all_x * all_x / n
            spread_y = syy + before[back, 3] - all_y * all_y / n
            if spread_x > 0 and spread_y > 0:
                shared = sxy + before[back, 4] - all_x * all_y / n
                out[t] = max(-1.0, min(1.0, shared / (math.sqrt(spread_x) * math.sqrt(spread_y))))
            else:
                out[t] = NAN


@_compiled(fastmath={"reassoc"})  # lets the sum be vectorized; missing values still count
def mean_deviation(x: Floats, mean: Floats, n: int, out: Floats) -> None:
    for t in range(min(n - 1, len(x))):
        out[t] = NAN
    for t in range(n - 1, len(x)):
        window, middle, distances = x[t - n + 1 : t + 1], mean[t], 0.0
        for i in range(n):
            distances += abs(window[i] - middle)
        out[t] = distances / n


@_compiled()
def session_mean(x: Floats, weights: Floats, session: Floats, out: Floats) -> None:
    """Updated as a mean, and not as two sums, so that a constant price gives exactly itself."""
    mean = weight = 0.0
    for t in range(len(x)):
        if t == 0 or session[t] != session[t - 1]:
            mean = weight = 0.0
        if math.isnan(x[t] + weights[t] + session[t]):
            weight = NAN
        elif weights[t] != 0:
            weight += weights[t]
            mean += (x[t] - mean) * (weights[t] / weight)
        out[t] = mean if weight > 0 else NAN


@_compiled()
def supertrend(middle: Floats, distance: Floats, close: Floats, line: Floats, side: Floats) -> None:
    upper, lower, previous, up = math.inf, -math.inf, NAN, True
    for t in range(len(close)):
        if math.isnan(middle[t] + distance[t] + close[t]):
            line[t] = side[t] = NAN
            continue
        # A band only moves towards the price, until a close has crossed it.
        above, below, price = middle[t] + distance[t], middle[t] - distance[t], close[t]
        # As minima and maxima, which need no branch: whether a band moves cannot be foreseen.
        upper = above if previous > upper else min(upper, above)
        lower = below if previous < lower else max(lower, below)
        if not math.isnan(previous):
            up = price >= lower if up else price > upper
        line[t], side[t], previous = lower if up else upper, 1.0 if up else -1.0, close[t]


@_compiled()
def parabolic(high: Floats, low: Floats, step: float, limit: float, out: Floats) -> None:
    """Written for a rising trend. A falling one is the same with every price negated."""
    seen, sign, speed = 0, 1.0, min(step, limit)
    stop = extreme = last_high = last_low = NAN
    for t in range(len(high)):
        out[t] = NAN
        if math.isnan(high[t] + low[t] + step + limit):
            continue
        seen += 1
        if seen == 2:
            falls = last_low - low[t] > max(high[t] - last_high, 0.0)
            sign, stop, extreme = (-1.0, -last_high, -low[t]) if falls else (1.0, last_low, high[t])
            last_high, last_low = high[t], low[t]
        if seen >= 2:
            top, bottom = max(high[t], last_high), min(low[t], last_low)
            if (low[t] if sign > 0 else -high[t]) <= stop:
                stop = -max(extreme, top if sign > 0 else -bottom)
                sign, speed = -sign, min(step, limit)
                extreme = high[t] if sign > 0 else -low[t]
            elif (reached := high[t] if sign > 0 else -low[t]) > extreme:
                extreme, speed = reached, min(speed + step, limit)
            out[t] = sign * stop
            stop = min(stop + speed * (extreme - stop), bottom if sign > 0 else -top)
        last_high, last_low = high[t], low[t]
