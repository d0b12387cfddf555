"""Trades, fills and equity as CSV files, and the check of a path that a command is to write."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from backtest.result import Result
from evobt.api.hints import spell
from evobt.views.run import by_window
from ohlcv.support.errors import InputError
from ohlcv.support.files import atomic_write, write_errors
from optimizer.run import Split
from optimizer.storage.verdicts import EQUITY, RECORD
from strategy.sources import COPY

_FORMULA = re.compile(r"^(?= *[-+=@\t\r])")  # as a spreadsheet would take such a name
_RUN_FILES = (
    "best.json",
    "run.json",
    "search.json",
    "front.json",
    "instruments.toml",
    "history.csv",
    "trials.parquet",
    RECORD,
    EQUITY,
    "searches.jsonl",
    "validation_seeds.json",
)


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
            if _same(paths[one], paths[other]):
                raise InputError(
                    f"--{one} and --{other} both name {named[one]}. Give each its own file."
                )
        return cls(paths)

    def write(self, outcome: Result | Split) -> None:
        """Write one backtest, or a run's windows, which a first column then tells apart."""
        for kind, path in self.paths.items():
            with write_errors(path), atomic_write(path) as scratch:
                _joined(outcome, kind).to_csv(scratch, index=False, lineterminator="\n")


def check_report(flag: str, name: str, keep: Iterable[Path] = ()) -> Path:
    """It may replace only a page, since a run names more files than its report reads."""
    path = check_output(flag, name, keep)
    if path.exists() and path.suffix.lower() not in (".html", ".htm"):
        raise InputError(
            f"Cannot write {spell(flag)} {path}: it exists, and is no HTML file. Name another file."
        )
    return path


def check_output(flag: str, name: str, keep: Iterable[Path], out: str | None = None) -> Path:
    """One flag's file, refused as `Exports.checked` describes."""
    path = Path(name).expanduser()
    try:
        problem = _problem(path, list(keep), Path(out).expanduser() if out else None)
    except OSError as error:
        problem = error.strerror
    if problem:
        raise InputError(f"Cannot write {spell(flag)} {path}: {problem}. Name another file.")
    return path


def csv_text(outcome: Result | Split, kind: str) -> str:
    """What `Exports.write` would put in the file of this kind."""
    return _joined(outcome, kind).to_csv(index=False, lineterminator="\n")


def _joined(outcome: Result | Split, kind: str) -> pd.DataFrame:
    if isinstance(outcome, Result):
        return _table(outcome, kind)
    tables = {name: _table(result, kind) for name, result in by_window(outcome).items()}
    return pd.concat(tables, names=["window"]).reset_index("window")


def _problem(path: Path, inputs: list[Path], out: Path | None) -> str | None:
    folder = Path(os.path.realpath(path)).parent
    in_new_run = out is not None and _same(folder, out)
    if str(path) == "-" or (path.exists() and not path.is_file()) or (out and _same(path, out)):
        return "it is not a plain file"
    if any(_same(path, kept) for kept in inputs if kept.exists()):
        return "this command reads that file"
    of_a_run = path.name.lower() in _RUN_FILES or path.name.lower().endswith(COPY)
    if of_a_run and (in_new_run or (folder / "run.json").exists()):
        return "that file belongs to a run"
    if path.exists():
        path.open("ab").close()
    if not in_new_run:
        if not folder.is_dir():
            return f"there is no folder {path.parent}"
        tempfile.TemporaryFile(dir=folder).close()
    return None


def _same(one: Path, other: Path) -> bool:
    if one.exists() and other.exists():
        return one.samefile(other)
    return os.path.normcase(os.path.realpath(one)) == os.path.normcase(os.path.realpath(other))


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
