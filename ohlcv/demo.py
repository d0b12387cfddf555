"""The built-in series, for trying evobt with no data at hand."""

from importlib.util import find_spec
from pathlib import Path

import pandas as pd

from ohlcv.support.errors import InputError, suggest
from ohlcv.support.notices import notify
from ohlcv.synthetic import simulate
from ohlcv.synthetic_basket import simulate_basket

DEMO_PREFIX = "demo:"
DEFAULT_DEMO = "demo:edge"
DEMOS = (DEFAULT_DEMO, "demo:noise", "demo:sp500")
BASKET = "demo:basket"  # a universe, whose symbols are series such as demo:basket/AAA

_SEED = 18  # On this path the noise ends where it began, so a trend earns nothing.
_BASKET_SEED = 8  # Likewise for the basket as a whole.


def demo_frame(name: str) -> pd.DataFrame:
    if name == BASKET:
        raise InputError(
            f"{BASKET} holds several symbols. Give it as --universe, or in Python universe=. "
            f"For one of them, use {BASKET}/AAA."
        )
    if name.startswith(f"{BASKET}/"):
        frames, symbol = basket_frames(), name.removeprefix(f"{BASKET}/")
        if symbol not in frames:
            raise InputError(f"{BASKET} has no symbol {symbol!r}. {suggest(symbol, frames)}")
        return frames[symbol]
    if name not in DEMOS:
        known = (*DEMOS, BASKET)
        raise InputError(f"There is no built-in series {name!r}. {suggest(name, known)}")
    return simulate(_SEED, rebound=name == "demo:edge") if is_simulated(name) else _sp500()


def basket_frames() -> dict[str, pd.DataFrame]:
    return simulate_basket(_BASKET_SEED, edge=True)


def note_simulated(name: str) -> None:
    real = "--data FILE, --ticker NAME or --data demo:sp500"
    notify(
        f"The bars of {name} are simulated, so these figures say nothing about any market. "
        f"For real bars, use {'--universe FOLDER' if name == BASKET else real}."
    )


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
