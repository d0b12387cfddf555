"""Calendar arithmetic on arrays of times: the grid of bars of one length, and weekdays."""

import numpy as np

from ohlcv.candles import Flags, Integers
from ohlcv.timeframes import DAY, WEEK, months_in

MONDAY = 4 * DAY  # the first after the epoch
FRIDAY, SATURDAY, SUNDAY = 4, 5, 6  # as `weekdays` counts


def bar_starts(times: Integers, length: int) -> Integers:
    """The open of the bar of this length that holds each time. Weeks start on Monday."""
    if months := months_in(length):
        return month_starts(month_numbers(times) // months * months)
    origin = MONDAY if length % WEEK == 0 else 0
    return times - (times - origin) % length


def bar_stops(starts: Integers, length: int) -> Integers:
    """When bars of this length are over. Months count from the first of the month."""
    if months := months_in(length):
        return month_starts(month_numbers(starts) + months)
    return starts + length


def is_multiple(length: int, own: int) -> bool:
    """Whether bars of `own` length fit into those of `length` with nothing left over."""
    if months_in(length) and not months_in(own):
        return DAY % own == 0
    return length % own == 0


def month_numbers(times: Integers) -> Integers:
    return times.astype("datetime64[ns]").astype("datetime64[M]").astype(np.int64)


def month_starts(numbers: Integers) -> Integers:
    return numbers.astype("datetime64[M]").astype("datetime64[ns]").astype(np.int64)


def weekdays(times: Integers) -> Integers:
    """From 0 for Monday to 6 for Sunday."""
    return (times - MONDAY) // DAY % 7


def on_weekend(times: Integers) -> Flags:
    return weekdays(times) >= SATURDAY


def trading_weekdays(dates: Integers) -> Flags:
    """For Monday to Sunday, whether it is among these dates more than rarely."""
    return np.bincount(weekdays(dates), minlength=7) > len(dates) / 20


def most_common(values: Integers) -> int:
    """The least of equally common ones."""
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])
