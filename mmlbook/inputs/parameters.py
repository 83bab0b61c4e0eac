"""Rules for constructor arguments, and the memory limit."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from math import isfinite
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Rule:
    """What an argument may be. Rules combine with ``|``."""

    allows: Callable[[Any], bool]
    text: str

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(lambda v: self.allows(v) or other.allows(v), f"{self.text} or {other.text}")

    def check(self, name: str, value: Any) -> None:
        """Raise a ValueError that names the argument, unless `value` is allowed."""
        if not self.allows(value):
            raise ValueError(f"{name} must be {self.text}, not {value!r}.")


def number(test: Callable[[Any], bool], text: str, kind: type = Real) -> Rule:
    """Allow finite numbers that pass `test`."""

    def allows(value: Any) -> bool:
        is_number = isinstance(value, kind) and not isinstance(value, bool)
        return is_number and isfinite(value) and test(value)

    return Rule(allows, text)


def one_of(*options: str | None) -> Rule:
    """Allow these strings, or None."""
    text = " or ".join(map(repr, options))
    return Rule(lambda v: isinstance(v, str | None) and v in options, text)


NONE = one_of(None)
AUTO = one_of("auto")
FLAG = Rule(lambda v: isinstance(v, bool | np.bool_), "True or False")
ARRAY = Rule(lambda v: not isinstance(v, str) and np.ndim(v) == 2, "a two-dimensional array")
FUNCTION = Rule(callable, "a function")
COUNT = number(lambda v: v >= 1, "a positive integer", Integral)
REAL = number(lambda v: True, "a finite number")
POSITIVE = number(lambda v: v > 0, "a positive number")
NON_NEGATIVE = number(lambda v: v >= 0, "a number of at least 0")
FRACTION = number(lambda v: 0 <= v <= 1, "a number from 0 to 1")

_PUSH = number(lambda v: 0 < v <= 1, "above 0 and at most 1")
_INIT = one_of("auto", "identity", "pca", "lda") | ARRAY
_PRIOR = one_of("identity", "covariance") | ARRAY
_N_JOBS = number(lambda v: v != 0, "a non-zero integer", Integral) | NONE

_CONSTRAINT_COUNTS = "n_targets", "n_impostors", "n_partners", "n_pairs", "n_quadruplets"
_COUNTS = "max_iter", "n_neighbors", "n_metrics", "n_bases", "k", *_CONSTRAINT_COUNTS

#: Arguments that mean the same in every learner that has no rule of its own for them.
COMMON = dict.fromkeys(_COUNTS, COUNT) | {
    "standardize": FLAG,
    "warm_start": FLAG,
    "n_components": COUNT | NONE,
    "init": _INIT,
    "prior": _PRIOR,
    "penalty": NON_NEGATIVE,
    "pull": NON_NEGATIVE,
    "push": _PUSH,
    "ridge": POSITIVE | AUTO,
    "partners": one_of("nearest", "random"),
    "tol": NON_NEGATIVE,
    "n_jobs": _N_JOBS,
}

REDUCE_FEATURES = "Reduce the features first, as in make_pipeline(PCA(50), model)"
_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


@cache
def _default_limit() -> float:
    """Return 4 GB, or half the memory of the machine or its container if that is less."""
    at_hand = [8e9]
    with suppress(AttributeError, ValueError):  # Windows has no sysconf.
        at_hand.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    with suppress(KeyError, ValueError):  # Set by JupyterHub, and so by Binder.
        at_hand.append(float(os.environ["MEM_LIMIT"]))
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # With no limit, the file says "max".
            at_hand.append(float(Path(path).read_bytes()))
    return min(size for size in at_hand if size > 0) / 2e9


def require_memory(floats: float, what: str, remedy: str = REDUCE_FEATURES) -> None:
    """Refuse a job that needs more than ``MMLBOOK_MAX_GB`` gigabytes, or the default limit."""
    needed, limit = 8 * floats / 1e9, float(os.environ.get("MMLBOOK_MAX_GB") or _default_limit())
    if needed > limit:
        raise ValueError(
            f"{what} would need about {needed:,.1f} GB of memory, and the limit is {limit:.3g} GB. "
            f"{remedy}, or raise the limit with the environment variable MMLBOOK_MAX_GB."
        )
