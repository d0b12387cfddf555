"""Loading a clean CSV, checks included, against pandas and against a tenth of the rows.

Run as `python -m benchmarks.reading [ROWS]`.
"""

import sys
import tempfile
from pathlib import Path
from timeit import repeat

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from ohlcv.loader import load


def measure(rows: int, path: Path) -> float:
    close = (100 * np.exp(np.random.default_rng(0).normal(0, 1e-4, rows).cumsum())).round(4)
    times = np.datetime64("2010-01-01", "s") + 60 * np.arange(rows)
    high, low = (close + 0.05).round(4), (close - 0.05).round(4)
    bars = {"time": times, "open": close, "high": high, "low": low, "close": close}
    csv.write_csv(pa.table({**bars, "volume": np.arange(rows) % 1000}), path)
    ours = min(repeat(lambda: load(path), number=1, repeat=3))
    theirs = min(repeat(lambda: pd.read_csv(path, parse_dates=["time"]), number=1, repeat=3))
    print(f"{rows:,} rows: {ours:.3f} s, {ours / theirs:.2f} times pandas")
    return ours


if __name__ == "__main__":
    rows = int(sys.argv[1]) if sys.argv[1:] else 5_000_000
    with tempfile.TemporaryDirectory() as folder:
        small, large = (measure(count, Path(folder, "bars.csv")) for count in (rows // 10, rows))
    print(f"Ten times the rows take {large / small:.1f} times as long")
