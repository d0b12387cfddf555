"""Many searches on a cluster: each goes out whole."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from ohlcv.support.notices import notify
from optimizer.evaluators.pool.protocol import Payload
from optimizer.evaluators.ray.connection import connect
from optimizer.evaluators.ray.serialization import store
from optimizer.evaluators.ray.tasks import Call, Tasks, plan_cluster
from optimizer.options import Acceleration
from optimizer.validation.searches import Ground, Outcome, Search, Searcher


@contextmanager
def open_cluster_searcher(
    ground: Ground, acceleration: Acceleration, address: str
) -> Iterator[Searcher]:
    """The real bars are stored once. Each node scrambles them for itself, from a search's seed."""
    with connect(address):
        seating = plan_cluster(acceleration)
        if seating.note:
            notify(seating.note)
        tasks = Tasks(seating, acceleration)
        parcels = {name: Payload.pack(candles) for name, candles in ground.symbols.items()}
        setup = store((replace(ground, symbols={}), parcels, tasks.on_node))

        def searcher(searches: Sequence[Search]) -> Generator[Outcome, None, None]:
            return tasks.run(Call("search", (setup.name, each), (setup,)) for each in searches)

        yield searcher
