"""The one way in which this package compiles a function.

No kernel may return a tuple that holds an array: numba turns a Ctrl-C there into `SystemError`.
"""

import os
import re
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core.compiler_lock import global_compiler_lock

F = TypeVar("F", bound=Callable[..., Any])

# The lock is not public, but a child forked while another thread holds it could never compile.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


@cache
def _checksum(file: Path) -> int:
    """Return a checksum of a file and of every file of this folder that it imports, in turn."""
    text = file.read_text(encoding="utf-8")
    names = re.findall(r"^from (?:\.|\S*kernels\.)(\w+) import", text, re.MULTILINE)
    imported = [Path(__file__).with_name(f"{name}.py") for name in names]
    sums = [_checksum(other) for other in imported if other != file and other.exists()]
    return zlib.crc32(f"{sums}{text}".encode())


def _refuse(*_: Any) -> None:
    raise RuntimeError(
        "NUMBA_DISABLE_JIT is set, and mmlbook's loops use vector instructions that Python lacks. "
        "Unset that environment variable."
    )


def _compiler(**options: Any) -> Callable[[F], F]:
    # Unless it is inlined, a kernel that another calls rounds differently once that one is cached.
    options |= {"nogil": True, "error_model": "numpy", "forceinline": True}
    options["no_cfunc_wrapper"] = True  # No kernel is called from C, so this saves compiling.

    def decorate(function: F) -> F:
        if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
            return _refuse  # type: ignore[return-value]
        try:
            # numba files its cache under this name, and itself watches only the function's file.
            function.__qualname__ += f"_{_checksum(Path(function.__code__.co_filename)):08x}"
            return numba.njit(cache=True, **options)(function)  # type: ignore[return-value]
        except (OSError, RuntimeError):  # No source or no writable folder: compile each time.
            return numba.njit(**options)(function)  # type: ignore[return-value]

    return decorate


_REGROUP = {"reassoc", "contract", "nsz"}

#: Compile on first call, with arithmetic in the order written, even if the caller regroups.
jit = _compiler(fastmath=False)

#: The same, but sums may be regrouped, which lets reductions use vector instructions.
#: Results stay repeatable on one machine, and infinities and NaN keep their meaning.
jit_simd = _compiler(fastmath=_REGROUP)

#: The same, for numbers that are never NaN, whose least can then be found by vector instructions.
jit_no_nan = _compiler(fastmath=_REGROUP | {"nnan"})
