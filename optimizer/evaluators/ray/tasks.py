"""What a task asks of Ray, and the wait for its answer. Scheduling and retries are Ray's."""

from __future__ import annotations

import pickle
from collections import deque
from collections.abc import Callable, Generator, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from backtest.hardware.allocation import Allocation
from backtest.hardware.devices import DEFAULT_MEMORY, WorkerSpec, check_choice, first_line
from ohlcv.support.errors import InputError
from optimizer.evaluators.pool.protocol import WorkerError
from optimizer.evaluators.ray.serialization import Stored, identify
from optimizer.options import Acceleration

RETRIES = 5
_POLL_SECONDS = 2  # between checks that a node is left
_MOST_AHEAD = 4  # unread answers for each worker; a permutation test that stops throws them away


class Call(NamedTuple):
    """A call of a `Node`'s method, with the stored values that it may need."""

    method: str
    arguments: tuple[object, ...]
    stored: tuple[Stored, ...]


def allocate_cluster(acceleration: Acceleration) -> Allocation:
    """A worker for each task that can run at once: one core, and on a GPU one card."""
    engine, device, where = acceleration.engine, acceleration.device, acceleration.cluster
    check_choice(engine, device)
    if device == "mps":
        raise InputError("Ray cannot hand out Apple's GPUs. On a cluster, give --device cpu.")
    if device == "auto":
        on_gpu = engine == "triton" or (engine != "numba" and _capacity("cuda"))
        device = "cuda" if on_gpu else "cpu"
    if not (room := _capacity(device)):
        if device == "cuda":
            raise InputError(
                f"No node of the cluster at {where} offers a GPU and a core. Start one that does, "
                f"or give {'--engine numba ' * (engine == 'triton')}--device cpu."
            )
        raise InputError(f"No node of the cluster at {where} offers a core. Start one that does.")
    if engine == "auto":
        engine = "numba" if device == "cpu" else "torch"
    wanted, note = acceleration.workers or room, None
    if room < wanted:
        note = f"Using {room} worker{'s' * (room > 1)}, not {wanted}: the cluster has no more room."
    spec = WorkerSpec(engine, device, None, 1, DEFAULT_MEMORY, "float64")
    return Allocation((spec,) * min(room, wanted), pool=True, note=note)


class Tasks:
    """Runs calls on the workers of a cluster that this process is connected to."""

    def __init__(self, allocation: Allocation, acceleration: Acceleration) -> None:
        import ray

        spec, self.workers = allocation.specs[0], len(allocation.specs)
        self.on_node = replace(
            acceleration, engine=spec.engine, device=spec.device, workers=1, cluster=None
        )
        # With some waiting in Ray's queue, no core idles while we hear of an answer.
        self._in_flight = self.workers * (1 if acceleration.workers else 2)
        self._identity = identify()
        self._task = ray.remote(
            **{f"num_{kind.lower()}s": 1 for kind in _needs(spec.device)},
            max_retries=RETRIES,
            max_calls=0,  # by default a GPU's process would end with each task
        )(_by_value_entry())

    def run(self, calls: Iterable[Call]) -> Generator[Any, None, None]:
        """The answers in order. Closing it cancels what is under way, and sends no more."""
        import ray

        unsent, most = iter(calls), _MOST_AHEAD * self.workers
        unread: deque[Any] = deque()
        running: list[Any] = []
        try:
            while True:
                while len(running) < self._in_flight and len(unread) < most:
                    if (call := next(unsent, None)) is None:
                        break
                    running.append(self._send(call))
                    unread.append(running[-1])
                if not unread:
                    return
                if unread[0] not in running:
                    yield self._read(unread.popleft())
                    continue
                done, running = ray.wait(running, timeout=_POLL_SECONDS)
                if not done and not _capacity(self.on_node.device):
                    raise WorkerError(
                        "The cluster has lost every node that could do this work. Start them "
                        "again, and then the work."
                    )
        finally:
            if ray.is_initialized():
                for task in running:
                    # Compiled code hears nothing gentler.
                    ray.cancel(task, force=True)

    def _send(self, call: Call) -> Any:
        request = pickle.dumps((call.method, call.arguments))
        stored = {f"_{each.name}": each.reference for each in call.stored}
        return self._task.remote(self._identity, request, **stored)

    def _read(self, task: Any) -> Any:
        import ray

        try:
            answer = ray.get(task)
        except ray.exceptions.RayError as error:
            raise WorkerError(
                f"Ray gave up on a task: {first_line(error)} If the nodes are short of memory, "
                "start them with a lower --num-cpus."
            ) from error
        if isinstance(answer, str):
            raise InputError(
                f"{answer}, and this machine has {self._identity}. Install the same evobt on "
                "every node, and start Ray there again."
            )
        reply, worker = pickle.loads(answer)
        return reply.result(worker)


def _needs(device: str) -> tuple[str, ...]:
    return ("CPU",) if device == "cpu" else ("CPU", "GPU")


def _capacity(device: str) -> int:
    """How many tasks the living nodes can run at once. Ray would let one that fits none wait."""
    import ray

    resources = (node["Resources"] for node in ray.nodes() if node["Alive"])
    return sum(int(min(node.get(kind, 0) for kind in _needs(device))) for node in resources)


def _by_value_entry() -> Callable[..., bytes | str]:
    """A local function travels by value, and so runs whatever evobt a node has, or none."""

    def evobt_task(identity: str, request: bytes, **stored: Any) -> bytes | str:
        import socket

        try:
            from optimizer.evaluators.ray import serialization as theirs

            found = theirs.identify()
        except ImportError as error:
            found = f"no evobt that can work in a cluster ({error})"
        if found != identity:
            return f"The node {socket.gethostname()} has {found}"
        from optimizer.evaluators.ray.worker import answer

        return answer(request, {name[1:]: packed for name, packed in stored.items()})

    return evobt_task
