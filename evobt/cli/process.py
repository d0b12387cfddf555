"""Settings that speed up a process which runs one command. A library must not make them.

Each is only a hint, which changes no result and does nothing where it does not apply.
"""

import atexit
import gc
import io
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

# DEAP imports the first for hypervolumes, and numba the second for a file of settings.
_SELDOM_USED = ("moocore", "yaml")
_BUFFERED = {io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom}
_MANY_MODULES = 50  # imported between two collections
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # as in glibc's malloc.h
_MEBIBYTE = 1 << 20


def run_as_process(command: Callable[[], int]) -> int:
    # Or pydantic would look through every installed package for its plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    for name in _SELDOM_USED:
        _defer_import(name)
    _tune_gc()
    _reuse_freed_memory()
    return _in_large_frame(command)


def _defer_import(name: str) -> None:
    """`import name` gives a stand-in, until the first use of one imports the module itself.

    importlib's `LazyLoader` will not do: an `import` statement is enough to set it off.
    """
    if name in sys.modules or (spec := find_spec(name)) is None:
        return
    replacing = threading.Lock()  # or a slower thread could remove the module itself

    def forward(attribute: str) -> object:
        with replacing:
            if sys.modules.get(name) is stand_in:
                del sys.modules[name]
        vars(stand_in).update(vars(module := import_module(name)))
        return getattr(module, attribute)

    stand_in = sys.modules[name] = ModuleType(name)
    vars(stand_in).update(__spec__=spec, __file__=spec.origin, __getattr__=forward)


def _tune_gc() -> None:
    """The libraries' objects live as long as the process, so they hold little garbage to find."""
    loaded = 0

    def spare_libraries(phase: str, _: object) -> None:
        nonlocal loaded
        if phase == "start":
            if len(sys.modules) > loaded + _MANY_MODULES:
                # Together these make every object old, and only a full collection looks at those.
                gc.freeze()
                gc.unfreeze()
            loaded = len(sys.modules)

    gc.set_threshold(100_000)
    gc.callbacks.append(spare_libraries)
    # The collection at exit then has nothing to look at, unless the callback thaws it all again.
    atexit.register(gc.callbacks.remove, spare_libraries)
    atexit.register(_skip_last_collection)


def _skip_last_collection() -> None:
    """That collection would have written out any file that a user's code left open."""
    for each in gc.get_objects():
        if type(each) in _BUFFERED:
            with suppress(ValueError, OSError):  # closed, or too late to do anything about
                if each.seekable():  # a pipe could block
                    each.flush()
    gc.freeze()


def _reuse_freed_memory() -> None:
    """glibc gives a freed array back to the system, and the next one then faults on every page.

    Left alone, it raises these two limits only step by step, and to the same values at most.
    """
    if sys.platform == "linux":
        with suppress(ImportError, OSError, AttributeError):
            from ctypes import CDLL

            mallopt = CDLL(None).mallopt
            mallopt(_M_MMAP_THRESHOLD, 32 * _MEBIBYTE)
            mallopt(_M_TRIM_THRESHOLD, 64 * _MEBIBYTE)


def _in_large_frame(command: Callable[[], int]) -> int:
    """CPython keeps frames in blocks of 16 KiB, and asks the system for one whenever a call crosses
    into it, which nested imports do thousands of times. A frame of just over 128 KiB gets a block
    of 256, and the frames that follow have the rest."""

    def call() -> int:
        return command()

    call.__code__ = call.__code__.replace(co_stacksize=17_000)
    return call()
