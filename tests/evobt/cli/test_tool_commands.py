"""`new`, `strategies` and `check`."""

import json
from pathlib import Path

import pytest

from evobt.cli import main
from strategy.builtin import BUILT_IN
from strategy.loader import load_strategy


@pytest.fixture
def run(capfd):
    def run(*words):
        status = main(list(words))
        out, err = capfd.readouterr()
        return status, json.loads(out) if "--json" in words else out + err

    return run


def test_a_new_file_passes_the_check_until_it_gets_a_fault(run):
    assert run("new", "my-dip", "--json") == (0, {"file": "my-dip.py", "class": "MyDip"})
    check = "check", "--strategy", "my-dip.py", "--data", "demo:sp500"
    status, report = run(*check, "--json")
    assert (status, report["ok"], report["faults"], report["remarks"]) == (0, True, [], [])
    assert run(*check, "--set", "window=-5..5")[0] == 2

    path, spare = Path("my-dip.py"), "spare = Int(1, 2)  # [bold]"
    path.write_text(path.read_text().replace("    window =", f"    {spare}\n    window ="))
    status, report = run(*check, "--json")
    (fault,) = report["faults"]
    assert (status, fault["kind"], fault["code"]) == (1, "unused_gene", spare)
    status, text = run(*check)
    assert status == 1
    assert f"Fault: my-dip.py, line {fault['line']}\n    {spare}\n" in text


def test_the_commands_that_new_suggests_name_the_bars(run):
    status, text = run("new", "first_try")
    assert status == 0
    assert " ".join(text.split()).count("--strategy first_try.py --data BARS.csv") == 2


def test_new_never_overwrites(run):
    Path("mine.py").write_text("precious")
    status, text = run("new", "mine")
    assert (status, Path("mine.py").read_text()) == (2, "precious")
    assert "exists" in text


@pytest.mark.parametrize(
    "name", ["strategy", "Backtest", "evobt.py", "numpy", "random", 'a"""b', "a\nb", "", "no/where"]
)
def test_new_refuses_a_name_that_would_do_harm(run, name):
    assert run("new", name)[0] == 2
    assert not list(Path().iterdir())


@pytest.mark.parametrize("name", ["3 bars", "long", "true", "größe"])
def test_any_other_name_gives_a_file_that_loads(run, name):
    status, made = run("new", name, "--json")
    assert (status, load_strategy(f"{name}.py").name) == (0, made["class"])


def test_strategies_are_listed_with_their_genes(run):
    listed = {entry["name"]: entry for entry in run("strategies", "--json")[1]["strategies"]}
    assert list(listed) == list(BUILT_IN)
    fast = {"name": "fast", "type": "Int", "low": 5, "high": 100, "default": 20}
    assert listed["ema_cross"]["genes"][0] == fast
    assert "ema_slow Duration 84h to 14d 7d" in " ".join(run("strategies")[1].split())


@pytest.mark.parametrize("name", BUILT_IN)
def test_the_built_in_strategies_pass_on_simulated_bars(run, name):
    status, report = run("check", "--strategy", name, "--json")
    assert (status, report["faults"]) == (0, [])


@pytest.mark.parametrize("name", BUILT_IN)
def test_the_built_in_strategies_pass_on_real_bars(run, shared, name):
    data = str(shared / "data" / "ADAUSDT-15m.csv.gz")
    status, report = run("check", "--strategy", name, "--data", data, "--json")
    assert (status, report["faults"]) == (0, [])
