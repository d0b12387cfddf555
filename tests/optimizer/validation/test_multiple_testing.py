import json
import shutil
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import evobt
from evobt import Bool, Choice, Duration, Float, Int, Long, Strategy
from ohlcv.loader import open_candles
from ohlcv.support.notices import collecting
from ohlcv.synthetic import simulate
from ohlcv.timeframes import HOUR
from optimizer.holdout import split_symbols
from optimizer.overrides import override_genes
from optimizer.storage.fingerprint import SeriesMatcher, sample_closes
from optimizer.study import Study
from optimizer.validation.multiple_testing import count_attempts
from optimizer.validation.range_union import widen
from strategy.base import trace

RUNS = Path("runs")


class Dip(Strategy):
    window = Duration("4h", "40h")
    depth = Float(0.1, 2.0, log=True)
    hold = Int(4, 40, step=4)
    kind = Choice(["sma", "ema", "either"])
    rising = Bool()

    def rules(self, bars):
        sma, ema = bars.close.sma(self.window), bars.close.ema(self.window)
        mean = self.kind.pick(sma=sma, ema=ema, either=(sma + ema) / 2)
        low = bars.close < mean * (1 - self.depth / 100)
        return Long(enter=low & self.rising.requires(bars.close > bars.open), max_bars=self.hold)


class Narrowed(Dip):
    window = Duration("10h", "12h")
    depth = Float(0.4, 0.5)


class Fixed(Dip):
    hold = 8


class Spread(Strategy):
    fast = Int(5, 10)
    slow = Int(20, 40)

    def rules(self, bars):
        return Long(enter=bars.close > bars.close.sma(self.slow - self.fast), max_bars=5)


@cache
def market(seed=1):
    return simulate(seed, rebound=False).iloc[:8000]


@cache
def hourly(seed=1):
    return evobt.load(market(seed), timeframe="1h")


def search(data=None, strategy=Dip, *, genes=None, start=None, end=None, **options):
    """A stored run's study and its folder."""
    data = hourly() if data is None else data
    options = {"population": 4, "generations": 1, "seed": 3, "min_trades": 0} | options
    out = RUNS / f"{len(list(RUNS.glob('*'))):02}"
    run = evobt.optimize(strategy, data, genes=genes, start=start, end=end, out=out, **options)
    frames = data if isinstance(data, dict) else {"one": data}
    symbols = {name: open_candles(each) for name, each in frames.items()}
    rules = trace(strategy, next(iter(symbols.values())).bar_length)
    rules = override_genes(rules, genes or {})
    study = Study(
        rules=rules,
        parts=split_symbols(symbols, rules.warmup, start, end, run.options.holdout),
        options=run.options,
        costs=run.train.costs,
        seed=run.seed,
    )
    return study, run.folder


def look(*args, **options):
    study, folder = search(*args, **options)
    return count_attempts(study, [RUNS], folder)


def test_a_first_run_does_not_count_itself_by_any_path():
    study, folder = search()
    Path("link").symlink_to(RUNS)
    looks = count_attempts(study, [RUNS, Path("link"), Path("absent")], folder.resolve())
    assert (looks.runs, looks.reuse.uses, looks.attempts) == ((), 1, 1)
    assert looks.widest is study.rules
    assert looks.reuse.notice() is None
    assert looks.sentences() == [
        "No other stored run used these bars.",
        "Attempts made elsewhere cannot be counted.",
    ]
    assert count_attempts(study, [RUNS, RUNS.resolve(), Path("link")], None).runs == (folder,)


