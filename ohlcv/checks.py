"""What must hold of any series of bars before an engine may read it."""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from ohlcv.candles import PRICES, Floats, Integers
from ohlcv.clock import format_instant

_MEND = "Correct or remove the row."


class RowError(Exception):
    """A fault in one row. The reader, which knows the source, makes an InputError of it."""

    def __init__(self, position: int, fault: str) -> None:
        super().__init__(fault)
        self.position = position


def check_bars(times: Integers, columns: Mapping[str, Floats]) -> None:
    """Raise RowError at the first row that breaks the first broken rule."""
    for broken, fault in _rules(times, columns):
        if broken.any():
            row, others = int(broken.argmax()), int(broken.sum()) - 1
            text = fault.format(
                time=format_instant(times[row]),
                previous=format_instant(times[row - 1]),
                **{name: float(values[row]) for name, values in columns.items()},
            )
            raise RowError(row, f"{text} Later rows like it: {others:,}." if others else text)


def _rules(
    times: Integers, columns: Mapping[str, Floats]
) -> Iterator[tuple[NDArray[np.bool_], str]]:
    """For each rule, the rows that break it and the words for one of them."""
    yield (
        np.append(False, times[1:] < times[:-1]),
        "{time} follows {previous}. Sort the bars by time, oldest first.",
    )
    yield (
        np.append(False, times[1:] == times[:-1]),
        "the time {time} is a duplicate of the row before. Keep one bar for each time.",
    )
    for name in PRICES:
        prices = columns[name]
        yield np.isnan(prices), f"the {name} at {{time}} is missing. {_MEND}"
        yield (
            (prices <= 0) | np.isinf(prices),
            f"the {name} at {{time}} is {{{name}}}, not a price above zero. {_MEND}",
        )
    high, low = columns["high"], columns["low"]
    yield high < low, "the high {high} at {time} is below the low {low}. " + _MEND
    for name in ("open", "close"):
        yield (
            (columns[name] > high) | (columns[name] < low),
            f"the {name} {{{name}}} at {{time}} is outside the low {{low}} and the high {{high}}. "
            + _MEND,
        )
    if (volume := columns.get("volume")) is not None:
        yield (
            (volume < 0) | np.isinf(volume),
            "the volume at {time} is {volume}, not an amount of zero or more. " + _MEND,
        )
