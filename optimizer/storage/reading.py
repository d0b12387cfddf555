"""TRANSITIONAL: see schema.py."""

from optimizer.storage.schema import RunRecord as StoredRun  # noqa: F401
from optimizer.storage.schema import SymbolRecord as StoredSymbol  # noqa: F401
from optimizer.storage.schema import read_plan, read_run  # noqa: F401
