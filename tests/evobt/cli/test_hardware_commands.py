"""`devices`, and what the other commands say and do about the hardware."""

import json
import shlex
from pathlib import Path

import pytest

from evobt.cli import main
from optimizer.evaluators.base import LocalEvaluator
from tests.optimizer.evaluators.fake_gpu import CPU_ONLY_TORCH, FakeGpu, card, show_hardware

MINE = "--strategy ema_cross --data demo:sp500"
SEARCH = f"optimize {MINE} --population 8 --generations 2 --min-trades 1 --seed 7 --out run"


@pytest.fixture
def cli(capsys):
    return lambda line: (main(shlex.split(line)), *capsys.readouterr())


@pytest.fixture
def no_checks(monkeypatch):
    monkeypatch.setattr("evobt.api.devices.check_devices", lambda *arguments: [])


def test_devices_checks_each_in_a_worker_and_fails_with_one_that_does_not_work(cli, monkeypatch):
    import torch

    absent = "mps" if torch.cuda.is_available() else "cuda"
    show_hardware(monkeypatch, card(absent), cores=16)
    status, out, _ = cli("devices --workers 14 --json")
    shown = json.loads(out)
    assert (status, shown["passed"], shown["workers"]) == (1, False, 3)
    assert "not 14" in shown["worker_cap"]
    numba, on_cpu, on_gpu = shown["checks"]
    assert (numba["passed"], on_cpu["passed"], on_gpu["passed"]) == (True, True, False)
    assert (on_cpu["worker"]["engine"], on_cpu["worker"]["device"]) == ("torch", "cpu")
    assert absent in on_gpu["detail"].lower()


def test_devices_fails_a_device_whose_figures_differ(cli, monkeypatch):
    pooled = []

    def start(rules, costs, specs, timeout):
        pooled.append(specs[0].engine)
        skewed = type(costs)(fee_bp=5.01) if specs[0].engine == "torch" else costs
        return LocalEvaluator(rules, skewed, specs[0])

    show_hardware(monkeypatch)
    monkeypatch.setattr("optimizer.evaluators.pool.PoolEvaluator", start)
    status, out, _ = cli("devices")
    assert (status, pooled) == (1, ["numba", "torch"])
    assert "64 of 64 backtests match" in out
    assert "torch on CPU failed" in out


def test_devices_gives_the_install_command(cli, monkeypatch, no_checks):
    show_hardware(monkeypatch, cause=CPU_ONLY_TORCH)
    status, out, _ = cli("devices")
    assert status == 0
    assert CPU_ONLY_TORCH in out
    assert "numba on cpu, 1 worker, in this process" in out
    assert cli("devices --no-fallback")[0] == 1


def test_the_vram_that_a_worker_needs_moves_the_cap(cli, monkeypatch, no_checks):
    show_hardware(monkeypatch, card(), cores=16)
    Path(".env").write_text("EVOBT_WORKER_VRAM_GB=1.5")
    assert json.loads(cli("devices --workers 16 --json")[1])["workers"] == 6
    status, _, err = cli(f"{SEARCH} --worker-vram-gb 12 --no-fallback")
    assert status == 1
    assert "needs 12.0 GB" in err


def test_a_search_explains_its_cap(cli, monkeypatch):
    FakeGpu(monkeypatch)
    show_hardware(monkeypatch, card(), cores=16)
    monkeypatch.setattr("optimizer.evaluators.pool.PoolEvaluator", refuse_to_start)
    status, out, err = cli(f"{SEARCH} --workers 14")
    assert status == 0
    assert "Using 3 workers, not 14" in err
    assert "Fallback  from cuda to the CPU. No room for 3 processes." in out


def refuse_to_start(rules, costs, specs, timeout):
    raise RuntimeError(f"No room for {len(specs)} processes.")


@pytest.mark.parametrize("command", [SEARCH, f"backtest {MINE}"])
def test_the_old_file_falls_back_aloud_unless_that_is_turned_off(cli, monkeypatch, command):
    show_hardware(monkeypatch)
    old = "USE_SPECTRE_CUDA=true\nUSE_SPECTRE_TRADING=true\nGA_ACCELERATION=multicore\n"
    Path(".env").write_text(f"{old}EVOBT_FALLBACK=false")
    status, out, err = cli(command)
    assert (status, out, Path("run").exists()) == (1, "", False)
    assert "no cuda device" in err
    status, out, err = cli(f"{command} --fallback")
    assert status == 0
    assert err.count("no cuda device") == 1
    assert "Engine    numba on cpu" in out
    assert "Fallback  from cuda to the CPU. There is no cuda device" in out


def test_a_pool_is_stated_and_recorded_worker_by_worker(cli, monkeypatch):
    show_hardware(monkeypatch, cores=2)
    monkeypatch.setattr("evobt.config.aliases.usable_cores", lambda: 2)
    Path(".env").write_text("GA_ACCELERATION=multicore")
    status, out, err = cli(SEARCH)
    assert status == 0
    assert "Engine numba on cpu, 2 workers." in err
    assert "Workers   2 on cpu (1 thread)" in out
    reports = json.loads(Path("run", "run.json").read_text())["worker_reports"]
    assert [(report["device"], report["threads"]) for report in reports] == [("cpu", 1)] * 2


def test_the_timeout_reaches_the_pool(cli, monkeypatch):
    def start(rules, costs, specs, timeout):
        raise RuntimeError(f"Told to wait {timeout} seconds.")

    show_hardware(monkeypatch, card())
    monkeypatch.setattr("optimizer.evaluators.pool.PoolEvaluator", start)
    monkeypatch.setenv("EVOBT_WORKER_TIMEOUT", "7.5")
    assert "Told to wait 7.5 seconds." in cli(SEARCH)[2]


def test_a_workers_exception_on_the_cpu_ends_the_search_with_its_traceback(cli, monkeypatch):
    from optimizer.ga.algorithm import GeneticSearch

    real = GeneticSearch.ask
    # Genes that are text pass through the parent, and break the engine.
    monkeypatch.setattr(GeneticSearch, "ask", lambda search: real(search).astype(str) + "x")
    status, out, err = cli(f"{SEARCH} --device cpu --workers 2")
    assert (status, out, Path("run").exists()) == (1, "", False)
    assert "Traceback (most recent call last)" in err
    assert str(Path("engines", "numba")) in err
