"""From the files and frames that traders have to rows of bars, with how they were understood."""

from ohlcv.reading.values import Origins, Reading, ReadOptions

__all__ = ["Origins", "ReadOptions", "Reading"]
