"""What `load` learnt of its bars' times, kept in the frame's `attrs` for when it is used as data.

An index in UTC has lost the file's zone, and what the user said of its stamps and sessions.
"""

import base64
import json
import zlib
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from ohlcv.candles import Candles, Integers, Spans
from ohlcv.times.stamps import Timing
from ohlcv.timezones import Session

KEY = "timing"


def encode_timing(candles: Candles) -> str:
    """As one text, because pandas copies `attrs` at every step, and writes them as JSON."""

    def encode(spans: Spans | None) -> dict[str, Any] | None:
        if spans is None:
            return None
        parts = vars(spans) | {"or_else": encode(spans.or_else)}
        return {
            name: _packed(each - candles.times) if isinstance(each, np.ndarray) else each
            for name, each in parts.items()
        }

    return json.dumps(
        {
            "bar_length": candles.bar_length,
            "steps": _packed(np.diff(candles.times, prepend=0)),
            "session": candles.session and asdict(candles.session),
            "spans": encode(candles.spans),
        }
    )


def decode_timing(text: str, found: Timing, times: Integers) -> Timing | None:
    """The timing that `load` had, unless the frame has since been given other times."""
    kept = json.loads(text)
    loaded = _unpacked(kept["steps"]).cumsum()
    bars = np.searchsorted(loaded, times).clip(max=len(loaded) - 1)
    # pandas hands `attrs` on to a resampled frame too.
    if found.bar_length > kept["bar_length"] or not np.array_equal(loaded[bars], times):
        return None

    def read(parts: dict[str, Any] | None) -> Spans | None:
        if parts is None:
            return None
        values: dict[str, Any] = {
            name: times + _unpacked(each)[bars] if isinstance(each, str) else each
            for name, each in parts.items()
        }
        values["or_else"] = read(parts["or_else"])
        return Spans(**values)

    session = kept["session"] and Session(**kept["session"])
    length, spans = kept["bar_length"], read(kept["spans"])
    return replace(
        found, times=times, bar_length=length, spans=spans, session=session, evidence=None
    )


def _packed(values: Integers) -> str:
    return base64.b64encode(zlib.compress(values.astype("<i8").tobytes(), 1)).decode()


def _unpacked(text: str) -> Integers:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), "<i8").astype(np.int64)
