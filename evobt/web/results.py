"""What the page is looking at, kept so that a pan or a zoom need not backtest it again."""

from __future__ import annotations

import threading
from collections.abc import Collection
from contextvars import Context
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from cachetools import LRUCache

from backtest.plots import PlotData
from backtest.result import Result
from evobt.api.hints import as_flag, spelling
from evobt.api.inputs import Inputs
from evobt.web.paths import open_own, stored_run
from ohlcv.support.errors import InputError, suggest
from ohlcv.support.notices import collecting
from optimizer.plots import plot_data_of
from optimizer.run import Split, replay_on
from optimizer.storage.schema import RunRecord
from optimizer.storage.tables import stored_member
from optimizer.study import Solution

_MAX_CACHED = 3  # runs or members, and as many backtests. Each holds its bars and indicators


@dataclass(frozen=True)
class Selection:
    """A stored run, or else a backtest by the key that it was given."""

    run: str | None = None
    backtest: str = ""
    member: int | None = None
    symbol: str | None = None


class Replay(NamedTuple):
    solution: Solution
    plot_data: dict[str, PlotData]
    split: Split
    notices: list[str]  # that the run does not hold, such as that its strategy has been edited


class Backtest(NamedTuple):
    result: Result
    plot_data: dict[str, PlotData]
    inputs: Inputs


class Results:
    def __init__(self, working: Path) -> None:
        self._working = working
        self._backtests: LRUCache[str, Backtest] = LRUCache(_MAX_CACHED)
        self._runs: LRUCache[object, Replay] = LRUCache(_MAX_CACHED)
        self._lock = threading.Lock()

    def keep_backtest(self, inputs: Inputs, result: Result) -> str:
        key = uuid4().hex
        plot_data = plot_data_of(inputs.rules, inputs.symbols, Split(result, None))
        with self._lock:
            self._backtests[key] = Backtest(result, plot_data, inputs)
        return key

    def backtest(self, key: str) -> Backtest:
        with self._lock:
            if key not in self._backtests:
                raise InputError("evobt no longer holds this backtest. Press Backtest again.")
            return self._backtests[key]

    def each_symbol(self, shown: Selection) -> dict[str, PlotData]:
        """A portfolio is one."""
        if shown.run is None:
            return self.backtest(shown.backtest).plot_data
        return self.replay(shown.run, shown.member).plot_data

    def plot_data(self, shown: Selection) -> PlotData:
        """The chosen symbol's, but a portfolio's whichever of its symbols is chosen."""
        plot_data = self.each_symbol(shown)
        first = next(iter(plot_data.values()))
        return first if first.is_portfolio else plot_data[pick_symbol(plot_data, shown.symbol)]

    def replay(self, name: str, member: int | None) -> Replay:
        run = stored_run(name)
        # A run that is extended, or made again under its name, has another record.
        key = run.folder, member, repr(run.to_dict())
        with self._lock:
            if key not in self._runs:
                # In a context of its own, as the page shows the run's stored notices already.
                self._runs[key] = Context().run(self._reopen, stored_member(run, member))
            return self._runs[key]

    def _reopen(self, run: RunRecord) -> Replay:
        with collecting() as notices, spelling(as_flag):
            solution = open_own(self._working, run, "report")
            split = replay_on(study := solution.study, solution.winner)
            plot_data = plot_data_of(study.rules, study.symbols, split)
        new = [text for text in notices if text not in run.notices]
        return Replay(solution, plot_data, split, new)


def version_of(run: RunRecord) -> str:
    """It changes when the run is extended, or made again under its name."""
    return f"{run.created} {run.evaluations}"


def check_same_run(run: str | None = None, made: str | None = None) -> None:
    """A page that shows a run's figures must not add another result's charts or files to them."""
    if run and made and made != version_of(stored_run(run)):
        raise InputError(f"{run} has a new result since this page showed it. Load the page again.")


def pick_symbol(names: Collection[str], wanted: str | None) -> str:
    """By default the first."""
    if wanted is not None and wanted not in names:
        raise InputError(f"There is no symbol {wanted!r} here. {suggest(wanted, names)}")
    return next(iter(names), "") if wanted is None else wanted
