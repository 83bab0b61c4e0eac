"""Permutation importance: how far the held-out loss rises when one column is shuffled."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..core.metrics import Metric
from ..kernels.blocks import map_items
from ..kernels.types import Array
from .validation import Validation, belief, distances_apart
from .weights import Kernel

#: The most columns that are shuffled one at a time. More are first shuffled in so many sets, of
#: which those that matter most are kept.
_MOST_SHUFFLES = 128
_N_SETS, _KEPT_SETS = 64, 16


def permutation_importances(
    validation: Validation, metrics: Sequence[Metric], kernel: Kernel, rng: np.random.Generator
) -> Array:
    """Return the rise in loss when each column is shuffled, less what could be chance."""
    sources, shares = validation.held[0].sources, validation.shares
    kernel = replace(kernel, floor=0.0)
    folds = []
    for metric, held, known in zip(metrics, validation.held, validation.known):
        Z = known.Z[:]
        others = rng.choice(Z, len(held), p=known.mass / known.mass.sum())
        folds.append((metric, held, known, metric.gallery(Z, known.states), others))

    def losses(columns: Array) -> Array:
        is_shuffled = np.isin(sources, columns)
        distances = []
        for metric, held, known, gallery, others in folds:
            Z = np.where(is_shuffled, others, held.Z[:])
            distances.append(distances_apart(metric, Z, held, known, gallery))
        return validation.score(validation.exponents(distances), kernel).losses

    columns = np.unique(sources)
    while len(columns) > _MOST_SHUFFLES:
        sets = np.array_split(columns, _N_SETS)
        order = np.argsort(map_items(losses, sets) @ shares)
        columns = np.hstack([sets[i] for i in order[-_KEPT_SETS:]])
    plain, *shuffled = map_items(losses, [-1, *columns])
    found = np.zeros(sources.max() + 1)
    for column, rises in zip(columns, shuffled - plain):
        rise = max(shares @ rises, 0)
        found[column] = rise * belief(rise, validation.error(rises) / np.sqrt(2))
    return found
