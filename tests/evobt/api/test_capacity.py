"""Work at each limit is done, and work past it is refused before it begins."""

import re
from functools import reduce
from itertools import count
from pathlib import Path

import pytest

import evobt
from evobt import InputError, Int, Long, Strategy, indicator
from evobt.cli import main
from features.graph.tables import everywhere
from ohlcv.support import limits as capacity
from ohlcv.timeframes import DAY
from strategy.base import trace
from tests.backtest.support import rules_of
from tests.conftest import ROOT

TINY = {"population": 4, "generations": 1, "min_trades": 0, "objective": "trades", "seed": 1}


@pytest.fixture(scope="module")
def bars():
    return evobt.load("demo:noise").iloc[:3000]


@indicator
def same(values):
    return values * 1.0


def strategy(level, **members):
    def rules(self, bars):
        return Long(enter=bars.close < level(self, bars.close), max_bars=2)

    return type("Large", (Strategy,), {**members, "rules": rules})


def repeated(step, times):
    return strategy(lambda _, close: reduce(step, range(times), close.ago(1)))


def with_genes(number):
    genes = {f"w{n}": Int(2, 9) for n in range(number)}

    def level(self, close):  # whose warm-up ties all the genes together
        return (sum(close.sma(getattr(self, name)) for name in genes) / number).sma(self.w0)

    return strategy(level, **genes)


def window_of(number):
    genes = {f"w{n}": Int(1, 9) for n in range(number)}
    return strategy(lambda self, close: close.sma(sum(getattr(self, n) for n in genes)), **genes)


def with_nodes(number):
    def chain(links):  # a window for every other link, so that the warm-up is deep too
        return repeated(lambda x, n: x.ema(1) if n % 2 else abs(x), links)

    two = trace(chain(2), DAY)
    return chain(number - len(list(everywhere(two.roots))) + 2)


def nested(depth):
    return repeated(lambda x, _: same(x), depth)


@pytest.mark.parametrize(
    ("build", "limit"),
    [
        (with_genes, capacity.GENES),
        (with_nodes, capacity.NODES),
        (nested, capacity.NESTING),
        (window_of, capacity.WINDOW_GENES),
    ],
)
def test_a_strategy_at_a_limit_is_searched_and_one_past_it_is_refused(bars, build, limit):
    run = evobt.optimize(build(limit), bars, **TINY, holdout=0, out="run")
    assert run.train.metrics["trades"] > 0
    with pytest.raises(InputError, match=rf"test_capacity.py, line \d+: .* {limit:,}\b") as refusal:
        evobt.optimize(build(limit + 1), bars, **TINY, out="past")
    assert "limit" in str(refusal.value).partition(": ")[2]
    assert not Path("past").exists()


def test_a_warm_up_is_found_without_following_every_path():
    diamonds = repeated(lambda x, _: x.sma(2) + x.sma(3), 100)
    assert trace(diamonds, DAY).warmup == 1 + 2 * 100
    assert trace(with_genes(40), DAY).warmup == 8 + 8


@pytest.mark.parametrize(
    ("step", "limit"),
    [(lambda x: x + 1, capacity.NODES), (lambda x: x.ago(0), capacity.STEPS)],
)
def test_an_endless_loop_is_stopped_in_its_course(step, limit):
    rounds = count()
    with pytest.raises(InputError, match=f"over {limit:,}"):
        rules_of(lambda _, bars: reduce(lambda x, _: step(x), rounds, bars.close))
    assert next(rounds) <= limit


def test_so_is_one_in_the_constraints():
    def constraints(self):
        return tuple(self.n > least for least in count())

    with pytest.raises(InputError, match=f"over {capacity.NODES:,}"):
        trace(strategy(lambda _, close: close, n=Int(1, 2), constraints=constraints), DAY)


def test_a_window_is_limited_wherever_its_length_comes_from(bars):
    assert trace(repeated(lambda x, _: x.sma(capacity.WINDOW), 1), DAY).warmup == capacity.WINDOW
    past = capacity.WINDOW + 1
    words = f"reaches {past:,}, and the limit is {capacity.WINDOW:,}"
    with pytest.raises(InputError, match=words):
        rules_of(lambda _, bars: Long(enter=bars.resample("1w").close.sma(past) > 0))
    with pytest.raises(InputError, match=words):
        evobt.backtest("ema_cross", bars, params={"slow": past})
    with pytest.raises(InputError, match=words):
        evobt.optimize("ema_cross", bars, genes={"slow": (50, past)})


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *(("optimize", name) for name in ("population", "generations", "workers")),
        *(("validate run", name) for name in ("permutations", "folds")),
    ],
)
def test_an_option_past_its_limit_is_refused(command, name, capsys):
    limit = getattr(capacity, name.upper())
    assert main([*command.split(), f"--{name}", str(limit + 1)]) == 2
    assert f"to {limit:,}, but it is {limit + 1}" in " ".join(capsys.readouterr().err.split())


def test_several_aims_allow_a_smaller_population(bars):
    aims, limit = "sharpe,trades", capacity.FRONT_POPULATION
    with pytest.raises(InputError, match=f"With several objectives, population .* to {limit:,}"):
        evobt.optimize("ema_cross", bars, objective=aims, population=limit + 1)


def test_too_many_symbols_are_refused_before_they_are_read(bars):
    unread = [f"{n}.csv" for n in range(capacity.SYMBOLS)]
    with pytest.raises(InputError, match=f"symbols, and the limit is {capacity.SYMBOLS}"):
        evobt.optimize("ema_cross", [bars, *unread])


def test_a_search_whose_trials_cannot_be_held_needs_another_end(bars):
    huge = {**TINY, "population": 100, "generations": capacity.GENERATIONS, "out": "run"}
    words = "would score 100,000,000 candidates, and the limit"
    with pytest.raises(InputError, match=words):
        evobt.optimize(with_genes(12), bars, **huge)
    assert not Path("run").exists()
    assert evobt.optimize(with_genes(12), bars, **huge, time_limit=1e-6).ended == "time_limit"
    assert evobt.optimize(with_genes(1), bars, **huge | {"out": None}).ended == "exhausted"
    evobt.optimize(large := with_genes(12), bars, **huge | {"generations": 1, "out": "short"})
    with pytest.raises(InputError, match=words):
        evobt.resume("short", strategy=large, data=bars, generations=capacity.GENERATIONS)


def test_the_manual_states_every_limit():
    page = (ROOT / "docs" / "search.md").read_text(encoding="utf-8")
    table = page.partition("## How large")[2].partition("\n## ")[0]
    stated = re.findall(r"^\|[^|]+\| ([\d,]+) \|$", table, re.MULTILINE)
    limits = [value for name, value in vars(capacity).items() if name.isupper()]
    assert stated == [f"{limit:,}" for limit in limits]
