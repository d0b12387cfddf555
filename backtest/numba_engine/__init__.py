"""The compiled CPU engine, which is the authority for every reported result.

1. `plan` splits the graph into scalars, tables, probes and the expressions that join them.
2. `recipes` gives `interpreter` instructions for each table, and `tables` decides which to keep.
3. `codegen` writes the joining expressions as three small functions, which `cache` compiles.
4. `driver` computes an individual's tables and has `simulate` trade on what those functions say.
   It is compiled once for all strategies.
"""

from backtest.numba_engine.engine import NumbaEngine

__all__ = ["NumbaEngine"]
