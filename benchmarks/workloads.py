"""The bars and the populations that every contender is given."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import evobt
from backtest.window import Window, find_window
from benchmarks import series
from ohlcv.candles import Candles
from ohlcv.loader import open_candles
from strategy.base import trace
from strategy.builtin import BUILT_IN
from strategy.loader import load_strategy
from strategy.rules import Rules

BARS = 26_178
EXAMPLES = Path(__file__).parent.parent / "examples"


def last_bars(data: str, count: int | None = BARS) -> pd.DataFrame:
    bars = evobt.load(data)
    return bars.iloc[-count:] if count else bars


def trace_rules(strategy: str, bars: pd.DataFrame) -> Rules:
    return trace(load_strategy(strategy).strategy, open_candles(bars.iloc[:1000]).bar_length)


def prepare(strategy: str, bars: pd.DataFrame) -> tuple[Rules, Candles, Window]:
    """What an engine takes, for all the bars after a search's warm-up."""
    rules, candles = trace_rules(strategy, bars), open_candles(bars)
    return rules, candles, find_window(candles, rules.warmup, None, None)


def draw_genes(rules: Rules, size: int, seed: int) -> np.ndarray:
    """Individuals drawn uniformly from those that keep to the constraints."""
    random, kept = np.random.default_rng(seed), np.empty((0, len(rules.genes)))
    while len(kept) < size:
        columns = [[gene.from_unit(u) for u in random.random(size)] for gene in rules.genes]
        drawn = np.column_stack(columns).astype(np.float64)
        kept = np.concatenate([kept, drawn[rules.allows(drawn)]])
    return kept[:size]


def draw_population(strategy: str, bars: pd.DataFrame, size: int, seed: int) -> pd.DataFrame:
    """The same as a table, with a column for each gene."""
    rules = trace_rules(strategy, bars)
    columns = zip(rules.genes, draw_genes(rules, size, seed).T.tolist(), strict=True)
    return pd.DataFrame({gene.name: list(map(gene.decode, values)) for gene, values in columns})


@dataclass(frozen=True)
class Source:
    """Where bars come from. Each process loads them once, so none are sent in a timed call."""

    data: str | None  # None for simulated bars
    count: int = BARS
    clock: str = "own"  # or "quarter_hours" or "new_york", to relabel the bars

    def __str__(self) -> str:
        return Path(self.data).name if self.data else "simulated bars"


@cache
def load_bars(source: Source) -> pd.DataFrame:
    if source.data is None:
        return series.simulated(source.count)
    bars = last_bars(source.data, source.count)
    relabel = {"quarter_hours": series.as_quarter_hours, "new_york": series.as_new_york_hours}
    return bars if source.clock == "own" else relabel[source.clock](bars)


@cache
def _load_second(data: str | None, source: Source) -> pd.DataFrame:
    times = load_bars(source).index
    if data is None:
        return last_bars("demo:noise", len(times)).set_axis(times)
    return evobt.load(data).loc[times[0] : times[-1]]


@dataclass(frozen=True)
class Workload:
    name: str  # of a built-in strategy or an example
    source: Source
    btc: str | None = None  # the second symbol; by default demo:noise at the first one's times

    @property
    def strategy(self) -> str:
        return self.name if self.name in BUILT_IN else str(EXAMPLES / f"{self.name}.py")

    @property
    def bars(self) -> pd.DataFrame:
        return load_bars(self.source)

    @property
    def others(self) -> dict[str, pd.DataFrame]:
        needed = self.name == "oversold_bounce"
        return {"btc": _load_second(self.btc, self.source)} if needed else {}

    def draw(self, size: int, seed: int) -> pd.DataFrame:
        return draw_population(self.strategy, self.bars, size, seed)
