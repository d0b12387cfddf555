"""Files that are each read by options of their own, as the app gives them."""

from pathlib import Path

import pandas as pd
import pytest

import evobt
from backtest.costs import Costs
from evobt.api.inputs import Sources, resolve
from evobt.api.optimize import start_search
from evobt.api.repeat import repeat_words
from evobt.api.runs import open_solution
from ohlcv.options import DataOptions
from ohlcv.panel import traded_symbols
from ohlcv.support.errors import InputError
from optimizer.options import Acceleration, SearchOptions
from optimizer.storage.schema import read_run

PAIR = """
from evobt import Int, Long, Strategy


class Pair(Strategy):
    window = Int(5, 30, default=10)

    def rules(self, bars):
        return Long(enter=bars.other("c").close.roc(self.window) > 0, max_bars=5)
"""
ZONES = {"a": "Asia/Tokyo", "b": "UTC", "c": "America/Panama"}


@pytest.mark.parametrize("slots", [None, 2])
def test_each_file_keeps_its_time_zone_in_the_search_and_in_the_reopened_run(slots):
    bars = evobt.load("demo:noise")
    times = bars.index[:600]
    for number, (name, zone) in enumerate(ZONES.items()):
        own = bars.iloc[600 * number :].iloc[:600]
        own.set_axis(times.tz_convert(zone).tz_localize(None)).to_csv(f"{name}.csv")
    Path("pair.py").write_text(PAIR)
    read = {name: DataOptions(tz=None if zone == "UTC" else zone) for name, zone in ZONES.items()}
    sources = Sources(
        strategy="pair.py",
        data=["a.csv", "b.csv"],
        others={"c": "c.csv"},
        options=read["a"],
        symbol_options={"b": read["b"]},
        other_options={"c": read["c"]},
        max_positions=slots,
    )
    options = SearchOptions(population=4, generations=1, min_trades=1)
    given = {"costs": Costs(), "acceleration": Acceleration(workers=1, device="cpu")}
    with start_search(resolve(sources), options=options, **given, seed=1, out="run") as search:
        search.run()
    for each in traded_symbols(open_solution("run").study.symbols).values():
        assert each.times[0] == each.others["c"].times[0] == times[0].value
    assert repeat_words(read_run("run")) is None  # since flags would read all three alike


def test_a_repair_drops_a_bar_whose_price_is_a_word():
    rows = [f"2024-01-{day:02},10,12,9,{'abc' if day == 5 else 11}\n" for day in range(1, 21)]
    Path("bars.csv").write_text("time,open,high,low,close\n" + "".join(rows))
    with pytest.raises(InputError, match=r"line 6.*'abc' is not a number.*--repair"):
        evobt.load("bars.csv")
    bars = evobt.load("bars.csv", repair=True)
    assert len(bars) == 19
    assert pd.Timestamp("2024-01-05", tz="UTC") not in bars.index
    assert "line 6" in " ".join(bars.attrs["notices"])
