"""What the torch engine does for one population: `python -m benchmarks.torch_work`.

The counts do not depend on the machine's load. They are taken on the CPU, and a GPU differs: its
batches are larger, each running sum takes a few operations more, and it lists rare signals with one
wait where the CPU has two.
"""

import argparse
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from backtest.costs import Costs
from backtest.engines.torch import TorchEngine
from backtest.hardware.devices import WorkerSpec
from backtest.window import find_window
from benchmarks.workloads import BARS, last_bars
from ohlcv.candles import Candles
from ohlcv.loader import open_candles
from strategy.base import trace
from strategy.builtin import BUILT_IN

# On a GPU, the host waits for the result of these: a number, a size or an array.
WAITS = {"item", "is_nonzero", "_local_scalar_dense", "nonzero", "resolve_conj"}
# These read only as many elements of their first argument as they give.
LOOKUPS = {"index_select", "gather", "index", "take", "searchsorted"}
# These write only as many elements of their first argument as they are given.
SCATTERS = {"index_put_", "index_copy_", "index_fill_", "scatter_", "scatter_add_"}
# These read nothing.
FILLS = {"new_full", "new_zeros", "full_like", "zeros_like", "ones_like"}
MAY_COPY = {"reshape", "contiguous", "flatten", "to"}
NO_WORK = {"empty", "new_empty", "empty_like"}


class Work(TorchDispatchMode):
    """Counts by operation. Views are free, and broadcast elements are read once."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.operations: Counter[str] = Counter()
        self.bytes: Counter[str] = Counter()
        self.waits = self.uploads = self.transfers = 0

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        result, name = func(*args, **(kwargs or {})), func.overloadpacket.__name__
        self.waits += name in WAITS
        self.uploads += name == "lift_fresh"
        self.transfers += len({each.device for each in _tensors((args, result))}) > 1
        if func.is_view and name not in MAY_COPY:
            return result
        read = _tensors((args, {k: v for k, v in (kwargs or {}).items() if k != "out"}))
        written = _tensors(result)
        if not written or name in NO_WORK or (func.is_view and _share(read[0], written[0])):
            return result
        sizes = [_nbytes(tensor) for tensor in read + written]
        if name in LOOKUPS:
            sizes[0] = sizes[-1]
        elif name in SCATTERS:
            sizes[0], sizes[-1] = 0, sizes[-2]
        elif name in FILLS:
            sizes[0] = 0
        self.operations[name] += 1
        self.bytes[name] += sum(sizes)
        return result


def _tensors(nest: object) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(nest) if isinstance(leaf, Tensor)]


def _share(one: Tensor, other: Tensor) -> bool:
    return one.untyped_storage().data_ptr() == other.untyped_storage().data_ptr()


def _nbytes(tensor: Tensor) -> int:
    sizes = (size for size, step in zip(tensor.shape, tensor.stride(), strict=True) if step)
    return torch.Size(sizes).numel() * tensor.element_size()


def scoring(name: str, candles: Candles, size: int) -> Callable[[], object]:
    """A call that scores individuals with uniformly drawn genes, on one thread."""
    rules, random = trace(BUILT_IN[name], candles.bar_length), np.random.default_rng(0)
    genes = [[gene.from_unit(random.random()) for gene in rules.genes] for _ in range(size)]
    engine = TorchEngine(rules, candles, WorkerSpec("torch", "cpu", None, 1, 1 << 30, "float64"))
    window = find_window(candles, rules.warmup, None, None)
    return lambda: engine.score(np.array(genes), window, Costs())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="demo:edge", help=f"its last {BARS:,} bars are used")
    parser.add_argument("--population", type=int, default=256)
    parser.add_argument("--detail", action="store_true", help="list the costliest operations")
    args = parser.parse_args()
    candles = open_candles(last_bars(args.data))
    cells = args.population * len(candles)
    print(f"{args.data}: {args.population:,} candidates, {len(candles):,} bars\n")
    print("| Strategy | Operations | Waits | Uploads | Bytes a bar and candidate | CPU time |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in BUILT_IN:
        score = scoring(name, candles, args.population)
        with Work() as work:
            score()
        started = time.process_time()
        score()
        seconds = time.process_time() - started
        counts = work.operations.total(), work.waits, work.uploads, work.bytes.total() / cells
        print(f"| {name} | {' | '.join(f'{n:,.0f}' for n in counts)} | {seconds:.2f} s |")
        for op, moved in work.bytes.most_common(8 * args.detail):
            print(f"| - {op} | {work.operations[op]:,} | | | {moved / cells:,.0f} | |")


if __name__ == "__main__":
    main()
