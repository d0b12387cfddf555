"""The compiled CPU engine, which is the authority for every reported result.

1. `plan` splits the graph into scalars, tables, probes and the expressions that join them.
2. `tables` computes each table once for each distinct argument, with the kernels in `windows`.
3. `codegen` writes the joining expressions as two small functions, which `cache` compiles.
4. `simulate` trades on what those functions say. It is compiled once for all strategies.
"""

from backtest.numba_engine.engine import NumbaEngine

__all__ = ["NumbaEngine"]
