"""What every provider of bars has in common: pages of bars, and bounded retries."""

import math
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from time import sleep
from typing import Any, Protocol, TypeVar

import pandas as pd

from ohlcv.download.cache import bar_frame
from ohlcv.download.ranges import MILLISECOND, TimeRange
from ohlcv.support.errors import InputError, NoResultError

T = TypeVar("T")

_FAULT_WAITS = (1.0, 2.0, 4.0, 8.0)
_LIMIT_WAITS = (5.0, 15.0, 45.0, 60.0)  # the first three outlast a limit by the minute
_LONGEST_WAIT = 120.0

# How to wait between tries, for a caller that has no Ctrl-C to cut that short.
sleeper: ContextVar[Callable[[float], None]] = ContextVar("sleeper")


class TransientError(Exception):
    """A failure that may be gone at the next try."""

    def __init__(self, cause: str, *, remedy: str = "Try again later.") -> None:
        super().__init__(cause)
        self.remedy = remedy


class RateLimitError(TransientError):
    def __init__(self, retry_after: str | None) -> None:
        super().__init__("its limit on requests was reached")
        self.seconds = float(retry_after) if retry_after and retry_after.isdecimal() else None


class NotInPlanError(InputError):
    """The provider keeps these dates from this account, but may serve others."""


@dataclass(frozen=True)
class Profile:
    """What decides whether a bar is finished, and whether an absent one is missing."""

    max_gap: int  # this long without a bar is a closed or idle market, not withheld history
    publish_delay: int  # bars may still be published this long after their time
    lag: int = 0  # a bar may still change this long after its close
    adjusts_splits: bool = False  # a split rewrites the earlier prices
    drops_history: bool = False  # it may have dropped its older bars, up to any hour
    hint: str = ""  # why less may come than was asked for


class Provider(Protocol):
    name: str

    @property
    def profile(self) -> Profile:
        """Its `hint` may get more exact as pages come."""

    def pages(self, period: TimeRange) -> Iterator[pd.DataFrame]:
        """The range's bars, oldest first. A page may be empty, or reach outside the range."""

    def close(self) -> None: ...


def with_retries(name: str, attempt: Callable[[], T], say: Callable[[str], None]) -> T:
    """The attempt's result. Rate limits and other faults each have their own retries."""
    from tenacity import Retrying, retry_if_exception_type

    faults, limits = iter(_FAULT_WAITS), iter(_LIMIT_WAITS)

    def wait(state: Any) -> float:
        failure = state.outcome.exception()
        limited = isinstance(failure, RateLimitError)
        seconds = next(limits if limited else faults, None)
        if seconds and limited and failure.seconds is not None:
            seconds = max(failure.seconds, 1.0)
        if seconds is None or seconds > _LONGEST_WAIT:
            raise NoResultError(f"Gave up on {name}: {failure}. {failure.remedy}")
        say(f"{name}: {failure}. Waiting {seconds:g} s to try again.")
        return seconds

    retry = retry_if_exception_type(TransientError)
    return Retrying(retry=retry, wait=wait, sleep=sleeper.get(sleep))(attempt)


def blocked(name: str, said: str) -> InputError:
    return InputError(
        f"{name} refused access ({said}). It may not serve your country or network. Choose "
        "another source with --exchange."
    )


def read_rows(rows: Any, keys: tuple[Any, ...]) -> pd.DataFrame:
    """A reply's bars. `keys` find the time in milliseconds, the four prices and the volume."""
    stamp, *prices, volume = keys
    try:
        if not isinstance(rows, list):
            raise TypeError
        times = [int(row[stamp]) * MILLISECOND for row in rows]
        values = [[float(row[key]) for key in prices] for row in rows]
        if not all(math.isfinite(price) for bar in values for price in bar):
            raise ValueError
        for bar, row in zip(values, rows, strict=True):
            amount = row.get(volume) if isinstance(row, dict) else row[volume]
            bar.append(math.nan if amount is None else float(amount))  # an index has no volume
        bars = bar_frame(times, values)
    except (TypeError, ValueError, LookupError, OverflowError):
        raise TransientError("its reply held malformed bars") from None
    return bars.loc[~bars.index.duplicated(keep="last")].sort_index()


def brief(text: object) -> str:
    """A server's words, cut to fit in a message."""
    words = " ".join(str(text).split())
    return (words if len(words) <= 200 else f"{words[:200]}...").rstrip(".")
