"""`new`: a strategy file to start from, for the command and the app alike."""

import keyword
import re
import sys
from importlib.util import find_spec
from pathlib import Path

from ohlcv.support.errors import InputError

_IMPORTED = ("Bars", "Float", "Int", "Long", "Strategy")
_TEMPLATE = '''\
"""A strategy for evobt. It runs as it is: change one thing at a time, and check it again.

evobt check --strategy FILE.py --data BARS.csv       find faults, before a search
evobt backtest --strategy FILE.py --data BARS.csv    trade the defaults
evobt optimize --strategy FILE.py --data BARS.csv    search the parameters
"""

from evobt import {imported}


class {name}(Strategy):
    """Buy a fall below the mean; sell the return to it."""

    # The parameters to tune: each has a lowest value, a highest, and a backtest's default.
    # There are also Choice([10, 20, 50]), Bool() and Duration("12h", "48h").
    window = Int(20, 100, default=50)
    depth = Float(1.0, 2.5, default=2.0)
    stop_atr = Float(1.0, 5.0, default=3.0)

    def rules(self, bars: Bars):
        # This runs once, and describes every bar. Each series is read when a bar closes, and an
        # order fills at the next open. For an earlier value, write bars.close.ago(1).
        mean = bars.close.sma(self.window)
        stretched = bars.close.zscore(self.window) < -self.depth
        turning = bars.close > bars.open

        # To trade both sides, return Long(...), Short(...).
        return Long(
            # Combine conditions with &, | and ~. Put a comparison in parentheses when you do.
            enter=stretched & turning,
            exit=bars.close > mean,
            # stop and target are prices, and trail is a distance. All are fixed at the signal.
            stop=bars.close - self.stop_atr * bars.atr(14),
            # Leave after this many bars, whatever has happened.
            max_bars=96,
        )
'''


def write_strategy(name: str) -> tuple[Path, str]:
    """The file that was written, and its class. It never overwrites."""
    path = Path(name if name.lower().endswith(".py") else f"{name}.py").expanduser()
    class_name = _class_name(path, name)
    _refuse_shadowing(path)
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent}. Make it, or give another path.")
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(_TEMPLATE.format(name=class_name, imported=", ".join(_IMPORTED)))
    except FileExistsError:
        raise InputError(f"{path} exists, and was left as it is. Choose another name.") from None
    return path, class_name


def _class_name(path: Path, given: str) -> str:
    """The file's words as one identifier, which is all of the name that gets into the code."""
    words = re.findall(r"[^\W_]+", stem := path.name[: -len(".py")])
    name = "".join(word[0].upper() + word[1:] for word in words)
    if not (name and re.fullmatch(r"\w[\w .-]*", stem) and f"_{name}".isidentifier()):
        raise InputError(
            f"{given!r} cannot name a strategy. Use letters, digits, _ and -, as in my_dip."
        )
    taken = not name.isidentifier() or keyword.iskeyword(name) or name in _IMPORTED
    return f"My{name}" if taken else name


def _refuse_shadowing(path: Path) -> None:
    """Python looks in a script's own folder first, so `strategy.py` would stand in for ours."""
    if path.exists():
        return
    for module in filter(str.isidentifier, (path.stem, path.stem.lower())):
        if module in sys.modules or module in sys.stdlib_module_names or _installed(module):
            raise InputError(
                f"A file named {path.name} would hide the Python module {module}. Choose another "
                f"name, such as my_{module}."
            )


def _installed(module: str) -> bool:
    spec = find_spec(module)
    return spec is not None and spec.origin is not None  # a mere folder has no origin
