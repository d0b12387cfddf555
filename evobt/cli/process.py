"""Settings that speed up a process which runs one command. A library must not make them.

Each is only a hint, which changes no result and does nothing where it does not apply.
"""

import atexit
import gc
import os
import sys
from collections.abc import Callable
from contextlib import suppress

_MANY_MODULES = 50  # imported between two collections
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # as in glibc's malloc.h
_MEBIBYTE = 1 << 20


def run_as_process(command: Callable[[], int]) -> int:
    # Or pydantic would look through every installed package for its plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    _tune_gc()
    _reuse_freed_memory()
    return _in_large_frame(command)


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
    atexit.register(gc.freeze)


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
