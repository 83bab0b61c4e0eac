"""Threads over blocks of rows.

Blocks do not depend on the number of threads, their results are combined in block order, and
BLAS is held to one thread meanwhile. So ``n_jobs`` changes the time and never the result.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import numpy as np

from .blas_threads import cores, serial_libraries, serialise_worker
from .types import Array

T = TypeVar("T")


class _Pool(ThreadPoolExecutor):
    """So many threads, which know their own pool, and the calls that they have yet to finish."""

    def __init__(self, count: int) -> None:
        def start_worker() -> None:
            _state.count, _state.pool, _state.is_worker = count, self, True
            serialise_worker()

        super().__init__(count, initializer=start_worker)
        self.unfinished: set[Future[Any]] = set()


class _State(threading.local):
    """What `threads` decided. Unlike a context variable, it is never handed to a new thread."""

    count = 0  # Outside any context.
    pool: Any = None
    is_worker = False


_state = _State()


def _forget_pool() -> None:
    _state.pool, _state.is_worker = None, False


if hasattr(os, "register_at_fork"):  # A child has none of its parent's workers.
    os.register_at_fork(after_in_child=_forget_pool)


@contextmanager
def threads(n_jobs: int | None) -> Iterator[None]:
    """Run the `map_blocks` and `sum_blocks` calls inside this context on `n_jobs` threads.

    -1 means every core. None means as many threads as BLAS may use, which is every core unless
    joblib, Dask, threadpoolctl or ``OMP_NUM_THREADS`` has set a limit.
    """
    if n_jobs == 0:
        raise ValueError("n_jobs=0 has no meaning: give a number of threads, -1 or None.")
    if _state.count:  # An outer context has already decided.
        yield
        return
    with serial_libraries() as allowed:
        count = allowed if n_jobs is None else n_jobs
        try:
            _state.count = count if count > 0 else max(1, cores() + 1 + count)
            yield
        finally:
            pool, _state.pool, _state.count = _state.pool, None, 0
            if pool is not None:
                pool.shutdown(cancel_futures=True)


class _Block:
    """A call that waits for a thread of the pool."""

    def __init__(self, call: Callable[[], Any]) -> None:
        pool = _state.pool = _state.pool or _Pool(_state.count)
        # The pool keeps a cancelled call for a while, so it gets a list that can be emptied.
        calls = self.calls = [call]
        self.future = pool.submit(lambda: calls.pop()())
        pool.unfinished.add(self.future)
        self.future.add_done_callback(pool.unfinished.discard)

    def run_here(self) -> None:
        """Make the call on this thread, unless another has begun it."""
        if self.future.cancel():
            self.future = Future()
            self.future.set_result(self.calls.pop()())


def _has_free_thread() -> bool:
    return len(_state.pool.unfinished) < _state.count if _state.is_worker else _state.count > 1


def _oldest_result(pending: deque[_Block]) -> Any:
    """Wait for the oldest block. A worker runs blocks meanwhile, since no other may be free."""
    for block in pending if _state.is_worker else ():
        if pending[0].future.done():
            break
        block.run_here()
    return pending.popleft().future.result()


def map_blocks(function: Callable[[int, int], T], n: int, size: int = 256) -> Iterator[T]:
    """Yield ``function(start, stop)`` for each block of `size` rows out of `n`, in order.

    Calls nested inside a block share the same threads.
    """
    calls = deque(partial(function, start, min(start + size, n)) for start in range(0, n, size))
    while calls and (len(calls) == 1 or not _has_free_thread()):
        yield calls.popleft()()
    pending: deque[_Block] = deque()
    try:
        for call in calls:
            pending.append(_Block(call))
            if len(pending) > 4 * _state.count:  # Bounds the memory held by finished blocks.
                yield _oldest_result(pending)
        while pending:
            yield _oldest_result(pending)
    finally:
        for block in pending:
            block.future.cancel()


def together(*calls: Callable[[], Any]) -> list[Any]:
    """Make independent `calls`, each as a block, and return their results."""
    return map_items(lambda call: call(), calls)


def map_items(function: Callable[..., T], *lists: Sequence[Any]) -> list[T]:
    """Return ``list(map(function, *lists))``, with each call as a block."""

    def call(i: int, _: int) -> T:
        return function(*(each[i] for each in lists))

    return list(map_blocks(call, len(lists[0]), 1))


def stack_blocks(function: Callable[[int, int], Array], n: int, size: int = 256) -> Array:
    """Concatenate, in block order, the arrays that the blocks return."""
    return np.concatenate(list(map_blocks(function, n, size)))


def map_rows(function: Callable[[Array], Array], X: Array, size: int = 256) -> Array:
    """Apply `function` to `size` rows of `X` at a time, and concatenate the results."""
    return stack_blocks(lambda a, b: function(X[a:b]), len(X), size)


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
