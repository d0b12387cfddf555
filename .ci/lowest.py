"""Use the checkout with every dependency at its lower bound in pyproject.toml.

Run it with the oldest Python that evobt supports. With no argument it makes a temporary
environment. Or name an environment's Python: its packages are then changed to the lower bounds,
except a torch that it already has, which spares that download.
"""

import os
import re
import sys
import tomllib
import venv
from pathlib import Path

from using import ROOT, afresh, check, run, scripts_of, use


def lower_bounds():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"]
    ranges = [*project["dependencies"], *extras["ccxt"], *extras["cluster"]]
    return [re.sub(r">=([\w.]+)[^;]*", r"==\1", each) for each in ranges]


def main(python):
    pins = lower_bounds()
    check(all("==" in pin for pin in pins), "each dependency has a lower bound")
    if not python:
        venv.create("env", with_pip=True)
        python = scripts_of("env") / "python"
    if torch := re.search(r"(?m)^torch==.*", run(python, "-m", "pip", "list", "--format=freeze")):
        print(f"Keeping {torch[0]}, in place of its lower bound.")
        pins = [pin for pin in pins if not pin.startswith("torch==")]
    run(python, "-m", "pip", "install", "--no-compile", *pins)
    check(True, "the lower bounds install together")
    # Another numba would replace the checkout's own compiled engine.
    cache = Path(run(python, "-c", "import sys; print(sys.prefix)").strip(), "cache")
    os.environ.update(PYTHONPATH=str(ROOT), NUMBA_CACHE_DIR=str(cache), EVOBT_CACHE_DIR=str(cache))
    use(python, python, "-m", "evobt")


if __name__ == "__main__":
    named = Path(sys.argv[1]).absolute() if sys.argv[1:] else None
    with afresh():
        main(named)
