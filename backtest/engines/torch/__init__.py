"""The torch engine: a batch of individuals at once, as tensors of individuals by bars.

A trade's course depends on its signal bar alone, so trades need not be simulated in order:

1. `shared` builds, once, all that no gene affects.
2. `series` computes the rest of the graph, each node once for each distinct value of its genes.
3. `signals` lists the candidates: every close at which a side wants to enter, and
   `orders` says which of its entry orders fill.
4. `exits` finds where each candidate would end.
5. `chain` picks those that are taken, by pointer doubling. Where exits read the open trade,
   `managed` finds them in turns with it.
6. `marks` values them at the closes that they are open, and `equity` tallies.

A score must not depend on the batch or the threads. So nothing here uses `sum` on floats, whose
order varies, or `pow` and fused operations such as `addcmul`, whose vector and scalar forms can
round differently. Nor does a GPU run `cumsum` or `cumprod` on floats, or divide by a host number,
which it would do by multiplying with the reciprocal.
"""

from backtest.hardware.devices import import_torch

import_torch()

from backtest.engines.torch.engine import TorchEngine  # noqa: E402

__all__ = ["TorchEngine"]
