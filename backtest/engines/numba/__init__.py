"""The compiled CPU engine, which is the authority for every reported result.

1. `compiler.plan` splits the graph into flags, tables, probes and the expressions that join them.
2. `stages` gives `interpreter` instructions for the tables, and `tables` decides which to keep.
3. `codegen` writes the joining expressions as two small functions, which `cache` compiles.
4. `runner` cuts a long series into `chunks`, and starts threads in `driver`. That computes an
   individual's tables and has `simulate` trade on them. It is compiled once for all strategies.
"""

from backtest.engines.numba.engine import NumbaEngine

__all__ = ["NumbaEngine"]
