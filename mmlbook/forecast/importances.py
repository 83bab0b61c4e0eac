"""Permutation importance: how far the held-out loss rises when one column is shuffled."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..core.metrics import Metric
from ..kernels.blocks import map_items
from ..kernels.types import Array
from .sample import Fold
from .validation import Validation, belief, distances_apart
from .weights import Kernel

#: The most columns that are shuffled one at a time. More are first shuffled in so many sets, of
#: which those that matter most are kept.
_MOST_SHUFFLES = 128
_N_SETS, _KEPT_SETS = 64, 16
#: Each shuffle costs a forecast of so many points from as many; of fewer, if the columns are many.
_POINTS, _HELD_CELLS, _FEWEST_HELD = 1024, 2**15, 200


def permutation_importances(
    folds: Sequence[Fold], metrics: Sequence[Metric], kernel: Kernel, rng: np.random.Generator
) -> Array:
    """Return the rise in loss when each column is shuffled, less what could be chance."""
    sources = folds[0].held.sources
    kernel = replace(kernel, floor=0.0)
    n_held = np.clip(_HELD_CELLS // len(sources), _FEWEST_HELD, _POINTS)
    validation = Validation(folds, kernel, rng, n_held, _POINTS)
    shares = validation.shares
    prepared = []
    for metric, held, known in zip(metrics, validation.held, validation.known):
        Z = known.Z[:]
        others = rng.choice(Z, len(held), p=known.mass / known.mass.sum())
        prepared.append((metric, held, known, metric.gallery(Z, known.states), others))

    def losses(columns: Array) -> Array:
        is_shuffled = np.isin(sources, columns)
        distances = []
        for metric, held, known, gallery, others in prepared:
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
