"""Where `auto` ends up. The GPU and the clock are faked, and the searches are real."""

import json
import shlex

import pytest

from evobt import load, optimize
from evobt.api.repeat import repeat_command
from evobt.cli import main
from optimizer.evaluators import race
from optimizer.storage.schema import read_run
from tests.optimizer.evaluators.fake_gpu import FakeGpu

BARS = load("demo:noise").iloc[:3000]
REAL = {"START_SECONDS": race.START_SECONDS, "CLEARLY_FASTER": race.CLEARLY_FASTER}


@pytest.fixture
def machine(monkeypatch):
    """Takes the seconds that each engine would need, and notes which were timed."""

    def show(kind="cuda", distort=None, **seconds):
        gpu = FakeGpu(monkeypatch, kind, distort=distort)
        for name, value in REAL.items():
            monkeypatch.setattr(race, name, value)
        monkeypatch.setattr("optimizer.evaluators.machine.find_spec", bool)
        gpu.timed = []
        if seconds:
            monkeypatch.setattr(race.Workload, "is_small", False)
            monkeypatch.setattr(
                race.Race, "seconds", lambda _, e: gpu.timed.append(e.engine) or seconds[e.engine]
            )
        return gpu

    return show


def search(**options):
    chosen = {"population": 12, "generations": 2, "seed": 7, "min_trades": 2, "workers": 1}
    return optimize("ema_cross", BARS, **(chosen | options))


def about_speed(run):
    return [notice for notice in run.notices if "CPU" in notice]


def test_a_short_job_never_looks_at_the_gpu(machine, monkeypatch):
    gpu = machine()
    monkeypatch.setattr("optimizer.evaluators.machine._allocate", None)
    run = search()
    assert (run.engine, run.device, run.fallback, gpu.calls) == ("numba", "cpu", None, 0)
    (line,) = about_speed(run)
    assert "before a GPU could start" in line


@pytest.mark.parametrize(
    ("seconds", "ends_on", "timed", "said"),
    [
        ({"numba": 4}, "numba", 1, "before a GPU could start"),
        ({"numba": 6, "torch": 8}, "torch", 2, None),  # preferred, and not clearly slower
        ({"numba": 6, "torch": 12}, "numba", 2, "2.0 times as fast as torch on cuda"),
        ({"numba": 60, "torch": 300, "triton": 5}, "triton", 3, None),
        ({"numba": 60, "torch": 30, "triton": 31}, "torch", 3, None),
        ({"numba": 60, "torch": 300, "triton": 180}, "numba", 3, "3.0 times as fast as triton"),
    ],
)
def test_auto_ends_on_the_gpu_unless_the_cpu_is_clearly_faster(
    machine, seconds, ends_on, timed, said
):
    gpu = machine(**seconds)
    run = search()
    assert (run.engine, run.fallback) == (ends_on, None)
    assert gpu.timed == ["numba", "torch", "triton"][:timed]
    assert [said in line for line in about_speed(run)] == ([True] if said else [])
    assert run.trials.equals(search(device="cpu").trials)


@pytest.mark.parametrize("named", [{"device": "cuda"}, {"engine": "torch"}, {"fallback": False}])
def test_a_gpu_that_is_asked_for_is_never_left_for_being_slow(machine, named):
    machine(numba=1, torch=9)
    run = search(**named)
    assert (run.engine, run.device) == ("torch", "cuda")
    (line,) = about_speed(run)
    assert "9.0 times" in line
    assert "--engine numba --device cpu" in line


def test_a_named_card_gets_its_faster_engine_unless_that_is_named_too(machine):
    machine(numba=60, torch=60, triton=5)
    assert search(device="cuda").engine == "triton"
    assert search(device="cuda", engine="torch").engine == "torch"
    machine("mps", numba=60, torch=60, triton=5)
    assert search(device="mps").engine == "torch"


def test_a_faster_engine_whose_figures_differ_is_not_taken(machine):
    def distort(tallies, call):
        tallies["equity"] *= 1 + 1e-7 * (call == 2)

    machine(distort=distort, numba=60, torch=60, triton=5)
    run = search()
    assert (run.engine, run.fallback) == ("torch", None)
    assert sum("cannot be trusted" in notice for notice in run.notices) == 1


def test_a_command_compares_once_and_its_repeat_names_where_it_ended(machine, capsys):
    gpu = machine(numba=60, torch=300, triton=5)
    line = "optimize --strategy ema_cross --data demo:sp500 --population 8 --generations 2"
    flags = "--min-trades 1 --seed 7 --workers 1 --out run --validate --json"
    assert main(shlex.split(f"{line} {flags}")) == 0
    assert gpu.timed == ["numba", "torch", "triton"]
    assert json.loads(capsys.readouterr().out)["engine"] == "triton"
    assert repeat_command(read_run("run")).endswith("--engine triton --device cuda")


def test_a_named_gpu_that_fails_is_not_then_said_to_be_unneeded(machine):
    machine().fail_at = "load"
    run = search(device="cuda")
    assert (run.device, run.fallback.device) == ("cpu", "cuda")
    assert not any("before a GPU could start" in notice for notice in run.notices)
