"""Trades, fills and equity as CSV files."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from backtest.result import Result
from evobt.api.outputs import check_output, same_path
from evobt.views.run import by_window
from ohlcv.support.errors import InputError
from ohlcv.support.files import atomic_write, write_errors
from optimizer.run import Split

_FORMULA = re.compile(r"^(?= *[-+=@\t\r])")  # as a spreadsheet would take such a name


@dataclass(frozen=True)
class Exports:
    paths: Mapping[str, Path]  # by the attribute of a Result, which is also the flag

    @classmethod
    def checked(
        cls, *, keep: Iterable[Path], out: str | None = None, **named: str | None
    ) -> Exports:
        """Refuse, before the work, a path that cannot be written or that would replace an input.

        `named` has each flag's file. `out` is a run's folder that will exist by then.
        """
        inputs = list(keep)
        paths = {
            kind: check_output(kind, name, inputs, out) for kind, name in named.items() if name
        }
        for one, other in combinations(paths, 2):
            if same_path(paths[one], paths[other]):
                raise InputError(
                    f"--{one} and --{other} both name {named[one]}. Give each its own file."
                )
        return cls(paths)

    def write(self, outcome: Result | Split) -> None:
        """Write one backtest, or a run's windows, which a first column then tells apart."""
        for kind, path in self.paths.items():
            with write_errors(path), atomic_write(path) as scratch:
                _joined(outcome, kind).to_csv(scratch, index=False, lineterminator="\n")


def csv_text(outcome: Result | Split, kind: str) -> str:
    """What `Exports.write` would put in the file of this kind."""
    return _joined(outcome, kind).to_csv(index=False, lineterminator="\n")


def _joined(outcome: Result | Split, kind: str) -> pd.DataFrame:
    if isinstance(outcome, Result):
        return _table(outcome, kind)
    tables = {name: _table(result, kind) for name, result in by_window(outcome).items()}
    return pd.concat(tables, names=["window"]).reset_index("window")


def _table(result: Result, kind: str) -> pd.DataFrame:
    if kind != "equity":
        table = result.trades if kind == "trades" else result.fills
    elif result.positions is None:
        table = result.equity.reset_index()
    else:
        table = result.equity.reset_index().assign(positions=result.positions.to_numpy())
    for column in table.columns.intersection(["symbol", "entry_name", "exit_name"]):
        names = [name and _FORMULA.sub("'", name) for name in table[column].fillna("")]
        table = table.assign(**{column: pd.Series(names, table.index, object)})
    times = table.select_dtypes("datetimetz")
    return table.assign(**{str(name): _stamps(column) for name, column in times.items()})


def _stamps(times: pd.Series[pd.Timestamp]) -> list[str]:
    values = times.dt.tz_localize(None).to_numpy()
    whole = bool((values.astype("datetime64[s]") == values).all())
    stamps = np.datetime_as_string(values, unit="s" if whole else "us", timezone="UTC")
    return list(map(str, stamps))
