"""Whole discoveries, on few families so that they are quick."""

import html
import json
import shlex
from dataclasses import replace
from html import unescape
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import evobt
from evobt import InputError, Long, Short, Strategy, block, only_when
from evobt.api.repeat import repeat_words
from evobt.cli import main
from evobt.views.monitor import change_table, monitor_facts
from evobt.views.signal import signal_blocks
from ohlcv.timeframes import MINUTE
from optimizer.discovery.algorithm import DOUBT
from optimizer.discovery.genome import CONDITION_GAIN, EXIT_GAIN, Genomes
from optimizer.plots import front_chart
from optimizer.replays import Replays
from optimizer.run import solution_of
from optimizer.storage.schema import read_run
from optimizer.storage.tables import read_front
from optimizer.validation.diagnostics.sensitivity import sensitivity_curves
from optimizer.validation.discovered import beyond, judge_origin
from optimizer.validation.verdict import Verdict
from strategy.base import trace

pytestmark = pytest.mark.usefixtures("few_draws")

QUICK = {"population": 128, "generations": 4, "seed": 1, "engine": "numba", "device": "cpu"}
VOLUME = {"families": "volume", "min_trades": 15, **QUICK}

MINE = '''\
import math

from evobt import Int, Long, Strategy, optimize

HOLD = math.floor(16.5)


class Mine(Strategy):
    """Buy a wide bar."""

    window = Int(10, 60, default=20)

    def rules(self, bars):
        wide = bars.true_range > 1.2 * bars.atr(self.window)
        return Long(enter={"wide": wide}, max_bars=HOLD)


if __name__ == "__main__":
    optimize(Mine)
'''


@block(windows=[20, 50], levels=[2, 3, 4])
def surge(bars, window):
    return bars.volume / bars.volume.sma(window)


@block(levels=[30, 70], directional=True)
def stretch(bars):
    return bars.close.rsi(3)


@block(directional=True)
def green(bars):
    return bars.close > bars.open


@pytest.fixture(scope="module")
def bars():
    return evobt.load("demo:edge").iloc[:13_000]


@pytest.fixture(scope="module")
def file(bars, tmp_path_factory):
    bars.to_parquet(path := tmp_path_factory.mktemp("bars") / "edge.parquet")
    return path


@pytest.fixture(scope="module")
def run(file, tmp_path_factory):
    return evobt.discover(file, out=tmp_path_factory.mktemp("runs") / "found", **VOLUME)


def test_it_finds_the_edge_and_its_file_makes_the_winners_trades(run, file):
    assert run.strategy_file == run.folder / "discovered.py"
    assert run.to_dict()["strategy_file"] == str(run.strategy_file)
    assert "Defaults" not in run._repr_html_()
    assert run.holdout.metrics["sharpe"] > 5
    for result in (run.train, run.holdout):
        again = evobt.backtest(run.strategy_file, file, start=result.start, end=result.end)
        pd.testing.assert_frame_equal(again.trades, result.trades)
    assert evobt.check(run.strategy_file, file).ok
    exported = evobt.export(run.folder, "pine")
    assert exported.params == again.params == run.params == run.to_dict()["strategies"][0]["params"]
    for each in run.strategies:
        rules = trace(each.strategy.strategy, 15 * MINUTE)
        assert repr(each.params) == repr(dict(rules.decode(rules.defaults)))
    now, rule = evobt.signal(run), run.strategies[0].rule
    assert now.params == run.train.params == run.to_dict()["params"]
    assert now.rule == now.to_dict()["rule"] == signal_blocks(now)[0]["Rule"] == rule


def test_a_notebook_shows_the_rules_in_words_and_not_their_genes(run, file):
    page = html.unescape(run._repr_html_())
    assert f"Winner: {run.strategies[0].rule}." in page.partition("<table>")[0]
    assert all(each.rule in page and str(each.file) in page for each in run.strategies)
    assert "condition_1" not in page
    with pytest.raises(evobt.InputError, match=r"Give its \.strategy"):
        evobt.backtest(run.strategies[0], file)


def test_every_part_earns_its_place_and_the_others_trade_differently(run):
    study, winner = solution_of(run).study, solution_of(run).winner
    genomes = Genomes(study.rules)
    simpler = genomes.simplified(genome := genomes.of(winner[None])[0])
    trades, _, _, sharpes = Replays.on_training(study).metrics(genomes.values(simpler))[0].T[:4]
    gains = np.where((simpler != genome)[:, :4].any(axis=1), CONDITION_GAIN, EXIT_GAIN)
    own = run.train.metrics["sharpe"] / (1 + DOUBT / len(run.train.trades))
    assert len(simpler)
    assert not (sharpes * trades / (trades + DOUBT) * (1 + gains) > own).any()

    first, *others = run.strategies
    assert first.metrics == pytest.approx(dict(run.train.metrics))
    assert others
    assert [each.file.read_text() for each in run.strategies] == [e.code for e in run.strategies]
    assert len({each.rule for each in run.strategies}) == len(run.strategies)


