import numpy as np
import pandas as pd
import pytest

from features.errors import StrategyError
from features.genes.types import Bool, Choice, Duration, Float, Int
from ohlcv.support.errors import InputError, NoResultError
from ohlcv.support.notices import collecting
from ohlcv.timeframes import parse_duration
from optimizer.evaluators.device_check import sample_population
from optimizer.ga.algorithm import GeneticSearch
from optimizer.ga.population import encode_population
from optimizer.options import SearchOptions
from optimizer.overrides import override_genes
from strategy.base import Strategy, trace
from strategy.sides import Long
from tests.optimizer.ga.test_algorithm import finish, restore, total

HOUR = parse_duration("1h")


class Gap(Strategy):
    fast = Int(1, 10, default=3)
    slow = Int(1, 10, default=7)

    def constraints(self):
        return self.fast < self.slow

    def rules(self, bars):
        return Long(enter=bars.close > bars.close.sma(self.slow - self.fast))


class Mixed(Gap):
    kind = Choice(["sma", "ema", "wma"], default="ema")
    hold = Duration("2h", "8h")
    share = Float(0.1, 0.5, step=0.1)
    rate = Float(0.01, 1, log=True)
    on = Bool()


def traced(base=Gap, bar_length=HOUR, **changes):
    return trace(type("Variant", (base,), changes), bar_length)


def start(rules, **options):
    return GeneticSearch(rules, SearchOptions(**{"population": 8, "generations": 99} | options), 1)


@pytest.mark.parametrize("population", [2, 8, 64])
def test_the_search_tries_exactly_the_allowed_candidates_and_ends(population):
    search = start(traced(on=Bool()), population=population)
    asked = finish(search, total)
    allowed = [[a, b, on] for a in range(1, 11) for b in range(a + 1, 11) for on in (0, 1)]
    assert sorted(asked) == allowed
    assert search.ended == "exhausted"
    assert len(search.trials) == search.space.size == 90


def test_a_narrow_region_of_reals_fills_every_generation_and_can_be_restored():
    rules = traced(
        a=Float(0, 1, default=0),
        b=Float(0, 1, default=0),
        constraints=lambda self: (self.fast < self.slow) & (self.a + self.b < 0.05),
    )
    search = start(rules, generations=4)
    search.tell(total(first := search.ask()))
    restored = restore(search)
    rest = finish(search, total)
    assert finish(restored, total) == rest
    for rows in np.vstack([first, rest]), sample_population(rules.genes, rules.constraints):
        assert len(rows) >= 32
        assert ((rows[:, 0] < rows[:, 1]) & (rows[:, 2] + rows[:, 3] < 0.05)).all()


def test_a_search_that_finds_no_more_candidates_says_so():
    rules = traced(
        fast=1, slow=5, a=Float(0, 1), b=Float(0, 1), constraints=lambda self: self.a == self.b
    )
    with collecting() as notices:
        asked = finish(start(rules, mutation_rate=0), total)
    assert asked == [[0.5, 0.5]]
    assert len(notices) == 1
    assert "ended early, with 1 tried" in notices[0]


def test_durations_that_long_bars_round_together_leave_nothing_to_search():
    genes = {"fast": Duration("1h", "3h"), "slow": Duration("4h", "8h")}
    rules = traced(bar_length=24 * HOUR, **genes)
    with pytest.raises(NoResultError, match=r"meet the constraints \(fast < slow\)"):
        start(rules).ask()


def test_windows_and_the_warm_up_take_constraints_into_account():
    class Sum(Gap):
        def constraints(self):
            return self.fast + self.slow <= 12

        def rules(self, bars):
            return Long(enter=bars.close.sma(self.fast).sma(self.slow) > 0)

    assert traced().warmup == 8
    assert (traced(Sum).warmup, traced(Sum, constraints=lambda self: ()).warmup) == (10, 18)
    with pytest.raises(StrategyError, match=r"can be 0.*add a constraint"):
        traced(constraints=lambda self: self.fast <= self.slow)


def test_a_chain_too_large_to_list_still_clears_its_window_and_never_shortens_the_warm_up():
    rules = traced(
        fast=Int(1, 500, default=1),
        middle=Int(1, 500, default=2),
        slow=Int(1, 500, default=3),
        constraints=lambda self: (self.fast < self.middle, self.middle < self.slow),
    )
    assert rules.warmup == 498


