"""A GPU made of the CPU's memory, which refuses what a real one would refuse or get wrong."""

import math
import weakref
from contextlib import nullcontext

import torch
from torch.overrides import TorchFunctionMode

NO_MEMORY = {
    "cuda": lambda: torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 MiB."),
    "mps": lambda: RuntimeError("MPS backend out of memory (MPS allocated: 1.00 GB)."),
}
UNORDERED = {"sum", "mean", "std", "prod", "cumsum", "cumprod", "scatter_add"}
DIVISIONS = {"div", "truediv", "itruediv", "true_divide"}


class FakeGpu(TorchFunctionMode):
    """Tracks which tensors were sent to it, and how many bytes they hold."""

    def __init__(self, kind, monkeypatch):
        super().__init__()
        self.kind = kind
        self.capacity = math.inf
        self.fault = None  # raised by the next operation on the device
        self.in_use = self.peak = self.refusals = 0
        self.emptied = []  # the bytes that were in use at each `empty_cache`
        self.indices = set()
        self._live = weakref.WeakSet()
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: kind == "cuda")
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
        monkeypatch.setattr(torch.cuda, "device", lambda _: nullcontext())
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: kind == "mps")
        monkeypatch.setattr(getattr(torch, kind), "empty_cache", self._empty_cache)

    def _free(self, size):
        self.in_use -= size

    def _empty_cache(self):
        self.emptied.append(self.in_use)

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__.strip("_"), kwargs or {}
        leaves = _flat([*args, *kwargs.values()])
        tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        homes = {getattr(tensor, "home", None) for tensor in tensors}
        assert len(homes) < 2, f"{name} mixes tensors of the host and the device"
        home = next(iter(homes), None)
        if home and name == "get" and function.__self__ is torch.Tensor.device:
            return home
        if home:
            self._check(name, args)
        for leaf in leaves:
            if isinstance(leaf, torch.device) and leaf.type == self.kind:
                home = leaf
                args, kwargs = tuple(map(_to_cpu, args)), {k: _to_cpu(v) for k, v in kwargs.items()}
        result = function(*args, **kwargs)
        if home and name == "cpu":
            return result.clone()
        if home:
            self._hold(result, home)
        return result

    def _check(self, name, args):
        assert name not in ("numpy", "array"), "a tensor was read without coming to the host"
        if name in UNORDERED:
            assert not args[0].is_floating_point(), f"{name} has no fixed order on a GPU"
        if name in DIVISIONS and not isinstance(args[1], torch.Tensor):
            assert math.frexp(args[1])[0] == 0.5, "a GPU would multiply by the reciprocal"
        if self.fault:
            fault, self.fault = self.fault, None
            raise fault

    def _hold(self, result, home):
        for tensor in _flat(result):
            if isinstance(tensor, torch.Tensor):
                assert self.kind != "mps" or tensor.dtype != torch.float64, "MPS has no float64"
                tensor.home = home
                self.indices.add(home.index)
                if (storage := tensor.untyped_storage()) not in self._live:
                    self._live.add(storage)
                    self.in_use += storage.nbytes()
                    weakref.finalize(storage, self._free, storage.nbytes())
                self.peak = max(self.peak, self.in_use)
                if self.in_use > self.capacity:
                    self.refusals += 1
                    raise NO_MEMORY[self.kind]()


def _flat(value):
    if isinstance(value, tuple | list):
        return [leaf for part in value for leaf in _flat(part)]
    return [value]


def _to_cpu(leaf):
    return torch.device("cpu") if isinstance(leaf, torch.device) else leaf