def test_a_levels_sensitivity_is_in_its_own_units_and_ends_with_its_levels(bars):
    options = QUICK | {"population": 8, "generations": 1, "min_trades": 1, "max_conditions": 1}
    found = evobt.discover(bars.iloc[:600], families="oscillators", blocks=[stretch], **options)
    solution = solution_of(found)
    rules, replays = solution.study.rules, Replays.on_training(solution.study)
    params = {"condition_1": "stretch", "condition_1_is": "below", "condition_1_level": -1}
    expected = {"long": ("stretch < 30", 30, "low"), "short": ("stretch > 70", 70, "high")}
    for side in expected:
        winner = rules.encode(params | {"trade_side": side, "stop": 2})
        level, *exits = sensitivity_curves(replace(solution, winner=winner), replays, None)
        assert (level.gene, level.value, level.bound) == expected[side]
        assert level.values == [30, 50, 70]
        sharpe = replays.metrics(winner[None])[0, 0, 3]
        assert level.scores[level.values.index(level.value)] == pytest.approx(sharpe)
        assert [(each.gene, each.value) for each in exits] == [("max_bars", 24), ("stop_atr", 2)]


def test_a_front_a_monitor_and_a_refit_show_rules(monkeypatch):
    monkeypatch.setattr("optimizer.monitoring.ranges._FUTURES", 100)
    days = evobt.load("demo:sp500")
    options = QUICK | {"population": 8, "generations": 1, "min_trades": 3, "max_conditions": 1}
    options |= {"families": "none", "blocks": [stretch], "objective": ["sharpe", "trades"]}
    run = evobt.discover(days.iloc[:300], out="found", **options | {"seed": 2})
    rule = run.strategies[0].rule
    assert read_front(read_run("found")) == run.front
    assert run.front.to_frame()["rule"][run.front.winner] == rule
    (hover,) = front_chart(run.front)["data"][1]["text"]
    assert unescape(hover.replace("<br>", " ")) == rule
    watched = evobt.monitor("found", days.iloc[:900])
    assert watched.to_dict()["rule"] == monitor_facts(watched)["Rule"] == rule
    again = evobt.refit("found", days.iloc[:900])
    assert again.changes == {"rule": (rule, new := again.run.strategies[0].rule)}
    assert change_table(again)[1:] == [["Old", rule], ["New", new]]


def test_held_out_bars_have_no_say(run, bars):
    changed = bars.copy()
    changed.loc[run.holdout.start :, "volume"] = 1000.0
    changed.loc[run.holdout.start :, ["open", "high", "low", "close"]] *= 2
    other = evobt.discover(changed, **VOLUME)
    pd.testing.assert_frame_equal(other.trials, run.trials)

    def without_origin(each):
        return [
            line for line in each.code.splitlines() if "data=" not in line and "run=" not in line
        ]

    assert list(map(without_origin, other.strategies)) == list(map(without_origin, run.strategies))
    assert other.strategy_file is None


def test_an_interrupted_discovery_resumes_to_the_same_file(run, file):
    def interrupt(progress):
        if progress.generation == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        evobt.discover(file, out="found", progress=interrupt, **VOLUME)
    resumed = evobt.resume("found", engine="numba", device="cpu")
    pd.testing.assert_frame_equal(resumed.trials, run.trials)
    assert resumed.strategy_file.read_text() == run.strategy_file.read_text()
    assert not any("copy" in notice for notice in resumed.notices)
    resumed.strategy_file.unlink()
    assert evobt.resume("found", engine="numba").strategy_file.is_file()
    assert repeat_words(read_run("found"))[2].endswith("strategy.py.txt:Discovery")


def test_each_fold_discovers_again_and_tuning_the_file_proves_nothing(run, file):
    validation = evobt.validate(run.folder, folds=2, engine="numba")
    assert (validation.verdict, validation.searches) == ("edge", 2)
    rules = [fold["rule"] for fold in validation.walk_forward["folds"]]
    assert all(rule.startswith(("Long when", "Short when")) for rule in rules)
    page = evobt.report(run.folder, heatmaps=[]).path.read_text("utf-8")
    page = unescape(page[: page.index("</main>")])
    assert all(
        text in page for text in (f"1. {rules[0]}", f"2. {rules[1]}", run.strategies[0].rule)
    )
    assert not any(gene in page for gene in (">condition_1", "_level sits", "--heatmap"))
    for curve in validation.fragility["curves"]:
        if curve["gene"] in run.params:
            assert curve["value"] == run.params[curve["gene"]]
        else:
            assert curve["gene"] in run.strategies[0].rule

    tuned = evobt.optimize(run.strategy_file, file, **QUICK | {"population": 16, "generations": 1})
    judged = evobt.validate(tuned, folds=2, engine="numba")
    assert judged.luck["p_value"] < 0.01
    assert (judged.verdict, judged.expected_sharpe) == ("inconclusive", None)
    assert "were discovered, among" in judged.reasons[0]
    assert "(found)" in judged.reasons[0]