def test_defaults_that_break_a_constraint_are_a_mistake_at_its_line():
    class Broken(Gap):
        def constraints(self):
            return (
                self.fast < self.slow,
                self.slow > 3 * self.fast,
            )

    words = r"slow > 3 \* fast does not hold for fast=3, slow=7.*\n    self.slow > 3 \* self.fast,"
    with pytest.raises(StrategyError, match=words):
        trace(Broken, HOUR)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"constraints": lambda self: None}, "returned None"),
        ({"constraints": lambda self: self.fast}, "must return a condition"),
        ({"constraints": lambda self: 1 < self.fast < self.slow}, "no single truth value"),
        ({"constraints": lambda self, bars: ()}, r"def constraints\(self\)"),
        ({"constraints": ("fast < slow",)}, r"def constraints\(self\)"),
        ({"constraints": Strategy.constraints, "constraint": Gap.constraints}, "of that name"),
        ({"fast": 5, "slow": 9, "constraints": lambda self: self.fast > 7}, "never hold"),
    ],
)
def test_faulty_constraints_are_explained(changes, words):
    with pytest.raises(StrategyError, match=words):
        traced(**changes)


def test_a_row_that_breaks_a_constraint_is_refused_and_a_backtest_gets_a_notice():
    rules, table = traced(), pd.DataFrame({"fast": [1, 5], "slow": [2, 4]}, ["a", "b"])
    with pytest.raises(InputError, match=r"row 'b'.*fast < slow does not hold for fast=5, slow=4"):
        encode_population(rules, table)
    with collecting() as notices:
        rules.notify_of_breach(np.array([1.0, 2.0]))
        rules.notify_of_breach(np.array([5.0, 4.0]))
    assert ["fast=5, slow=4" in notice for notice in notices] == [True]


def test_a_table_may_round_a_step_but_not_fall_between_two():
    rules = traced(share=Float(0.1, 0.3, step=0.1))
    table = pd.DataFrame({"fast": 1, "slow": 2, "share": [0.1, 0.1 + 0.2]})
    assert encode_population(rules, table)[:, 2].tolist() == [0.1, 0.3]
    with pytest.raises(InputError, match=r"share is 0\.15.*in steps of 0\.1"):
        encode_population(rules, table.assign(share=0.15))


@pytest.mark.parametrize(
    ("name", "to", "values", "default"),
    [
        ("slow", "20", [20], 20),
        ("slow", "11..13", [11, 12, 13], 11),
        ("slow", (6, 8), [6, 7, 8], 7),
        ("slow", Int(10, 30, step=10), [10, 20, 30], 20),
        ("hold", "1d", [24], 24),
        ("hold", "1h..3h", [1, 2, 3], 3),
        ("hold", Duration("1h", "3h"), [1, 2, 3], 2),
        ("share", "0.5..0.75", [0.5, 0.6, 0.7], 0.5),
        ("share", 0.123, [0.123], 0.123),
        ("kind", "wma, sma", ["sma", "wma"], "sma"),
        ("kind", Choice(["wma", "sma"]), ["sma", "wma"], "wma"),
        ("kind", "wma", ["wma"], "wma"),
        ("on", "false", [False], False),
    ],
)
def test_an_override_sets_the_values_and_moves_the_default_inside(name, to, values, default):
    before = traced(Mixed)
    rules = override_genes(before, {name: to})
    gene = rules.domain(name)
    assert sorted({gene.decode(gene.from_unit(n / 20)) for n in range(21)}) == values
    assert gene.decode(gene.default) == default
    assert rules.digest == before.digest


def test_a_search_keeps_to_the_options_that_are_left():
    rules = override_genes(traced(Mixed), {"kind": ["sma", "wma"]})
    finish(search := start(rules, generations=6, mutation_rate=1), total)
    assert set(search.trials.to_frame()["param_kind"]) == {"sma", "wma"}


def test_an_override_moves_other_defaults_only_as_far_as_the_constraints_need():
    before = traced(Mixed)
    with collecting() as notices:
        rules = override_genes(before, {"fast": 8})
    assert rules.decode(rules.defaults) == before.decode(before.defaults) | {"fast": 8, "slow": 9}
    assert "slow=9" in notices[0]


@pytest.mark.parametrize(
    ("genes", "words"),
    [
        ({"fsat": 1}, "Did you mean 'fast'"),
        ({"fast": "5..2"}, "Swap them"),
        ({"fast": "1..2..3"}, "two ends"),
        ({"fast": [1, 5]}, "two ends"),
        ({"fast": "1.5..3"}, "whole number"),
        ({"fast": Float(1, 2)}, "whole numbers"),
        ({"fast": Choice([1, 2])}, "cannot become a Choice"),
        ({"kind": "sma,hull"}, "one of sma, ema, wma"),
        ({"rate": "0..1"}, "above 0"),
        ({"fast": "10..20"}, r"meet the constraints \(fast < slow\), where fast is 10 to 20"),
    ],
)
def test_a_faulty_override_is_explained(genes, words):
    with pytest.raises(InputError, match=words):
        override_genes(traced(Mixed), genes)
