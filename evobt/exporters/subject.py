"""What is to be exported, what comes of it, and how a part of it is refused."""

import linecache
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from backtest.costs import Costs
from features.errors import Site, StrategyError
from ohlcv.candles import Floats
from ohlcv.instruments import Instrument
from strategy.loader import Loaded
from strategy.rules import Rules


@dataclass(frozen=True)
class Market:
    name: str  # a ticker, or what its file is called. Empty if nothing tells
    bar_length: int


@dataclass(frozen=True, eq=False)
class Subject:
    strategy: Loaded
    rules: Rules
    individual: Floats
    costs: Costs
    bar_length: int
    symbols: tuple[str, ...] = ()  # the names of the traded markets
    others: Mapping[str, Market] = field(default_factory=dict)
    exchange: str | None = None
    instruments: Mapping[str, Instrument | None] = field(default_factory=dict)  # by symbol
    replay: Callable[[], list[pd.DataFrame]] | None = None  # gives its trades, if it has bars
    origin: Mapping[str, str] = field(default_factory=dict)  # the header's lines, by their labels

    @cached_property
    def values(self) -> dict[str, float]:
        return self.rules.values_of(self.individual)

    @property
    def instrument(self) -> Instrument | None:
        """The first that there is. Those of other symbols differ only in what is not written."""
        return next(filter(None, self.instruments.values()), None)

    def describe_terms(self) -> str:
        name, own = next((name, own) for name, own in self.instruments.items() if own)
        mixed = len(set(self.instruments.values())) > 1
        return f"for {name}, {own.describe()}" if mixed else own.describe()

    @property
    def cost(self) -> float:
        """What a taker's fill costs in all, as a fraction of its value."""
        return self.costs.taker_fee + self.costs.slippage

    def find(self, pattern: str = "") -> Site | None:
        """The first line of the rules that matches, or else the line on which they begin."""
        if (code := getattr(self.strategy.strategy.rules, "__code__", None)) is None:
            return None
        file, first = code.co_filename, code.co_firstlineno
        lines = enumerate(linecache.getlines(file)[first - 1 :], first)
        return Site(file, next((n for n, text in lines if re.search(pattern, text)), first))


@dataclass(frozen=True)
class Written:
    name: str  # of the class or the script
    code: str
    warmup: int
    differences: tuple[str, ...]
    config: str | None = None


def refusal(message: str, site: Site | None) -> StrategyError:
    return StrategyError(site.explain(message) if site else message)
