"""What only a real process shows: its imports, its streams and its signals."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
CLI = [sys.executable, str(ROOT / "cli.py")]
SEARCH = ["optimize", "--strategy", "ema_cross", "--data", "demo:sp500", "--min-trades", "1"]
QUICK = [*SEARCH, "--population", "8", "--generations", "2"]

NOISY = """
import logging, os, sys
from evobt import Long, Strategy

logging.basicConfig()
print("loading")
print("really", file=sys.__stdout__)
os.write(1, b"from C\\n")

class Noisy(Strategy):
    def rules(self, bars):
        print("tracing")
        return Long(enter=bars.close > bars.open, max_bars=2)
"""


def run(command, **variables):
    return subprocess.run(command, capture_output=True, env=os.environ | variables, timeout=120)


def imports(stderr):
    return set(re.findall(r"(?m)^import time:.*\| +(\w+)", stderr.decode()))


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-m", "evobt", "optimize", "--help"]
    done = run(command, PYTHONPROFILEIMPORTTIME="1", PYTHONPATH=str(ROOT))
    assert done.returncode == 0
    assert b"-m evobt optimize" in done.stdout
    assert "typer" in imports(done.stderr)
    assert not imports(done.stderr) & {"torch", "numba", "pandas", "numpy", "deap"}


def test_a_numba_search_never_imports_torch_and_survives_an_ascii_console():
    done = run(
        [*CLI, *QUICK, "--out", "日本"], PYTHONPROFILEIMPORTTIME="1", PYTHONIOENCODING="ascii"
    )
    assert done.returncode == 0
    assert "numba" in imports(done.stderr)
    assert not imports(done.stderr) & {"torch", "plotly", "moocore", "yaml"}
    assert b" optimizer.validation.validate" not in done.stderr
    assert rb"\u65e5\u672c" in done.stdout
    assert Path("日本", "best.json").is_file()


def test_json_stands_alone_though_a_file_called_strategy_py_prints():
    Path("strategy.py").write_text(NOISY)
    done = run([*CLI, "backtest", "--strategy", "strategy.py", "--to", "2024-06-05", "--json"])
    assert json.loads(done.stdout)["strategy"] == "Noisy"
    for words in (b"loading", b"really", b"from C", b"simulated"):
        assert done.stderr.count(words) == 1


def test_closed_pipes_lose_neither_the_run_nor_the_status():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*CLI, *QUICK, "--out", "run"], stdout=writer, stderr=writer, timeout=120)
    os.close(writer)
    assert done.returncode == 0
    assert Path("run", "best.json").is_file()


@pytest.mark.not_on_windows("SIGINT for one process")
def test_ctrl_c_during_live_progress_is_status_130_and_says_how_to_go_on():
    with subprocess.Popen(
        [*CLI, *SEARCH, "--strategy", "rsi_reversion", "--generations", "100000", "--json"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | {"FORCE_COLOR": "1", "TERM": "xterm"},  # as on a terminal
    ) as process:
        try:
            seen = b""
            while b"backtests/s" not in seen and (chunk := process.stderr.read1()):
                seen += chunk
            process.send_signal(signal.SIGINT)
            out, rest = process.communicate(timeout=60)
        finally:
            process.kill()
    assert (process.returncode, out) == (130, b"")
    assert b"\x1b[2K" in seen  # the line is redrawn in place
    assert rest.rstrip().endswith(b"Interrupted.")
    assert b"Traceback" not in rest
    (folder,) = Path("runs").iterdir()
    assert b"Best so far" in rest
    assert f"resume {folder}".encode() in rest
