"""What a command does before its work begins."""

import os
import subprocess
import sys

TERMINAL = {"TTY_COMPATIBLE": "1", "FORCE_COLOR": "1"}  # each makes rich take a pipe for one
WORDS = "Compiling the engine"


def test_a_first_run_says_that_it_compiles(tmp_path):
    cold = {**os.environ, **TERMINAL, "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "evobt", "backtest", "--device", "cpu"]
    with subprocess.Popen(command, env=cold, stderr=subprocess.PIPE, text=True) as process:
        said = any(WORDS in line for line in process.stderr)
        process.kill()
    assert said


def test_a_later_run_says_nothing_of_it_and_loads_neither_the_compiler_nor_the_search():
    command = [sys.executable, "-X", "importtime", "-m", "evobt", "backtest", "--device", "cpu"]
    for _ in range(2):
        done = subprocess.run(
            command, env={**os.environ, **TERMINAL}, capture_output=True, text=True, check=True
        )
        if "numba.np.arraymath" not in done.stderr:
            break  # another test has made the first run
    assert "numba.core.dispatcher" in done.stderr
    unwanted = WORDS, "numba.np.arraymath", "scipy.linalg", "deap"
    assert [each for each in unwanted if each in done.stderr] == []
