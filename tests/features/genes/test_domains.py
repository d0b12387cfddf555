"""The values that genes take, and how parameters are read and written."""

from collections import Counter
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from features.genes.types import Choice, Duration, Float, Int
from features.graph.numpy_ops import scalar_values
from features.series import where
from ohlcv.support.errors import InputError
from ohlcv.timeframes import DAY, HOUR, MINUTE

HOLD = Duration("6h", "4d", default="24h")
LEVELS = Choice([0.382, 0.5, 1.0], default=0.5)
KINDS = Choice(["sma", "ema"])


def domain(gene, bar_length=15 * MINUTE):
    return gene._domain("gene", bar_length)


@pytest.mark.parametrize(
    ("gene", "default"),
    [
        (Int(0, 9, default=0), 0),
        (Int(10, 21), 15),
        (Float(1, 2), 1.5),
        (Float(-1, 1, default=1), 1.0),
        (Duration("1h", "3h"), 8),
        (HOLD, 96),
        (KINDS, "sma"),
        (LEVELS, 0.5),
        (Choice([True, False], default=False), False),
        (Choice(np.array([10, 20]), default=20), 20),
    ],
)
def test_default_and_its_type(gene, default):
    decoded = domain(gene).decode(domain(gene).default)
    assert (decoded, type(decoded)) == (default, type(default))


@pytest.mark.parametrize(
    ("duration", "bar_length", "count"),
    [
        ("75min", 15 * MINUTE, 5),
        ("90min", HOUR, 2),
        ("150min", HOUR, 3),
        ("149min", HOUR, 2),
        ("15min", DAY, 1),
        ("1h30min", MINUTE, 90),
        (timedelta(days=7), HOUR, 168),
    ],
)
def test_a_duration_is_rounded_halves_up_to_at_least_one_bar(duration, bar_length, count):
    found = domain(Duration(duration, duration), bar_length)
    assert (found.low, found.high, found.default, found.size) == (count, count, count, 1)


@pytest.mark.parametrize(
    ("gene", "given", "read"),
    [
        *((Int(1, 9), given, 5) for given in (5, 5.0, "5", np.int32(5))),
        (Float(0, 1), "1e-1", 0.1),
        *((HOLD, given, 48) for given in (48, "48", "12h", timedelta(hours=12))),
        (HOLD, pd.Timedelta(hours=12), 48),
        (HOLD, np.timedelta64(12 * HOUR, "ns"), 48),
        *((LEVELS, given, 1.0) for given in (1, "1", "1.0")),
        (KINDS, "ema", "ema"),
        *((Choice([True, False]), given, False) for given in (False, np.False_, "false", 0)),
    ],
)
def test_a_parameter_is_read_as_users_give_it(gene, given, read):
    assert domain(gene).decode(domain(gene).encode(given)) == read


@pytest.mark.parametrize(
    ("gene", "given", "words"),
    [
        *((Int(1, 9), given, "a whole number") for given in (2.5, "two", True, None, "12h")),
        *((Float(0, 1), given, "a finite number") for given in (np.nan, "inf", [1], 10**400)),
        (HOLD, "soon", "15min, 4h"),
        (HOLD, 2.5, "bars or a duration"),
        (LEVELS, 0.4, "one of 0.382, 0.5, 1.0"),
        (KINDS, "wma", "one of sma, ema"),
    ],
)
def test_a_bad_parameter_names_its_gene(gene, given, words):
    with pytest.raises(InputError, match=f"^gene.*{words}"):
        domain(gene).encode(given)


@pytest.mark.parametrize("gene", [Int(-2, 2), Int(3, 3), LEVELS, Duration("15min", "1h")])
def test_discrete_values_are_equally_likely_and_bounds_are_included(gene):
    found = domain(gene)
    drawn = Counter(found.from_unit((step + 0.5) / 60) for step in range(60))
    assert drawn == dict.fromkeys(np.arange(found.low, found.high + 1), 60 / found.size)
    assert (found.from_unit(0), found.from_unit(1)) == (found.low, found.high)
    assert [found.from_unit(found.to_unit(value)) for value in drawn] == list(drawn)


def test_a_float_stays_within_its_bounds():
    found = domain(Float(0.1, 0.3))
    assert (found.from_unit(0), found.from_unit(1)) == (0.1, 0.3)
    assert found.to_unit(0.25) == pytest.approx(0.75)


@pytest.mark.parametrize("count", [1, 2, 5, 300])
def test_a_choice_of_numbers_is_its_option_in_the_rules(count):
    options = [0.1 * k * k - 3 for k in range(count)]
    node = Choice(options)._expression("gene")._node
    assert scalar_values([node], {"gene": np.arange(count)})[node].tolist() == options


def test_a_choice_of_names_picks_between_values():
    kind = Choice(["a", "b", "c"])._expression("gene")
    node = where(kind == "b", 20, where(kind != "a", 30, 10))._node
    assert scalar_values([node], {"gene": [0, 1, 2]})[node].tolist() == [10, 20, 30]
