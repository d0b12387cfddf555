"""Refitting on a schedule: how long each search trains, and how soon the next one follows.

`validate` cuts its folds and `refit` its window by one rule, so what is tested is what is done.
"""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from fractions import Fraction

import numpy as np

from backtest.window import Window
from ohlcv.candles import Candles
from ohlcv.support.errors import InputError
from ohlcv.timeframes import MONTH, YEAR, format_duration, parse_duration
from optimizer.holdout import Part
from optimizer.storage.bars import instant_of
from optimizer.study import Study

Period = str | timedelta

_LONGEST = 200 * YEAR  # so that instants stay within 64 bits


def length_of(period: Period) -> int:
    """Months and years are those of average length."""
    months = r"(\d+(?:\.\d+)?)\s*(?:(M|(?i:mo|mon|months?))|(?i:y|yr|years?))"
    if found := re.fullmatch(months, str(period).strip()):
        return round(Fraction(found[1]) * (MONTH if found[2] else YEAR))
    return parse_duration(period)


def period(name: str, value: object) -> str:
    """An option's check. Equal lengths get one spelling, by which schedules are told apart."""
    with suppress(InputError):
        if isinstance(value, Period) and 10**9 <= (length := length_of(value)) <= _LONGEST:
            length -= length % 10**9
            return format_duration(length) if length % YEAR else f"{length // YEAR}y"
    raise InputError(
        f"{name} must be a length of time, such as 90d, 2w, 6mo or 2y, but it is {value!r}."
    )


def describe_schedule(train: str | None, step: str) -> str:
    return f"every {step}, on {f'the last {train} of bars' if train else 'all the bars so far'}"


def first_trained(candles: Candles, until: int, train: str) -> int:
    """The first bar of a search whose last has closed at `until`."""
    return int(np.searchsorted(candles.shared_ends, until - length_of(train), side="right"))


def since_first_run(study: Study) -> Study:
    """A refit with the bars that it has left behind. Its method is judged on them all."""
    if not study.refit:
        return study
    start = instant_of(study.refit["from"])
    parts = {name: _from(part, start) for name, part in study.parts.items()}
    return replace(study, parts=parts)


def _from(part: Part, start: int) -> Part:
    first = min(part.train.first, int(np.searchsorted(part.candles.times, start)))
    return part._replace(train=Window(first, part.train.last))
