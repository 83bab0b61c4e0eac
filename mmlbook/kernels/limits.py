"""Holding BLAS and OpenMP to one thread while our own threads run, and letting go afterwards.

Most limits belong to the thread that sets them. But the OpenBLAS in NumPy's wheels has one limit
for the whole process, so there the first caller lowers it and the last one restores it.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

cores = cache(cpu_count)

_lock = threading.RLock()  # Over the two below, and never held while anything is computed.
_callers: set[int] = set()
_lowered: dict[Any, int] = {}  # The process-wide limits as they were.


@cache
def _libraries() -> list[Any]:
    return [lib for lib in ThreadpoolController().lib_controllers if lib.num_threads]


def _per_thread(library: Any) -> bool:
    layer = getattr(library, "threading_layer", None)
    return library.internal_api in ("openmp", "mkl") or layer == "openmp"


def _set(library: Any, count: int) -> None:
    # From 3.8 on, threadpoolctl ignores all threads but the one that first set OpenBLAS's limit.
    release = getattr(library, "clear_controlling_thread", lambda force: None)
    release(force=True)
    library.set_num_threads(count)
    release(force=True)


def _restore_if_unused() -> None:
    if not _callers:
        for library, count in _lowered.items():
            _set(library, count)
        _lowered.clear()


def _allowed(limits: dict[Any, int]) -> int:
    """Return BLAS's limit. Where none is visible, as with Accelerate, return what it was told."""
    counts = [count for library, count in limits.items() if library.user_api == "blas"]
    if not counts:
        names = "OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"
        told = [os.environ.get(name, "").split(",")[0].strip() for name in names]
        counts = [*limits.values(), *(int(text) for text in told if text.isdecimal())]
    return min([cores(), *filter(None, counts)])


@contextmanager
def serial_libraries() -> Iterator[int]:
    """Hold every library to one thread; yield how many threads BLAS was allowed before."""
    own: dict[Any, int] = {}
    try:
        with _lock:
            _callers.add(threading.get_ident())
            limits = {library: library.num_threads for library in _libraries()}
            for library, count in limits.items():
                if count > 1:
                    (own if _per_thread(library) else _lowered)[library] = count
                    _set(library, 1)
            allowed = _allowed(limits | _lowered)
        yield allowed
    finally:
        with _lock:
            _callers.discard(threading.get_ident())
            _restore_if_unused()
            for library, count in own.items():
                _set(library, count)


def serialise_worker() -> None:
    """Lower, for good, the limits that belong to the calling thread."""
    for library in filter(_per_thread, _libraries()):
        library.set_num_threads(1)


def _after_fork() -> None:
    _callers.intersection_update({threading.get_ident()})
    _restore_if_unused()
    _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_after_fork
    )
