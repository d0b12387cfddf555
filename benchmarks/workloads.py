"""The bars and the populations that every contender is given."""

import numpy as np
import pandas as pd

import evobt
from ohlcv.source import open_candles
from strategy.base import trace
from strategy.loader import load_strategy

BARS = 26_178


def last_bars(data: str, count: int | None = BARS) -> pd.DataFrame:
    bars = evobt.load(data)
    return bars.iloc[-count:] if count else bars


def draw_population(strategy: str, bars: pd.DataFrame, size: int, seed: int) -> pd.DataFrame:
    """Individuals with every gene drawn uniformly from its range."""
    rules = trace(load_strategy(strategy).strategy, open_candles(bars.iloc[:1000]).bar_length)
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            gene.name: [gene.decode(gene.from_unit(u)) for u in random.random(size)]
            for gene in rules.genes
        }
    )
