"""Which candidates a search has met, by a digest of eight bytes for each.

Among two million, the chance that any new candidate is mistaken for an old one is about one in ten
million. It would be passed over for another, and no figure would be wrong.
"""

from functools import lru_cache
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from ohlcv.candles import Floats, Integers
from optimizer.ga.space import in_blocks

Digests: TypeAlias = NDArray[np.uint64]

_LEAST_MERGED = 1 << 16


def digests_of(values: Floats) -> Digests:
    """One for each row, equal for equal rows."""
    return in_blocks(_digests, values)


class Seen:
    """Two sorted runs. New digests go into the short one, so few are moved for each."""

    def __init__(self) -> None:
        self._old = self._recent = np.empty(0, np.uint64)

    def __len__(self) -> int:
        return len(self._old) + len(self._recent)

    def new_rows(self, digests: Digests) -> Integers:
        """In order, the first row with each digest that is not known."""
        if not len(digests):
            return np.empty(0, np.int64)
        order = digests.argsort()
        ordered = digests[order]
        begins = np.empty(len(ordered), np.bool_)
        begins[0], begins[1:] = True, ordered[1:] != ordered[:-1]
        (firsts,) = begins.nonzero()
        rows, distinct = np.minimum.reduceat(order, firsts), ordered[firsts]
        for run in (self._old, self._recent):
            if len(run):
                lacks = run.take(run.searchsorted(distinct), mode="clip") != distinct
                rows, distinct = rows[lacks], distinct[lacks]
        rows.sort()
        return rows

    def add(self, digests: Digests) -> None:
        """They must be new."""
        self._recent = _merged(self._recent, np.sort(digests))
        if len(self._recent) >= max(_LEAST_MERGED, len(self._old) // 8):
            self._old, self._recent = _merged(self._old, self._recent), np.empty(0, np.uint64)


def _digests(values: Floats) -> Digests:
    words = (values + 0.0).view(np.uint64)  # adding zero turns -0.0 into 0.0
    # Small whole numbers differ only in their highest bits, and products carry upwards alone.
    words ^= words >> 32
    words *= 0xBF58476D1CE4E5B9
    words ^= words >> 29
    return words @ _weights(values.shape[1])


def _merged(one: Digests, other: Digests) -> Digests:
    both = np.concatenate([one, other])
    both.sort(kind="stable")  # which finds the two runs, and only merges them
    return both


@lru_cache(maxsize=8)
def _weights(genes: int) -> Digests:
    return np.random.PCG64(0).random_raw(genes) | np.uint64(1)
