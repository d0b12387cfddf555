"""Bars on their way to a worker.

Times travel as nanoseconds since 1970, which no zone, unit or daylight-saving change can alter.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ohlcv.candles import Candles, Floats, Integers, Spans, utc_index
from ohlcv.sessions import Session
from optimizer.pool.messages import WorkerError


@dataclass(frozen=True, eq=False)
class Parcel:
    times: Integers
    columns: Mapping[str, Floats]
    bar_length: int
    source: str
    simulated: bool
    others: Mapping[str, Parcel]
    spans: Spans | None
    session: Session | None
    halted: NDArray[np.bool_] | None

    # As the sender sees them.
    rows: int
    zone: str
    fingerprint: str

    @classmethod
    def pack(cls, candles: Candles) -> Parcel:
        return cls(
            candles.times,
            dict(candles.columns),
            candles.bar_length,
            candles.source,
            candles.simulated,
            {name: cls.pack(other) for name, other in candles.others.items()},
            candles.spans,
            candles.session,
            candles.halted,
            rows=len(candles),
            zone=str(utc_index(candles.times[:1]).tz),
            fingerprint=candles.fingerprint,
        )

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(dict(self.columns), index=utc_index(self.times), copy=False)

    def accept(self, frame: pd.DataFrame) -> Candles:
        """The frame as candles, if it is what was sent."""
        index = pd.DatetimeIndex(frame.index)
        # Not Candles.from_frame, which would work out the bar length and the columns anew.
        times = index.to_numpy(dtype="datetime64[ns]").astype(np.int64)
        columns = {str(name): np.array(frame[name], dtype=np.float64) for name in frame.columns}
        others = {name: other.accept(other.frame()) for name, other in self.others.items()}
        candles = Candles(times, columns, self.bar_length, self.source, self.simulated)
        candles = replace(
            candles, others=others, spans=self.spans, session=self.session, halted=self.halted
        )
        for what, arrived, sent in (
            ("number of rows", len(frame), self.rows),
            ("time zone", str(index.tz), self.zone),
            ("fingerprint", candles.fingerprint, self.fingerprint),
        ):
            if arrived != sent:
                raise WorkerError(
                    f"The bars of {self.source} changed on their way to a worker: their {what} "
                    f"is {arrived}, not {sent}. Use one worker, which needs no copy of them."
                )
        return candles
