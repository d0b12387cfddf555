"""A user's table of parameters, as the matrix that engines take."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from features.genes.constraints import Mask
from features.genes.domain import Domain
from ohlcv.candles import Floats
from ohlcv.support.errors import InputError
from ohlcv.support.notices import notify
from strategy.rules import Rules


def encode_population(rules: Rules, table: object) -> Floats:
    """A row for each of the table's. Genes that it has no column for take their defaults."""
    if not isinstance(table, pd.DataFrame):
        raise InputError(
            f"The population must be a DataFrame with a column for each parameter, not a "
            f"{type(table).__name__}. Wrap it in pandas.DataFrame(...)."
        )
    labels = table.columns.tolist()
    columns: dict[str, int] = {}
    for column, label in enumerate(labels):
        name = rules.domain(str(label)).name
        if name in columns:
            raise InputError(f"The population has two columns named {name!r}. Drop one.")
        columns[name] = column
    absent = [gene for gene in rules.genes if gene.name not in columns]
    if absent and len(table):
        defaults = ", ".join(f"{gene.name}={gene.decode(gene.default)}" for gene in absent)
        notify(f"Parameters that the population has no column for take their defaults: {defaults}.")
    # Taking a column out of a frame is slow, so one of plain numbers is read in one go.
    plain = all(isinstance(kind, np.dtype) and kind.kind in "iuf" for kind in table.dtypes.tolist())
    numbers = table.to_numpy(dtype=np.float64) if plain else None
    matrix = np.empty((len(table), len(rules.genes)), order="F")
    for place, gene in enumerate(rules.genes):
        if gene.name not in columns:
            matrix[:, place] = gene.default
            continue
        if numbers is None or gene.options:
            values = _read(gene, table[labels[columns[gene.name]]])
        else:
            values = numbers[:, columns[gene.name]]
        matrix[:, place] = _on_steps(gene, values) if gene.step or gene.kept else values
    if not (sound := _in_range(rules.genes, matrix)).all():
        place = int(sound.all(axis=0).argmin())
        gene, row = rules.genes[place], int(sound[:, place].argmin())
        cell = table.iloc[row : row + 1, columns[gene.name]]
        fault = _explain(gene, cell.tolist()[0])
        raise InputError(f"In row {cell.index.tolist()[0]!r} of the population, {fault}")
    if not (allowed := rules.allows(matrix)).all():
        row = int(allowed.argmin())
        raise InputError(
            f"In row {table.index[row : row + 1].tolist()[0]!r} of the population, "
            f"{rules.explain_breach(matrix[row])}. Drop the row, or try its values with backtest."
        )
    return np.ascontiguousarray(matrix)


def _read(gene: Domain, column: pd.Series[Any]) -> Floats:
    if column.dtype.kind not in "iuf" or gene.options:
        return _encode_distinct(gene, column)
    return column.to_numpy(dtype=np.float64, na_value=np.nan)


def _in_range(genes: tuple[Domain, ...], matrix: Floats) -> Mask:
    low, high, whole = np.array([(g.low, g.high, g.whole) for g in genes]).reshape(-1, 3).T
    inside: Mask = (low <= matrix) & (matrix <= high)
    inside &= (whole == 0) | (matrix == np.floor(matrix))
    return inside


def _on_steps(gene: Domain, values: Floats) -> Floats:
    """The gene's own values for these, forgiving the rounding of `arange`; NaN between steps."""
    places, distinct = pd.factorize(np.where(np.isfinite(values), values, 0.0))
    nearest = np.array([gene.nearest(value) for value in distinct.tolist()])[places]
    return np.where(np.abs(nearest - values) <= 1e-9 * (gene.step or 1), nearest, np.nan)


def _encode_distinct(gene: Domain, column: pd.Series[Any]) -> Floats:
    """Each distinct value is read once. One that cannot be read becomes NaN."""

    def read(value: object) -> float:
        try:
            return gene.encode(value)
        except InputError:
            return np.nan

    if column.dtype == object:  # may hold what cannot be hashed, or both True and 1
        return np.array([read(value) for value in column.tolist()], dtype=np.float64)
    codes, distinct = pd.factorize(column.values)  # type: ignore[arg-type]
    known: Floats = np.array([*map(read, distinct.tolist()), np.nan])  # a missing one's code is -1
    return known.take(codes)


def _explain(gene: Domain, value: Any) -> str:
    if pd.isna(value) is True:
        return f"{gene.name} is missing. Give it a value, or drop the row."
    try:
        gene.encode(value)
    except InputError as error:
        return str(error)
    return (
        f"{gene.name} is {value!r}, outside its range of {gene.describe()}. Widen the parameter's "
        "range, or try the value with backtest."
    )