def test_every_run_is_a_look_but_only_a_new_search_is_an_attempt():
    search()
    steps = [
        ({}, 1),
        ({"genes": {"hold": 8}}, 1),
        ({"seed": 4}, 2),
        ({"seed": 4, "fee_bp": 1}, 2),
        ({"objective": "total_return"}, 3),
        ({"require": "exposure<0.99"}, 4),
        ({"strategy": Fixed}, 5),
        ({"data": evobt.load(market(), timeframe="4h")}, 6),
    ]
    for count, (options, attempts) in enumerate(steps, 2):
        looks = look(**options)
        assert (looks.reuse.uses, looks.attempts) == (count, attempts), options
    assert "seen 9 times" in looks.reuse.notice()
    assert "multiplied by 6" in looks.sentences()[-2]
    assert json.loads(json.dumps(looks.to_dict(), allow_nan=False))["attempts"] == 6


def test_only_runs_that_reached_the_held_out_bars_looked_at_them():
    times = hourly().index
    search(end=times[400], seed=1)
    search(start=times[500], end=times[1000], seed=2)
    looks = look(start=times[600], end=times[1999])  # holds out the last 350
    assert (looks.runs, looks.reuse.uses, looks.attempts) == ((RUNS / "01",), 1, 2)

    assert look(end=times[1824], holdout=0).reuse.uses == 0
    looks = look(start=times[600], end=times[1999])
    assert (looks.reuse.uses, looks.reuse.trained_shares) == (3, (0.5,))
    assert "One run trained on 50% of them, which is worse" in looks.reuse.notice()


def test_a_series_is_known_by_its_prices_not_by_its_name():
    market().to_parquet("bars.parquet")
    search("bars.parquet")
    search({"a": hourly(2), "b": hourly()})
    market(3).to_parquet("bars.parquet")
    assert look("bars.parquet").runs == ()
    assert look(hourly().iloc[300:-100]).runs == (RUNS / "00", RUNS / "01")
    both = look({"x": hourly(2), "y": hourly(3)})
    assert (both.runs, both.reuse.uses) == ((RUNS / "01", RUNS / "02"), 3)


def matches(frame, stored):
    stored = open_candles(stored)
    return SeriesMatcher(open_candles(frame)).matches(sample_closes(stored), stored.bar_length)


@pytest.mark.parametrize(
    "change",
    [
        lambda bars: bars.iloc[1234:5678],
        lambda bars: bars.iloc[4000:4300],
        lambda bars: bars.drop(bars.index[::50]),
        lambda bars: bars.astype("float32"),
        lambda bars: bars.round(2),
        lambda bars: bars / 4,
        lambda bars: bars.mul(1 + np.random.default_rng(0).normal(0, 0.001, len(bars)), axis=0),
        lambda bars: evobt.load(bars, timeframe="4h") / 4,
        *(lambda bars, t=t: evobt.load(bars, timeframe=t) for t in ("45m", "5h", "1d", "1w")),
    ],
)
def test_a_sample_tells_a_changed_series_from_another(change):
    assert matches(change(market()), market())
    assert matches(market(), change(market()))
    assert not matches(change(market(2)), market())
    assert not matches(market(), change(market(2)))


def test_the_demos_differ_though_they_share_their_draws():
    assert matches("demo:edge", "demo:noise") is False
    assert matches(evobt.load("demo:sp500", timeframe="1w"), "demo:sp500")
    assert matches("demo:sp500", evobt.load("demo:sp500", timeframe="1w"))


def test_narrowed_ranges_are_widened_again():
    first, _ = search()
    pins = {"hold": 8, "kind": "ema", "rising": False}
    looks = look(strategy=Narrowed, genes=pins)
    assert looks.widened == {gene.name: gene.describe() for gene in first.rules.genes}
    assert (looks.attempts, looks.cut_short) == (1, ())
    assert "hold is 4 to 40 in steps of 4" in " ".join(looks.sentences())
    assert look().widened == {}
    assert look(strategy=Fixed, genes={"depth": 1}).widened == {}
    assert look(hourly(2), genes=pins).widened == {}


def test_a_duration_is_converted_from_another_timeframe():
    search(market(), genes={"window": "2h..60h"})
    assert look().widened == {"window": "2 to 60 bars"}


