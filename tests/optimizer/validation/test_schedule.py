"""The folds of a refit schedule."""

from datetime import timedelta
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from backtest.window import Window
from ohlcv.candles import Candles
from ohlcv.support.errors import InputError
from ohlcv.timeframes import DAY
from optimizer.holdout import Part
from optimizer.validation.validate import ValidationOptions
from optimizer.validation.walk_forward import Fold, plan_refits


def days(count, frequency="D", warmup=10):
    times = pd.date_range("2024-01-01", periods=count, freq=frequency).as_unit("ns").asi8
    return Part(Candles(times, {}, DAY), Window(warmup, count - 31), Window(count - 30, count - 1))


def fold(first, cut, last):
    return Fold((Window(first, cut - 1),), (Window(cut, last),))


def test_each_refit_trains_on_its_length_and_trades_until_the_next():
    assert plan_refits([days(200)], "100d", "40d") == [
        fold(10, 110, 149),
        fold(50, 150, 189),
        fold(90, 190, 199),
    ]


def test_with_no_length_the_training_bars_grow_and_a_last_stub_is_no_refit():
    assert plan_refits([days(210)], None, "59d") == [fold(10, 90, 148), fold(10, 149, 209)]


def test_symbols_are_cut_at_the_same_times_whatever_their_calendars():
    parts = [days(700), days(500, "B")]
    folds = plan_refits(parts, "6mo", "1w")
    for number, part in enumerate(parts):
        tests = [each.test[number] for each in folds]
        assert all(a.last + 1 == b.first for a, b in pairwise(tests))
        assert tests[-1].last == len(part.candles) - 1
    for each in folds:
        seen = [p.candles.ends[w.last] for p, w in zip(parts, each.train, strict=True)]
        traded = [p.candles.times[w.first] for p, w in zip(parts, each.test, strict=True)]
        assert max(seen) <= min(traded)
    assert {len(each.test[1]) for each in folds[:-1]} == {5}
    assert np.ptp([len(each.train[0]) for each in folds]) <= 1


@pytest.mark.parametrize(
    ("count", "train", "step", "words"),
    [
        (200, "100d", "1m", "a month is 1mo"),
        (200, "6m", "30d", "a month is 1mo"),
        (200, "1y", "30d", "only 189 days"),
        (9000, "1y", "3d", "the limit is 1,000"),
    ],
)
def test_a_schedule_that_does_not_fit_is_refused(count, train, step, words):
    with pytest.raises(InputError, match=words):
        plan_refits([days(count)], train, step)


def test_equal_lengths_are_one_schedule():
    one = ValidationOptions(train="24 months", step=timedelta(days=14))
    assert one == ValidationOptions(train="2y", step="2w")


@pytest.mark.parametrize(
    "options",
    [{"train": "1y"}, {"step": 30}, {"step": "0y"}, {"step": "1mo", "rolling": True}],
    ids=str,
)
def test_unfit_options_are_refused(options):
    with pytest.raises(InputError, match="step"):
        ValidationOptions(**options)
