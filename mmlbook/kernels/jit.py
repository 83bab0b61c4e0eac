"""The one way in which this package compiles a function."""

import inspect
import os
import sys
import zlib
from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import is_jitted

F = TypeVar("F", bound=Callable[..., Any])

if hasattr(os, "register_at_fork"):  # Or a child could wait for a compilation that nobody ends.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def _imported_code(function: Any) -> int:
    """Return a checksum of this file, and of those whose kernels `function`'s file imports."""
    text = inspect.getsource(sys.modules[__name__])
    for value in list(function.__globals__.values()):
        if is_jitted(value) and value.__module__ != function.__module__:
            text += value.__qualname__ + inspect.getsource(sys.modules[value.__module__])
    return zlib.crc32(text.encode())


def _compiler(**options: Any) -> Callable[[F], F]:
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}

    def decorate(function: F) -> F:
        try:
            # numba files its cache under this name, and itself watches only the function's file.
            function.__qualname__ += f"_{_imported_code(function):08x}"
            return numba.njit(cache=True, **options)(function)  # type: ignore[return-value]
        except (OSError, RuntimeError):  # No source or no writable folder: compile each time.
            return numba.njit(**options)(function)  # type: ignore[return-value]

    return decorate


#: Compile on first call, with arithmetic in the order written, even if the caller regroups.
jit = _compiler(fastmath=False)

#: The same, but sums may be regrouped, which lets reductions use vector instructions.
#: Results stay repeatable on one machine, and infinities and NaN keep their meaning.
jit_simd = _compiler(fastmath={"reassoc", "contract", "nsz"})
