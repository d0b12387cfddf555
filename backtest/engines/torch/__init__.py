"""The torch engine: a batch of individuals at once, as tensors of individuals by bars.

A trade depends on its signal bar alone, so trades need not be simulated in order:

1. `shared` builds, once, all that no gene affects.
2. `series` computes the rest of the graph, each node once for each distinct value of its genes.
3. `signals` lists every close at which a side wants to enter, and `orders` says which of its entry
   orders fill.
4. `exits` finds where the trade of each signal would end.
5. `trades` picks those that are taken, by pointer doubling. Where exits read the open trade,
   `managed_exits` finds them in turns with it.
6. `fills` applies the costs, `mark_to_market` values the open trades, and `equity` sums up.

For the same reason it cannot scale a position or share an account: see `base.CAPABILITIES`.

A score must not depend on the batch or the threads. So nothing here uses `sum` on floats, whose
order varies, or `pow` and fused operations such as `addcmul`, whose vector and scalar forms can
round differently. Nor does a GPU run `cumsum` or `cumprod` on floats, or divide by a host number,
which it would do by multiplying with the reciprocal.
"""

from backtest.hardware.devices import import_torch

import_torch()

from backtest.engines.torch.engine import TorchEngine  # noqa: E402

__all__ = ["TorchEngine"]
