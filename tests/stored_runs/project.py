"""Make a trader's working folder, with the kinds of run and download that evobt stores.

    python -m tests.stored_runs.project /home/trader/evobt

`format-1-project` is this folder as commit 3ae6931 left it. Its runs name the folder in which they
were made, so to a test they are runs that were copied from another machine. All bars are simulated.
"""

import os
import shlex
import sys
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pandas as pd

import evobt
from evobt.cli import main
from tests.ohlcv.download.providers import KEY, Server, hours

STRATEGIES = """from evobt import Float, Int, Long, Strategy


class Trend(Strategy):
    window = Int(3, 10, default=5)
    width = Float(0.5, 2.0, default=1.0)

    def rules(self, bars):
        up = bars.supertrend(self.window, self.width).up
        return Long(enter=up & (bars.close.slope(self.window) > 0), exit=~up)


class Dip(Strategy):
    window = Int(2, 5, default=3)
    hold = Int(1, 3, default=2)

    def rules(self, bars):
        return Long(enter=bars.close <= bars.close.sma(self.window), max_bars=self.hold)


class Weekday(Strategy):
    day = Int(0, 3, default=0)

    def rules(self, bars):
        return Long(enter=bars.weekday() == self.day, max_bars=1)


class Ahead(Strategy):
    hold = Int(1, 3, default=1)

    def rules(self, bars):
        return Long(enter=bars.other("second").close > bars.close, max_bars=self.hold)
"""
JOIN = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}
SMALL = "--population 8 --generations 2 --min-trades 1 --seed 7 --engine numba"
RUNS = {
    "symbols": "--strategy rules.py:Trend --data bars/A.csv --data bars/B.csv",
    "front": "--strategy rules.py:Trend --data bars/A.csv --objective total_return,exposure",
    "ticker": "--strategy rules.py:Dip --ticker X:ADAUSD",
    # Each of these rests on a way in which the release read its bars.
    "weeks": "--strategy rules.py:Ahead --data bars/weeks.csv --with second=bars/A.csv",
    "months": "--strategy rules.py:Ahead --data bars/A.csv --with second=bars/months.csv",
    "berlin": "--strategy rules.py:Weekday --data bars/A.csv --tz Europe/Berlin",
    "sydney": "--strategy rules.py:Dip --data bars/sydney.csv --timeframe 1d",
    "halted": "--strategy rules.py:Dip --data bars/halted.csv",
    "split": "--strategy rules.py:Dip --data bars/split.csv --adjust",
    "repaired": "--strategy rules.py:Dip --data bars/mixed.csv --repair",
    "quote": "--strategy rules.py:Dip --data bars/quote.csv",
    "up-down": "--strategy rules.py:Dip --data bars/up-down.csv --timeframe 15m",
}


def walk(times, seed):
    close = 100 * np.exp(np.cumsum(np.random.default_rng(seed).normal(0, 0.01, len(times))))
    open_ = np.r_[100, close[:-1]]
    high, low = np.maximum(open_, close) * 1.002, np.minimum(open_, close) * 0.998
    prices = {"open": open_, "high": high, "low": low, "close": close}
    return pd.DataFrame(prices, pd.DatetimeIndex(times)).round(2).assign(volume=1000)


def write_bars():
    dates = pd.bdate_range("2022-01-03", periods=200)
    days = walk(dates, 1)
    halted, split, mixed = (walk(dates[:60], seed) for seed in (3, 4, 5))
    for start in (10, 25, 40):
        halted.iloc[start : start + 4] = [*[halted.close.iloc[start - 1]] * 4, 0]
    split["Adj Close"] = split.close
    split.iloc[:30, :4] *= 4
    split.iloc[:30, 4] //= 4
    mixed["Adj Close"], mixed["close"] = mixed.close, (mixed.close / 0.94).round(2)
    mondays = pd.date_range("2022-01-03", periods=40, freq="7D")
    sessions = [day + pd.Timedelta(hours=h) for day in dates[:30] for h in range(10, 16)]
    ends = [day + pd.Timedelta(minutes=m) for day in dates[:2] for m in range(575, 965, 5)]
    files = {
        "A": days,
        "B": walk(dates[10:], 2),
        "weeks": days.resample("W-FRI").agg(JOIN),
        "months": days.resample("ME").agg(JOIN),
        "sydney": walk(sessions, 6).tz_localize("Australia/Sydney"),
        "halted": halted,
        "split": split,
        "mixed": mixed,
        "quote": walk([*mondays, mondays[-1] + pd.Timedelta("4D20h41min")], 7),
        "up-down": walk(ends, 8).drop(columns="volume").assign(Up=600, Down=400),
    }
    Path("bars").mkdir()
    for name, frame in files.items():
        frame.to_csv(f"bars/{name}.csv", index_label="time")


def command(line):
    assert main(shlex.split(line)) == 0, line


def interrupt(progress):
    if progress.generation == 2:
        raise KeyboardInterrupt


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True)
    os.chdir(sys.argv[1])
    Path("rules.py").write_text(STRATEGIES)
    write_bars()
    with closing(Server()) as server:
        server.stamps = hours("2024-01-01", 10 * 24)
        os.environ.update(POLYGON_API_KEY=KEY, POLYGON_BASE_URL=server.url)
        command("fetch --ticker X:ADAUSD --timeframe 1h --from 2024-01-01 --to 2024-01-10")
    for name, flags in RUNS.items():
        command(f"optimize {flags} {SMALL} --out runs/{name}")
    command("validate runs/front --member 2 --permutations 3 --folds 2 --engine numba")
    budget = {"population": 8, "generations": 4, "min_trades": 1, "seed": 7, "engine": "numba"}
    evobt.optimize("rules.py:Trend", "bars/B.csv", out="runs/uninterrupted", **budget)
    with suppress(KeyboardInterrupt):
        evobt.optimize(
            "rules.py:Trend", "bars/B.csv", out="runs/interrupted", progress=interrupt, **budget
        )
    for pattern in ("report.html", ".lock", "lock"):  # a report holds 4 MB of Plotly
        for file in Path().rglob(pattern):
            file.unlink()
