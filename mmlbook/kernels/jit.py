"""The one way in which this package compiles a function."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

F = TypeVar("F", bound=Callable[..., Any])


def _compiler(**options: Any) -> Callable[[F], F]:
    options |= {"nogil": True, "error_model": "numpy"}

    def decorate(function: F) -> F:
        try:
            return numba.njit(cache=True, **options)(function)  # type: ignore[return-value]
        except RuntimeError:  # No folder is writable, so compile in each process.
            return numba.njit(**options)(function)  # type: ignore[return-value]

    return decorate


#: Compile on first call, with arithmetic in the order written, even if the caller regroups.
jit = _compiler(fastmath=False)

#: The same, but sums may be regrouped, which lets reductions use vector instructions.
#: Results stay repeatable on one machine, and infinities and NaN keep their meaning.
jit_simd = _compiler(fastmath={"reassoc", "contract", "nsz"})
