"""What a search is asked to do, settled before its first generation."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from backtest.costs import Costs
from ohlcv.candles import Candles
from optimizer.holdout import Part
from optimizer.options import SearchOptions
from strategy.loader import Loaded
from strategy.rules import Rules


@dataclass(frozen=True)
class Origin:
    """What a run was made from. A spec is None where it came from memory, not from a name."""

    rules: Rules
    strategy_spec: str | None
    symbols: Mapping[str, Candles]
    data_specs: Mapping[str, str | None]  # by symbol
    version: str  # evobt's
    other_specs: Mapping[str, str | None] = field(default_factory=dict)  # by second symbol


@dataclass(frozen=True, eq=False)
class Plan:
    """All that decides a search's result."""

    strategy: Loaded
    origin: Origin
    parts: Mapping[str, Part]  # by symbol
    options: SearchOptions
    seed: int
    costs: Costs
    genes: Mapping[str, str]  # the ranges that were set
    notices: tuple[str, ...]  # given before the search began
