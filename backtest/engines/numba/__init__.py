"""The compiled CPU engine, which is the authority for every reported result.

1. `compiler.plan` splits the graph into flags, tables, probes and the expressions that join them.
2. `series` computes the tables, and `tables` decides which to keep.
3. `codegen` writes the joining expressions as small functions, which `cache` compiles.
4. `runner` cuts a long series into `chunks`, and starts threads in `driver`, which computes an
   individual's tables. From there on, the code is compiled once for all strategies.
5. `simulate` has `scan` find the next bar on which something may happen, and calls the broker
   there. `tally` adds up each trade that the broker closes.

That serves one position in fractional units. For a portfolio, rungs, instruments or rules that read
the account, `account_engine` and `simulate_account` stand in for `driver` and `simulate`.
"""

from backtest.engines.numba.engine import NumbaEngine

__all__ = ["NumbaEngine"]
