"""A real Ray cluster on loopback. One test uses it, so that it is started once under xdist too."""

import shutil
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from backtest.costs import Costs
from backtest.engines.base import CAPABILITIES, Capabilities, open_engine
from backtest.metrics import derive_metrics
from benchmarks.loopback import NAME, open_cluster
from evobt import DeviceError, InputError, load, optimize, validate
from ohlcv.timeframes import DAY, HOUR
from optimizer.evaluators.base import Job
from optimizer.evaluators.factory import open_evaluator
from optimizer.evaluators.ray import tasks
from optimizer.evaluators.ray.connection import connect
from optimizer.options import Acceleration
from strategy.base import trace
from strategy.builtin import BUILT_IN
from tests.optimizer.evaluators.pools import RULES, WINDOW, draw, wait_until, walk
from tests.optimizer.evaluators.test_portfolios import search_portfolio

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Ray makes clusters only on Linux")

COSTS = Costs(long_rate_pct=20, short_rate_pct=20)  # what is charged depends on the bars' length
BARS = load("demo:noise").iloc[:1500]
SEARCH = {"population": 12, "generations": 3, "seed": 7, "min_trades": 2, "device": "cpu"}

STRATEGY = """
from cluster_neighbour import pause

from evobt import Float, Long, Strategy, indicator, trade

@indicator
def band(close, width):
    pause()
    return close * (1 + width)

class Banded(Strategy):
    width = Float(-0.01, 0.01, default=0.0)

    def rules(self, bars):
        mean = bars.close.sma(20)
        enter = (band(bars.close, self.width) > mean) & (bars.resample("1h").close > 0)
        return Long(enter=enter, exit=bars.close < mean, moving_stop=trade.trailing_stop(0.005))

def merit(metrics):
    return metrics["sharpe"] - metrics["max_drawdown"]
"""
# Once armed, the head holds its task until the other node is stuck in one too.
NEIGHBOUR = """
import os, time

def pause():
    node = os.environ.get({name!r})
    while node and os.path.exists({armed!r}):
        if node != "head":
            open({stuck!r}, "w").close()
        time.sleep(0.02)
"""


@pytest.fixture(scope="module")
def cluster():
    with open_cluster("head", "second") as cluster:
        yield cluster


@contextmanager
def killing(cluster, name, armed, stuck):
    """Gives what arms the kill, which comes when the node is in the middle of a task."""

    def kill():
        try:
            wait_until(stuck.exists)
            cluster.kill(name)
        finally:
            armed.unlink()

    killer = threading.Thread(target=kill, daemon=True)

    def arm():
        armed.touch()
        killer.start()

    yield arm
    killer.join()
    stuck.unlink()  # which fails if the node never had a task


def findings(validation):
    return validation.verdict, validation.luck, validation.walk_forward


def assert_bar_lengths_are_told_apart(evaluator):
    daily, population = walk(0), draw(6)
    both = daily, replace(daily, bar_length=HOUR)
    found = evaluator.score([Job(evaluator.load(each), WINDOW, population) for each in both])
    assert not np.array_equal(*found, equal_nan=True)
    for candles, metrics in zip(both, found, strict=True):
        tallies = open_engine(RULES, candles).score(population, WINDOW, COSTS)
        np.testing.assert_array_equal(metrics, derive_metrics(tallies, candles, WINDOW, COSTS))


