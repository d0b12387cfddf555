"""Which bars each fold of a walk-forward searches, and which it then trades."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from backtest.window import Window
from optimizer.splitting import Part

FOLDS = 5
FIRST_TRAINING = 0.4  # the share of the bars that no fold trades
LEAST_BARS = 20  # of each symbol, in each stretch


class Fold(NamedTuple):
    """A window for each symbol."""

    train: tuple[Window, ...]
    test: tuple[Window, ...]


def plan_folds(parts: Sequence[Part], count: int, *, rolling: bool) -> list[Fold]:
    """Folds over the training and held-out bars together, or none if a stretch is too short.

    All symbols are cut at the same instants, and a bar that is still open at a cut comes after it.
    """
    spans = [Window(part.train.first, (part.held or part.train).last) for part in parts]
    closes = [part.candles.shared_ends for part in parts]
    begin = max(ends[span.first] for ends, span in zip(closes, spans, strict=True))
    end = min(ends[span.last] for ends, span in zip(closes, spans, strict=True))
    shared = np.unique(np.concatenate([ends[(begin <= ends) & (ends <= end)] for ends in closes]))
    if len(shared) < LEAST_BARS * (count + 1):
        return []
    cuts = np.linspace(FIRST_TRAINING * len(shared), len(shared), count + 1).astype(int)

    def after(cut: int) -> list[int]:
        """Each symbol's first bar that closes after so many of the shared times."""
        if cut in (0, len(shared)):
            return [span.last + 1 if cut else span.first for span in spans]
        return [int(np.searchsorted(ends, shared[cut - 1], side="right")) for ends in closes]

    def between(start: int, stop: int) -> tuple[Window, ...]:
        return tuple(Window(a, b - 1) for a, b in zip(after(start), after(stop), strict=True))

    folds = [
        Fold(between(start - cuts[0] if rolling else 0, start), between(start, stop))
        for start, stop in pairwise(cuts.tolist())
    ]
    windows = [window for fold in folds for window in (*fold.train, *fold.test)]
    return folds if all(w.last - w.first + 1 >= LEAST_BARS for w in windows) else []
