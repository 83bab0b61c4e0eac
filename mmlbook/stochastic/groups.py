"""Groups of rows that must not vouch for each other, such as days or replications."""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from ..inputs.reading import read_target
from ..kernels.types import Array

#: Groups are merged with those next to them, into at most this many.
MOST_GROUPS = 12


def read_groups(groups: Any, n: int, rows: Array) -> Array | None:
    """Number the groups of these `rows` out of `n`: in order of appearance, unless they mingle."""
    if groups is None:
        return None
    numbers = np.unique(read_target(groups, n, "groups")[rows], return_inverse=True)[1]
    stretches = np.concatenate([[0], np.cumsum(numbers[1:] != numbers[:-1])])
    return merge_groups(stretches if stretches[-1] == numbers.max() else numbers)


def merge_groups(numbers: Array) -> Array:
    """Merge consecutive groups, numbered from 0, so that at most `MOST_GROUPS` are left."""
    n_groups = numbers.max() + 1
    return numbers * min(n_groups, MOST_GROUPS) // n_groups


def is_time_series(X: Array, classes: Array) -> bool:
    """Say whether most rows could be predicted by the row before, but only because it is that.

    So it is if outcomes come in runs, and the state before is nearer than any from another time.
    Few features, and rows that were merely sorted by their outcome, do not count.
    """
    X, classes = X[:20_000], classes[:20_000]
    if len(X) < 100 or X.shape[1] < 5:
        return False
    changes, shares = np.mean(classes[1:] != classes[:-1]), np.bincount(classes) / len(classes)
    in_runs = 3 * np.count_nonzero(shares) / len(X) < changes < 0.8 * (1 - shares @ shares)
    if not in_runs:
        return False
    Z = (X - X[0]).astype(float) / np.maximum(np.ptp(X, axis=0), 1e-300)
    Z /= np.maximum(Z.std(axis=0), 1e-9)
    probes = np.linspace(1, len(X) - 1, 100).astype(int)
    D = cdist(Z[probes], Z)
    before = D[np.arange(len(probes)), probes - 1]
    D[abs(probes[:, None] - np.arange(len(X))) <= 20] = np.inf
    return bool(np.mean((before > 0) & (before < 0.999 * D.min(axis=1))) > 0.5)