@pytest.mark.usefixtures("few_draws")
def test_a_cluster_gives_the_local_results_though_nodes_die(cluster, tmp_path, monkeypatch, capsys):
    armed, stuck, own = tmp_path / "armed", tmp_path / "stuck", tmp_path / "own"
    own.mkdir()
    (own / "banded.py").write_text(STRATEGY)
    neighbour = NEIGHBOUR.format(name=NAME, armed=str(armed), stuck=str(stuck))
    (own / "cluster_neighbour.py").write_text(neighbour)
    Path("strategy.py").write_text("raise SystemExit('This hides the package strategy.')")
    monkeypatch.setattr(sys, "path", list(sys.path))
    search = SEARCH | {"objective": f"{own / 'banded.py'}:merit"}
    checks = {"permutations": 19, "folds": 4, "seed": 3, "device": "cpu"}
    local = optimize(own / "banded.py", BARS, **search)
    expected = validate(local, **checks)
    assert "stop" in set(local.train.trades["reason"])
    address, on_terminate = cluster.address, signal.getsignal(signal.SIGTERM)

    with connect(address):  # held, so that the workers start once
        with killing(cluster, "second", armed, stuck) as arm:

            def watch(progress):
                if progress.generation == 0:  # before anything is scored
                    shutil.rmtree(own)
                if progress.generation == 1:
                    arm()

            run = optimize(
                own / "banded.py", BARS, **search, cluster=address, progress=watch, out="run"
            )
        assert (run.workers, run.params) == (2, local.params)
        assert run.trials.equals(local.trials)

        cluster.add("third")
        with killing(cluster, "third", armed, stuck) as arm:

            def watch_folds(progress):
                if (progress.step, progress.done) == ("walk-forward", 0):
                    arm()

            found = validate(run, **checks, cluster=address, progress=watch_folds)
        assert findings(found) == findings(expected)
        with monkeypatch.context() as patch:  # the journal has the cluster's searches
            patch.setattr("optimizer.validation.searches.run_task", None)
            assert findings(validate(run, **checks)) == findings(expected)

        with open_evaluator(RULES, COSTS, Acceleration(cluster=address)) as evaluator:
            assert_bar_lengths_are_told_apart(evaluator)
        assert_a_portfolio_keeps_to_the_cores(address, monkeypatch)
        with monkeypatch.context() as patch:
            patch.setitem(CAPABILITIES, "torch", Capabilities(frozenset()))
            on_torch = SEARCH | {"engine": "torch", "cluster": address}
            moved = optimize("ema_cross", BARS, **on_torch)
            assert moved.engine == "numba"
            assert sum("not on torch" in notice for notice in moved.notices) == 1
            with pytest.raises(DeviceError, match="torch engine cannot run"):
                validate(moved, **checks, engine="torch", cluster=address, fallback=False)
        with pytest.raises(InputError, match=r"reads volume, which .* does not have"):
            score_without_volume(address)
        with pytest.raises(InputError, match=r"No node of the cluster at .* offers a GPU"):
            validate(run, device="cuda", cluster=address)
        monkeypatch.setattr(tasks, "identify", lambda: "evobt 0.0.1")
        with pytest.raises(InputError, match=r"has evobt .*, and this machine has evobt 0\.0\.1"):
            validate(run, cluster=address)

    assert not capsys.readouterr().out
    assert not sys.modules["ray"].is_initialized()
    assert signal.getsignal(signal.SIGTERM) == on_terminate


def assert_a_portfolio_keeps_to_the_cores(address, monkeypatch):
    expected, capacity = search_portfolio(device="cpu"), tasks._capacity
    with monkeypatch.context() as patch:  # as if each node had a card
        patch.setattr(tasks, "_capacity", lambda device: capacity("cpu"))
        run = search_portfolio(cluster=address)
        with pytest.raises(DeviceError, match="torch engine cannot run"):
            search_portfolio(cluster=address, fallback=False)
    assert (run.engine, run.device, run.params) == ("numba", "cpu", expected.params)
    assert run.trials.equals(expected.trials)
    assert sum("not on torch" in notice for notice in run.notices) == 1


def score_without_volume(address):
    rules = trace(BUILT_IN["seller_exhaustion"], DAY)
    with open_evaluator(rules, COSTS, Acceleration(cluster=address)) as evaluator:
        evaluator.score([Job(evaluator.load(walk(0)), WINDOW, rules.defaults[None])])


@pytest.mark.parametrize("workers", [1, 2])
def test_the_same_bars_at_two_lengths_are_two_series(workers):
    with open_evaluator(RULES, COSTS, Acceleration(engine="numba", workers=workers)) as evaluator:
        assert_bar_lengths_are_told_apart(evaluator)


@pytest.fixture
def port():
    """A loopback port of our own, on which nothing listens yet."""
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        yield port


def address_of(port):
    return "{}:{}".format(*port.getsockname())


def test_the_command_says_that_an_address_does_not_answer(port):
    command = [sys.executable, "-m", "evobt", "optimize", "--data", "demo:noise"]
    done = subprocess.run([*command, "--cluster", address_of(port)], capture_output=True, text=True)
    assert done.returncode
    assert f"No Ray cluster answers at {address_of(port)}" in " ".join(done.stderr.split())
    assert "Traceback" not in done.stderr


def test_a_listener_that_is_not_ray_is_not_waited_for(port, monkeypatch):
    port.listen()
    monkeypatch.setattr("optimizer.evaluators.ray.connection.SECONDS_TO_ANSWER", 0.1)
    with pytest.raises(InputError, match=r"No Ray cluster answers at .*: timed out"):
        optimize("ema_cross", BARS, cluster=address_of(port))


def test_without_ray_the_extra_is_named(port, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(InputError, match=r'pip install "ray>='):
        optimize("ema_cross", BARS, cluster=address_of(port))


@pytest.mark.parametrize("address", ["", "auto", "local", "ray://a:1", "a:0", "a:70000", 6379])
def test_an_address_is_a_host_and_a_port(address):
    with pytest.raises(InputError, match="cluster must be the HOST:PORT"):
        Acceleration(cluster=address)
