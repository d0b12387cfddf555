"""What the page is looking at, kept so that a pan or a zoom need not backtest it again."""

from __future__ import annotations

import threading
from collections.abc import Collection, Mapping
from contextvars import Context
from typing import NamedTuple

from backtest.plots import PlotData
from backtest.result import Result
from evobt.reports import run_report
from evobt.web.session import Workspace
from evobt.web.stored import reopen_own, run_folder
from ohlcv.candles import Candles
from ohlcv.support.errors import InputError, suggest
from ohlcv.support.notices import collecting
from optimizer.pareto import stored_member
from optimizer.plots import plot_data_of
from optimizer.results import combine_results
from optimizer.storage.reading import StoredRun, read_run
from optimizer.study import Study
from strategy.rules import Rules

_KEPT = 2  # runs or members. Each holds its bars and indicators


class Replay(NamedTuple):
    study: Study
    exhibits: dict[str, PlotData]
    notices: list[str]  # about how it was reopened


class Shown:
    def __init__(self, space: Workspace) -> None:
        self._space = space
        self._backtest: tuple[Result, dict[str, PlotData]] | None = None
        self._runs: dict[object, Replay] = {}
        self._lock = threading.Lock()

    def show_backtest(self, rules: Rules, symbols: Mapping[str, Candles], result: Result) -> None:
        """Make it what `backtestView("backtest")` shows."""
        individual = rules.encode(result.params)
        exhibits = {
            name: PlotData(rules, candles, individual, result.symbols.get(name, result))
            for name, candles in symbols.items()
        }
        self._backtest = result, exhibits

    def backtest(self) -> Result:
        return self._latest()[0]

    def exhibit(self, run: str | None, member: int | None, symbol: str | None) -> PlotData:
        """Of a stored run, or with none of the latest backtest."""
        exhibits = (self._latest() if run is None else self._replayed(run, member))[1]
        return exhibits[pick_symbol(exhibits, symbol)]

    def windows(self, run: str, member: int | None) -> dict[str, Result]:
        """The training and the held-out result, of all symbols together."""
        study, exhibits, _ = self._replayed(run, member)
        combine = study.options.combine
        windows = {
            "train": {name: each.result for name, each in exhibits.items()},
            "holdout": {name: each.holdout for name, each in exhibits.items() if each.holdout},
        }
        return {name: combine_results(each, combine) for name, each in windows.items() if each}

    def report(self, run: str, member: int | None) -> str:
        """Made afresh, so that it has the verdict as it stands."""
        study, exhibits, _ = self._replayed(run, member)
        return run_report(study, run_folder(run), exhibits)

    def notices(self, run: str, member: int | None) -> list[str]:
        """Those that the run does not hold itself, such as that its strategy has been edited."""
        return self._replayed(run, member).notices

    def _latest(self) -> tuple[Result, dict[str, PlotData]]:
        if self._backtest is None:
            raise InputError("There is no backtest to show. Run one on the Strategy screen.")
        return self._backtest

    def _replayed(self, name: str, member: int | None) -> Replay:
        run = read_run(run_folder(name))
        # A run that is extended, or made again under its name, has another record.
        key = run.folder, member, repr(run.record)
        with self._lock:
            if (found := self._runs.pop(key, None)) is None:
                # Out of the request's hearing, as the page shows the run's stored notices already.
                found = Context().run(self._replay, stored_member(run, member))
            self._runs[key] = found
            while len(self._runs) > _KEPT:
                del self._runs[next(iter(self._runs))]
        return found

    def _replay(self, run: StoredRun) -> Replay:
        with collecting() as notices:
            study = reopen_own(self._space, run, "report")
            exhibits = plot_data_of(study)
        return Replay(study, exhibits, [text for text in notices if text not in run.notices])


def pick_symbol(names: Collection[str], wanted: str | None) -> str:
    """By default the first."""
    if wanted is not None and wanted not in names:
        raise InputError(f"There is no symbol {wanted!r} here. {suggest(wanted, names)}")
    return next(iter(names), "") if wanted is None else wanted