def union(strategy, own, *earlier, bars=1000):
    rules = trace(strategy, HOUR)
    used = [(gene, HOUR) for each in earlier for gene in override_genes(rules, each).genes]
    return widen(override_genes(rules, own), used, bars)


@pytest.mark.parametrize(
    ("name", "own", "earlier", "words"),
    [
        ("hold", 8, 20, "8 to 20 in steps of 12"),
        ("hold", (4, 12), Int(10, 22, step=6), "4 to 22 in steps of 2"),
        ("hold", (4, 12), 7, "4 to 12"),
        (
            "depth",
            Float(0.1, 0.5, step=0.2),
            Float(0.2, 0.8, step=0.3),
            "0.1 to 0.8 in steps of 0.1",
        ),
        ("depth", Float(0.1, 0.5, step=0.2), 0.123456789, "0.1 to 0.5"),
        ("depth", Int(1, 3), Float(0.5, 1.5), "0.5 to 3.0"),
        ("depth", (0.1, 2.0), Float(0.0, 0.2), "0.0 to 2.0"),
        ("kind", "sma", "either", "sma, either"),
    ],
)
def test_the_union_holds_every_value(name, own, earlier, words):
    widest, short = union(Dip, {name: own}, {name: earlier})
    gene = widest.domains[name]
    assert (gene.describe(), short) == (words, ())
    assert gene.nearest(gene.default) == gene.default
    for each in (own, earlier):
        for value in override_genes(trace(Dip, HOUR), {name: each}).domains[name].spread(20):
            assert gene.nearest(value) == value


def test_a_union_that_is_not_valid_is_as_wide_as_can_be():
    search(strategy=Spread, genes={"fast": (30, 50), "slow": (60, 90)})
    looks = look(strategy=Spread)
    assert looks.widened == {"fast": "5 to 19", "slow": "20 to 90"}
    assert looks.cut_short == ("fast",)
    assert "tried for fast" in looks.sentences()[-2]
    assert looks.widest.warmup == 84

    widest, short = union(Spread, {}, {"slow": (20, 900)}, bars=99)
    assert (widest.domains["slow"].high, widest.warmup, short) == (105, 99, ("slow",))


def test_an_option_that_the_strategy_has_lost_is_named():
    rules = trace(Dip, HOUR)
    earlier = replace(rules.domains["kind"], options=("sma", "ema", "wma"))
    assert widen(rules, [(earlier, HOUR)], 1000) == (rules, ("kind",))


def test_damaged_and_newer_runs_are_skipped_with_one_notice():
    study, folder = search()
    text = (folder / "run.json").read_text()
    stored = json.loads(text)
    data, strategy = stored["data"], stored["strategy"]
    changes = [
        {"format": 99},
        {"train": None},
        {"symbols": {}},
        {"settings": {}},
        {"data": data | {"timeframe": "soon"}},
        {"data": data | {"fingerprint": "a", "sample": {"noon": 1}}},
        {"data": data | {"fingerprint": "b", "sample": {data["first"]: "one"}}},
        {"strategy": strategy | {"genes": {"depth": {"low": 0, "high": np.inf}}}},
        {"strategy": strategy | {"genes": {"kind": {"options": [[]]}}}},
    ]
    damaged = ["", "[]", text[:500], *(json.dumps(stored | change) for change in changes)]
    for number, content in enumerate(damaged):
        (RUNS / f"bad{number}").mkdir()
        (RUNS / f"bad{number}" / "run.json").write_text(content)
    (RUNS / "notes.txt").write_text("mine")
    (RUNS / "empty").mkdir()
    shutil.copytree(folder, RUNS / ".partial-1")
    with collecting() as notices:
        looks = count_attempts(study, [RUNS], None)
    assert (looks.runs, len(looks.unread)) == ((folder,), len(damaged))
    (notice,) = notices
    assert f"bad0 and {len(damaged) - 1} more" in notice
