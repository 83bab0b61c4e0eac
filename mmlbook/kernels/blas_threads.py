"""Holding BLAS and OpenMP to one thread while our own threads run, and letting go afterwards.

Most limits belong to the thread that sets them. But the OpenBLAS in NumPy's wheels has one limit
for the whole process, so it is kept at one for as long as any caller is inside. No lock guards
this, so neither a fork nor an interrupt can leave one held.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import filterfalse
from typing import Any

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

cores = cache(cpu_count)

_callers: set[int] = set()
_lowered: dict[Any, int] = {}  # The process-wide limits as they were.


@cache
def _libraries() -> list[Any]:
    return [lib for lib in ThreadpoolController().lib_controllers if lib.num_threads]


def _per_thread(library: Any) -> bool:
    layer = getattr(library, "threading_layer", None)
    return library.internal_api in ("openmp", "mkl") or layer == "openmp"


def _set(library: Any, count: int) -> None:
    # From 3.8 on, threadpoolctl's own setter takes a lock, and obeys only the first thread to call.
    # So this uses a private one, for as long as there is one; the tests of racing callers need it.
    getattr(library, "_real_set_num_threads", library.set_num_threads)(count)


def _lower(library: Any, before: dict[Any, int]) -> None:
    if (count := library.num_threads) > 1:
        try:
            _set(library, 1)
        finally:
            before[library] = count


def _settle() -> None:
    """Lower the process-wide limits if there are callers, and restore them if there are none.

    Threads may do this at once. Each looks again when it is done, so the last leaves it right.
    """
    done = None
    while done != (wanted := bool(_callers)):
        for library in filterfalse(_per_thread, _libraries()):
            if wanted:
                _lower(library, _lowered)
            elif count := _lowered.pop(library, 0):
                _set(library, count)
        done = wanted


def _allowed(limits: dict[Any, int]) -> int:
    """Return BLAS's limit. Where none is visible, as with Accelerate, read the variables."""
    counts = [count for library, count in limits.items() if library.user_api == "blas"]
    if not counts:
        names = "OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"
        requested = [os.environ.get(name, "").split(",")[0].strip() for name in names]
        counts = [*limits.values(), *(int(text) for text in requested if text.isdecimal())]
    return min([cores(), *filter(None, counts)])


@contextmanager
def serial_libraries() -> Iterator[int]:
    """Hold every library to one thread; yield how many threads BLAS was allowed before."""
    own: dict[Any, int] = {}
    try:
        _callers.add(threading.get_ident())
        _settle()
        for library in filter(_per_thread, _libraries()):
            _lower(library, own)
        yield _allowed(dict.fromkeys(_libraries(), 1) | own | _lowered.copy())
    finally:
        _callers.discard(threading.get_ident())
        _settle()
        for library, count in own.items():
            _set(library, count)


def serialise_worker() -> None:
    """Lower, for good, the limits that belong to the calling thread."""
    for library in filter(_per_thread, _libraries()):
        library.set_num_threads(1)


def _after_fork() -> None:
    _callers.intersection_update({threading.get_ident()})
    if _lowered:
        _settle()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
