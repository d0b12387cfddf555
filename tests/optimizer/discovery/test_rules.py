"""The library, the template and the written file, compared as graphs, which is quick."""

import shutil
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import evobt
from backtest.engines.numpy_series import Host
from backtest.window import Window
from benchmarks.calibration.markets import Market
from features.graph.node import walk
from features.graph.tables import Picked
from ohlcv.timeframes import DAY, HOUR, MINUTE, MONTH, WEEK
from optimizer.discovery.genome import Genomes
from optimizer.discovery.library import FAMILIES, library
from optimizer.discovery.source import DiscoveryOptions, build_template
from optimizer.discovery.template import grades
from optimizer.discovery.writing import context_of, describe, write
from optimizer.holdout import Part
from strategy.grammar import Grammar
from strategy.loader import trace_for

BARS = Market().simulate(1500, np.random.default_rng(1))
ROOT = Path(evobt.__file__).parents[1]


@cache
def template():
    loaded = build_template(DiscoveryOptions(), BARS.bar_length, volume=True)
    rules = trace_for(loaded, BARS.bar_length)
    return loaded, rules, Genomes(rules)


@cache
def written():
    """A rule for each block, with its strategy. Every third has all kinds of parts."""
    loaded, rules, genomes = template()
    part = Part(BARS, Window(rules.warmup, len(BARS) - 1), None)
    origin = evobt.Origin(start="2000-01-01T00:00:00Z", end="2000-06-01T00:00:00Z", run='a "b"')
    context, random, found = context_of(loaded, rules, [part], origin), np.random.default_rng(2), []
    for block in range(1, len(rules.grammar.blocks) + 1):
        drawn = genomes.drawn(20, random)
        drawn[:, 0] = random.choice(np.flatnonzero(genomes.blocks == block), len(drawn))
        drawn[:, 1:3] = 0
        if block % 3 == 0:
            drawn[:, 1:4] = random.integers(1, len(genomes.blocks), (len(drawn), 3))
            drawn[:, 5:] = random.integers(4, size=(len(drawn), 4))
        individual = genomes.values(genomes.tidied(drawn))[0]
        found.append((individual, write(genomes.rule(individual), context)))
    return found


def rows_on(candles):
    _, rules, _ = template()
    rows = next(node.value.rows for node in walk(rules.roots) if isinstance(node.value, Picked))
    host = Host(candles)
    return np.array([host.series(row, {}) for row in rows[1:]])


def test_a_grade_tells_above_from_at_and_below():
    values = np.array([9, 10, 11, 20, 30, 31, np.nan])
    expected = [-1.5, -1, -0.5, 0, 1, 1.5, np.nan]
    np.testing.assert_array_equal(grades(values, (10, 20, 30), -1), expected)


@pytest.mark.parametrize("length", [MINUTE, 7 * MINUTE, HOUR, DAY, WEEK, MONTH])
def test_the_library_is_sound_for_any_bar_length(length):
    blocks = library(length)
    measures = Grammar(tuple(blocks), 3).measures
    assert len({measure.label for measure in measures}) == len(measures) > 120
    assert {block.family for block in blocks} >= set(FAMILIES) - {"timeframe"}
    for block, _, levels in measures:
        assert list(levels) == sorted(set(levels))
        if block.directional:  # to the bit, since a written file computes the other side's level
            assert [levels[0] + levels[-1] - level for level in levels] == list(levels[::-1])


def test_no_condition_depends_on_the_scale_of_prices_or_on_later_bars():
    whole = rows_on(BARS)
    scaled = replace(BARS, columns={name: 1024 * each for name, each in BARS.columns.items()})
    np.testing.assert_array_equal(rows_on(scaled.head(700)), whole[:, :700])


def test_rows_that_do_not_fit_the_memory_are_the_same():
    _, rules, _ = template()
    table = next(node for node in walk(rules.roots) if isinstance(node.value, Picked))
    picks = [{table.genes[0]: index} for index in range(1, 30)]
    roomy, tight = Host(BARS), Host(BARS, memory=100_000)
    for _ in range(2):
        np.testing.assert_array_equal(tight.several(table, picks), roomy.several(table, picks))


