"""Tab in a shell."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from backtest.hardware.devices import DEVICES, ENGINES

EVOBT = [sys.executable, "-m", "evobt"]


def run(command, **variables):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = {**os.environ, "PATH": path, **variables}
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)


if os.name == "posix":

    def test_bash_completes_with_the_script_that_it_is_shown():
        lines = ["opt", "optimize --pop", "backtest --engine ''", "backtest --device ''"]
        script = f'eval "$("{sys.executable}" -m evobt --show-completion)"\n'
        for line in lines:
            script += f"COMP_WORDS=(evobt {line}); COMP_CWORD={len(line.split())}\n"
            script += '_evobt_completion evobt; echo "${COMPREPLY[*]}"\n'
        offered = run([shutil.which("bash"), "-c", script]).stdout.splitlines()
        assert offered == ["optimize", "--population", " ".join(ENGINES), " ".join(DEVICES)]


@pytest.mark.parametrize("shell", ["zsh", "fish", "powershell"])
def test_other_shells_get_an_answer_with_nothing_heavy_loaded(shell):
    done = run(
        [sys.executable, "-X", "importtime", *EVOBT[1:]],
        _EVOBT_COMPLETE=f"complete_{shell}",
        _TYPER_COMPLETE_ARGS="evobt validate --perm",
        _TYPER_COMPLETE_WORD_TO_COMPLETE="--perm",
        _TYPER_COMPLETE_FISH_ACTION="get-args",
    )
    assert "--permutations" in done.stdout
    assert "--folds" not in done.stdout
    assert "numpy" not in done.stderr
