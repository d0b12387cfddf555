"""What keeps a long search small in memory. A short one stays below both limits."""

from __future__ import annotations

import math
import tempfile
import weakref
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from hashlib import blake2b
from typing import IO, Generic, NamedTuple, TypeVar, overload

import numpy as np

from ohlcv.candles import Floats

_HELD_BYTES = 1 << 24
_HELD_KEYS = 1 << 16

T = TypeVar("T", bound=tuple[Floats, ...])


class _Place(NamedTuple):
    offset: int
    shapes: tuple[tuple[int, ...], ...]


class Shelf(Sequence[T], Generic[T]):
    """A list of tuples of arrays. The older ones move to a file that ends with the process."""

    def __init__(self, make: Callable[..., T]) -> None:
        self._make = make
        self._shelved: list[_Place] = []
        self._held: list[T] = []
        self._bytes = 0  # that are held
        self._file: IO[bytes] | None = None
        self._has_room = True

    def __len__(self) -> int:
        return len(self._shelved) + len(self._held)

    def __iter__(self) -> Iterator[T]:
        return (self[index] for index in range(len(self)))

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        index = range(len(self))[index]
        if index >= len(self._shelved):
            return self._held[index - len(self._shelved)]
        assert self._file is not None
        offset, shapes = self._shelved[index]
        self._file.seek(offset)
        file = self._file
        return self._make(*(np.fromfile(file, count=math.prod(s)).reshape(s) for s in shapes))

    def append(self, item: T) -> None:
        self._held.append(item)
        self._bytes += _size(item)
        while self._bytes > _HELD_BYTES and len(self._held) > 1 and self._has_room:
            try:
                self._shelved.append(self._write(self._held[0]))
            except OSError:  # so the search goes on in memory
                self._has_room = False
            else:
                self._bytes -= _size(self._held.pop(0))

    def pop(self) -> T:
        """The one last appended, which is always in memory."""
        self._bytes -= _size(self._held[-1])
        return self._held.pop()

    def _write(self, item: T) -> _Place:
        if self._file is None:
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        offset = self._file.seek(0, 2)
        content = b"".join(np.asarray(array, dtype=np.float64).tobytes() for array in item)
        if self._file.write(content) != len(content):
            raise OSError("the disk is full")
        return _Place(offset, tuple(array.shape for array in item))


class Seen:
    """A set of candidates' keys, of which the older ones take eight bytes each.

    Among two million, the chance that any new candidate is mistaken for an old one is about one in
    ten million. It would be passed over for another, and no figure would be wrong.
    """

    def __init__(self) -> None:
        self._keys: set[bytes] = set()
        self._digests = np.empty(0, dtype=np.uint64)  # in order

    def __len__(self) -> int:
        return len(self._keys) + len(self._digests)

    def __contains__(self, key: bytes) -> bool:
        if key in self._keys:
            return True
        if not len(self._digests):
            return False
        digests, wanted = self._digests.data, int.from_bytes(_digest(key), "little")
        place = bisect_left(digests, wanted)
        return place < len(digests) and digests[place] == wanted

    def update(self, keys: Sequence[bytes]) -> None:
        """They must be new."""
        self._keys.update(keys)
        if len(self._keys) >= _HELD_KEYS:
            added = np.sort(np.frombuffer(b"".join(map(_digest, self._keys)), dtype="<u8"))
            places = np.searchsorted(self._digests, added)
            self._digests, self._keys = np.insert(self._digests, places, added), set()


def _size(item: tuple[Floats, ...]) -> int:
    return sum(array.nbytes for array in item)


def _digest(key: bytes) -> bytes:
    return blake2b(key, digest_size=8).digest()
