"""Rows that must not vouch for each other: those of one day, one run, or one stretch of time."""

import numpy as np

from ..inputs.warning import warn
from ..kernels.types import Array

#: Groups are merged with those next to them, into at most this many.
MOST_GROUPS = 20
_FEWEST_STRETCHES = 8


def positions(strata: Array) -> Array:
    """Spread each stratum's items, in their order, evenly from 0 to 1; return each one's place."""
    order, sizes = np.argsort(strata, kind="stable"), np.bincount(strata)
    rank = np.empty(len(strata))
    rank[order] = np.arange(len(strata)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return np.argsort(np.argsort((rank + 0.5) / sizes[strata], kind="stable")) / len(strata)


def merge_groups(groups: Array, classes: Array | None = None) -> Array:
    """Merge consecutive groups. Those that hold one class each are spread over the merged ones."""
    _, first, groups = np.unique(groups, return_index=True, return_inverse=True)
    strata = np.zeros(len(first), np.int64)
    if classes is not None:
        mixed = np.bincount(groups, classes != classes[first][groups]) > 0
        strata = np.where(mixed, 0, 1 + classes[first])
    return (positions(strata) * min(len(first), MOST_GROUPS) + 1e-9).astype(np.int64)[groups]


def stretches(states: Array, state: Array, level: Array, numeric: bool) -> Array | None:
    """Cut a time series into groups; return None if the rows' order is no danger.

    The row before gives a row's outcome away if both the outcome and some column change less from
    row to row than over a longer lag. Sorting does not do that: a column in order is ignored, and
    so is likeness that rows with the same outcome have anyway. A table in the order of its outcomes
    is left whole, since a stretch would hold all of a rare one.
    """
    n, rng = len(state), np.random.default_rng(0)
    lag = max(10, n // 50)
    rows = np.flatnonzero(np.diff(state[: max(n - lag, 0)]))
    rows = rows[:: 1 + len(rows) // min(4000, 2**21 // states.shape[1] + 100)]
    changes = np.diff(level)[np.diff(level) != 0]
    in_order = (changes > 0).all() or (changes < 0).all()
    if len(rows) < 20 or in_order or (not numeric and len(changes) < len(np.unique(level))):
        return None

    def outcomes(others: Array) -> float:
        steps = level[others] - level[rows]
        return np.mean(abs(steps) if numeric else steps != 0)

    def columns(others: Array) -> Array:
        return np.nan_to_num(states[state[others]] - states[state[rows]])

    chance = 3 / np.sqrt(len(rows))
    if outcomes(rows + 1) >= (0.95 - chance) * outcomes(rows + lag):
        return None
    order = np.lexsort((rng.random(n), level))
    alike = order[np.minimum(np.argsort(order)[rows] + 1, n - 1)]
    steps, usual = columns(rows + 1), [abs(columns(r)).mean(axis=0) for r in (rows + lag, alike)]
    turns = (steps > 0).any(axis=0) & (steps < 0).any(axis=0)
    if not (turns & (abs(steps).mean(axis=0) < (0.9 - chance) * np.minimum(*usual))).any():
        return None
    memory, unrelated = 1, outcomes(rng.integers(n, size=len(rows)))
    while memory < n and outcomes((rows + memory) % n) < 0.85 * unrelated:
        memory *= 2
    groups = np.arange(n) * max(n // (2 * memory), _FEWEST_STRETCHES) // n
    returns = np.bincount(np.unique(state * n + groups) // n)
    if np.mean(1 / returns[state]) < 0.02:  # States recur so often that no one visit matters.
        return None
    warn(
        "Successive rows are alike in state and outcome, as in a time series, so stretches of rows "
        "were kept from vouching for each other. Pass groups (days or runs) to choose them."
    )
    return groups
