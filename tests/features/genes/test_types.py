import math
from decimal import Decimal

import numpy as np
import pytest

from features.errors import StrategyError
from features.genes.types import Bool, Choice, Float, Int
from features.graph.numpy_ops import scalar_values
from features.series import as_series

TRUE, FALSE, UNKNOWN = (as_series(value) > 0 for value in (1, -1, math.nan))


def value(expression, **genes):
    return scalar_values([expression._node], genes)[expression._node].item()


def truth(condition, **genes):
    """True, False, or None where it is unknown."""
    return True if value(condition, **genes) else False if value(~condition, **genes) else None


@pytest.mark.parametrize(("condition", "known"), [(TRUE, True), (FALSE, False), (UNKNOWN, None)])
def test_a_bool_requires_its_condition_only_when_on(condition, known):
    switch = Bool()._expression("on")
    assert truth(switch.requires(condition), on=1) is known
    assert truth(switch.requires(condition), on=0) is True


def test_a_bool_is_read_and_shown_as_true_or_false():
    domain = Bool(default=False)._domain("on", 1)
    assert domain.decode(domain.default) is False
    assert [domain.encode(v) for v in (True, "true", "1", "False", 0)] == [1, 1, 1, 0, 0]


def test_pick_gives_the_chosen_value_whatever_the_others_are():
    kind = Choice(["a", "b", "c"])._expression("kind")
    numbers = kind.pick(c=3, a=1, b=math.nan)
    np.testing.assert_equal([value(numbers, kind=index) for index in range(3)], [1, math.nan, 3])
    conditions = kind.pick({"a": TRUE, "b": UNKNOWN}, c=False)
    assert [truth(conditions, kind=index) for index in range(3)] == [True, None, False]
    assert value(Choice([10, 20])._expression("n").pick({20: 2, 10: 1}), n=1) == 2


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"sma": 1, "eam": 2}, "no option 'eam'. Did you mean 'ema'"),
        ({"sma": 1}, "nothing for 'ema'"),
        ({"sma": 1, "ema": TRUE}, "a condition for 'ema', but not for 'sma'"),
        ({"sma": 1, "ema": None}, "for 'ema' must be a number"),
    ],
)
def test_a_faulty_pick_names_the_option(given, words):
    with pytest.raises(StrategyError, match=words):
        Choice(["sma", "ema"])._expression("kind").pick(**given)


@pytest.mark.parametrize(
    ("low", "high", "step", "count"),
    [("0.1", "0.7", "0.05", 13), ("-0.3", "0.35", "0.1", 7), ("1e-5", "9e-5", "1e-5", 9)],
)
def test_steps_are_clean_decimals(low, high, step, count):
    domain = Float(float(low), float(high), step=float(step))._domain("x", 1)
    expected = [float(Decimal(low) + n * Decimal(step)) for n in range(count)]
    assert (domain.size, domain.spread(99).tolist()) == (count, expected)
    assert [domain.from_unit(domain.to_unit(x)) for x in expected] == expected
    assert (domain.from_unit(0), domain.from_unit(1)) == (expected[0], expected[-1])
    assert domain.default in expected


def test_an_int_steps_from_its_low_bound():
    assert Int(10, 32, step=5)._domain("n", 1).spread(99).tolist() == [10, 15, 20, 25, 30]


def test_a_log_scale_gives_each_decade_the_same_share():
    domain = Float(0.001, 10, log=True)._domain("x", 1)
    values = [domain.from_unit(n / 4) for n in range(5)]
    assert values == pytest.approx([0.001, 0.01, 0.1, 1, 10])
    assert (values[0], values[-1], domain.default) == (0.001, 10, 0.1)
    assert domain.to_unit(1) == pytest.approx(0.75)


@pytest.mark.parametrize(
    ("declare", "words"),
    [
        (lambda: Float(0, 1, log=True), "above 0"),
        (lambda: Float(1, 2, log=True, step=0.1), "not both"),
        (lambda: Float(0, 1, step=0), "above 0"),
        (lambda: Float(0, 1, step=5), "does not fit"),
        (lambda: Float(0, 1, step=0.25, default=0.3), "The nearest is 0.25"),
        (lambda: Int(1, 9, step=0.5), "whole numbers"),
        (lambda: Int(10, 32, step=5, default=32), "The nearest is 30"),
        (lambda: Bool(default="no"), "True or False"),
    ],
)
def test_a_faulty_declaration_is_refused(declare, words):
    with pytest.raises(StrategyError, match=words):
        declare()