def test_later_bars_can_test_a_written_file(run):
    study, edge = solution_of(run).study, Verdict("edge", ["luck", "walk"])
    (name, part), origin = *study.parts.items(), run.strategies[0].strategy.strategy.origin
    study = replace(study, rules=replace(study.rules, origins=(origin,)))
    assert judge_origin(edge, study).word == "inconclusive"
    later = replace(study, parts={name: part._replace(train=part.held, held=None)})
    assert judge_origin(edge, later) is edge


def test_improving_keeps_the_rules_and_judges_the_gain(file, capsys):
    Path("mine.py").write_text(MINE)
    line = f"""discover --data {file} --improve mine.py --set window=30 --families volume --seed 1
        --population 64 --generations 2 --min-trades 15 --engine numba --out found --json"""
    assert main(shlex.split(line)) == 0
    found = json.loads(capsys.readouterr().out)
    Path("mine.py").rename("gone.py")
    window = {"start": found["train"]["from"], "end": found["train"]["to"]}
    improved = evobt.backtest(found["strategy_file"], file, **window)
    original = evobt.backtest("gone.py", file, params={"window": 30}, **window)
    assert dict(improved.metrics) == found["train"]["metrics"]
    assert dict(original.metrics) == found["defaults"]["train"]["metrics"]
    assert (improved.strategy, improved.params["window"]) == ("ImprovedMine", 30)
    assert found["strategies"][0]["params"] == improved.params
    assert "optimize" not in Path(found["strategy_file"]).read_text()

    validation = evobt.validate("found", folds=2, engine="numba")
    assert validation.verdict == "edge"
    assert validation.reasons[0].startswith("This verdict is on the gain over Mine.")


def test_a_filter_that_drops_trades_at_random_gains_nothing():
    random = np.random.default_rng(0)
    for mean in (0.3, -0.3):  # the original has an edge, or pays heavy costs
        original = random.normal(mean, 1, 4000)
        kept = original * (random.random((200, 4000)) < 0.3)
        left = beyond(kept, original)
        t_values = left.sum(axis=1) / np.linalg.norm(left, axis=1)
        assert abs(t_values.mean()) < 0.2
        assert 0.75 < t_values.std() < 1.1
        assert not beyond(original, original).any()


def test_own_blocks_in_a_portfolio(bars):
    symbols = {"a": bars.iloc[:6000], "b": bars.iloc[6000:12_000].set_axis(bars.index[:6000])}
    options = QUICK | {"population": 48, "generations": 2, "min_trades": 10, "max_positions": 2}
    found = evobt.discover(symbols, families="none", blocks=[surge, green], side="long", **options)
    winner = found.strategies[0]
    assert winner.rule.startswith("Long when surge(")
    assert "def surge(" in winner.code
    window = {"start": found.train.start, "end": found.train.end}
    again = evobt.backtest(winner.strategy, symbols, max_positions=2, **window)
    pd.testing.assert_frame_equal(again.trades, found.train.trades)


def test_only_when_filters_the_side_that_it_names():
    class Both(Strategy):
        def rules(self, bars):
            return Long(bars.close > bars.open), Short(bars.close < bars.open)

    class Filtered(Both):
        def rules(self, bars):
            return only_when(super().rules(bars), short=bars.close.rsi(2) > 70)

    class Written(Strategy):
        def rules(self, bars):
            falls = bars.close < bars.open
            return Long(bars.close > bars.open), Short(falls & (bars.close.rsi(2) > 70))

    assert trace(Filtered, 1).digest == trace(Written, 1).digest != trace(Both, 1).digest


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"families": "trnd"}, "no family 'trnd'. Did you mean"),
        ({"families": "none"}, "nothing to build rules from"),
        ({"side": "both"}, "no side 'both'"),
        ({"max_conditions": 7}, "max_conditions must be a whole number from 1 to 6"),
        ({"genes": {"condition_1": "adx(14)"}}, "is for the discovery to choose"),
        ({"improve": "breakout", "genes": {"channel": (10, 20)}}, "Give channel one value"),
        ({"improve": "breakout", "side": "short"}, "Breakout is only ever long"),
        ({"blocks": len}, "len is not a block"),
        ({"blocks": "absent.py"}, "Cannot read the blocks absent.py"),
        ({"blocks": [surge, surge]}, "Two blocks are named surge"),
    ],
)
def test_bad_input(bars, given, message):
    with pytest.raises(InputError, match=message):
        evobt.discover(bars.iloc[:500], **{"families": "calendar"} | given)


def test_a_faulty_block_is_reported_at_its_line(bars):
    text = "from evobt import block\n\n\n@block\ndef stretch(bars):\n    return bars.close.rsi(3)\n"
    Path("blocks.py").write_text(text)
    with pytest.raises(InputError, match=r"blocks\.py, line 4: stretch must return a condition"):
        evobt.discover(bars.iloc[:500], blocks="blocks.py")
    with pytest.raises(InputError, match="must lie evenly"):
        block(levels=[10, 30, 70], directional=True)
