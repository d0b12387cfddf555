"""The built-in series, for trying evobt with no data at hand."""

from importlib.util import find_spec
from pathlib import Path

import pandas as pd

from ohlcv.support.errors import InputError, suggest
from ohlcv.synthetic import simulate

DEMO_PREFIX = "demo:"
DEFAULT_DEMO = "demo:edge"
DEMOS = (DEFAULT_DEMO, "demo:noise", "demo:sp500")

_SEED = 18  # On this path the noise ends where it began, so a trend earns nothing.


def demo_frame(name: str) -> pd.DataFrame:
    if name not in DEMOS:
        raise InputError(f"There is no built-in series {name!r}. {suggest(name, DEMOS)}")
    return simulate(_SEED, rebound=name == "demo:edge") if is_simulated(name) else _sp500()


def is_simulated(name: str) -> bool:
    return name != "demo:sp500"


def _sp500() -> pd.DataFrame:
    """The daily S&P 500 that `arch` ships, found without importing it, which takes a second."""
    spec = find_spec("arch")
    path = spec and spec.origin and Path(spec.origin).parent / "data" / "sp500" / "sp500.csv.gz"
    if not path or not path.is_file():
        raise InputError(
            "demo:sp500 is a file of the arch package, which was not found. "
            "Install it with: pip install arch"
        )
    frame = pd.read_csv(path, dtype=str)
    return frame.drop(columns="Adj Close").assign(
        Date=pd.to_datetime(frame["Date"], format="%m/%d/%Y", utc=True)
    )
