"""Columns of cells as floats, in the one convention that the columns settle together."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ohlcv.candles import Floats


@dataclass(frozen=True)
class Numbers:
    columns: dict[str, Floats]  # NaN only where the cell was empty or a null word
    description: str  # such as "decimal comma"


def parse_numbers(
    columns: Mapping[str, pa.Array | pa.ChunkedArray],
    *,
    decimal: str | None = None,
    separator: str | None = None,
) -> Numbers:
    """Read text or numbers, keyed by our names ("open", "volume"). A fault is a RowError.

    `separator` is the one between the file's fields, or None where there is none (JSON, frames).
    """
    raise NotImplementedError


def is_blank(cells: pa.Array | pa.ChunkedArray) -> NDArray[np.bool_]:
    """Which cells are null, NaN, empty, a null word or a dash."""
    raise NotImplementedError


def looks_like_number(cell: str) -> bool:
    """Whether one cell is a number in some convention."""
    raise NotImplementedError
