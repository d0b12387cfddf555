"""Make the stored run of today's format: `python -m tests.stored_runs`.

Once a format has been released, its run stays as it is, since users have runs like it.
"""

import shutil
import tempfile
from pathlib import Path

import evobt
from optimizer.storage.folder import LOCK
from optimizer.storage.format import FORMAT

with tempfile.TemporaryDirectory() as scratch:
    run, kept = Path(scratch) / "run", Path(__file__).with_name(f"format-{FORMAT}")
    budget = {"population": 8, "generations": 3, "min_trades": 3, "seed": 7}
    evobt.optimize("ema_cross", "demo:sp500", engine="numba", out=run, **budget)
    evobt.validate(run, permutations=3, folds=2, engine="numba")
    shutil.rmtree(kept, ignore_errors=True)
    shutil.copytree(run, kept, ignore=shutil.ignore_patterns(LOCK))
