"""Many searches on a cluster: each goes out whole."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from ohlcv.notices import notify
from optimizer.cluster.connection import connect
from optimizer.cluster.packing import store
from optimizer.cluster.tasks import Call, Tasks, plan_cluster
from optimizer.options import Acceleration
from optimizer.pool.parcel import Parcel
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
        parcels = {name: Parcel.pack(candles) for name, candles in ground.symbols.items()}
        setup = store((replace(ground, symbols={}), parcels, tasks.on_node))

        def searcher(searches: Sequence[Search]) -> Generator[Outcome, None, None]:
            return tasks.run(Call("search", (setup.name, each), (setup,)) for each in searches)

        yield searcher
