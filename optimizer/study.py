"""A `Study` describes a search, and a `Solution` is what the search found."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from backtest.costs import Costs
from backtest.result import Result, backtest_individual
from backtest.window import Moment, Window
from ohlcv.candles import Candles, Floats
from ohlcv.informative import note_coverage
from ohlcv.support.notices import notify
from optimizer.audit import refuse_look_ahead
from optimizer.audit.genes import find_unused_genes
from optimizer.holdout import Part, split_symbols
from optimizer.options import SearchOptions
from strategy.loader import Loaded
from strategy.rules import Rules


@dataclass(frozen=True, eq=False, kw_only=True)
class Study:
    # All that decides the result.
    rules: Rules  # with the ranges to search
    parts: Mapping[str, Part]  # by symbol
    options: SearchOptions
    costs: Costs
    seed: int

    # What a stored run says of it besides. A spec loads bars from any folder, unless it is None.
    strategy: Loaded | None = None
    data_specs: Mapping[str, str | None] = field(default_factory=dict)  # by traded symbol
    universe: str | None = None  # its spec, and then the symbols have none
    max_positions: int | None = None  # if the user gave it, in place of the strategy's
    other_specs: Mapping[str, str | None] = field(default_factory=dict)  # by second symbol
    genes: Mapping[str, str] = field(default_factory=dict)  # the ranges that were set, in words
    refit: Mapping[str, Any] | None = None  # as a `RefitRecord`, if it repeats an earlier run
    notices: tuple[str, ...] = ()  # given before the search began
    version: str = ""  # evobt's

    @property
    def symbols(self) -> dict[str, Candles]:
        return {name: part.candles for name, part in self.parts.items()}

    def backtest(self, individual: Floats, candles: Candles, window: Window) -> Result:
        """With the rules and costs of the search."""
        start, end = window.bounds(candles)
        return backtest_individual(
            self.rules, candles, individual, start=start, end=end, costs=self.costs
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Solution:
    """Validation and reports take one, whether it is from a `Run` or from a run's folder."""

    study: Study  # with the generations that it ran, if a time limit ended it
    winner: Floats
    trials: pd.DataFrame  # as `Run.trials`
    member: int | None = None  # of the front, if one was picked to stand as `winner`


def hold_out(
    rules: Rules,
    symbols: Mapping[str, Candles],
    options: SearchOptions,
    start: Moment | None,
    end: Moment | None,
) -> dict[str, Part]:
    """Each symbol's windows, unless the rules look ahead."""
    parts = split_symbols(symbols, rules.warmup, start, end, options.holdout)
    for part in parts.values():
        note_coverage(part.candles, part.whole.first, part.whole.last)
        refuse_look_ahead(rules, part.seen)
    for finding in find_unused_genes(rules, searched=True):
        notify(f"{finding.message} So the winner's value for it means nothing. {finding.remedy}")
    if not options.holdout:
        notify(
            "No bars are held out, so every figure comes from the bars that the winner was chosen "
            "on, and overstates what it would earn."
        )
    return parts
