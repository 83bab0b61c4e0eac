"""Threads over blocks of rows.

Blocks do not depend on the number of threads, their results are combined in block order, and
BLAS is held to one thread meanwhile. So ``n_jobs`` changes the time and never the result.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

T = TypeVar("T")

_pool: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("pool", default=None)
_inside = ContextVar("inside", default=False)


@cache
def _libraries(kind: str) -> ThreadpoolController:
    return ThreadpoolController().select(user_api=kind)


_cores = cache(cpu_count)


class _SerialBlas:
    """BLAS's thread limit is process-wide: the first caller sets it and the last restores it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.allowed = 1
        self.limit = ExitStack()

    def __enter__(self) -> int:
        with self.lock:
            if not self.users:
                blas = _libraries("blas")
                counts = [library.num_threads for library in blas.lib_controllers]
                self.allowed = min([_cores(), *counts])
                self.limit.enter_context(blas.limit(limits=1))
            self.users += 1
            return self.allowed

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                self.limit.close()


_serial_blas = _SerialBlas()


@contextmanager
def threads(n_jobs: int | None) -> Iterator[None]:
    """Run the `map_blocks` and `sum_blocks` calls inside this context on `n_jobs` threads.

    -1 means every core. None means as many threads as BLAS may use, which is every core unless
    joblib, Dask, threadpoolctl or ``OMP_NUM_THREADS`` has set a limit.
    """
    if n_jobs == 0:
        raise ValueError("n_jobs=0 has no meaning: give a number of threads, -1 or None.")
    if _inside.get():  # An outer context has already decided.
        yield
        return
    with _serial_blas as allowed, _libraries("openmp").limit(limits=1):
        count = allowed if n_jobs is None else n_jobs
        if count < 0:
            count = max(1, _cores() + 1 + count)
        with ThreadPoolExecutor(count, initializer=_inside.set, initargs=(True,)) as pool:
            token = _pool.set((pool, count) if count > 1 else None)
            _inside.set(True)
            try:
                yield
            finally:
                _inside.set(False)
                _pool.reset(token)


def map_blocks(function: Callable[[int, int], T], n: int, size: int = 256) -> Iterator[T]:
    """Yield ``function(start, stop)`` for each block of `size` rows out of `n`, in order.

    Calls nested inside a block run serially.
    """
    spans = [(start, min(start + size, n)) for start in range(0, n, size)]
    active = _pool.get()
    if active is None or len(spans) < 2:
        yield from (function(*span) for span in spans)
        return
    pool, count = active
    pending: deque[Future[T]] = deque()
    try:
        for span in spans:
            pending.append(pool.submit(function, *span))
            if len(pending) > 4 * count:  # Bounds the memory held by finished blocks.
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def run_blocks(function: Callable[[int, int], object], n: int, size: int = 256) -> None:
    """Call a function that fills its own rows of some output, for every block."""
    deque(map_blocks(function, n, size), maxlen=0)


def sum_blocks(
    function: Callable[[int, int], tuple[Any, ...]], n: int, size: int = 256
) -> tuple[Any, ...]:
    """Add up, item by item and in block order, the tuples that the blocks return."""
    results = map_blocks(function, n, size)
    total = next(results) if n else function(0, 0)
    for result in results:
        total = tuple(a + b for a, b in zip(total, result, strict=True))
    return total


def block_rows(width: int, cells: int = 2**17) -> int:
    """Return a block height at which a block of this `width` stays near the CPU's cache."""
    return max(16, min(1024, cells // max(width, 1)))
