"""What is known of how a source's times were written, and what is made of them."""

from dataclasses import dataclass
from datetime import tzinfo

from ohlcv.candles import Integers, Spans
from ohlcv.timezones import Session


@dataclass(frozen=True, kw_only=True)
class Stamps:
    at: str | None = None  # "open" or "close", if the user said, or evobt made the bars
    closes_because: str | None = None  # what in the header shows that they are closes
    named_opens: bool = False  # as by "Open time", which pandas keeps when it makes weeks
    zone: tzinfo | None = None  # in which they were written, unless that is UTC
    dates_only: bool = False  # they were written with no time of day
    tz: str | None = None  # the zone that the user named
    session: Session | None = None  # likewise


@dataclass(frozen=True, eq=False)
class Timing:
    times: Integers
    bar_length: int
    spans: Spans | None
    overlaps: Integers  # the bars that begin inside the one before
    at: str  # "open" or "close": what the stamps were taken for
    evidence: str | None = None  # why, if they are closes and the user did not say
    session: Session | None = None