def test_no_condition_is_always_true_and_few_are_never():
    _, rules, _ = template()
    rows = dict(zip(rules.grammar.measures, rows_on(BARS)[:, 400:], strict=True))
    shares = {
        str(test): np.mean((rows[test.measure] - test.place) * (1 if test.above else -1) > 0)
        for test in rules.grammar.tests
        if test.measure.block.name != "gap"  # of which these bars have none
    }
    assert np.mean([share == 1 for share in shares.values()]) < 0.01
    assert np.mean([share == 0 for share in shares.values()]) < 0.08


def test_a_written_strategy_gives_its_candidates_orders():
    _, rules, _ = template()
    host, bars, sides = Host(BARS), slice(rules.warmup, None), set()
    absent = {"exit": 0, "trail": np.inf, "max_bars": 1e6}
    for individual, each in written():
        own = trace_for(each.strategy, BARS.bar_length)
        genes, defaults = rules.values_of(individual), own.values_of(own.defaults)
        assert own.pinned(own.defaults).warmup <= rules.warmup
        sides.add(tuple(side.direction for side in own.sides))
        for side in rules.sides:
            theirs = next((s.nodes for s in own.sides if s.direction == side.direction), None)
            if theirs is None:
                assert not host.series(side.enter, genes).any()
                continue
            absent |= {"stop": -side.direction * np.inf, "target": side.direction * np.inf}
            for name, node in side.nodes.items():
                wanted = (
                    host.series(theirs[name], defaults)[bars] if name in theirs else absent[name]
                )
                assert (host.series(node, genes)[bars] == wanted).all(), (each.rule, name)
    assert sides == {(1,), (-1,), (1, -1)}


def test_written_strategies_pass_ruff():
    if not (ruff := shutil.which("ruff", path=Path(sys.executable).parent)):
        pytest.skip("needs ruff")
    for number, (_, each) in enumerate(written()):
        Path(f"found_{number}.py").write_text(each.code)
    for command in (
        ["check", "--config", ROOT / "pyproject.toml"],
        ["format", "--diff", "--isolated"],
    ):
        done = subprocess.run([ruff, *command, "--no-cache", "."], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("to", ["freqtrade", "pine"])
def test_every_block_exports(to):
    for _, each in written():
        assert evobt.export(to=to, strategy=each.strategy, timeframe="4h").code


def test_a_rule_in_words():
    _, rules, genomes = template()
    params = {"condition_1": "rsi(14)", "condition_1_is": "below", "condition_1_level": -2}
    params |= {"condition_2": "above_sma(200)", "stop": 2, "max_bars": 1}

    def words(**more):
        return describe(genomes.rule(rules.encode(params | more)), None)

    exits = "; exit after 1 bar or on a stop of 2 ATR"
    assert words() == f"Long when rsi(14) < 38 and above_sma(200){exits}"
    assert words(trade_side="short") == f"Short when rsi(14) > 62 and below_sma(200){exits}"
    assert genomes.rule(rules.encode(params | {"condition_2_level": 3})) is None


def test_a_rule_has_one_spelling_and_no_redundant_part():
    _, rules, genomes = template()
    numbers = {str(test): number for number, test in enumerate(rules.grammar.tests, 1)}
    low, lower, narrow = (numbers[n] for n in ("rsi(14) < 38", "rsi(14) < 28", "narrow_bar(7)"))
    tidied = genomes.tidied(
        np.array(
            [
                [0, low, narrow, 0, 2, 5, 0, 0, 0],
                [narrow, 0, low, 0, 2, 5, 0, 0, 0],
                [low, lower, 0, 0, 0, 5, 0, 0, 0],  # one implies the other
                [narrow, 0, 0, 0, 2, 5, 0, 0, 0],  # both sides at once
                [low, 0, 0, 0, 0, 0, 0, 0, 0],  # no exit
            ]
        )
    )
    assert tidied.tolist() == [[narrow, low, 0, 0, 2, 5, 0, 0, 0]] * 2
    np.testing.assert_array_equal(genomes.of(genomes.values(tidied)), tidied)
